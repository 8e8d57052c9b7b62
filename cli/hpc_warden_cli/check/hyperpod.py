"""HyperPod clusters in a template or a plan."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from hpc_warden.model import facts
from hpc_warden.model.resources import Group, ImageUse, Kubernetes, Slurm
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.platforms.hyperpod.partitions import partitions_of
from hpc_warden.policy import ClusterPolicy
from hpc_warden_cli.check.drafts import Draft, Part
from hpc_warden_cli.check.values import Declared, Value, instance_types, joined


def drafts(resources: list[Declared]) -> Iterator[Draft]:
    for source in resources:
        if source.type == "AWS::SageMaker::Cluster":
            given = source.properties
            cluster = Part.of("cluster", source, given["ClusterName"], tags=given["Tags"])
            written = joined(given["InstanceGroups"], given["RestrictedInstanceGroups"]).items
            groups = [_group(source, number, each) for number, each in enumerate(written, 1)]
            cluster.spots["groups"] = _wiring(written, given)
            yield Draft(
                platform="hyperpod", cluster=cluster, parts=groups, fill=partial(_fill, cluster, groups, written)
            )


def _group(source: Declared, number: int, given: Value) -> Part:
    name = given["InstanceGroupName"]
    types = instance_types(given["InstanceType"], given["InstanceRequirements"]["InstanceTypes"])
    return Part(
        kind="group",
        id=f"{source.address} {number}",
        name=name,
        label=name.text or f"#{number}",
        source=source,
        line=given.line,
        spots={
            "types": types,
            "image": given["ImageId"],
            "minimum": given["MinInstanceCount"],
            "maximum": given["InstanceCount"],
        },
    )


def _wiring(groups: list[Value], cluster: Value) -> Value:
    """All that decides which groups each partition holds."""
    if _runs_on_eks(cluster):
        return Value()
    if cluster["Orchestrator"].unknown:
        return cluster["Orchestrator"]
    if not any(group["SlurmConfig"] for group in groups):
        return Value(None, cluster["InstanceGroups"].line, "its provisioning_parameters.json")
    parts = (group["SlurmConfig"][key] for group in groups for key in ("PartitionNames", "NodeType"))
    return joined(*(group["InstanceGroupName"] for group in groups), *parts)


def _runs_on_eks(cluster: Value) -> bool:
    return cluster["Orchestrator"]["Eks"].raw is not None


def _fill(cluster: Part, groups: list[Part], written: list[Value], snapshot: Snapshot, declared: ClusterPolicy) -> None:
    members: dict[str, list[str]] = defaultdict(list)
    found = []
    for part, given in zip(groups, written, strict=True):
        role = given["SlurmConfig"]["NodeType"].text
        takes_jobs = role not in ("Controller", "Login")
        found.append(
            Group(id=part.id, name=part.label, instance_types=part.spots["types"].texts, takes_jobs=takes_jobs)
        )
        for partition in given["SlurmConfig"]["PartitionNames"].texts or ([""] if role == "Compute" else []):
            members[partition].append(part.label)
    snapshot.set(facts.GROUPS, tuple(found))
    images = ((part.label, part.spots["image"].text) for part in groups)
    snapshot.set(facts.IMAGE_USES, tuple(ImageUse(name, image) for name, image in images if image.startswith("ami-")))
    if _runs_on_eks(cluster.source.properties):
        snapshot.set(facts.KUBERNETES, (Kubernetes(snapshot.target.name, unknown="it is its EKS cluster's"),))
    else:
        snapshot.set(facts.SLURM, Slurm(""))
        snapshot.set(facts.QUEUES, partitions_of(members, declared.queues))
