"""ParallelClusters: a config by itself, or inside a template or a plan."""

from collections.abc import Iterator
from functools import partial

from msgspec import ValidationError, structs

from hpc_warden.aws.errors import MISSHAPEN
from hpc_warden.model import facts
from hpc_warden.model.resources import ImageUse, Release
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.platforms.parallelcluster.config import Config, config_of
from hpc_warden.platforms.parallelcluster.facts import CONFIG, SCHEDULER
from hpc_warden.platforms.parallelcluster.names import HEAD_NODE, NAME
from hpc_warden.platforms.parallelcluster.reader import bundled_slurm
from hpc_warden.policy import ClusterPolicy
from hpc_warden_cli.check.configs import CLUSTER
from hpc_warden_cli.check.drafts import Draft, Part
from hpc_warden_cli.check.remedies import THE_CLIENT
from hpc_warden_cli.check.values import CannotJudge, Declared, Value, instance_types


def drafts(resources: list[Declared], version: str | None) -> Iterator[Draft]:
    """`version` is for those whose file does not say."""
    for source in resources:
        if source.type == CLUSTER:
            yield _draft(source, version)


def _draft(source: Declared, version: str | None) -> Draft:
    given = source.properties["ClusterConfiguration"]
    stated = source.version or Value(None, source.line, THE_CLIENT)
    cluster = Part.of(
        "cluster",
        source,
        source.properties["ClusterName"] or Value(None, source.line, "the name that it is created with"),
        version=Value(version, stated.line) if version and not stated.text else stated,
        system=given["Image"]["Os"].expecting(".+"),
        software=given["DevSettings"],
        image=given["Image"]["CustomAmi"],
        tags=given["Tags"],
    )
    queues = _queues_in(given)
    if not queues:
        raise CannotJudge(f"{source.address or 'it'} has no queues under Scheduling, so is not a whole cluster config")
    parts = [part for number, queue in enumerate(queues.items, 1) for part in _queue(cluster, number, queue)]
    try:
        config = config_of(_known(given, parts))
    except (*MISSHAPEN, ValidationError):
        raise CannotJudge(f"{source.address or 'it'} has a section that is not shaped as in a cluster config") from None
    nodes = instance_types(given["HeadNode"]["InstanceType"], given["LoginNodes"]["Pools"].each("InstanceType"))
    cluster.spots["types"] = nodes
    return Draft(platform=NAME, cluster=cluster, parts=parts, fill=partial(_fill, cluster, config))


def _queues_in(config: Value) -> Value:
    return config["Scheduling"].either("SlurmQueues", "AwsBatchQueues", "SchedulerQueues")


def _queue(cluster: Part, number: int, given: Value) -> Iterator[Part]:
    name, resources = given["Name"], given["ComputeResources"]
    label = name.text or f"#{number}"
    image = given["Image"]["CustomAmi"]
    queue = structs.replace(cluster, kind="queue", id=label, name=name, label=label, line=given.line, parent=cluster.id)
    queue.spots = {"groups": resources.each("Name"), "tags": given["Tags"], "image": image}
    yield queue
    for position, resource in enumerate(resources.items, 1):
        id_ = f"{label}/{resource['Name'].text or f'#{position}'}"
        several = resource["Instances"].each("InstanceType")
        types = instance_types(resource["InstanceType"], several, resource["InstanceTypes"])
        group = structs.replace(queue, kind="group", id=id_, name=resource["Name"], label=id_, parent=queue.id)
        group.spots = {"types": types, "tags": resource["Tags"]}
        group.spots |= {
            "minimum": resource.either("MinCount", "MinvCpus"),
            "maximum": resource.either("MaxCount", "MaxvCpus"),
        }
        yield structs.replace(group, line=resource.line)


def _known(given: Value, parts: list[Part]) -> dict[str, object]:
    """The config without what is unknown, and with a stand-in for each name that is."""
    raw = given.plain() or {}
    labels = (part.label for part in parts)
    queues = []
    for written in _queues_in(given).items:
        name, resources = next(labels), []
        for resource in written["ComputeResources"].items:
            instances = [{"InstanceType": each} for each in resource["Instances"].each("InstanceType").texts]
            own = {"Name": next(labels).removeprefix(f"{name}/"), "Instances": instances, "Tags": []}
            resources.append((resource.plain() or {}) | own)
        queues.append((written.plain() or {}) | {"Name": name, "ComputeResources": resources, "Tags": []})
    pools = [{"Name": "login"} | pool | {"Tags": []} for pool in given["LoginNodes"]["Pools"].plain() or ()]
    raw["Tags"] = []
    return raw | {"Scheduling": raw.get("Scheduling", {}) | {"SlurmQueues": queues}, "LoginNodes": {"Pools": pools}}


def _fill(cluster: Part, config: Config, snapshot: Snapshot, _declared: ClusterPolicy) -> None:
    given = cluster.source.properties["ClusterConfiguration"]
    snapshot.set(CONFIG, config)
    snapshot.set(facts.QUEUES, config.queues)
    snapshot.set(facts.GROUPS, config.groups)
    snapshot.set(SCHEDULER, given["Scheduling"]["Scheduler"].text)
    if version := cluster.spots["version"].text:
        snapshot.set(facts.RELEASE, Release("parallelcluster", version))
        if given["Scheduling"]["Scheduler"].text != "awsbatch":
            snapshot.set(facts.SLURM, bundled_slurm(version))
    images = {name: image or config.image for name, image in config.images.items()}
    images[HEAD_NODE] = config.head_image or config.image
    snapshot.set(facts.IMAGE_USES, tuple(ImageUse(name, image) for name, image in images.items() if image))
