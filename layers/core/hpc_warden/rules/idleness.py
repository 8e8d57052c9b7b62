"""What is paid for and does nothing, and jobs that will not end."""

from collections import defaultdict
from collections.abc import Sequence

from hpc_warden.model import DAY
from hpc_warden.model.activity import (
    ACTIVITY,
    IDLE_CLUSTER_SECONDS,
    IDLE_NODE_SECONDS,
    LONG_JOBS,
    WHOLE,
    LongJob,
)
from hpc_warden.model.facts import CLUSTER, FEES, GROUPS, NODES, QUEUES
from hpc_warden.model.findings import Finding
from hpc_warden.model.resources import Group, Node
from hpc_warden.model.spend import NO_SAVING
from hpc_warden.model.verdicts import Checked, Existing, Healthy, Subject
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.spend import IDLE, LONG_JOB, added_up
from hpc_warden.text import counted, duration, moment

_FEWEST_PEERS, _TIMES_ITS_PEERS = 3, 10
_WITHOUT_PEERS_SECONDS = 30 * DAY


@check("spend.idle_cluster", IDLE)
def idle_cluster(context: Context) -> Verdicts:
    cluster, activity = context.need(CLUSTER), context.need(ACTIVITY).get(WHOLE)
    if cluster is None or activity is None:
        yield Checked(())
    elif activity.busy_ago < IDLE_CLUSTER_SECONDS:
        yield Healthy(cluster)
    elif activity.idle_for >= IDLE_CLUSTER_SECONDS and (cluster.state == "ready" or cluster.runs_on):
        period = duration(IDLE_CLUSTER_SECONDS)
        summary = f"{cluster.name} has run no job for at least {period}, and its controller is billed."
        yield context.finding(IDLE, cluster, summary, context.advice.retire(context, cluster), usage=context.use(FEES))


@check("spend.idle_nodes", IDLE)
def idle_nodes(context: Context) -> Verdicts:
    groups, activities, running = context.need(GROUPS), context.need(ACTIVITY), defaultdict(list)
    for node in context.need(NODES):
        if node.running:
            running[node.group].append(node)
    for group in groups:
        activity = activities.get(group.id)
        if activity is None or activity.busy_ago < IDLE_NODE_SECONDS:
            yield Healthy(group)
        elif activity.idle_for >= IDLE_NODE_SECONDS and not group.in_transition:
            yield _idle(context, group, running[group.id])
    yield Existing(groups)


def _idle(context: Context, group: Group, nodes: Sequence[Node]) -> Finding:
    billed = [] if group.prepaid else [node for node in nodes if not node.reserved]
    kept, period = counted(len(nodes), "node"), duration(IDLE_NODE_SECONDS)
    summary = f"{group.label} keeps {kept}, and has run no job for at least {period}."
    if prepaid := len(nodes) - len(billed):
        summary += f" Nothing is saved on the {prepaid:,} in a reservation or plan, which is paid for either way."
    return context.finding(
        IDLE,
        group,
        summary,
        context.advice.release_nodes(context, group) if billed else "Give it work, since it is paid for already.",
        key="nodes",
        nodes=sorted(node.id for node in nodes),
        usage=added_up(usage for node in billed for usage in node.usage) if billed else [NO_SAVING],
    )


def _usual(job: LongJob) -> float | None:
    """How long nine in ten of its peers took at most, if it has enough of them."""
    return sorted(job.peers)[len(job.peers) * 9 // 10] if len(job.peers) >= _FEWEST_PEERS else None


def _limit(job: LongJob) -> float:
    usual = _usual(job)
    return _WITHOUT_PEERS_SECONDS if usual is None else _TIMES_ITS_PEERS * usual


@check("spend.long_jobs", LONG_JOB)
def long_jobs(context: Context) -> Verdicts:
    found = context.peek(LONG_JOBS) if context.peek(LONG_JOBS).is_by_queue else context.need(LONG_JOBS)
    by_queue = defaultdict(list)
    for job in sorted(found.jobs, key=lambda job: (job.started_at, job.id)):
        by_queue[job.queue].append(job)
    queues = dict.fromkeys([*(queue.name for queue in context.need(QUEUES)), *by_queue])
    for name in queues:
        if overdue := [job for job in by_queue[name] if context.now - job.started_at > _limit(job)]:
            yield _too_long(context, name, overdue)
        elif name not in found.unseen:
            # A job is none the shorter for its peers having been forgotten.
            yield Healthy(name, doubts=[*found.unread, *(job.id for job in by_queue[name] if _usual(job) is None)])
    yield Existing(queues)


def _too_long(context: Context, queue: str, jobs: Sequence[LongJob]) -> Finding:
    first, usual = jobs[0], _usual(jobs[0])
    peers = "It has no peers to go by." if usual is None else f"Its peers took about {duration(max(60, usual))}."
    others = f" It is the oldest of {len(jobs):,} such jobs." if jobs[1:] else ""
    return context.finding(
        LONG_JOB,
        Subject(queue, "queue"),
        f"{queue}: job {first.id} has run since {moment(first.started_at)}, with no time limit. {peers}{others}",
        context.advice.end_job(context, first.id),
        jobs=[job.id for job in jobs],
        usage=added_up(usage for job in jobs for usage in job.usage),
    )
