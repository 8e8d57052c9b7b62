"""Node ranges of Batch multi-node job definitions."""

import re
from collections.abc import Iterator
from itertools import combinations

from msgspec import Struct

from hpc_warden.model.findings import Rule
from hpc_warden.model.snapshot import Fact
from hpc_warden.model.verdicts import Existing, Gone, Healthy
from hpc_warden.platforms.batch import api
from hpc_warden.platforms.batch.definitions import LOOKED_UP, REVISIONS, newest
from hpc_warden.reading import Reading
from hpc_warden.rules.checks import Context, Verdicts, check

MULTINODE = Rule(
    "jobs.multinode",
    "warning",
    "A multi-node job definition's ranges are wrong. Info when its size cannot be overridden at submission.",
    "Batch refuses the job, or starts nodes with settings that nobody chose.",
)


class MultinodeDefinition(Struct, frozen=True):
    name: str
    nodes: int
    main: int
    ranges: tuple[str, ...]


DEFINITIONS: Fact[dict[str, MultinodeDefinition | None]] = Fact("definitions", {}, bulky=True)
"""The newest active revision of each job definition, by name. None for one that is not multi-node."""


def read(reading: Reading) -> dict[str, MultinodeDefinition | None]:
    return {name: _multinode(definition) for name, definition in newest(reading.need(REVISIONS).items).items()}


def _multinode(definition: api.Definition) -> MultinodeDefinition | None:
    if (nodes := definition.node_properties) is None:
        return None
    ranges = tuple(entry.target_nodes for entry in nodes.node_range_properties)
    return MultinodeDefinition(definition.job_definition_name, nodes.num_nodes, nodes.main_node, ranges)


class NodeRange(Struct, frozen=True):
    first: int
    last: int
    open_ended: bool
    """`0:` and `0:3` are the same four nodes, but only the first lets a submission change their number."""


def node_range(text: str, nodes: int) -> NodeRange | None:
    """Reads `n:m`, `n:`, `:m`, `:` or `n`. Both ends are included."""
    found = re.fullmatch(r"([0-9]{1,9})|([0-9]{0,9}):([0-9]{0,9})", text)
    if found is None:
        return None
    single, first, last = found.groups()
    if single:
        return NodeRange(int(single), int(single), open_ended=False)
    return NodeRange(int(first or 0), int(last) if last else nodes - 1, open_ended=not last)


def faults(definition: MultinodeDefinition) -> Iterator[str]:
    nodes, ranges = definition.nodes, []
    if not 0 <= definition.main < nodes:
        yield f"mainNode {definition.main} is not one of its {nodes} nodes"
    for text in definition.ranges:
        span = node_range(text, nodes)
        if span is None:
            yield f"{text!r} is not a node range"
        elif span.first > span.last and not span.open_ended:
            yield f"{text} is reversed"
        else:
            if max(span.first, span.last) >= nodes:
                yield f"{text} goes past the last node, {nodes - 1}"
            if span.first < nodes:
                ranges.append((span.first, span.last, text))
    ranges.sort(key=lambda span: (span[0], -span[1]))
    for (first, last, text), (later_first, later_last, other) in combinations(ranges, 2):
        if (first, last) == (later_first, later_last):
            yield f"{text} and {other} are the same nodes"
        elif later_first <= last < later_last:
            yield f"{text} and {other} overlap without one being inside the other"
    reached = 0
    for first, last, _ in [*ranges, (nodes, nodes, "")]:
        if first > reached:
            gap = f"node {reached}" if first == reached + 1 else f"nodes {reached} to {first - 1}"
            yield f"no range covers {gap}"
        reached = max(reached, last + 1)


@check("multinode.definitions", MULTINODE)
def definitions(context: Context) -> Verdicts:
    if context.applies(LOOKED_UP):
        found = context.entries(LOOKED_UP)
        active = {name: _multinode(each) for name, each in found.items() if each}
        yield from map(Gone, found.keys() - active.keys())
    else:
        active = context.need(DEFINITIONS)
        yield Existing(active)
    for name, definition in active.items():
        yield Healthy(name)
        if definition is None:
            continue
        if wrong := list(faults(definition)):
            remedy = "Register a revision whose ranges cover every node from 0, each apart from or inside the others."
            yield context.finding(MULTINODE, name, f"Job definition {name}: {'; '.join(wrong)}.", remedy)
        elif not any(text.endswith(":") for text in definition.ranges):
            summary = f"Job definition {name} is fixed at {definition.nodes} nodes: no range has an open end."
            remedy = "To let SubmitJob override numNodes, leave the end of the last range open, as in `0:`."
            yield context.finding(MULTINODE, name, summary, remedy, key="fixed", severity="info")
