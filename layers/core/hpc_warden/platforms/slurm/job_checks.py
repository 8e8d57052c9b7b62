"""Slurm jobs that cannot start or keep being requeued, and how much of the queue was seen."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from hpc_warden.model.facts import QUEUES
from hpc_warden.model.findings import Rule
from hpc_warden.model.verdicts import Existing, Healthy
from hpc_warden.platforms.slurm import hostlist
from hpc_warden.platforms.slurm.limits import is_shared_limit
from hpc_warden.platforms.slurm.node_checks import outage
from hpc_warden.platforms.slurm.partition_checks import changing
from hpc_warden.platforms.slurm.view import SLURM_JOBS, Job, SlurmView
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.commands import for_some
from hpc_warden.rules.jobs import JOBS_STUCK
from hpc_warden.text import counted, listed

SAMPLED = Rule(
    "coverage.sampled",
    "info",
    "A cluster has too many Slurm jobs to list without harm, so only some were read.",
    "Counts of failed and stuck jobs are then lower bounds.",
)

LOOP_RESTARTS = 3
# A job that has just started again may be about to fail again.
_PROVEN_SECONDS = 30 * 60

# A job keeps its reason for a while after the jobs that it waited for have ended.
_STALE_REASON_SECONDS = 10 * 60

_MOST_JOBS = 50


class _Cause(NamedTuple):
    meaning: str
    remedy: str


# An array's id also stands for its running tasks, which the state leaves out.
_CORRECT = "Have their owners correct them, or run `scancel --state=PENDING {jobs}`, which cancels them for good."
_RELEASE = "Correct the node's prolog or launch, then run `scontrol release {job_list}`."
_PARTITION_DOWN = _Cause(
    "the partition is not up",
    "Unless that is meant, run `scontrol update partitionname={queue} state=up`.",
)
_NOT_ALLOWED = _Cause("their account or QOS is not valid here", _CORRECT)
_OVER_LIMIT = _Cause("they ask for more than their account or QOS allows one job", _CORRECT)
_OVER_SHARED_LIMIT = _Cause(
    "each alone asks for more than its user, account or QOS may have at once",
    f"Raise the limit with sacctmgr. Or: {_CORRECT}",
)
_UNDER_MINIMUM = _Cause("they ask for less than their QOS demands", _CORRECT)
_HELD = _Cause("Slurm held them after they failed to launch", _RELEASE)
_NEEDS_NODES = _Cause("they ask for nodes that are out of service", f"Return the nodes to service. Or: {_CORRECT}")
# By Slurm's reason.
_CAUSES = {
    "DependencyNeverSatisfied": _Cause("a job that they depend on did not end as they require", _CORRECT),
    "PartitionDown": _PARTITION_DOWN,
    "PartitionInactive": _PARTITION_DOWN,
    "PartitionConfig": _Cause("they ask for more than the partition has", _CORRECT),
    "PartitionTimeLimit": _Cause("they ask for more time than the partition allows", _CORRECT),
    "PartitionNodeLimit": _Cause("they ask for a number of nodes that the partition cannot give", _CORRECT),
    "MaxMemPerLimit": _Cause("they ask for more memory than the partition allows", _CORRECT),
    "BadConstraints": _Cause("no node meets their constraints", _CORRECT),
    "ReservationDeleted": _Cause("their reservation was deleted", _CORRECT),
    "JobHoldMaxRequeue": _HELD,
    **dict.fromkeys(("InvalidAccount", "InvalidQOS", "AccountNotAllowed", "QOSNotAllowed"), _NOT_ALLOWED),
}
_PER_JOB_LIMIT = re.compile(r"(QOS|Assoc)Max\w+Per(Job|Node)")
# These say the same of a node that is busy and of one that is broken.
_WAITING_FOR_NODES = ("ReqNodeNotAvail", "Resources", "Priority")
# These hide whatever else keeps a job from starting.
_PROVE_NOTHING = ("JobHeldUser", "JobHeldAdmin", "ReqNodeNotAvail", "NodeDown")


def _seen_healthy(
    context: Context,
    view: SlurmView,
    doubts: frozenset[str],
    unsettled: Collection[str] = (),
    hiding: Collection[str] = (),
) -> Verdicts:
    """A job that has left the queue is over. One that was left out of the sample may be as it was."""
    names = {partition.name for partition in view.partitions} | {job.partition for job in view.jobs}
    hidden = defaultdict(set)
    for job in view.jobs:
        if job.reason in hiding:
            hidden[job.partition].add(job.id)
    for name in names.difference(unsettled):
        yield Healthy(name, doubts=doubts.union(hidden[name]))
    yield Existing(names | {queue.name for queue in context.use(QUEUES)})


def _how_many(view: SlurmView, jobs: list[Job]) -> str:
    sampled = f" in a sample of {view.sample.read:,} of {view.sample.total:,}" if view.sample else ""
    return f"{counted(len(jobs), 'job')}{sampled}"


def _errors(jobs: list[Job]) -> str:
    numbers = sorted({job.error for job in jobs if job.error})
    return f" Slurm recorded error {listed(list(map(str, numbers)), 3)}." if numbers else ""


def _obstacle(job: Job) -> _Cause | None:
    if "requeued held" in job.description.replace("_", " "):
        # Its reason blames the user.
        return _HELD
    if job.over_limit_alone:
        return _OVER_SHARED_LIMIT
    if job.reason.startswith("QOSMin"):
        return _UNDER_MINIMUM
    return _OVER_LIMIT if _PER_JOB_LIMIT.match(job.reason) else _CAUSES.get(job.reason)


def _for_jobs(remedy: str, queue: str, jobs: list[Job]) -> str:
    ids = [shlex.quote(job.id) for job in jobs[:_MOST_JOBS]]
    rest = for_some(len(ids), len(jobs)) if "{job" in remedy else ""
    return remedy.format(queue=shlex.quote(queue), jobs=" ".join(ids), job_list=",".join(ids)) + rest


@check("slurm_jobs.stuck", JOBS_STUCK)
def stuck(context: Context) -> Verdicts:
    view, unsettled = context.need(SLURM_JOBS), changing(context)
    out = {node for status, names in view.nodes if outage(status) for node in names}
    missing = cache(lambda required: out.intersection(hostlist.expand(required)))
    alike: dict[tuple[str, _Cause], list[Job]] = defaultdict(list)
    for job in view.jobs:
        cause = _NEEDS_NODES if job.reason in _WAITING_FOR_NODES and missing(job.required_nodes) else _obstacle(job)
        if cause and job.partition not in unsettled:
            alike[job.partition, cause].append(job)
    unseen = view.sample.pending_left if view.sample else ()
    still_stuck = frozenset(job.id for jobs in alike.values() for job in jobs)
    # Once other jobs run, nothing shows whether a job is over a shared limit alone.
    hiding = {*_PROVE_NOTHING, *filter(is_shared_limit, {job.reason for job in view.jobs})}
    yield from _seen_healthy(context, view, still_stuck.union(map(str, unseen)), unsettled, hiding)
    for (queue, cause), jobs in alike.items():
        meaning, remedy = cause.meaning, _for_jobs(cause.remedy, queue, jobs)
        nodes = sorted({n for job in jobs for n in missing(job.required_nodes)}) if cause == _NEEDS_NODES else []
        named = listed(nodes or sorted({job.reason for job in jobs}), 3)
        summary = f"Queue {queue}: {_how_many(view, jobs)} cannot start: {meaning} ({named}).{_errors(jobs)}"
        ids = [job.id for job in jobs]
        yield context.finding(
            JOBS_STUCK,
            queue,
            summary,
            remedy,
            key=f"slurm {meaning}",
            nodes=nodes,
            jobs=ids,
            headline=f"jobs in queue {queue} cannot start",
            cause=meaning,
            announce_after=_STALE_REASON_SECONDS if cause == _OVER_SHARED_LIMIT else 0,
        )


@check("slurm_jobs.requeued", JOBS_STUCK)
def requeued(context: Context) -> Verdicts:
    """A node's failure usually leaves no failed job, only one that is pending again and looks new."""
    view = context.need(SLURM_JOBS)
    unseen = (*view.sample.pending_left, *view.sample.running_left) if view.sample else ()
    now_stuck = frozenset(job.id for job in view.jobs if job.restarts >= LOOP_RESTARTS and _obstacle(job))
    yield from _seen_healthy(context, view, now_stuck.union(map(str, unseen)))
    alike: dict[tuple[str, bool], list[Job]] = defaultdict(list)
    for job in view.jobs:
        proven = job.running_since is not None and context.now - job.running_since > _PROVEN_SECONDS
        if job.restarts and not proven and not _obstacle(job):
            alike[job.partition, job.restarts >= LOOP_RESTARTS].append(job)
    for (queue, looping), jobs in alike.items():
        times = counted(max(job.restarts for job in jobs), "time")
        summary = f"Queue {queue}: {_how_many(view, jobs)} requeued, up to {times}.{_errors(jobs)}"
        yield context.finding(
            JOBS_STUCK,
            queue,
            summary,
            "Unless they were preempted, their nodes failed or never booted: see `sinfo -R` and the scaling log.",
            key="slurm looping" if looping else "slurm requeued",
            severity=None if looping else "info",
            jobs=[job.id for job in jobs],
            headline=f"jobs in queue {queue} keep being requeued",
        )


@check("slurm_jobs.seen", SAMPLED)
def seen(context: Context) -> Verdicts:
    name = context.target.name
    if sample := context.need(SLURM_JOBS).sample:
        summary = (
            f"Sampled {sample.read:,} of {name}'s {sample.total:,} Slurm jobs. Not read: {len(sample.pending_left):,} "
            f"pending, {len(sample.running_left):,} running and {len(sample.failed_left):,} failed."
        )
        remedy = "Deliver the job-completion log, which has every failure. `squeue --states=PD` shows the waiting jobs."
        yield context.finding(SAMPLED, name, summary, remedy)
    yield Healthy(name)
