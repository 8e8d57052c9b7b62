"""Stops the fleet of an out-of-date cluster, once it is proved idle."""

from datetime import UTC, datetime

from msgspec import structs

from hpc_warden.aws.operations import Listing, Pascal
from hpc_warden.model.facts import CLUSTER, GROUPS, NODES
from hpc_warden.model.snapshot import FactState, Inquiry, Missing
from hpc_warden.platforms.parallelcluster.deadline import DEADLINE, deadline_of, shortfall
from hpc_warden.platforms.parallelcluster.facts import FLEET, HEAD, LAUNCH_HISTORY, LaunchHistory
from hpc_warden.platforms.parallelcluster.fleet import SetFleet
from hpc_warden.platforms.parallelcluster.versions import VERSION
from hpc_warden.policy import Versions, day_of
from hpc_warden.reading import Reading
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.text import counted, duration, listed

IDLE_SECONDS = 3 * 3600
_SCALING_CALLS = ("RunInstances", "CreateFleet", "TerminateInstances")


class _Call(Pascal):
    event_time: datetime
    event_name: str = ""


_LOOKUP_EVENTS = Listing("cloudtrail", "LookupEvents", "Events", _Call)


def _is_overdue(inquiry: Inquiry, versions: Versions, now: float) -> bool:
    last_day = deadline_of(inquiry, versions)
    return last_day is not None and day_of(now) > last_day and inquiry.need(FLEET) == "RUNNING"


def _in_use(inquiry: Inquiry, now: float) -> str:
    """Why the fleet does not count as idle, going by the cluster's present state. Empty if nothing there says so."""
    cluster, head = inquiry.need(CLUSTER), inquiry.use(HEAD)
    if cluster and cluster.state != "ready" and cluster.status != "UPDATE_ROLLBACK_COMPLETE":
        return f"the cluster is {cluster.status}"
    compute = [node for node in inquiry.need(NODES) if node.group]
    if alive := sum(node.alive for node in compute):
        return f"the fleet has {counted(alive, 'compute node')}"
    if static := [group.label for group in inquiry.need(GROUPS) if group.minimum > 0]:
        return f"the fleet has static nodes, in {listed(static)}"
    # EC2 shows a terminated node for about an hour, and may not say when it ended.
    if any(now - (node.ended_at or now) < IDLE_SECONDS for node in compute):
        return f"a compute node ran within the last {duration(IDLE_SECONDS)}"
    return "" if head and head.running else "the head node, which would stop it, is not running"


def launch_history(reading: Reading) -> LaunchHistory:
    """EC2 soon forgets nodes, and never shows a launch that failed. CloudTrail's event history needs no trail."""
    head = reading.use(HEAD)
    is_overdue = _is_overdue(reading, reading.declared.versions, reading.now)
    if not is_overdue or _in_use(reading, reading.now) or head is None:
        raise Missing(FactState.NOT_APPLICABLE)
    # An instance's role session, and so the user of its calls, is named after the instance.
    calls = reading.aws.pages(
        _LOOKUP_EVENTS,
        LookupAttributes=[{"AttributeKey": "Username", "AttributeValue": head.id}],
        StartTime=datetime.fromtimestamp(reading.now - IDLE_SECONDS, UTC),
    )
    seen = False
    for call in calls:
        seen = True
        if call.event_name in _SCALING_CALLS:
            return LaunchHistory(seen, call.event_time.timestamp())
    return LaunchHistory(seen)


def _lately_scaled(context: Context) -> str:
    history, hours = context.need(LAUNCH_HISTORY), duration(IDLE_SECONDS)
    # The history has no call for a node that EC2 took back, or that shut itself down.
    if context.now - context.memory.node_ended_at < IDLE_SECONDS:
        return f"a compute node ran within the last {hours}"
    # Events and metrics may know of a failed launch before the history does.
    if history.last_scaled_at or context.known("launch", IDLE_SECONDS) or context.known("bootstrap", IDLE_SECONDS):
        return f"the head node has launched or ended a node, or tried to, within the last {hours}"
    return "" if history.seen else f"CloudTrail shows no call by the head node in {hours}, so nothing proves it idle"


@check("parallelcluster.idle_fleet", VERSION)
def idle_fleet(context: Context) -> Verdicts:
    versions, name = context.declared.versions, context.target.name
    if _is_overdue(context, versions, context.now):
        held = _in_use(context, context.now) or _lately_scaled(context)
        stop = SetFleet(context.target.id, before="RUNNING", after="STOPPED")
        proposal = context.propose(stop, [VERSION, DEADLINE], name, held=held)
        idle = f"Its deadline was {versions.stop_idle_fleets_after}, and it had been idle for {duration(IDLE_SECONDS)}."
        yield structs.replace(proposal, why=f"{shortfall(context)} {idle}", notice=context.finding_id(DEADLINE, name))
