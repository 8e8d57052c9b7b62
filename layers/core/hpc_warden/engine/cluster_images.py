"""What a pass tells the rest of the estate about its cluster's AMIs."""

from functools import partial

from msgspec import structs

from hpc_warden.engine.plan import Plan
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.facts import GROUPS, IMAGE_USES, NODES, QUEUES, TAGS
from hpc_warden.model.inventory import is_of_inventory
from hpc_warden.model.rolls import ClusterImages, GroupImage
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.platforms.registry import PLUGINS, journalled, platform
from hpc_warden.rules.checks import Context
from hpc_warden.rules.rollout import group_images
from hpc_warden.store import rolls
from hpc_warden.store.records import Past


def can_be_rolled(target: Target) -> bool:
    return not target.is_account and _rolls(target.platform)


def _rolls(platform_name: str) -> bool:
    return platform(platform_name).profile.abilities.set_image is not None


def hides_rolls(snapshot: Snapshot) -> bool:
    """For an account, whose listings are sections named "REGION PLATFORM"."""
    names = (section.rpartition(" ")[2] for section in snapshot.unread if not is_of_inventory(section))
    return snapshot.target.is_account and any(name not in PLUGINS or _rolls(name) for name in names)


def publish(warden: Warden, plan: Plan, past: Past) -> None:
    """Also where the policy approves no AMI, since a command may go by another policy."""
    if can_be_rolled(plan.snapshot.target):
        rolls.revise(warden.store, plan.snapshot.target, partial(cluster_images, plan, past))


def cluster_images(plan: Plan, past: Past, stored: ClusterImages | None) -> ClusterImages:
    snapshot, target = plan.snapshot, plan.snapshot.target
    bad = dict(plan.evidence.memory.found("bad"))
    earlier = stored or ClusterImages(target=target)
    if snapshot.gone:
        return structs.replace(earlier, bad=bad).once_gone()
    if snapshot.lacks(TAGS, QUEUES, GROUPS, IMAGE_USES, NODES):
        return structs.replace(earlier, bad=bad, unread=True)
    as_read = group_images(Context(plan.evidence, platform(target.platform).profile)).values()
    groups = (_with_its_hold(plan, _as_last_set(group, past, earlier)) for group in as_read)
    return ClusterImages(target=target, tags=snapshot.value(TAGS), groups=tuple(groups), bad=bad)


def _as_last_set(group: GroupImage, past: Past, earlier: ClusterImages) -> GroupImage:
    """While an update is under way, and after it has failed, a read may still show the old AMI."""
    image = next((each.image for each in earlier.groups if each.name == group.name and group.status), group.image)
    for entry in past.journal:
        written = journalled(entry).rolls_to
        if written and entry.change.resource == group.name and not entry.refused:
            image = written if entry.change.state == "sent" or group.status else group.image
    return group if image == group.image else structs.replace(group, image=image, proven=False, failing=False)


def _with_its_hold(plan: Plan, group: GroupImage) -> GroupImage:
    for proposal in plan.proposals:
        wanted, change = proposal.action.rolls_to, proposal.change
        if wanted not in ("", group.image) and change.resource == group.name:
            if proposal.staged or change.state == "planned":
                return structs.replace(group, ready_for=wanted)
            return structs.replace(group, held=change.reason)
    return group
