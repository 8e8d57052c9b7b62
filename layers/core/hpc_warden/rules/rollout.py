"""Rolls groups to their approved AMI, one at a time, and no further than the proof goes."""

from collections.abc import Container

from hpc_warden.actions.images import ImageSetting
from hpc_warden.model.facts import GROUPS, IMAGE_USES, NODES, QUEUES
from hpc_warden.model.memory import ImageVerdicts, verdict_key
from hpc_warden.model.resources import Group
from hpc_warden.model.rolls import GroupImage, rank
from hpc_warden.rules.boot_loops import dying, has_booted, looping
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.early_deaths import BOOT_SECONDS
from hpc_warden.rules.images import IMAGE, UNAPPROVED, configured_images, unfit
from hpc_warden.text import counted, duration

_MOST_VERDICTS = 1000


def image_verdicts(context: Context) -> ImageVerdicts:
    """How each AMI has fared in each group. Remembered, since EC2 soon forgets nodes.

    Unapproved AMIs are followed too: another cluster's entry, or tomorrow's policy, may approve them.
    """
    configured, nodes, loops = configured_images(context), context.need(NODES), looping(context)
    groups = _queued(context)
    # Proof holds while the group keeps the AMI. A bad verdict holds until a node overturns it.
    current = {verdict_key(configured.get(group.name, ""), group.name) for group in context.need(GROUPS)}
    verdicts = {key: verdict for key, verdict in context.memory.images.items() if verdict == "bad" or key in current}
    booted = {(node.group, node.image) for node in nodes if has_booted(node, context.now)}
    for group in groups:
        image = configured.get(group.name, "")
        if image and (group.id, image) in booted:
            verdicts[verdict_key(image, group.name)] = "proven"
        if group.id in loops:
            # The scaling log does not say which AMI a node had.
            for culprit in sorted((loops[group.id] or {image}) - {""}):
                verdicts[verdict_key(culprit, group.name)] = "bad"
    return dict(list(verdicts.items())[-_MOST_VERDICTS:])


def _queued(context: Context) -> list[Group]:
    """A login node proves nothing about the others, and replacing it ends its sessions."""
    names = {name for queue in context.need(QUEUES) for name in queue.groups}
    return [group for group in context.need(GROUPS) if group.name in names]


def group_images(context: Context) -> dict[Group, GroupImage]:
    configured, busy = configured_images(context), {node.group for node in context.need(NODES) if node.alive}
    queue_of = {name: queue.name for queue in context.need(QUEUES) for name in queue.groups}
    found = {}
    for group in _queued(context):
        image, is_ready = configured.get(group.name, ""), group.state == "ready"
        found[group] = GroupImage(
            name=group.name,
            image=image,
            proven=is_ready and context.memory.verdict_on(image, group.name) == "proven",
            failing=context.memory.verdict_on(image, group.name) == "bad",
            idle=group.id not in busy,
            parked=group.is_parked,
            prepaid=group.prepaid,
            queue=queue_of[group.name],
            status="" if is_ready else group.status,
        )
    return found


def awaited_proof(group: GroupImage, label: str) -> str:
    """What a roll waits for, and what would move it on."""
    proof = f"until a node of {label} has run {group.image} for {duration(BOOT_SECONDS)}"
    if group.status:
        return f"{proof}; that group is {group.status}"
    if group.parked:
        return f"{proof}; that group's maximum is 0, so raise it and run a job there"
    if group.idle:
        return (
            f"{proof}; that group is idle, so run a job that long on it, in queue {group.queue}, or raise its minimum"
        )
    return proof


def is_cleared(image: str, failed_in: str, groups: Container[str], proven: Container[str]) -> bool:
    """Whether a bad verdict is lifted: the group where the AMI failed is gone, and another group has proved it."""
    return failed_in not in groups and image in proven


def stopped_by(label: str, image: str) -> str:
    way_on = "approve another AMI, or have a node of that group survive on this one"
    return f"the roll is stopped, because nodes of {label} failed to boot on {image}; {way_on}"


@check("rollout.roll", IMAGE)
def roll(context: Context) -> Verdicts:
    set_image = context.abilities.set_image
    if set_image is None:
        return
    declared, uses = context.declared, {use.resource: use for use in context.need(IMAGE_USES)}
    rolling = {group: image for group in _queued(context) if (image := declared.image_for(group.name))}
    busy = {node.group for node in context.need(NODES) if node.alive}
    ranks = {group: rank(group.prepaid, group.is_parked, group.id not in busy) for group in context.need(GROUPS)}
    for group in sorted(ranks, key=lambda group: (ranks[group], group.name)):
        image, use = declared.image_for(group.name), uses.get(group.name)
        if not image or use is None or use.image in ("", image):
            continue
        if group in rolling:
            held = unfit(context, use, image) or _halt(context, rolling, group)
            held = held or _prepaid(context, rolling, group)
        else:
            held = "it is in no queue, and replacing login nodes ends their sessions"
        before = ImageSetting(use.image, use.from_template)
        action = set_image(group.id, before, ImageSetting(image), only_if_queued=True)
        fixes = [context.finding_id(IMAGE, group.name, UNAPPROVED)]
        yield context.propose(action, [IMAGE], group.name, held=held, fixes=fixes)


def _halt(context: Context, rolling: dict[Group, str], candidate: Group) -> str:
    return _unsettled(context, rolling) or _condemned(context) or _unproven(context, rolling, candidate)


def _unsettled(context: Context, rolling: dict[Group, str]) -> str:
    for resource in context.resources():
        must_be_ready = resource.kind == "cluster" or resource in rolling
        if resource.state == "changing" or (must_be_ready and resource.state != "ready"):
            return f"the roll waits, because {resource.name} is {resource.status}"
    return ""


def _condemned(context: Context) -> str:
    groups = {group.name for group in context.need(GROUPS)}
    proven = {image for image, _ in context.memory.found("proven")}
    for image, group in context.memory.found("bad"):
        if image in context.declared.images.values() and not is_cleared(image, group, groups, proven):
            return stopped_by(group, image)
    return ""


def _unproven(context: Context, rolling: dict[Group, str], candidate: Group) -> str:
    """A rolled group with no surviving node proves nothing: its nodes may have died while nobody looked."""
    images, losing_nodes = group_images(context), dying(context)
    for group, image in rolling.items():
        if images[group].image != image or context.exemption(IMAGE.id, group.name):
            continue
        running = [node.image for node in context.need(NODES) if node.group == group.id and node.alive]
        if old := len(running) - running.count(image):
            return f"the roll waits for {group.name}, with {counted(old, 'node')} still on the old AMI"
        if image == rolling[candidate] and image in losing_nodes.get(group.id, ()):
            return f"the roll waits, because nodes of {group.name} do not survive"
        if image == rolling[candidate] and not group.is_parked and images[candidate].waits_for(images[group]):
            return f"the roll waits {awaited_proof(images[group], group.name)}"
    return ""


def _prepaid(context: Context, rolling: dict[Group, str], group: Group) -> str:
    configured = configured_images(context)
    for other, image in rolling.items() if group.prepaid else ():
        is_to_come = configured.get(other.name) not in (None, "", image) and not context.exemption(IMAGE.id, other.name)
        if is_to_come and not other.prepaid:
            return f"groups on Capacity Blocks go last, after {other.name}"
    return ""
