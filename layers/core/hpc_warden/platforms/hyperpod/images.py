"""What a group's own image status leaves out: nodes that lag behind it, and the dates that lie ahead."""

from collections.abc import Iterator
from datetime import date

from hpc_warden import releases
from hpc_warden.model.facts import GROUPS, NODES
from hpc_warden.model.findings import Finding, Severity
from hpc_warden.model.resources import ImageUse, Needs
from hpc_warden.model.verdicts import Existing, Healthy, Superseded
from hpc_warden.platforms.hyperpod.advice import see_guide
from hpc_warden.platforms.hyperpod.api import DESCRIPTION, Cluster, InstanceGroup
from hpc_warden.policy import day_of
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.images import IMAGE
from hpc_warden.rules.versions import END_OF_LIFE, ends_soon
from hpc_warden.text import counted, moment

PATCH = "patch"
# From the best to the worst.
_STATUSES: dict[str, tuple[Severity, str]] = {
    "UpdateAvailable": ("info", "an older image"),
    "SecurityUpdateRequired": ("critical", "an image with known vulnerabilities"),
    "EndOfLife": ("critical", "an image whose support has ended"),
}


def uses(cluster: Cluster) -> tuple[ImageUse, ...]:
    return tuple(use for group in cluster.instance_groups for use in _uses_of(group))


def _uses_of(group: InstanceGroup) -> Iterator[ImageUse]:
    current, desired = group.current_image_id, group.desired_image_id
    # An AMI whose version HyperPod tracks is its own, which this account may not be able to see.
    is_custom = not group.image_version_status or current == "default"
    # New nodes always get the desired image.
    launched = desired if desired.startswith("ami-") else current
    needs = Needs(instance_types=group.instance_types)
    for image in dict.fromkeys((current, launched)):
        if image.startswith("ami-"):
            yield ImageUse(group.instance_group_name, image, is_custom and image == launched, needs=needs)


def _rank(status: str) -> int:
    return list(_STATUSES).index(status) if status in _STATUSES else -1


@check("hyperpod.node_images", IMAGE)
def node_images(context: Context) -> Verdicts:
    """Patching skips nodes that never fall idle, so a group can stay partly patched."""
    nodes = [node for node in context.need(NODES) if node.image_status in _STATUSES]
    for group in context.need(DESCRIPTION).instance_groups:
        name, rank = group.instance_group_name, _rank(group.image_version_status)
        outdated = [node for node in nodes if node.group == name]
        if behind := [node for node in outdated if _rank(node.image_status) > rank]:
            worst = max((node.image_status for node in behind), key=_rank)
            ids, (severity, image) = [node.id for node in behind if node.image_status == worst], _STATUSES[worst]
            summary = f"Instance group {name} has {counted(len(ids), 'node')} still on {image}."
            remedy = f"To update them now, {see_guide(context, name)}"
            yield context.finding(IMAGE, name, summary, remedy, key="node-status", severity=severity, nodes=ids)
        yield Healthy(name, doubts=[node.id for node in outdated])
    yield Existing(context.need(GROUPS))


@check("hyperpod.image_dates", IMAGE, END_OF_LIFE)
def dates(context: Context) -> Verdicts:
    cluster = context.need(DESCRIPTION)
    for group in cluster.instance_groups:
        name = group.instance_group_name
        yield from _next_patch(context, group)
        if group.image_version_status == "EndOfLife":
            yield Healthy(name, rules=[IMAGE])
            yield Superseded(name)
            continue
        if cluster.orchestrator.eks:
            yield from _end_of_release(context, group)
        yield Healthy(name)
    yield Existing(context.need(GROUPS))


def _next_patch(context: Context, group: InstanceGroup) -> Iterator[Finding]:
    name, patching = group.instance_group_name, group.auto_patch_config
    due = patching.current_patch_schedule.next_patch_date
    if due is None or due.timestamp() < context.now or not ends_soon(context, day_of(due.timestamp())):
        return
    evicts = patching.patching_strategy == "DrainFirst"
    effect = "evicts its running pods" if evicts else "takes no new work on a node until that is idle and patched"
    summary = f"Instance group {name} is due to be patched at {moment(due.timestamp())}, when it {effect}."
    remedy = (
        "Patching erases each node's root volume, so back up and checkpoint before then. "
        "To move the date, set PatchSchedule in the group's AutoPatchConfig."
    )
    yield context.finding(IMAGE, name, summary, remedy, key=PATCH, severity=None if evicts else "info")


def last_month(group: InstanceGroup) -> date | None:
    """The last month in which its release is supported. AWS gives this only for clusters on EKS."""
    return releases.table().hyperpod_eks_images.get(group.current_image_release_version.partition(".")[0])


def _end_of_release(context: Context, group: InstanceGroup) -> Iterator[Finding]:
    """AWS gives only the month. Whether support has ended is left to the group's own status."""
    name, release = group.instance_group_name, group.current_image_release_version
    month = last_month(group)
    if month and ends_soon(context, month):
        summary = f"Instance group {name} runs release {release}, whose support AWS lists until {month:%B %Y}."
        remedy = f"To take a newer release, {see_guide(context, name)}"
        yield context.finding(END_OF_LIFE, name, summary, remedy, key="release")
