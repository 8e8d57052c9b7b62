"""The head node, its alarms, and a fleet in protected mode."""

from hpc_warden.model.facts import NODES
from hpc_warden.model.findings import Rule
from hpc_warden.model.resources import Node
from hpc_warden.model.verdicts import Checked, Healthy, Superseded
from hpc_warden.platforms.parallelcluster.commands import delete_cluster, once_it_works, pcluster_command, version_of
from hpc_warden.platforms.parallelcluster.facts import ALARMS, FLEET, FLEET_ITEM, HEAD, Alarm
from hpc_warden.platforms.parallelcluster.fleet import position
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.commands import command
from hpc_warden.text import listed

PROTECTED = Rule(
    "health.protected",
    "critical",
    "The compute fleet is in protected mode.",
    "The queues whose nodes kept failing to bootstrap start no job until someone restarts the fleet.",
    urgent=True,
)
ALARM = Rule(
    "health.alarm",
    "warning",
    "A head-node alarm is firing. Critical for failed status checks or a silent clustermgtd.",
    "The head node runs the scheduler and scaling for the whole cluster, and its alarms notify nobody.",
    urgent=True,
)
HEAD_NODE_DOWN = Rule(
    "health.head-node",
    "critical",
    "The head node is terminated, or is stopped while its fleet is not.",
    "No job is scheduled and no node is started or ended, while the stack looks healthy and its alarms fall silent.",
    urgent=True,
)

_HEARTBEAT = "ClustermgtdHeartbeat"
_ALARMS = {
    "Health": "failed status checks",
    _HEARTBEAT: "no heartbeat from clustermgtd",
    "Cpu": "CPU over 90%",
    "Mem": "memory over 90%",
    "Disk": "disk over 90%",
}
# The gravest first.
_ALARM_HEADLINES = {
    "Health": "fails its status checks",
    _HEARTBEAT: "has stopped managing its nodes",
    "Disk": "is running out of disk",
    "Mem": "is running out of memory",
    "Cpu": "is short of CPU",
}
_GRAVE = ("Health", _HEARTBEAT)
# The silence that the heartbeat's alarm allows.
_HEARTBEAT_SECONDS = 10 * 60


@check("parallelcluster.protected", PROTECTED)
def protected(context: Context) -> Verdicts:
    status, name = context.need(FLEET), context.target.name
    if status == "PROTECTED":
        restart = pcluster_command(context.target, "update-compute-fleet", status="START_REQUESTED")
        summary = f"The fleet of {name} is PROTECTED, after repeated bootstrap failures."
        remedy = (
            f"{once_it_works(context)}Correct what makes the nodes fail. Then, with ParallelCluster "
            f"{version_of(context)} or newer, run {restart}."
        )
        yield context.finding(
            PROTECTED,
            name,
            summary,
            remedy,
            headline="the compute fleet is in protected mode",
            began_at=context.peek(FLEET_ITEM).since,
        )
    elif status == "RUNNING":
        yield Healthy(name)
    elif status == "STOPPED":
        # Nothing shows that its nodes would boot now.
        yield Checked(())


def _is_parked(context: Context, head: Node | None) -> bool:
    """Someone has switched the cluster off on purpose: the fleet is stopped, as well as the head node."""
    if head is None or not head.alive or head.running:
        return False
    status = context.use(FLEET)
    if not status:
        # It has no fleet, or whether that is stopped could not be read. Neither should page anyone.
        return True
    has_compute_nodes = any(node.alive and node.group for node in context.use(NODES))
    return position(status) == "STOPPED" and not has_compute_nodes


@check("parallelcluster.head_node", HEAD_NODE_DOWN)
def head_node(context: Context) -> Verdicts:
    head, target = context.need(HEAD), context.target
    if head and head.running:
        yield Healthy(target.name)
    elif _is_parked(context, head):
        yield Checked(())
    elif head and head.alive:
        summary = f"The head node of {target.name}, {head.id}, is stopped while its fleet is {context.use(FLEET)}."
        start = command(target, "aws ec2 start-instances", instance_ids=head.id)
        remedy = (
            f"Run {start}. To switch a cluster off, stop its fleet first, which ends its jobs, and then its head node."
        )
        yield context.finding(
            HEAD_NODE_DOWN, target.name, summary, remedy, headline="the head node is stopped", cause="stopped"
        )
    else:
        remedy = (
            "A head node cannot be replaced: create a new cluster, and move the data off this one's storage. "
            f"{delete_cluster(context)}"
        )
        summary = f"The head node of {target.name} is gone: it has been terminated."
        yield context.finding(
            HEAD_NODE_DOWN,
            target.name,
            summary,
            remedy,
            headline="the head node is gone",
            cause="terminated",
            began_at=head.ended_at if head else None,
        )


def _alarm_remedy(context: Context, firing: list[str], head: Node | None) -> str:
    steps = [f"Log in to the head node with {pcluster_command(context.target, 'ssh')}, adding -i for your key."]
    if _HEARTBEAT in firing:
        steps.append("/var/log/parallelcluster/clustermgtd says why the daemon stopped.")
    if any(alarm not in _GRAVE for alarm in firing):
        steps.append("Free what it is short of.")
    if "Health" in firing and head:
        reboot = command(context.target, "aws ec2 reboot-instances", instance_ids=head.id)
        steps.append(f"If it does not answer, run {reboot}, which ends its sessions and can fail running jobs.")
    return " ".join([*steps, "Do not terminate it: the cluster goes with it."])


def _alarm_headline(firing: list[str]) -> str:
    trouble = next((words for alarm, words in _ALARM_HEADLINES.items() if alarm in firing), "is in alarm")
    return f"the head node {trouble}"


def _awaits_first_heartbeat(watches: str, alarm: Alarm, head: Node | None, now: float) -> bool:
    """That alarm fires on silence, so on every stopped head node, and lasts until the daemon is back."""
    if watches != _HEARTBEAT or head is None or alarm.since is None:
        return False
    return alarm.since < head.launched_at and now - head.launched_at < _HEARTBEAT_SECONDS


def _may_be_off(context: Context, states: dict[str, Alarm]) -> bool:
    """For a head node that could not be read. One that is off fires its heartbeat's alarm, and silences the others."""
    if context.was_read(HEAD):
        return False
    others = {alarm.state for watches, alarm in states.items() if watches != _HEARTBEAT}
    return others == {"INSUFFICIENT_DATA"} or position(context.peek(FLEET)) == "STOPPED"


@check("parallelcluster.alarms", ALARM)
def alarms(context: Context) -> Verdicts:
    """An alarm that has no data says nothing of the head node, and a head node that is off sends none."""
    states, head, name = context.need(ALARMS), context.use(HEAD), context.target.name
    if context.was_read(HEAD) and not (head and head.running):
        yield Checked(()) if _is_parked(context, head) else Superseded(name)
        return
    firing = [
        watches
        for watches, alarm in states.items()
        if alarm.state == "ALARM" and not _awaits_first_heartbeat(watches, alarm, head, context.now)
    ]
    if firing and not _may_be_off(context, states):
        summary = f"The head node of {name} is in alarm: {listed([_ALARMS.get(each, each) for each in firing])}."
        remedy = _alarm_remedy(context, firing, head)
        grave = any(alarm in _GRAVE for alarm in firing)
        yield context.finding(
            ALARM,
            name,
            summary,
            remedy,
            severity="critical" if grave else None,
            terms=firing,
            headline=_alarm_headline(firing),
            cause=firing,
            began_at=min(filter(None, (states[alarm].since for alarm in firing)), default=None),
        )
    yield Healthy(name, terms=states, doubts=[name for name, alarm in states.items() if alarm.state != "OK"])
