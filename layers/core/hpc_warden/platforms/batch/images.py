"""The images of Batch compute environments, which are chosen by type, not by AMI."""

from collections.abc import Iterator
from datetime import date
from typing import Any

from hpc_warden import releases
from hpc_warden.model.facts import IMAGE_USES, IMAGES, NODES, SYSTEMS, TEMPLATE_IMAGES
from hpc_warden.model.findings import Finding
from hpc_warden.model.instance_types import architecture, family, has_nvidia_gpu
from hpc_warden.model.verdicts import Existing, Healthy, Superseded
from hpc_warden.platforms.batch import image_sources, updates
from hpc_warden.platforms.batch.api import ENVIRONMENTS, Environment, ImageChoice
from hpc_warden.platforms.batch.image_sources import choices, is_for_gpus, may_be_custom, types_of
from hpc_warden.platforms.images import images_in_use
from hpc_warden.reading import Reading
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.images import IMAGE
from hpc_warden.rules.versions import END_OF_LIFE, UNVERIFIED, end_of_life, ends_soon
from hpc_warden.text import listed


def read(reading: Reading, replies: dict[str, Any]) -> None:
    reading.read(TEMPLATE_IMAGES, lambda r: image_sources.read_templates(r, replies))
    reading.read(SYSTEMS, _systems)
    reading.read(IMAGE_USES, image_sources.uses)
    reading.read(IMAGES, images_in_use)


def _type_of(choice: ImageChoice) -> releases.ImageType | None:
    return releases.table().batch_image_types.get(choice.image_type.removesuffix("_NVIDIA"))


def end_of(choice: ImageChoice) -> date | None:
    known = _type_of(choice)
    return (known.ends or releases.table().systems[known.system].ends) if known else None


def _systems(reading: Reading) -> dict[str, tuple[str, ...]]:
    """With a custom AMI, the image type proves nothing."""
    templates, found = reading.peek(TEMPLATE_IMAGES), {}
    for environment in reading.need(ENVIRONMENTS):
        types = (_type_of(each) for each in choices(environment) if not may_be_custom(environment, each, templates))
        found[environment.compute_environment_name] = tuple(each.system for each in types if each)
    return found


@check("batch.image_types", END_OF_LIFE, IMAGE, UNVERIFIED)
def image_types(context: Context) -> Verdicts:
    environments = {each.compute_environment_name: each for each in context.need(ENVIRONMENTS)}
    for name, environment in environments.items():
        findings = [finding for choice in choices(environment) for finding in _judge(context, environment, choice)]
        findings += _out_of_sight(context, environment)
        # Where two image types have both ended, the first speaks for the environment.
        yield from reversed(findings)
        yield Superseded(name) if findings else Healthy(name)
    yield Existing(environments)


def _out_of_sight(context: Context, environment: Environment) -> Iterator[Finding]:
    name = environment.compute_environment_name
    if environment.type == "UNMANAGED":
        summary = f"{name} is unmanaged, so Batch does not say which AMI its instances run."
        yield context.finding(UNVERIFIED, name, summary, "Check the AMI of one of its instances.", key="image-type")
    if pinned := sorted({choice.image_kubernetes_version for choice in choices(environment)} - {""}):
        summary = f"{name} pins its nodes to Kubernetes {listed(pinned)}; only its EKS cluster's version is judged."
        remedy = "Check that this version is still supported, and move it whenever the cluster is upgraded."
        yield context.finding(UNVERIFIED, name, summary, remedy, key="node-kubernetes")


def _judge(context: Context, environment: Environment, choice: ImageChoice) -> Iterator[Finding]:
    name, kind = environment.compute_environment_name, choice.image_type
    custom, known = may_be_custom(environment, choice, context.use(TEMPLATE_IMAGES)), _type_of(choice)
    ends = end_of(choice)
    if known and ends and not custom and ends_soon(context, ends):
        what = f"{releases.system_name(known.system)} ({kind}), which {name} uses,"
        # The table has no later system to name.
        goal = "to a newer system" if known.system == "alinux2023" else "to AL2023"
        yield end_of_life(context, name, what, ends, updates.see_guide(context, environment, goal))
    elif choice.batch_image_status == "UPDATE_AVAILABLE":
        summary = f"{name} runs an out-of-date {kind} image."
        remedy = updates.see_guide(context, environment, "to the latest image")
        yield context.finding(IMAGE, name, summary, remedy, key=kind)
    elif choice.batch_image_status != "LATEST":
        why = "it may bring its own AMI" if custom else "Batch gives no status for it"
        summary = f"Whether the image of {name} is current is unknown: {why}."
        yield context.finding(UNVERIFIED, name, summary, "Check the AMI of one of its instances.", key="image-type")


@check("batch.image_hardware", IMAGE)
def hardware(context: Context) -> Verdicts:
    """Batch's own AMIs, against the instance types that get them."""
    environments, templates = context.need(ENVIRONMENTS), context.use(TEMPLATE_IMAGES)
    for environment in environments:
        for choice in choices(environment):
            if _type_of(choice) and not may_be_custom(environment, choice, templates):
                yield from _against_types(context, environment, choice, types_of(environment, choice, templates))
        yield Healthy(environment.compute_environment_name)
    yield Existing(each.compute_environment_name for each in environments)


def _against_types(
    context: Context, environment: Environment, choice: ImageChoice, types: tuple[str, ...]
) -> Iterator[Finding]:
    name, kind = environment.compute_environment_name, choice.image_type
    harm = updates.what_a_change_takes(environment)
    if unsupported := [each for each in types if _is_unsupported(choice, each)]:
        summary = f"{name} has the image type {kind}, which does not support {listed(unsupported)}."
        remedy = f"Give it other instance types, or an AMI of your own. {harm}"
        yield context.finding(IMAGE, name, summary, remedy, key=f"{kind} types")
    gpus = [each for each in types if has_nvidia_gpu(each) and architecture(each) != "arm64"]
    if gpus and not is_for_gpus(choice) and not _shows_its_gpu_image(context, environment):
        # Nothing says whether Batch then falls back on its GPU image, so only a node can make this a warning.
        summary = f"{name} allows {listed(gpus)}, and names only the image type {kind}, which has no NVIDIA driver."
        remedy = f"If its GPU jobs do not start, add {kind}_NVIDIA to its ec2Configuration. {harm}"
        yield context.finding(IMAGE, name, summary, remedy, key="gpu-type", severity="info")


def _is_unsupported(choice: ImageChoice, instance_type: str) -> bool:
    name, kind = family(instance_type), choice.image_type
    if is_for_gpus(choice):
        return architecture(name) == "arm64" or (kind == "ECS_AL2023_NVIDIA" and name in ("p3", "g3"))
    return name == "a1" and kind.endswith("_AL2023")


def _shows_its_gpu_image(context: Context, environment: Environment) -> bool:
    """A GPU node's own AMI is judged instead."""
    nodes = (node for node in context.peek(NODES) if node.group == environment.compute_environment_arn)
    return any(node.alive and has_nvidia_gpu(node.instance_type) for node in nodes)
