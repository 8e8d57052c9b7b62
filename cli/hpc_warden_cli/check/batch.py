"""Batch's compute environments, queues and job definitions in a template or a plan."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from msgspec import convert, structs

from hpc_warden.model import facts, short_id
from hpc_warden.model.resources import Group, ImageUse, Queue
from hpc_warden.model.snapshot import Inquiry, Snapshot
from hpc_warden.platforms.batch import api, image_sources
from hpc_warden.platforms.batch.multinode import DEFINITIONS, MultinodeDefinition
from hpc_warden.platforms.batch.names import NAME
from hpc_warden.policy import ClusterPolicy
from hpc_warden_cli.check.drafts import Draft, Names, Part
from hpc_warden_cli.check.launch_templates import LaunchTemplates
from hpc_warden_cli.check.values import AFTER_APPLY, Declared, Value, instance_types, joined

_SOME_AMI = "unknown"
_WITHOUT_AN_AMI = ("FARGATE", "FARGATE_SPOT", "ECS_MANAGED_INSTANCES")


def drafts(resources: list[Declared]) -> Iterator[Draft]:
    templates = LaunchTemplates(resources)
    by_region: dict[str, list[Declared]] = defaultdict(list)
    for resource in resources:
        if resource.type.startswith("AWS::Batch::"):
            by_region[resource.region].append(resource)
    for found in by_region.values():
        groups = [_environment(each, templates) for each in found if each.type.endswith("::ComputeEnvironment")]
        names = Names(groups)
        queues = [_queue(each, names) for each in found if each.type.endswith("::JobQueue")]
        definitions = [_definition(each) for each in found if each.type.endswith("::JobDefinition")]
        if parts := [*groups, *queues, *definitions]:
            cluster = structs.replace(Part.of("cluster", parts[0].source, Value(NAME)), id=NAME)
            fill = partial(_fill, groups, queues, definitions, templates)
            # All of Batch in a region is one cluster, and any file may add to it.
            yield Draft(platform=NAME, cluster=cluster, parts=parts, fill=fill, is_whole=False)


def _link_of(template: Value) -> Value:
    id_, name = template["LaunchTemplateId"], template["LaunchTemplateName"]
    return next((each for each in (id_, name) if each.link or each.text), id_ or name)


def _environment(source: Declared, templates: LaunchTemplates) -> Part:
    given = source.properties
    resources = given["ComputeResources"]
    part = Part.of("group", source, given.either("ComputeEnvironmentName", "Name"), tags=given["Tags"])
    part.spots |= {"minimum": resources["MinvCpus"], "maximum": resources["MaxvCpus"]}
    if resources["Type"].text.upper() in _WITHOUT_AN_AMI or not resources:
        return part
    choices = resources["Ec2Configuration"]
    images = _usual_images(resources, templates)
    unnamed = Value(None, resources.line, "Batch's default, since it names no image type")
    part.spots["types"] = instance_types(resources.either("InstanceTypes", "InstanceType"))
    part.spots["image"] = joined(images, *_overriding_images(resources, templates))
    if types := choices.each("ImageType").items:
        part.spots["system"] = Value([each.expecting("[A-Z0-9_]+") for each in types], types[0].line)
    elif not images.items:
        part.spots["system"] = unnamed
    return part


def _usual_images(resources: Value, templates: LaunchTemplates) -> Value:
    own = joined(resources["ImageId"], Value(_overrides(resources)))
    return own if own.items else joined(templates.image(_link_of(resources["LaunchTemplate"])))


def _overriding_images(resources: Value, templates: LaunchTemplates) -> list[Value]:
    """For its instance types, a launch template override's AMI outranks every other."""
    overrides = filter(_is_set, resources["LaunchTemplate"]["Overrides"].items)
    return [templates.image(_link_of(each)) for each in overrides]


def _overrides(resources: Value) -> list[Value]:
    return list(filter(_is_set, resources["Ec2Configuration"].each("ImageIdOverride").items))


def _is_set(override: Value) -> bool:
    """Terraform's aws provider calls an override unknown when the code leaves it out."""
    is_computed = override.unknown == AFTER_APPLY and not override.link
    return bool(override) and not is_computed


def _queue(source: Declared, environments: Names) -> Part:
    given = source.properties
    order = given["ComputeEnvironmentOrder"]
    choices = sorted(order.items, key=lambda choice: choice["Order"].number())
    links = [choice["ComputeEnvironment"] for choice in choices] or given["ComputeEnvironments"].items
    names = [environments.name_of(link, short_id) for link in links]
    unknown_order = [choice["Order"] for choice in choices if choice["Order"].unknown] if choices[1:] else []
    groups = Value([*names, *unknown_order], order.line)
    return Part.of("queue", source, given.either("JobQueueName", "Name"), groups=groups, tags=given["Tags"])


def _definition(source: Declared) -> Part:
    given = source.properties
    part = Part.of("definition", source, given.either("JobDefinitionName", "Name"))
    if nodes := given["NodeProperties"]:
        ranges = nodes["NodeRangeProperties"].each("TargetNodes")
        count, main = (nodes[key].expecting("-?[0-9]{1,9}") for key in ("NumNodes", "MainNode"))
        part.spots["nodes"] = Value({"nodes": count, "main": main, "ranges": ranges}, nodes.line)
    return part


def _fill(
    groups: list[Part],
    queues: list[Part],
    definitions: list[Part],
    templates: LaunchTemplates,
    snapshot: Snapshot,
    _declared: ClusterPolicy,
) -> None:
    types = {group.label: group.spots.get("types", Value()).texts for group in groups}
    snapshot.set(facts.GROUPS, tuple(Group(id=g.id, name=g.label, instance_types=types[g.label]) for g in groups))
    snapshot.set(facts.QUEUES, tuple(Queue(id=q.id, name=q.label, groups=q.spots["groups"].texts) for q in queues))
    snapshot.set(DEFINITIONS, {part.label: _multinode(part) for part in definitions})
    snapshot.set(facts.TEMPLATE_IMAGES, {})
    snapshot.set(api.ENVIRONMENTS, tuple(_record(group, templates) for group in groups))
    overriding = (
        ImageUse(group.label, image.text, overriding=True)
        for group in groups
        for image in _overriding_images(group.source.properties["ComputeResources"], templates)
        if image.text
    )
    snapshot.set(facts.IMAGE_USES, (*image_sources.uses(Inquiry(snapshot)), *overriding))


def _multinode(part: Part) -> MultinodeDefinition | None:
    nodes = part.spots.get("nodes")
    if nodes is None or nodes.doubt:
        return None
    return MultinodeDefinition(part.label, nodes["nodes"].number(), nodes["main"].number(), nodes["ranges"].texts)


def _record(part: Part, templates: LaunchTemplates) -> api.Environment:
    """As Batch would describe it once it is created, when its own images are the latest."""
    given = part.source.properties
    resources = given["ComputeResources"]
    usual = _usual_images(resources, templates).items if "image" in part.spots else []
    images = [item.text or _SOME_AMI for item in usual]
    # Where no image type has an AMI of its own, they share the environment's or its launch template's.
    shared = images[0] if images and not _overrides(resources) else ""
    choices = []
    for choice in resources["Ec2Configuration"].items:
        override = choice["ImageIdOverride"]
        image = (override.text or _SOME_AMI) if _is_set(override) else shared
        if choice["ImageType"].text:
            status = "" if image else "LATEST"
            choices.append(
                {"imageType": choice["ImageType"].text, "imageIdOverride": image, "batchImageStatus": status}
            )
    is_judged = bool(choices or images)
    record = {
        "computeEnvironmentArn": part.id,
        "computeEnvironmentName": part.label,
        "type": given["Type"].text.upper(),
        "containerOrchestrationType": "EKS" if given["EksConfiguration"]["EksClusterArn"] else "ECS",
        "computeResources": {
            "type": "EC2" if is_judged else "",
            "instanceTypes": part.spots.get("types", Value()).texts,
            "imageId": "" if choices or not images else images[0],
            "ec2Configuration": choices,
        },
    }
    return convert(record, api.Environment)
