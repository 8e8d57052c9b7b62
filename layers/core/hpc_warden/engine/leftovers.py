"""Lists a region's nodes, storage and addresses, and tells which of them have outlived what they were made for."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

from msgspec import structs

from hpc_warden.aws import addresses, ec2, stacks, storage
from hpc_warden.aws.errors import READ_ERRORS
from hpc_warden.aws.operations import chunks
from hpc_warden.aws.stacks import STACK_ID_TAG, STACK_NAME_TAG
from hpc_warden.engine.mounts import Mounts
from hpc_warden.model import Target
from hpc_warden.model.inventory import Item, Origin, Use
from hpc_warden.model.spend import Asset, Usage
from hpc_warden.model.tags import MARKER
from hpc_warden.platforms.origins import NODE, Origins
from hpc_warden.platforms.registry import platforms
from hpc_warden.reading import Reading
from hpc_warden.text import quoted

# A thing and its maker do not appear in their listings at the same moment, and a volume is attached once it is made.
GRACE_SECONDS = 15 * 60


class Leftovers:
    """Each method gives one listing. `suspects` are the ids that were unused when it was last read."""

    def __init__(
        self,
        reading: Reading,
        clusters: Sequence[Target],
        names: Collection[str],
        wanted: Callable[[str, str], bool],
        find_mounts: Callable[[], Mounts],
    ) -> None:
        """`names` are the platforms whose `clusters` were listed. `wanted` takes a platform and a cluster's name."""
        self._reading, self._wanted, self._find_mounts = reading, wanted, find_mounts
        self._clusters: dict[str, list[Target]] = {name: [] for name in names}
        for cluster in clusters:
            self._clusters[cluster.platform].append(cluster)
        self._origins: dict[str, Origins] = {name: each.origins for name, each in platforms().items() if each.origins}
        self.has_young = False
        """Something was too new to be called a leftover, so the listing should be read again soon."""

    def nodes(self, suspects: Collection[str]) -> list[Item]:
        keys = [key for name, origins in self._origins.items() if name in self._clusters for key in origins.tag_keys]
        found = ec2.instances(self._reading.aws, "tag-key", keys)
        found += ec2.instances(self._reading.aws, "instance-id", sorted(set(suspects) - {each.id for each in found}))
        alive = {each.id: each for each in found if each.alive}
        items = self._judged([_as_asset(each) for each in alive.values()])
        return self._with_savings(items, alive)

    def _with_savings(self, items: list[Item], instances: dict[str, ec2.Instance]) -> list[Item]:
        """A node that is stopped costs only its volumes."""
        unused = [instances[item.asset.id] for item in items if item.use == "unused"]
        stopped = {each.id: each for each in unused if each.state in ("stopping", "stopped")}
        volumes = self._volumes_of(stopped.values())
        found = []
        for item in items:
            instance = instances[item.asset.id]
            if instance.id in stopped:
                parts = (volumes.get(id_, (Usage.unpriced("not read"),)) for id_ in _volume_ids(instance))
                usage = tuple(each for part in parts for each in part)
                found.append(structs.replace(item, is_stopped=True, asset=structs.replace(item.asset, usage=usage)))
            else:
                found.append(structs.replace(item, is_reserved=bool(instance.reservation)))
        return found

    def _volumes_of(self, instances: Iterable[ec2.Instance]) -> dict[str, tuple[Usage, ...]]:
        ids = [id_ for instance in instances for id_ in _volume_ids(instance)]
        try:
            return {volume.id: volume.usage for volume in self._volumes_by_id(ids)}
        except READ_ERRORS:
            # The listing of volumes reports that. The nodes are leftovers all the same.
            return {}

    def _volumes_by_id(self, ids: Sequence[str]) -> list[Asset]:
        parts = chunks(ids, ec2.FILTER_VALUES)
        return [volume for some in parts for volume in storage.volumes(self._reading.aws, {"volume-id": some})]

    def volumes(self, suspects: Collection[str]) -> list[Item]:
        detached = list(storage.volumes(self._reading.aws, {"status": ["available"]}))
        attached = self._volumes_by_id(sorted(set(suspects) - {volume.id for volume in detached}))
        items = self._unless_mounted(self._judged(detached, loose="its node"), may_be_hidden=False)
        return [*items, *(Item(asset=volume, use="used") for volume in attached)]

    def fsx(self, _suspects: Collection[str]) -> list[Item]:
        return self._file_systems(list(storage.fsx_file_systems(self._reading.aws)))

    def efs(self, _suspects: Collection[str]) -> list[Item]:
        return self._file_systems(list(storage.efs_file_systems(self._reading.aws)))

    def _file_systems(self, found: list[Asset]) -> list[Item]:
        return self._unless_mounted(self._judged(found), may_be_hidden=True)

    def addresses(self, _suspects: Collection[str]) -> list[Item]:
        found = addresses.addresses(self._reading.aws)
        items = self._judged([address for address, is_attached in found if not is_attached])
        attached = [Item(asset=address, use="used") for address, is_attached in found if is_attached]
        return [*self._unless_mounted(items, may_be_hidden=False), *attached]

    def _judged(self, things: Sequence[Asset], loose: str = "") -> list[Item]:
        """`loose` names what they have outlived even if their cluster lives on: "its node", for detached volumes."""
        origins: dict[str, Origin] = {}
        unclaimed = things
        for name, each in self._origins.items():
            if name in self._clusters:
                origins |= each.trace(self._reading, self._clusters[name], list(filter(each.claims, unclaimed)))
            unclaimed = [thing for thing in unclaimed if not each.claims(thing)]
        if self._wanted("", ""):
            origins |= {thing.id: origin for thing in unclaimed if (origin := self._by_other_tags(thing))}
        return [self._item(thing, origins.get(thing.id), loose) for thing in things]

    def _by_other_tags(self, thing: Asset) -> Origin | None:
        """Most platforms leave no tag on storage. Our marker shows that it was a cluster's, and so does Lustre."""
        is_lustre, stack = any(each.meter == "lustre" for each in thing.usage), thing.tags.get(STACK_ID_TAG, "")
        if thing.noun == NODE or not (MARKER in thing.tags or (is_lustre and stack)):
            return None
        if not stack:
            return Origin(outlived="its node" if thing.id.startswith("vol-") else "its cluster")
        if stack in self._live_stacks:
            return None
        return Origin(outlived=f"stack {quoted(thing.tags.get(STACK_NAME_TAG, stack), 128)}")

    @cached_property
    def _live_stacks(self) -> set[str]:
        return {stack.stack_id for stack in stacks.every(self._reading.aws)}

    def _item(self, thing: Asset, origin: Origin | None, loose: str) -> Item:
        if origin is None or not self._wanted(origin.platform, origin.cluster):
            return Item(asset=thing, use="untraced")
        origin = structs.replace(origin, outlived=origin.outlived or loose)
        use: Use = "unused" if origin.outlived else "used"
        if origin.unsure:
            use = "unsure"
        if use == "unused" and self._reading.now - (thing.created_at or 0) < GRACE_SECONDS:
            use, self.has_young = "unsure", True
        return Item(asset=thing, use=use, origin=origin)

    def _unless_mounted(self, items: list[Item], *, may_be_hidden: bool) -> list[Item]:
        """Retained storage is often the next cluster's. Only a file system can be in use without EC2 showing it."""
        if not (candidates := [item.asset.id for item in items if item.use == "unused"]):
            return items
        mounts = self._mounts
        if mounts.unread and not mounts.ids.issuperset(candidates):
            self._reading.note_gap(mounts.unread)

        def checked(item: Item) -> Item:
            if item.asset.id in mounts.ids:
                return structs.replace(item, use="used")
            if mounts.unread or mounts.is_changing:
                return structs.replace(item, use="unsure")
            return structs.replace(item, unexamined=mounts.unexamined if may_be_hidden else ())

        return [checked(item) if item.use == "unused" else item for item in items]

    @cached_property
    def _mounts(self) -> Mounts:
        return self._find_mounts()


def _as_asset(instance: ec2.Instance) -> Asset:
    usage = (instance.usage,)
    return Asset(id=instance.id, noun=NODE, tags=instance.tags, usage=usage, created_at=instance.launched_at)


def _volume_ids(instance: ec2.Instance) -> list[str]:
    return [id_ for id_ in instance.attachments if id_.startswith("vol-")]
