"""What the platforms share in telling whether nodes have had work."""

from collections.abc import Callable, Collection, Iterable

from hpc_warden.model.activity import HOURLY, IDLE_NODE_SECONDS, Activity
from hpc_warden.model.facts import NODES
from hpc_warden.model.resources import Group
from hpc_warden.reading import Reading
from hpc_warden.text import digest


def ages(reading: Reading, groups: Iterable[Group]) -> dict[str, float]:
    """By id, for each group that has a running node: a lower bound on its age, in seconds."""
    launches: dict[str, float] = {}
    for node in reading.need(NODES):
        if node.running:
            launches[node.group] = min(node.launched_at or reading.now, launches.get(node.group, reading.now))
    return {
        group.id: reading.now - min(launches[group.id], group.created_at or reading.now)
        for group in groups
        if group.id in launches
    }


def hourly(
    reading: Reading, ages: dict[str, float], ask: Callable[[Collection[str]], dict[str, Activity]]
) -> dict[str, Activity]:
    """Asks only about the groups that are old enough to be idle: each hour, or at once if that set changes."""
    unknown = dict.fromkeys(ages, Activity())
    if not (old := [id_ for id_, age in ages.items() if age >= IDLE_NODE_SECONDS]):
        return unknown
    scope = digest(*sorted(old))
    reading.wait_until_due(scope)
    found = ask(old)
    if reading.complete:
        reading.put_off(HOURLY, scope)
    return unknown | found
