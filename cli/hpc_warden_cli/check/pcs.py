"""PCS clusters in a template or a plan."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from msgspec import structs

from hpc_warden.model import facts
from hpc_warden.model.resources import Group, ImageUse, Queue, Release, Slurm
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.policy import ClusterPolicy
from hpc_warden_cli.check.drafts import Draft, Names, Part
from hpc_warden_cli.check.launch_templates import LaunchTemplates
from hpc_warden_cli.check.values import Declared, Document, Value, instance_types


def drafts(document: Document) -> Iterator[Draft]:
    resources = document.resources

    def of_type(name: str) -> list[Declared]:
        return [each for each in resources if each.type == f"AWS::PCS::{name}"]

    templates, clusters = LaunchTemplates(resources), list(map(_cluster, of_type("Cluster")))
    groups = [_group(each, templates) for each in of_type("ComputeNodeGroup")]
    cluster_names, group_names = Names(clusters), Names(groups)
    members: dict[str, list[Part]] = defaultdict(list)
    elsewhere: dict[str, list[Part]] = defaultdict(list)
    for part in (*groups, *(_queue(each, group_names) for each in of_type("Queue"))):
        link = part.source.properties["ClusterId"]
        if cluster := cluster_names.find(link):
            members[cluster.id].append(structs.replace(part, parent=cluster.id))
        else:
            elsewhere[link.text or link.unknown].append(part)
    for cluster in clusters:
        parts = members[cluster.id]
        # One with no queue or no group here has them somewhere else.
        has_both = {part.kind for part in parts} == {"queue", "group"}
        is_whole = has_both and not elsewhere and not document.may_add_to(cluster.source.address)
        yield Draft(
            platform="pcs", cluster=cluster, parts=parts, fill=partial(_fill, cluster, parts), is_whole=is_whole
        )
    for parts in elsewhere.values():
        cluster = Part.of("cluster", parts[0].source, Value(unknown="a cluster that is declared elsewhere"))
        cluster = structs.replace(cluster, id=f"{cluster.id} cluster", label=f"the cluster of {parts[0].label}")
        yield Draft(platform="pcs", cluster=cluster, parts=parts, fill=partial(_fill, cluster, parts), is_whole=False)


def _cluster(source: Declared) -> Part:
    given = source.properties
    version = given["Scheduler"]["Version"].expecting(".+")
    return Part.of("cluster", source, given["Name"], version=version, tags=given["Tags"])


def _group(source: Declared, templates: LaunchTemplates) -> Part:
    given = source.properties
    image = given["AmiId"] or templates.image(given["CustomLaunchTemplate"].either("TemplateId", "Id"))
    types = instance_types(given["InstanceConfigs"].each("InstanceType"))
    scaling = given["ScalingConfiguration"]
    part = Part.of("group", source, given["Name"], types=types, image=image, tags=given["Tags"])
    part.spots |= {"minimum": scaling["MinInstanceCount"], "maximum": scaling["MaxInstanceCount"]}
    return part


def _queue(source: Declared, groups: Names) -> Part:
    given = source.properties
    links = given["ComputeNodeGroupConfigurations"].each("ComputeNodeGroupId")
    names = structs.replace(links, raw=[groups.name_of(link, lambda _: "") for link in links.items])
    return Part.of("queue", source, given["Name"], groups=names, tags=given["Tags"])


def _fill(cluster: Part, parts: list[Part], snapshot: Snapshot, _declared: ClusterPolicy) -> None:
    if version := cluster.spots.get("version", Value()).text:
        snapshot.set(facts.RELEASE, Release("slurm", version))
        snapshot.set(facts.SLURM, Slurm(version))
    groups, queues = ([part for part in parts if part.kind == kind] for kind in ("group", "queue"))
    snapshot.set(facts.GROUPS, tuple(map(_as_group, groups)))
    snapshot.set(facts.QUEUES, tuple(Queue(id=q.id, name=q.label, groups=q.spots["groups"].texts) for q in queues))
    images = ((group.label, group.spots["image"].text) for group in groups)
    snapshot.set(facts.IMAGE_USES, tuple(ImageUse(name, image) for name, image in images if image))


def _as_group(part: Part) -> Group:
    return Group(id=part.id, name=part.label, instance_types=part.spots["types"].texts)
