"""The part of an account's pass that looks for waste: a few listings in each region, once an hour."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from botocore.exceptions import EndpointConnectionError
from msgspec import structs

from hpc_warden.aws import reservations, sagemaker
from hpc_warden.aws.regions import ESTABLISHED
from hpc_warden.aws.reservations import Reserved
from hpc_warden.engine import mounts
from hpc_warden.engine.leftovers import GRACE_SECONDS, Leftovers
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.activity import HOURLY
from hpc_warden.model.inventory import INVENTORY, Item, Listing, Stock, Use
from hpc_warden.model.snapshot import Fact, FactState, Snapshot
from hpc_warden.platforms.registry import PLUGINS, platforms
from hpc_warden.reading import Reading
from hpc_warden.text import digest

Lister = Callable[[Collection[str]], list[Item]]
Survey = Callable[[Warden, Target], Snapshot]

_THREADS = 8
# Of the time that is left, so that one endless listing does not starve the others.
_SHARE_OF_A_LISTING = 0.8
# Each is a cursor in the account's one row.
_MOST_SUSPECTS = 100
# Nodes need time to start in a new reservation, and are terminated half an hour before a block ends.
_FILLING_SECONDS, _EMPTYING_SECONDS = 3600, 3600
_NOT_IN_EVERY_REGION = ("leftover-fsx", "leftover-efs", "training-plans")


def read(
    warden: Warden,
    snapshot: Snapshot,
    reading: Reading,
    clusters: Mapping[str, Sequence[Target] | None],
    survey: Survey,
) -> None:
    """`clusters` is by region, and None where one of its listings failed."""
    # Here, because importing in several threads at once can deadlock.
    platforms()
    regions = [_Region(warden, reading, name, found, survey) for name, found in clusters.items()]
    with ThreadPoolExecutor(_THREADS) as pool:
        stocks = [stock for found in pool.map(_Region.stocks, regions) for stock in found]
    for region in regions:
        snapshot.unread |= region.snapshot.unread
        snapshot.sections |= region.snapshot.sections
        for key in _cursors_of(region.name, snapshot.cursors):
            del snapshot.cursors[key]
        snapshot.cursors |= region.snapshot.cursors
    reading.set(INVENTORY, tuple(stocks))


def _cursors_of(region: str, cursors: dict[str, float]) -> dict[str, float]:
    return {key: value for key, value in cursors.items() if key.startswith(f"{region} ")}


def _is_suspect(item: Item, earlier_suspects: Collection[str]) -> bool:
    """It is unused, or was when last listed and has not been seen in use since."""
    return item.use == "unused" or (item.use == "unsure" and item.asset.id in earlier_suspects)


class _Region:
    """Has a snapshot of its own, since regions are read side by side."""

    def __init__(
        self, warden: Warden, account: Reading, name: str, clusters: Sequence[Target] | None, survey: Survey
    ) -> None:
        self.name, self.snapshot = name, Snapshot(account.target, _cursors_of(name, account.cursors))
        self._warden, self._clusters, self._survey = warden, clusters, survey
        aws = warden.access.acting("read", account.target.account, name).remembering({})
        self._reading = Reading(aws, self.snapshot, account.policy, account.now, account.depth)
        self._reading.deadline = account.deadline
        self._wanted = account.depth.waste or (lambda _platform, _cluster: False)
        self._names = tuple(PLUGINS if warden.platforms is None else warden.platforms)
        self._leftovers = Leftovers(self._reading, clusters or (), self._names, self._wanted, self._mounts)

    def stocks(self) -> list[Stock]:
        found = self._leftovers
        listers: dict[Listing, Lister] = {
            "leftover-nodes": found.nodes,
            "leftover-volumes": found.volumes,
            "leftover-fsx": found.fsx,
            "leftover-efs": found.efs,
            "leftover-addresses": found.addresses,
        }
        if self._wanted("", ""):
            listers |= {"reservations": self._reservations, "training-plans": self._plans}
        return [self._stock(listing, lister) for listing, lister in listers.items()]

    def _stock(self, listing: Listing, lister: Lister) -> Stock:
        fact: Fact[tuple[Item, ...] | None] = Fact(f"{self.name} {listing}", None)
        if self._clusters is None:
            self.snapshot.sections[fact.section] = FactState.UNREAD
        else:
            with self._reading.sharing_time(_SHARE_OF_A_LISTING):
                self._reading.read(fact, partial(self._when_due, listing, lister))
        return Stock(self.name, listing, self.snapshot.value(fact))

    def _when_due(self, listing: Listing, lister: Lister, reading: Reading) -> tuple[Item, ...]:
        # A cluster that comes or goes makes it due at once.
        scope = digest(*sorted(each.id for each in self._clusters or ())) if listing.startswith("leftover") else ""
        reading.wait_until_due(scope)
        prefix = f"{self.name} {listing} unused "
        suspects = {key.removeprefix(prefix) for key in reading.cursors if key.startswith(prefix)}
        self._leftovers.has_young = False
        try:
            items = lister(suspects)
        except EndpointConnectionError:
            # That is how a region without the service answers. One that has shown waste has the service.
            if listing not in _NOT_IN_EVERY_REGION or self.name in ESTABLISHED or suspects:
                raise
            items = []
        kept = [item.asset.id for item in items if _is_suspect(item, suspects)]
        for id_ in suspects:
            del reading.cursors[prefix + id_]
        reading.cursors |= {prefix + id_: 1 for id_ in kept[:_MOST_SUSPECTS]}
        reading.put_off(GRACE_SECONDS if self._leftovers.has_young else HOURLY, scope)
        return tuple(items)

    def _mounts(self) -> mounts.Mounts:
        """A cluster of a platform that the command leaves out may mount it too."""
        warden, reading = self._warden, self._reading
        aws = structs.replace(reading.aws, replies=None)
        others = (each.discover(aws) for name, each in platforms().items() if name not in self._names)
        clusters = [*(self._clusters or ()), *(cluster for found in others for cluster in found)]
        depth = structs.replace(warden.depth, brief=True, until=mounts.shows_its_assets, deadline=reading.deadline)
        return mounts.of_clusters(clusters, partial(self._survey, structs.replace(warden, depth=depth)))

    def _reservations(self, _suspects: Collection[str]) -> list[Item]:
        return list(map(self._reserved, reservations.capacity_reservations(self._reading.aws, self._reading.now)))

    def _plans(self, _suspects: Collection[str]) -> list[Item]:
        def with_tags(item: Item) -> Item:
            tags = self._reading.attempt(sagemaker.tags, self._reading.aws, item.asset.arn)
            return structs.replace(item, asset=structs.replace(item.asset, tags=tags or {}))

        items = map(self._reserved, reservations.training_plans(self._reading.aws))
        return [with_tags(item) if item.use == "unused" else item for item in items]

    def _reserved(self, reserved: Reserved) -> Item:
        (asset, reservation), now = reserved, self._reading.now
        use: Use = "unsure"
        if reservation and not reservation.unused:
            use = "used"
        elif reservation:
            is_filling = now - (reservation.starts_at or 0) < _FILLING_SECONDS
            is_emptying = reservation.ends_at is not None and reservation.ends_at - now < _EMPTYING_SECONDS
            use = "unsure" if is_filling or is_emptying else "unused"
        return Item(asset=asset, use=use, reservation=reservation)
