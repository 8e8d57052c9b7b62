"""The least that must be read to tell what is in a scope."""

import time
from collections.abc import Iterable

from msgspec import structs

from hpc_warden.engine.overview import overview
from hpc_warden.engine.survey import survey
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.facts import MEMBERS, TAGGABLES, TAGS
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.report import gaps
from hpc_warden.rules.situation import Evidence
from hpc_warden.store.records import Overview
from hpc_warden_cli.narrowing import Known
from hpc_warden_cli.scope import Scope
from hpc_warden_cli.walk import Walk


def read_organization(warden: Warden, account: Target) -> Snapshot | None:
    """For an account that is left out. The home account still has to say which others there are."""
    if account.account == warden.access.account and warden.policy.units:
        depth = structs.replace(warden.depth, waste=None)
        return survey(structs.replace(warden, platforms=(), depth=depth), account, time.time())
    return None


def read_owners(warden: Warden, cluster: Target) -> Snapshot:
    depth = structs.replace(warden.depth, brief=True, until=_tells_its_owners)
    return survey(structs.replace(warden, depth=depth), cluster, time.time())


def _tells_its_owners(snapshot: Snapshot) -> bool:
    """Any queue or group may have its own. If the cluster's tags are unread, it has to be read in full anyway."""
    return snapshot.lacks(TAGS) or snapshot.applies(TAGGABLES)


def overview_of(warden: Warden, snapshot: Snapshot) -> Overview:
    return overview(Evidence(snapshot=snapshot, policy=warden.policy, now=time.time()))


def known_from(warden: Warden, read: Iterable[Overview], members: Iterable[Target]) -> Known:
    """Of a member that was not read, only the name is known."""
    overviews = {member: Overview(target=member) for member in members} | {each.target: each for each in read}
    return Known(
        accounts={*warden.accounts(), *(target.account for target in overviews)},
        clusters=[each for target, each in overviews.items() if not target.is_account],
        gaps=[gap for target, each in overviews.items() for gap in gaps(target, each.unread)],
    )


def list_estate(warden: Warden, scope: Scope) -> Known:
    """For a command that has no stack to say what is watched, and reads no cluster."""

    def read(target: Target) -> Snapshot | None:
        if not scope.reaches(target):
            return read_organization(warden, target) if target.is_account else None
        if target.is_account:
            return survey(warden, target, time.time())
        return read_owners(warden, target) if scope.owner else None

    snapshots = Walk(read, lambda snapshot: snapshot.value(MEMBERS)).run(warden).values()
    members = [member for snapshot in snapshots for member in snapshot.value(MEMBERS)]
    return known_from(warden, (overview_of(warden, snapshot) for snapshot in snapshots), members)
