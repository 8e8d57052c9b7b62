"""Reads the owners of the queues and groups that a plan names, where each costs a call."""

from contextlib import suppress

from hpc_warden.aws.errors import READ_ERRORS
from hpc_warden.engine.plan import Plan
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Tags
from hpc_warden.model.facts import GROUPS, NODES, OWNERS, QUEUES, TAGGABLES
from hpc_warden.model.memory import Memory
from hpc_warden.platforms.registry import platform
from hpc_warden.rules.owners import ownership_tags

_REMEMBERED_SECONDS = 3600


def read_owners(warden: Warden, plan: Plan, earlier: Memory) -> dict[str, tuple[Tags, float]]:
    """Sets the fact, and returns what to remember. A message that goes out at once gets a fresh answer."""
    snapshot, target, now = plan.snapshot, plan.snapshot.target, plan.evidence.now
    if target.is_account or (read_tags := platform(target.platform).read_tags) is None:
        return {}
    named = {finding.resource for finding in plan.findings.values()}
    # A group's nodes are its owner's cost.
    busy = {node.group for node in snapshot.value(NODES) if node.running} if warden.prices else set()
    named |= {group.label for group in snapshot.value(GROUPS) if group.id in busy}
    pressing = {finding.resource for finding in plan.findings.values() if finding.urgent}
    pressing |= {change.resource for change in plan.changes if change.duty in warden.duties}
    in_hand = {taggable.id for taggable in snapshot.value(TAGGABLES)}
    found = {}
    for resource in (*snapshot.value(QUEUES), *snapshot.value(GROUPS)):
        if resource.id in in_hand or resource.label not in named | pressing:
            continue
        ownership, read_at = earlier.owner_tags.get(resource.id, ({}, 0.0))
        is_old = now - read_at > _REMEMBERED_SECONDS
        if is_old or resource.label in pressing or not warden.unattended:
            # Until this works, the last owner known is told, or else the cluster's.
            with suppress(*READ_ERRORS):
                tags = read_tags(warden.reader(target), resource.id)
                latest = ownership_tags(tags, warden.policy)
                # An unchanged answer keeps its time, so that the memory is not written again on every pass.
                if is_old or latest != ownership:
                    ownership, read_at = latest, now
        found[resource.id] = ownership, read_at
    snapshot.set(OWNERS, {id_: ownership for id_, (ownership, _) in found.items() if ownership})
    return found
