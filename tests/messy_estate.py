"""Failures and drift on all four platforms, of the kinds that release 0.1.0 already knew."""

from types import SimpleNamespace

from hpc_warden_standin import events

HOUR = 3600
TAGS = {"CostCenter": "12345"}
# As a user of 0.1.0 wrote it.
POLICY = """\
version: 1
tags:
  CostCenter: {pattern: "[0-9]{5}"}
clusters:
  - match: {platform: pcs, name: research}
    queues:
      batch: [cpu, gpu]
  - match: {platform: batch}
    queues:
      genomics: [spot, on-demand]
  - match: {platform: hyperpod}
    queues:
      train: [workers, spare]
notifications:
  failed_jobs: {at_least: 1}
exemptions:
  - {match: {name: legacy}, rules: [versions.end-of-life], reason: Grant ends in March}
"""
# Each as its cluster, resource and rule.
FAILURES = [
    ("batch", "genomics", "health.jobs-failed"),
    ("batch", "invalid", "health.failed"),
    ("batch", "starved", "health.jobs-stuck"),
    ("legacy", "legacy", "health.alarm"),
    ("legacy", "legacy", "health.failed"),
    ("legacy", "legacy", "health.protected"),
    ("research", "batch", "health.failed"),
    ("research", "batch", "health.jobs-failed"),
    ("research", "broken", "health.failed"),
    ("research", "expired", "health.dependency"),
    ("research", "gpu", "health.launch-failures"),
    ("research", "looping", "health.boot-loop"),
    ("research", "no-ami", "versions.image"),
    ("train", "train", "health.nodes"),
    ("train", "workers", "health.degraded"),
    ("train", "workers", "health.nodes"),
]


def messy_estate(site):
    research = site.pcs("research", tags=TAGS)
    cpu, gpu, broken, looping = map(research.group, ("cpu", "gpu", "broken", "looping"))
    queue = research.queue("batch", [cpu])
    (node,) = cpu.launch()
    broken.set_status("UPDATE_FAILED", "No such AMI")
    research.group("expired", capacity_block=site.capacity_block("expired"))
    research.group("no-ami", image="ami-0123456789abcdef0")
    gpu.log_scaling("LAUNCH_FAILED", "INSUFFICIENT_CAPACITY", ec2_error_code="InsufficientInstanceCapacity")
    for number in range(3):
        looping.log_scaling("TERMINATED", "BOOTSTRAP_FAILED", instance_id=f"i-{number}")
    research.log_job(41, "batch", "FAILED")

    legacy = site.parallelcluster("legacy", version="3.11.1", tags=TAGS)
    legacy.fail("Failed to mount EFS", "UPDATE_ROLLBACK_COMPLETE", nested=True)
    legacy.set_fleet("PROTECTED")
    legacy.set_alarm("Disk")

    spot, on_demand, invalid = (site.batch.environment(name, tags=TAGS) for name in ("spot", "on-demand", "invalid"))
    invalid.set_status("INVALID", "CLIENT_ERROR - Not authorized")
    genomics = site.batch.queue("genomics", [on_demand, spot], tags=TAGS)
    job = genomics.job("FAILED", exit_code=137, container_reason="OutOfMemoryError")
    starved = site.batch.queue("starved", [spot])
    starved.job("RUNNABLE", reason="CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY - None", age=2 * HOUR)
    site.batch.definition("mpi", nodes=8, ranges=["0:2", "5:"])

    pod = site.hyperpod("train", groups={"workers": {"count": 3, "partition": "train"}, "spare": 1}, tags=TAGS)
    pod.set_group("workers", Status="Degraded", ImageVersionStatus="SecurityUpdateRequired")
    pod.set_node(pod.nodes["workers"][0], "Failure", "Faulty GPU")

    return SimpleNamespace(
        research=research,
        queue=queue,
        node=node,
        broken=broken,
        legacy=legacy,
        genomics=genomics,
        drifted_order=[on_demand, spot],
        pod=pod,
        events=[
            events.pcs_call(queue, "UpdateQueue", error="ValidationException"),
            events.stack_status(legacy.stack),
            events.job_state(job),
            events.hyperpod_node_health(pod, pod.nodes["workers"][1]),
        ],
    )
