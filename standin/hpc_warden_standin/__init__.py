"""An embedded AWS for the demo, tests, simulation and benchmark: moto, behind stricter stand-ins.

    import hpc_warden_standin as standin

    with standin.embedded() as aws:                  # served() also listens, on aws.url
        site = aws.site()                            # or aws.site(account="111122223333", region="eu-west-1")

        cluster = site.pcs("research", tags={"CostCenter": "12345"}, slurm="25.11")
        cpu = cluster.group("cpu", instance_type="c7i.xlarge", minimum=0, maximum=10, tags={"Owner": "lab"})
        gpu = cluster.group("gpu", image=site.pcs_image("25.11"), capacity_block=site.capacity_block("expired"))
        cluster.group("custom", image=site.image("ours", deprecated_in=-60), image_in_template=True)
        queue = cluster.queue("batch", [cpu, gpu], settings={"MaxTime": "60"}, stack="owning-stack")
        node, other = cpu.launch(2, age=600)         # also tags=, state=, lag=, metadata_tags=, volume_tags=
        other.terminate("Client.InstanceInitiatedShutdown")
        gpu.set_status("UPDATE_FAILED", "No such AMI")
        queue.fail_next("Bad settings")              # its next operation ends in *_FAILED
        cpu.log_scaling("LAUNCH_FAILED", "INSUFFICIENT_CAPACITY", ec2_error_code="InsufficientInstanceCapacity")
        cluster.log_job(41, "batch", "FAILED")       # also log_scheduler, deliver_logs
        assert queue.groups == ["cpu", "gpu"] and site.tags(node.volume) == {}

        legacy = site.parallelcluster(
            "legacy", version="3.11.1", queues={"batch": ["cpu"], "gpu": {"a10": "g5.xlarge"}}, login_nodes=1
        )                                            # also tags=, image=, queue_images=, cookbook_url=, config=
        legacy.launch(2, "gpu", "a10")               # also legacy.head, legacy.login_nodes, legacy.stack
        legacy.set_fleet("PROTECTED")
        legacy.fail_launch(ago=600)                  # LookupEvents has the head node's polls and launches
        legacy.set_alarm("Disk")
        legacy.head.stop(), legacy.silence_alarms(), legacy.head.start()
        legacy.fail("Failed to mount EFS", "UPDATE_ROLLBACK_COMPLETE", nested=True)
        site.parallelcluster("custom", image=site.parallelcluster_image("3.16.1", cookbook="3.15.0"))
        site.stack("unrelated", outputs={"Table": "state"})
        site.spoke(hub_account="111122223333", hub_region="eu-west-1")
        site.launch(1, tags={"Name": "in no cluster"})

        spot = site.batch.environment("spot", kind="SPOT", tags={"Owner": "lab"}, image_status="UPDATE_AVAILABLE")
        serverless = site.batch.environment("serverless", kind="FARGATE")
        serverless.set_status("INVALID", "CLIENT_ERROR - Not authorized")
        genomics = site.batch.queue("genomics", [spot])
        spot.launch(2)
        job = genomics.job("FAILED", exit_code=137, container_reason="OutOfMemoryError: killed", ago=60)
        waiting = genomics.job("RUNNABLE", reason="CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY - none", age=7200)
        genomics.array({"FAILED": 3, "RUNNING": 7})  # the parent, with its .children
        site.batch.definition("mpi", nodes=4, ranges=["0:0", "1:"])

        pod = site.hyperpod("train", groups={"gpu": {"count": 4, "partition": "train"}}, tags={"Owner": "ml"})
        pod.set_group("gpu", Status="Degraded", ImageVersionStatus="SecurityUpdateRequired")
        pod.set_node(pod.nodes["gpu"][0], "Failure", "Faulty GPU")
        pod.set_status("InService", "The update rolled back")
        site.hyperpod("old", legacy=True)            # also eks=True or eks="1.32", continuous=

        events = standin.events                      # each function returns an EventBridge event
        events.instance_state(node, "running")
        events.pcs_call(queue, "UpdateQueue", error="ConflictException")
        events.launch_failure(site, "CreateFleet", tags=node.tags)
        events.stack_status(legacy.stack)
        events.alarm_state(site, legacy.set_alarm("Health"))
        events.job_state(job), events.queue_blocked(waiting)
        events.hyperpod_state(pod), events.hyperpod_node_health(pod, pod.nodes["gpu"][0]), events.hyperpod_event(pod)

        site.client("ec2").create_tags(Resources=[node.id], Tags=[{"Key": "By", "Value": "a person"}])
        aws.switches.pcs_queues_per_cluster = 20     # see Switches
        aws.fail("pcs", "List*", "ThrottlingException", times=2, after=1)
        aws.heal()
        aws.settle()                                 # or move time.time() by aws.switches.transition_seconds
        assert aws.calls == aws.writes == []         # only other clients' calls are recorded

        with standin.deployed(aws, "tags: {Owner: }") as stack:   # the real handlers; also duties=, rules=
            stack.put(events.instance_state(node, "running"))
            stack.run(2)                             # two passes over every cluster, five minutes apart
            stack.findings("tags."), stack.messages(), stack.estate_writes
            site.confirm_email("ml@example.com"), stack.inbox("ml@example.com")

Import this package before making a botocore session: moto intercepts only sessions made after it is loaded.
"""

from . import events
from .builders.site import Site
from .calls import Call
from .cloud import ACCOUNT, REGION, Aws, embedded, served
from .services.instance import Node
from .stack import Message, Stack, deployed
from .switches import Switches

__all__ = [
    "ACCOUNT",
    "REGION",
    "Aws",
    "Call",
    "Message",
    "Node",
    "Site",
    "Stack",
    "Switches",
    "deployed",
    "embedded",
    "events",
    "served",
]
