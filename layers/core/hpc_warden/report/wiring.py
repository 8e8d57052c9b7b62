"""A cluster's queues, its groups and the wires between them, as the page draws them."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from hpc_warden.model.findings import Finding
from hpc_warden.policy import is_glob
from hpc_warden.report.standings import Cluster
from hpc_warden.rules.mappings import DRIFT, MISSING_QUEUE, UNKNOWN_GROUP
from hpc_warden.store.records import GroupView, QueueView
from hpc_warden.text import counted, listed

WireKind = Literal["live", "lacking", "extra"]
_AILING = "failed", "degraded", "rolled-back"
_Key = tuple[str, str]
"""A group's queue, where it is defined inside one, and its name."""


class Box(Struct, frozen=True):
    name: str
    note: str
    look: str
    detail: str = ""
    resource: str = ""
    """What its findings call it, if it has any."""


class Wire(Struct, frozen=True):
    queue: int
    group: int
    kind: WireKind


class Fault(Struct, frozen=True):
    title: str
    words: str
    finding: Finding | None
    """None if the report's scope leaves it out."""


class Wiring(Struct, frozen=True):
    queues: dict[int, Box]
    """By row. A queue is level with its first group, so that wires are short and few cross."""
    groups: dict[int, Box]
    wires: list[Wire]
    faults: list[Fault]
    """The same in words."""

    @property
    def rows(self) -> int:
        return max((*self.queues, *self.groups), default=-1) + 1

    @property
    def longest_name(self) -> int:
        return max((len(box.name) for box in (*self.queues.values(), *self.groups.values())), default=0)


def wiring(cluster: Cluster) -> Wiring:
    known = {(group.home, group.name): group for group in cluster.overview.groups}
    ailing = {key for key, group in known.items() if group.state in _AILING}

    def key_of(queue: QueueView, name: str) -> _Key:
        return queue.name if (queue.name, name) in known else "", name

    def trouble(queue: QueueView) -> tuple[bool, bool, bool]:
        return queue.drifted, any(key_of(queue, name) in ailing for name in queue.live), queue.is_troubled

    queues, wires = {}, []
    rows: dict[_Key, int] = {}
    next_row = 0
    # What is in trouble comes first, since a long picture scrolls.
    for queue in sorted(cluster.overview.queues, key=trouble, reverse=True):
        row, placed = next_row, len(rows)
        queues[row] = _queue(cluster, queue)
        for name, kind in _wires(queue):
            wires.append(Wire(row, rows.setdefault(key_of(queue, name), row + len(rows) - placed), kind))
        next_row += max(1, len(rows) - placed)
    unwired = [key for key in known if key not in rows]
    rows |= {key: row for row, key in enumerate(unwired, max(rows.values(), default=-1) + 1)}

    groups = {row: _group(cluster, known[key]) if key in known else _absent(key[1]) for key, row in rows.items()}
    faults = [fault for queue in cluster.overview.queues for fault in _faults(cluster, queue)]
    return Wiring(queues, groups, wires, faults)


def _wires(queue: QueueView) -> Iterator[tuple[str, WireKind]]:
    wanted = (queue.declared or ()) if queue.drifted else queue.live
    for name in dict.fromkeys((*queue.live, *wanted, *queue.unmatched)):
        yield name, "lacking" if name not in queue.live else "live" if name in wanted else "extra"


def _queue(cluster: Cluster, queue: QueueView) -> Box:
    holds = f"holds {', '.join(queue.live) or 'nothing'}" if queue.state else ""
    return Box(queue.name, *_note_and_look(cluster, queue), holds, _with_findings(cluster, queue.name))


def _note_and_look(cluster: Cluster, queue: QueueView) -> tuple[str, str]:
    fault = "missing" if queue.state is None else "drift" if queue.drifted else "unknown group" * bool(queue.unmatched)
    if queue.state not in (None, "ready"):
        return ", ".join(filter(None, [fault, queue.state])), queue.state or ""
    if fault:
        finding = next((each.finding for each in _faults(cluster, queue)), None)
        if finding and finding.exempt:
            return f"{fault}, exempt", "exempt"
        if finding and finding.severity == "info":
            return fault, "info"
        return fault, "drift" if queue.state else "absent"
    if queue.declared is None:
        return "not in the policy", "ready"
    # The queues of a cluster that is being deleted are not held to the policy.
    return ("as declared", "declared") if set(queue.live) == set(queue.declared) else ("not checked", "ready")


def _group(cluster: Cluster, group: GroupView) -> Box:
    nodes = "nodes unread" if "nodes" in cluster.overview.unread else counted(group.nodes, "node")
    note = nodes if group.state == "ready" else f"{group.state}, {nodes}"
    label = f"{group.home}/{group.name}" if group.home else group.name
    return Box(group.name, note, group.state, group.image, _with_findings(cluster, label))


def _absent(name: str) -> Box:
    return Box(name, "matches nothing" if is_glob(name) else "not found", "absent")


def _with_findings(cluster: Cluster, resource: str) -> str:
    return resource if resource in cluster.by_resource else ""


def _faults(cluster: Cluster, queue: QueueView) -> Iterator[Fault]:
    if queue.drifted:
        yield Fault("Drift", _drift(queue), cluster.finding(queue.name, DRIFT, MISSING_QUEUE))
    if queue.unmatched:
        words = f"{queue.name} is declared with {listed(queue.unmatched)}, and no such group is available"
        yield Fault("Unknown group", words, cluster.finding(queue.name, UNKNOWN_GROUP))


def _drift(queue: QueueView) -> str:
    declared = queue.declared or ()
    if queue.state is None:
        return f"{queue.name} is declared with {listed(declared)}, and does not exist"
    lacking, extra = [n for n in declared if n not in queue.live], [n for n in queue.live if n not in declared]
    faults = [f"{verb} {listed(names)}" for verb, names in (("lacks", lacking), ("should not hold", extra)) if names]
    return f"{queue.name} {', and '.join(faults) or 'should be in the order ' + ', '.join(declared)}"
