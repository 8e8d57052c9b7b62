"""The compute nodes that died too soon, without those of an earlier cluster of the same name."""

from msgspec import structs

from hpc_warden.model.facts import CLUSTER, GROUPS, NODES
from hpc_warden.model.memory import Occurrence
from hpc_warden.platforms.parallelcluster.facts import FLEET_ITEM
from hpc_warden.platforms.parallelcluster.fleet import position
from hpc_warden.reading import Reading
from hpc_warden.rules.early_deaths import early_deaths


def read(reading: Reading) -> tuple[Occurrence, ...]:
    cluster, fleet = reading.need(CLUSTER), reading.peek(FLEET_ITEM)
    created_at = (cluster and cluster.created_at) or 0
    # An update may end static nodes, and stopping the fleet ends them all.
    changed_at = max((cluster and cluster.modified_at) or 0, fleet.since or 0)
    if position(fleet.status) == "STOPPED":
        changed_at = reading.now
    groups = [structs.replace(each, created_at=created_at, modified_at=changed_at) for each in reading.use(GROUPS)]
    # An earlier cluster's last nodes may be too recent for the reader to tell them apart.
    nodes = [node for node in reading.use(NODES) if node.launched_at >= int(created_at)]
    return tuple(early_deaths(groups, nodes, reading.now, logged=False, are_all=reading.was_read(NODES)))
