"""Slurm nodes that are out of service or degraded, one finding for each cause."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from hpc_warden.model.findings import Finding
from hpc_warden.model.verdicts import NodesSeen
from hpc_warden.platforms.slurm import reasons
from hpc_warden.platforms.slurm.reasons import Cause
from hpc_warden.platforms.slurm.view import SLURM_VIEW, NodeStatus
from hpc_warden.rules import launches
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.health import UNHEALTHY_NODES
from hpc_warden.text import counted, listed

MOST_CAUSES = 20
# PCS tries a starved node again by itself, and a shortage often passes within minutes.
_ANNOUNCE_LAUNCHES_AFTER = 10 * 60
_OFF = {"POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"}
_PLANNED = {"MAINTENANCE", "REBOOT_REQUESTED", "REBOOT_ISSUED"}
_WARNED = "in service with a hardware warning"


class _Trouble(Struct, frozen=True):
    node: str
    condition: str
    cause: Cause


def outage(status: NodeStatus) -> str:
    """In what way the node takes no jobs, unless that is planned."""
    state = status.state
    excusable = not reasons.is_health_check(status.reason)
    if excusable and state & _PLANNED:
        return ""
    if state & {"DOWN", "ERROR"}:
        return "down"
    if excusable and state & {"POWER_DOWN", "POWERING_DOWN"}:
        return ""
    if "FAIL" in state:
        return "failing"
    if state & {"DRAIN", "INVALID_REG"}:
        return "draining" if state & {"ALLOCATED", "MIXED", "COMPLETING"} else "drained"
    return "unresponsive" if "NOT_RESPONDING" in state and not state & _OFF else ""


def _troubles(status: NodeStatus, node: str) -> Iterator[_Trouble]:
    if condition := outage(status):
        # A reason can outlive its fault. This one is what Slurm will say once it marks the node down.
        reason = reasons.NOT_RESPONDING if condition == "unresponsive" else status.reason
        yield _Trouble(node, condition, reasons.cause_of(reason, node))
    elif status.health in ("faulted", "degraded") and not status.state & (_OFF | _PLANNED):
        # With the repair action NONE, or for a mere warning, PCS writes only the comment.
        condition = "faulty but still taking jobs" if status.health == "faulted" else _WARNED
        remedy = f"Run `sudo /opt/aws/pcs/bin/pcs-hma snapshot` on it for the evidence. {reasons.REPLACE}."
        yield _Trouble(node, condition, Cause(f"{status.health} {status.codes}", reasons.faults(status.codes), remedy))
    remedy = (
        f"The rest of each node still takes jobs. Repair the part, then run {reasons.RESUME}. Or {reasons.REPLACE}."
    )
    for part in status.drained:
        words = " ".join(filter(None, (part.kind, part.which, "is drained", part.reason and f'("{part.reason}")')))
        yield _Trouble(node, "degraded", Cause(f"{part.kind} {reasons.folded(part.reason, node)}", words, remedy))
    if "DEGRADED" in status.state and not status.drained:
        yield _Trouble(node, "degraded", Cause("degraded", "some GPUs, CPUs or memory are drained", remedy))


def _proves_nothing(status: NodeStatus) -> bool:
    """A node in such a state raises no finding. If it was broken before, it has not recovered either."""
    # Only once it is off does it show whether the drain was for the scale-in, or stays.
    scaling_in = {"DRAIN", "POWERING_DOWN"} <= status.state
    in_maintenance = bool(status.state & _PLANNED and status.state & {"DOWN", "DRAIN"})
    return scaling_in or in_maintenance


@check("slurm_nodes.nodes", UNHEALTHY_NODES)
def nodes(context: Context) -> Verdicts:
    name = context.target.name
    alike: dict[str, list[_Trouble]] = defaultdict(list)
    still_out: set[str] = set()
    for status, names in context.need(SLURM_VIEW).nodes:
        if _proves_nothing(status):
            still_out.update(names)
        for trouble in (trouble for node in names for trouble in _troubles(status, node)):
            alike[trouble.cause.key].append(trouble)
            if trouble.condition != _WARNED:
                still_out.add(trouble.node)
    keys = sorted(alike, key=lambda key: (-len(alike[key]), key))
    for key in keys[:MOST_CAUSES]:
        yield _finding(context, key, alike[key])
    rest = keys[MOST_CAUSES:]
    if not rest:
        present = (node for _, names in context.need(SLURM_VIEW).nodes for node in names)
        yield NodesSeen(name, present, doubts=still_out)
        return
    # Nothing closes meanwhile: a cause that drops into the rest has not recovered.
    found = sorted({trouble.node for key in rest for trouble in alike[key]})
    summary = f"{counted(len(found), 'more node')} in trouble, for {counted(len(rest), 'other reason')}."
    yield context.finding(
        UNHEALTHY_NODES,
        name,
        summary,
        "List them with `sinfo -R`.",
        key="slurm, the rest",
        nodes=found,
        headline="Slurm nodes are out of service for many reasons",
    )


def _finding(context: Context, key: str, troubles: list[_Trouble]) -> Finding:
    cause, names = troubles[0].cause, list(dict.fromkeys(trouble.node for trouble in troubles))
    conditions = sorted({trouble.condition for trouble in troubles})
    subject = f"Node {names[0]} is" if len(names) == 1 else f"{counted(len(names), 'node')} ({listed(names, 3)}) are"
    words = listed(list(dict.fromkeys(trouble.cause.words for trouble in troubles)), 2)
    logged = {failure.subject for failure in context.known("launch", launches.WINDOW_SECONDS)}
    # health.launch-failures has already told of these.
    told = cause.launch and logged.issuperset(names)
    return context.finding(
        UNHEALTHY_NODES,
        context.target.name,
        f"{subject} {' or '.join(conditions)}: {words}.",
        reasons.remedy_for(cause, names),
        key=f"slurm {key}",
        severity="info" if told or conditions == [_WARNED] else None,
        nodes=names,
        headline="Slurm nodes cannot be launched" if cause.launch else f"Slurm nodes are {conditions[0]}",
        cause=key,
        nature="series" if cause.launch else "state",
        announce_after=_ANNOUNCE_LAUNCHES_AFTER if cause.launch else 0,
    )
