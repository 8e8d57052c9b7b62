"""A research site's HPC estate on four platforms, with the kinds of trouble that such estates have."""

from dataclasses import dataclass
from typing import Any

import hpc_warden_standin as standin
from hpc_warden_standin import events, slurm, slurm_probe


@dataclass(frozen=True)
class Estate:
    research: Any
    gpu: Any
    c7i: Any
    dynamics: Any
    weather: Any
    genomics: Any
    scratch: str
    shared: str
    new_image: str


def _tags(owner: str, cost_center: str) -> dict[str, str]:
    return {"Owner": owner, "CostCenter": cost_center, "Environment": "prod"}


def build(site: standin.Site, slurmrestd: slurm.Server | None = None) -> Estate:
    """With `slurmrestd`, the research cluster has its REST API on and a probe deployed."""
    port = slurmrestd.port if slurmrestd else None
    research = site.pcs("research", tags={"Owner": "physics", "CostCenter": "10442"}, rest_port=port)
    c6i, c7i = research.group("c6i", instance_type="c6i.32xlarge", maximum=64), research.group("c7i", maximum=256)
    gpu = research.group("gpu-h100", instance_type="p5.48xlarge", tags={"CostCenter": "20871"})
    research.group("login", minimum=1, maximum=1).launch(1, age=86400)
    research.queue("batch", [c6i], settings={"MaxTime": "2-00:00:00"})
    research.queue("gpu", [gpu])
    c6i.launch(12, age=7200)
    gpu.launch(2, age=7200)
    if slurmrestd:
        slurm_probe.deploy(slurmrestd.attach(research))
        slurmrestd.node("gpu-h100-2", "IDLE+DRAIN", "pcs-healthcheck:faulted/replace GPU_XID_79 @2027-01-01T03:12:44Z")

    materials = site.pcs("materials", tags=_tags("materials", "10518"))
    materials.queue("normal", [materials.group(name, instance_type=f"{name}.48xlarge") for name in ("hpc6a", "hpc7a")])
    for log in ("PCS_SCALING_LOGS", "PCS_JOBCOMP_LOGS"):
        research.deliver_logs(log)
        materials.deliver_logs(log)

    chemistry = site.pcs("chemistry", slurm="25.05", tags=_tags("chemistry", "chem"))
    md = chemistry.group("dynamics", image=site.image("dynamics-rocky9"))
    chemistry.queue("normal", [md])
    for age in (2400, 1800, 1200, 600):
        die_at_boot(md, age)

    weather = site.parallelcluster(
        "weather",
        tags=_tags("climate", "30115"),
        queues={"forecast": {"hpc7a": "hpc7a.96xlarge"}, "post": {"r7i": "r7i.4xlarge"}},
        queue_images={"post": site.parallelcluster_image("3.15.1", cookbook="3.15.1")},
    )
    weather.launch(4, "forecast", "hpc7a", age=3600)
    scratch = site.storage.managed(weather, gib=48_000, tags={})
    shared = site.storage.efs(2000)
    site.storage.mount(weather, shared)
    site.storage.mount(c6i, shared)
    trial = site.parallelcluster("gpu-trial", tags=_tags("ml", "60001"), queues={"train": {"g5": "g5.12xlarge"}})
    trial.delete()
    trial.launch(2, "train", "g5", age=9 * 86400)
    site.parallelcluster(
        "cfd",
        version="3.11.1",
        tags=_tags("aero", "40230"),
        queues={"solve": {"hpc6a": "hpc6a.48xlarge", "c5n": "c5n.18xlarge"}},
    )
    site.parallelcluster("archive", version="3.7.2", tags=_tags("climate", "30115"))

    spot = site.batch.environment("spot", kind="SPOT", tags=_tags("genomics", "50310"))
    on_demand = site.batch.environment("on-demand", tags=_tags("genomics", "50310"), image_status="UPDATE_AVAILABLE")
    genomics = site.batch.queue("genomics", [on_demand, spot], tags=_tags("genomics", "50310"))
    spot.launch(3)
    site.batch.definition("assembly", nodes=8, ranges=["0:0", "2:"])

    pod = site.hyperpod(
        "llm", groups={"p5": {"count": 4, "partition": "train"}}, tags={"Owner": "ml", "CostCenter": "60001"}
    )
    pod.set_group("p5", ImageVersionStatus="SecurityUpdateRequired")
    return Estate(research, gpu, c7i, md, weather, genomics, scratch, shared, site.pcs_image())


def die_at_boot(group: Any, age: int = 300) -> None:
    group.launch(1, age=age)[0].terminate("Client.InstanceInitiatedShutdown")


def launch(estate: Estate, nodes: int) -> list[dict[str, Any]]:
    return [events.instance_state(node, "running") for node in estate.c7i.launch(nodes)]


def break_things(estate: Estate) -> list[dict[str, Any]]:
    """Returns the events that AWS would send. The failed node group and the protected fleet send none."""
    estate.gpu.set_status("UPDATE_FAILED", "The instance profile could not be found", "IamInstanceProfileNotFound")
    estate.weather.set_fleet("PROTECTED")
    array = estate.genomics.array({"FAILED": 200}, exit_code=137, container_reason="OutOfMemoryError: killed")
    return [events.job_state(job) for job in (*array.children[:50], array)]


def mend(estate: Estate) -> None:
    estate.weather.set_fleet("RUNNING")
