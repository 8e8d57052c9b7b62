"""Which of the nodes that EC2 shows to have ended did so too soon, and how. A platform's read stores the answer."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator

from hpc_warden.model.memory import Occurrence
from hpc_warden.model.resources import Group, Node

# Schedulers give up on a node that has not joined after 30 to 35 minutes.
BOOT_SECONDS = 40 * 60
# Three such lives fill the six hours for which deaths are kept.
CHURN_SECONDS = 2 * 3600
_GIVEN_UP_SECONDS = 28 * 60
_EC2_REMEMBERS_SECONDS = 3600
_REPLACED_SECONDS = 300

# The causes, which are stored. In the first two the node itself failed.
SHUT_DOWN, LOGGED = "shut down", "logged"
ABORTED = "aborted"
"""EC2 ended it as it started, as when it may not use a volume's key."""
TERMINATED = "terminated"
"""Before its idle time was up."""
STATIC = "static"
"""Terminated before it had booted, though its group's minimum called for it."""
CHURNED = "churned"
"""The same, but after it had booted."""
SUSPECTED = "suspected"

_ABORTS = ("Client.InternalError", "Client.InvalidKMSKey", "Client.InvalidSnapshot", "Client.VolumeLimitExceeded")


def early_deaths(
    groups: Iterable[Group], nodes: Iterable[Node], now: float, *, logged: bool, are_all: bool = True
) -> Iterator[Occurrence]:
    """Nodes that ended too soon, and in a way that neither scale-down nor Spot explains.

    `logged` says that a scaling log is read, which tells a node that was given up on from one whose work was done.
    Unless the nodes `are_all` that there are, nothing is inferred from how many a group has.
    """
    members = defaultdict(list)
    for node in nodes:
        members[node.group].append(node)
    for group in groups:
        suspect = are_all and not logged and _look_given_up(members[group.id])
        static = _static(group, members[group.id]) if are_all else set()
        for node in members[group.id]:
            if cause := _own_death(node, now) or _termination(node, group, node.id in static, suspect):
                yield Occurrence(
                    id=f"ended {node.id}",
                    kind="bootstrap",
                    at=node.ended_at or _likely_end(node, now),
                    resource=group.id,
                    cause=cause,
                    subject=node.id,
                    detail=node.image,
                    launched_at=node.launched_at,
                )


def was_aborted(node: Node) -> bool:
    return not node.alive and node.end_reason.startswith(_ABORTS)


def _likely_end(node: Node, now: float) -> float:
    return node.launched_at if was_aborted(node) else min(now, node.launched_at + BOOT_SECONDS)


def _look_given_up(nodes: list[Node]) -> bool:
    """Every node ends just when the scheduler would give up on it, and the next starts at once.

    A run of equal jobs can do that too, so it is only a suspicion.
    """
    ended = [(node.ended_at, node.ended_at - node.launched_at) for node in nodes if node.ended_at]
    newest = max((node.launched_at for node in nodes), default=0)
    given_up = all(_GIVEN_UP_SECONDS <= life < BOOT_SECONDS for _, life in ended)
    return given_up and any(0 <= newest - at <= _REPLACED_SECONDS for at, _ in ended)


def _static(group: Group, nodes: list[Node]) -> set[str]:
    """The nodes whose end took the group below its minimum, which scale-down never does."""
    # An update replaces nodes, and may be what raised the minimum.
    was_updated = (group.modified_at or 0) > (group.created_at or 0) + 60
    updated_at = (group.modified_at or 0) if was_updated else 0
    ended = {node.id: node.ended_at for node in nodes if node.ended_at and node.launched_at >= updated_at}
    launches = sorted(node.launched_at for node in nodes)
    ends = sorted(node.ended_at for node in nodes if node.ended_at)
    left = {id_: bisect_left(launches, at) - bisect_right(ends, at) for id_, at in ended.items()}
    is_fixed = group.minimum == group.maximum
    return {id_ for id_, count in left.items() if group.minimum and (is_fixed or count < group.minimum)}


def _own_death(node: Node, now: float) -> str:
    # EC2 may not say when it ended, only that it was recently.
    life = (node.ended_at or now - _EC2_REMEMBERS_SECONDS) - node.launched_at
    if node.alive or life > BOOT_SECONDS:
        return ""
    if node.end_reason == "Client.InstanceInitiatedShutdown":
        return SHUT_DOWN
    return ABORTED if was_aborted(node) else ""


def _termination(node: Node, group: Group, is_static: bool, suspect: bool) -> str:
    if node.end_reason != "Client.UserInitiatedShutdown" or node.ended_at is None:
        return ""
    life = node.ended_at - node.launched_at
    if is_static and life <= CHURN_SECONDS:
        return STATIC if life < BOOT_SECONDS else CHURNED
    if life < min(group.idle_seconds, BOOT_SECONDS):
        return TERMINATED
    return SUSPECTED if suspect else ""
