"""Thirty clusters on four platforms, with failures, missing tags, old versions, drift, waste and unread parts."""

POLICY = """
regions: [us-east-1, eu-west-1]
tags:
  CostCenter: {pattern: "[0-9]{5}"}
  Environment: {allowed: [prod, dev], default: dev}
  Owner:
clusters:
  - match: {platform: pcs, name: "lab-0[0-3]"}
    queues: {batch: [cpu, gpu]}
versions:
  parallelcluster: {minimum: 3.16.1}
  slurm: {minimum: 25.11}
"""


def _tags(number):
    """A third have every tag, and the others lack one or two."""
    tags = {"Owner": f"team-{number % 7}", "CostCenter": f"{10000 + number % 12}", "Environment": "prod"}
    return dict(list(tags.items())[: 3 - number % 3])


def build(aws):
    site = aws.site(region="eu-west-1")
    for number in range(13):
        lab = site.pcs(f"lab-{number:02}", tags=_tags(number), slurm="25.05" if number % 4 == 3 else "25.11")
        cpu, gpu = lab.group("cpu"), lab.group("gpu", instance_type="p5.48xlarge")
        lab.queue("batch", [cpu])
        lab.queue("gpu", [gpu])
        cpu.launch(2, age=7200)
        if number == 1:
            gpu.set_status("UPDATE_FAILED", "The instance profile could not be found", "IamInstanceProfileNotFound")
        if number == 6:
            for age in (2400, 1800, 1200, 600):
                gpu.launch(1, age=age)[0].terminate("Client.InstanceInitiatedShutdown")
    for number in range(11):
        version = ("3.7.2", "3.16.1", "3.16.1")[number % 3] if number != 10 else "3.15.1"
        wrf = site.parallelcluster(f"wrf-{number:02}", version=version, tags=_tags(number), queues={"run": ["cpu"]})
        wrf.launch(2, "run", "cpu", age=3600)
        if number == 2:
            wrf.set_fleet("PROTECTED")
    for number in range(5):
        pod = site.hyperpod(f"llm-{number}", groups={"p5": {"count": 2, "partition": "train"}}, tags=_tags(number))
        pod.set_group("p5", ImageVersionStatus="SecurityUpdateRequired")
    spot = site.batch.environment("spot", kind="SPOT", tags=_tags(1))
    spot.set_status("INVALID", "CLIENT_ERROR - Not authorized")
    site.batch.queue("genomics", [spot, site.batch.environment("on-demand")]).array({"FAILED": 20}, exit_code=137)
    gone = site.parallelcluster("gpu-trial", tags=_tags(0), queues={"train": {"g5": "g5.12xlarge"}})
    gone.delete()
    gone.launch(2, "train", "g5", age=9 * 86400)
    site.capacity_block()
    aws.fail("sagemaker", "ListClusterNodes", "AccessDeniedException")
    aws.fail("pcs", "ListClusters", "AccessDeniedException", region="us-east-1")
