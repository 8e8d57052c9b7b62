"""Reads one target into a snapshot, whatever goes wrong."""

from collections.abc import Iterable
from functools import partial

from msgspec import structs

from hpc_warden.aws import organizations
from hpc_warden.aws.errors import READ_ERRORS, RoleUnavailable, explain
from hpc_warden.engine import cost_tags, discovery, inventory
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.facts import MEMBERS, ORGANIZATION
from hpc_warden.model.memory import Memory
from hpc_warden.model.recall import Recall
from hpc_warden.model.snapshot import WHOLE_ACCOUNT, WHOLE_CLUSTER, Fact, Snapshot
from hpc_warden.platforms.registry import platform
from hpc_warden.reading import Reading
from hpc_warden.text import digest

# What services answer to the session of a role that has been deleted.
_DEAD_SESSION = "InvalidClientTokenId", "UnrecognizedClient", "AuthFailure", "AccessDenied"


def survey(
    warden: Warden, target: Target, now: float, memory: Memory | None = None, recall: Recall | None = None
) -> Snapshot:
    """With the last pass's memory, it goes on from there. Without, it reads everything from the start."""
    memory = memory or Memory()
    snapshot = Snapshot(target, memory.cursors, memory.bookmarks)
    snapshot.recall = recall
    try:
        aws = warden.access.acting("read", target.account, target.region, warden.regions)
        reading = Reading(aws, snapshot, warden.policy, now, warden.depth)
        if target.is_account:
            _read_account(warden, snapshot, reading)
        else:
            platform(target.platform).read(reading)
    except READ_ERRORS as error:
        snapshot = Snapshot(target, memory.cursors)
        snapshot.unread[WHOLE_ACCOUNT if isinstance(error, RoleUnavailable) else WHOLE_CLUSTER] = explain(error)
    if any(code in reason for reason in snapshot.unread.values() for code in _DEAD_SESSION):
        warden.access.drop_old_session("read", target.account)
    return snapshot


def glance(warden: Warden, target: Target, now: float) -> Snapshot:
    """Enough to see how a change has ended, without the facts that grow with a cluster's nodes and jobs."""
    return survey(structs.replace(warden, depth=structs.replace(warden.depth, brief=True)), target, now)


def _read_account(warden: Warden, snapshot: Snapshot, reading: Reading) -> None:
    if warden.policy.units and reading.target.account == warden.access.account:
        with reading.sharing_time(0.5):
            reading.read(ORGANIZATION, partial(_other_accounts, warden))
    listings = discovery.read(warden, snapshot, reading)
    reading.read(MEMBERS, lambda r: tuple(member for fact in (*listings, ORGANIZATION) for member in r.use(fact)))
    if snapshot.recall:
        snapshot.recall.note("members", digest(snapshot.lacks(MEMBERS), *sorted(snapshot.value(MEMBERS))))
    if warden.depth.on_members:
        warden.depth.on_members(snapshot.value(MEMBERS))
    cost_tags.read(warden, reading)
    if warden.depth.waste:
        clusters = {region: _clusters_in(region, snapshot, listings) for region in sorted(warden.regions)}
        inventory.read(warden, snapshot, reading, clusters, partial(survey, now=reading.now))


def _clusters_in(region: str, snapshot: Snapshot, listings: Iterable[Fact[tuple[Target, ...]]]) -> list[Target] | None:
    """None unless all of them are known."""
    facts = [fact for fact in listings if fact.section.startswith(f"{region} ")]
    return None if snapshot.lacks(*facts) else [cluster for fact in facts for cluster in snapshot.value(fact)]


def _other_accounts(warden: Warden, reading: Reading) -> tuple[Target, ...]:
    found = organizations.accounts_in(warden.access.own.until(reading.deadline), warden.policy.units)
    return tuple(Target.of_account(account) for account in found if account != warden.access.account)
