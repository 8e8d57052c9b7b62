"""Which cluster and node group made a thing. It carries their ids, which are never used again."""

from collections.abc import Sequence

from msgspec import structs

from hpc_warden.model import Target, short_id
from hpc_warden.model.inventory import Origin
from hpc_warden.model.spend import Asset
from hpc_warden.platforms.origins import Origins
from hpc_warden.platforms.pcs import api
from hpc_warden.platforms.pcs.names import CLUSTER_TAG, GROUP_TAG, NAME
from hpc_warden.reading import Reading
from hpc_warden.text import quoted

_DAY = 86400
_NAME_KEPT_SECONDS = 7 * _DAY


def _trace(reading: Reading, clusters: Sequence[Target], things: Sequence[Asset]) -> dict[str, Origin]:
    live = {short_id(cluster.id): cluster.name for cluster in clusters}
    makers = {thing.tags[CLUSTER_TAG] for thing in things}
    names = _names(reading, live, makers)
    # A command that is narrowed to some clusters reports nothing of the others.
    wanted = [id_ for id_ in sorted(makers & set(live)) if reading.depth.waste and reading.depth.waste(NAME, live[id_])]
    groups = {id_: reading.attempt(api.unless_deleted, _group_ids, reading, id_) for id_ in wanted}
    found = {}
    for thing in things:
        cluster, group = thing.tags[CLUSTER_TAG], quoted(thing.tags.get(GROUP_TAG, ""), 40)
        origin = Origin(platform=NAME, cluster=names.get(cluster) or quoted(cluster, 40))
        if cluster not in live:
            origin = structs.replace(origin, outlived=f"cluster {origin.cluster}")
        elif (listed := groups.get(cluster)) is None:
            origin = structs.replace(origin, unsure=True)
        elif group and group not in listed:
            origin = structs.replace(origin, part=group, outlived=f"node group {group}")
        found[thing.id] = origin
    return found


def _group_ids(reading: Reading, cluster: str) -> set[str]:
    return {group.id for group in api.list_groups(reading.sharing, cluster)}


def _names(reading: Reading, live: dict[str, str], needed: set[str]) -> dict[str, str]:
    """By id. PCS forgets a deleted cluster's name, so a cursor keeps it, with the day on which it was last of use."""
    prefix, names = f"{reading.aws.region} name ", dict(live)
    for key in [key for key in reading.cursors if key.startswith(prefix)]:
        id_, _, name = key.removeprefix(prefix).partition(" ")
        if id_ in needed:
            names.setdefault(id_, name)
        elif reading.now - reading.cursors[key] > _NAME_KEPT_SECONDS:
            del reading.cursors[key]
    reading.cursors |= {f"{prefix}{id_} {name}": reading.now // _DAY * _DAY for id_, name in names.items()}
    return names


ORIGINS = Origins((CLUSTER_TAG,), _trace)
