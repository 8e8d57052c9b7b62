"""Lists an account's clusters. Each listing is a fact of its own, named "REGION PLATFORM"."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec import structs

from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.recall import Recall
from hpc_warden.model.snapshot import Fact, Snapshot
from hpc_warden.platforms.base import Platform
from hpc_warden.platforms.registry import PLUGINS, platform
from hpc_warden.reading import Reading
from hpc_warden.resuming import resumable

Clusters = tuple[Target, ...]

_THREADS = 8


def read(warden: Warden, snapshot: Snapshot, account: Reading) -> list[Fact[Clusters]]:
    # Here, because importing in several threads at once can deadlock.
    wanted = {name: platform(name) for name in sorted(PLUGINS if warden.platforms is None else warden.platforms)}
    places: dict[Fact[Clusters], tuple[str, Platform]] = {
        Fact(f"{region} {name}", ()): (region, each)
        for region in sorted(warden.regions)
        for name, each in wanted.items()
    }
    depth = structs.replace(account.depth, deadline=account.deadline)

    def read_one(fact: Fact[Clusters]) -> Snapshot:
        """Into a snapshot of its own, since they are read side by side."""
        own = Snapshot(snapshot.target, bookmarks=snapshot.bookmarks.earlier)
        reading = Reading(account.aws, own, account.policy, account.now, depth)
        reading.read(fact, partial(_discover, warden, *places[fact], snapshot.recall, fact.section))
        return own

    with ThreadPoolExecutor(_THREADS) as pool:
        listings = [pool.submit(read_one, fact) for fact in places]
    for own in (listing.result() for listing in listings):
        snapshot.facts |= own.facts
        snapshot.unread |= own.unread
        snapshot.sections |= own.sections
        snapshot.bookmarks.new.update(own.bookmarks.new)
    return list(places)


def _discover(
    warden: Warden, region: str, wanted: Platform, recall: Recall | None, key: str, reading: Reading
) -> Clusters:
    reading.aws = warden.access.acting("read", reading.target.account, region).until(reading.deadline)
    was_unused = recall is not None and recall.has(key)
    is_unused = was_unused and wanted.is_still_unused is not None and wanted.is_still_unused(reading.aws)
    found = () if is_unused else tuple(dict.fromkeys(wanted.discover(resumable(reading))))
    if recall and reading.complete and not found:
        recall.note(key)
    return found
