"""Batch queues whose jobs cannot start."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from hpc_warden.model.facts import GROUPS, QUEUES
from hpc_warden.model.findings import Finding
from hpc_warden.model.verdicts import Existing, Healthy
from hpc_warden.platforms.batch import updates
from hpc_warden.platforms.batch.backlogs import BACKLOGS, Backlog
from hpc_warden.platforms.batch.fit import Chance
from hpc_warden.platforms.batch.job_requests import request_of
from hpc_warden.platforms.batch.misfits import DETAILS, FITS, Judged
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.commands import Chosen, command
from hpc_warden.rules.jobs import JOBS_STUCK
from hpc_warden.text import counted, duration

_NOT_IN_PLACE = "Changing the types or zones of one that exists replaces its instances, and can end their jobs."
_TOO_FEW_VCPUS = "MISCONFIGURATION:COMPUTE_ENVIRONMENT_MAX_RESOURCE"
_CANNOT_FIT = "MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT"
# Cause: what it means, and what to do.
_CAUSES = {
    "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY": (
        "EC2 has no capacity for any of the queue's environments",
        f"Attach an environment with other instance types or zones, or an On-Demand one. {_NOT_IN_PLACE}",
    ),
    _TOO_FEW_VCPUS: (
        "the first job needs more vCPUs than any environment's maxvCpus",
        "Raise the maxvCpus of an environment, which replaces no instance.",
    ),
    _CANNOT_FIT: (
        "the first job cannot fit on any allowed instance type",
        "Ask for less (an instance offers containers less memory than its nominal size), or attach an environment "
        f"with a larger type. {_NOT_IN_PLACE}",
    ),
    "MISCONFIGURATION:EC2_INSTANCE_CONFIGURATION_UNSUPPORTED": (
        "the instance type is not offered in these zones, or conflicts with the launch template",
        "Attach an environment with other types or subnets.",
    ),
    "MISCONFIGURATION:SERVICE_ROLE_PERMISSIONS": (
        "the Batch service role lacks permissions",
        "Restore the role's policy. An environment cannot switch to the service-linked role: that takes a new one.",
    ),
    "ACTION_REQUIRED": ("every environment of the queue is INVALID", "Repair one, or attach another."),
    "UNDETERMINED": (
        "Batch cannot tell why",
        "Check that instances start and join the ECS cluster, and that the job fits one of them.",
    ),
    "STARTING": (
        "they are STARTING, and their containers have not come up",
        "Check the image pull, the execution role, mounts and the instance's disk space.",
    ),
    "IDLE": (
        "they are RUNNABLE or STARTING while the queue runs nothing",
        "Check that instances start and join the ECS cluster, that the job fits one of them, and that other queues "
        "leave this one room.",
    ),
}
# What follows "jobs in queue NAME" in a subject.
_HEADLINES = {
    "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY": "wait for EC2 capacity",
    _TOO_FEW_VCPUS: "exceed maxvCpus",
    _CANNOT_FIT: "cannot fit any host",
    "STARTING": "are stuck starting",
    "IDLE": "wait while none runs",
}
# Without a reason from the scheduler, the jobs may only just have been released by those that they depend on.
_ANNOUNCE_AFTER = {"IDLE": 30 * 60}
# These say that jobs wait, but not why. A job that cannot fit is the better explanation.
_UNEXPLAINED = ("", "UNDETERMINED", "IDLE")
_WRONG_KIND = "Submit it to a queue that has such an environment, or change its job definition."
# A term of every finding on jobs that cannot fit. It is in doubt while a queue has more jobs than are listed.
_ALL_LISTED = "all listed"


@check("jobs.stuck", JOBS_STUCK)
def stuck(context: Context) -> Verdicts:
    queues, backlogs = context.need(QUEUES), context.entries(BACKLOGS)
    usable = {group.name for group in context.use(GROUPS) if not group.out_of_use}
    # Without it, Batch's own reasons are still told, and every waiting job stays in doubt.
    fits = context.peek(FITS)
    for queue in queues:
        if (backlog := backlogs.get(queue.name)) is None:
            continue
        judged = fits.get(queue.name, [])
        unfit = [each for each in judged if each.fit.chance is Chance.NEVER]
        if backlog.cause or unfit:
            yield _finding(context, queue.name, backlog, unfit)
        can_run = not backlog.jobs or usable.intersection(queue.groups)
        if can_run and not backlog.is_partly_read:
            yield Healthy(queue.name, doubts=_doubts(backlog, judged))
    yield Existing(queues)


@check("jobs.tight_fits", JOBS_STUCK)
def tight_fits(context: Context) -> Verdicts:
    """Only an estimate speaks against these jobs."""
    queues, backlogs, fits = context.need(QUEUES), context.entries(BACKLOGS), context.entries(FITS)
    for queue in queues:
        judged = fits.get(queue.name, [])
        if tight := [each for each in judged if each.fit.chance is Chance.DOUBTFUL]:
            summary = f"Queue {queue.name}: {_about(tight, 'may not fit')}"
            remedy = f"If it does not start: {_cure(tight[0])}"
            jobs = [each.job.job_id for each in tight]
            yield context.finding(JOBS_STUCK, queue.name, summary, remedy, key="tight", severity="info", jobs=jobs)
        if (backlog := backlogs.get(queue.name)) and not backlog.is_partly_read:
            yield Healthy(queue.name, doubts=_not_seen_to_fit(backlog, judged))
    yield Existing(queues)


def own_words(context: Context, job: str) -> str:
    # The whole reply would show the job's environment, which may hold secrets.
    reason = command(context.target, "aws batch describe-jobs", jobs=job, query="jobs[].[status,statusReason]")
    return f"{reason} has Batch's own words."


def _waiting(job: str) -> str:
    """A term for the job that blocks a queue, which must move. Those behind it may rightly go on waiting."""
    return f"waiting {job}"


def _unfit(job: str) -> str:
    """A term for a job that cannot fit. It must move, or be seen to fit, whatever else runs."""
    return f"unfit {job}"


def _not_seen_to_fit(backlog: Backlog, judged: list[Judged]) -> list[str]:
    fitting = {each.job.job_id for each in judged if each.fit.chance is Chance.FITS}
    return [*(job.job_id for job in backlog.runnable if job.job_id not in fitting), *backlog.unseen_arrays]


def _doubts(backlog: Backlog, judged: list[Judged]) -> Iterator[str]:
    yield from map(_waiting, backlog.jobs)
    yield from map(_unfit, _not_seen_to_fit(backlog, judged))
    if backlog.is_cut_short:
        yield _ALL_LISTED


def _cause_of(judged: Judged) -> str:
    """Batch's own code, so that it is no news when Batch comes to say the same."""
    return _TOO_FEW_VCPUS if judged.fit.obstacle == "maxvCpus" else _CANNOT_FIT


def _cure(judged: Judged) -> str:
    return _WRONG_KIND if judged.fit.obstacle == "kind" else _CAUSES[_cause_of(judged)][1]


def _about(jobs: list[Judged], verdict: str) -> str:
    others = f" The same goes for {counted(len(jobs) - 1, 'more job')}." if jobs[1:] else ""
    return f"job {jobs[0].job.job_id} {verdict}: {jobs[0].fit.words}.{others}"


def _commands(context: Context, queue: str, cause: str, job: str) -> Iterator[str]:
    target = context.target
    attached = next(each.groups for each in context.need(QUEUES) if each.name == queue)
    growable = [group for group in context.use(GROUPS) if group.name in attached and group.maximum is not None]
    if judged := _judged(context, queue, job):
        growable.sort(key=lambda group: group.name != judged.environment)
    if cause == _TOO_FEW_VCPUS and growable:
        vcpus = Chosen("vcpus")
        grow = updates.update(target, growable[0].id, compute_resources={"maxvCpus": vcpus})
        yield f"Set {vcpus.set_to(f'a number above {growable[0].maximum}')}, and run {grow}."
    if cause in (_TOO_FEW_VCPUS, _CANNOT_FIT):
        cancel = command(target, "aws batch cancel-job", job_id=job, reason="It blocks its queue")
        yield f"Or run {cancel}, which cancels that job, with all its waiting tasks, and fails those that depend on it."
    else:
        yield own_words(context, job)


def _judged(context: Context, queue: str, job: str) -> Judged | None:
    return next((each for each in context.peek(FITS).get(queue, ()) if each.job.job_id == job), None)


def _request(context: Context, queue: str, backlog: Backlog) -> str:
    """What the first job asks for, where that may be why it waits."""
    cause, job = backlog.cause, backlog.jobs[0]
    size_may_matter = "RESOURCE" in cause or cause in _UNEXPLAINED or cause not in _CAUSES
    if not size_may_matter or (detail := context.peek(DETAILS).get(job)) is None:
        return ""
    if (judged := _judged(context, queue, job)) and judged.fit.chance is not Chance.NEVER and judged.fit.words:
        return f" (job {job}: {judged.fit.words})"
    sizes = [need.size for need in request_of(detail).needs[:1]]
    amounts = [pair for size in sizes for pair in ((size.vcpus, "vCPUs"), (size.memory, "MiB"), (size.gpus, "GPUs"))]
    asked = ", ".join(f"{amount:.12g} {unit}" for amount, unit in amounts if amount)
    return f" (job {job} asks for {asked})" if asked else ""


class _Explanation(Struct, frozen=True, kw_only=True):
    """Why a queue's jobs wait."""

    cause: str
    summary: str
    remedy: str
    jobs: Sequence[str]
    terms: list[str]
    began_at: float | None


def _as_listed(context: Context, queue: str, backlog: Backlog) -> _Explanation:
    cause, first = backlog.cause, backlog.jobs[0]
    meaning, remedy = _CAUSES.get(cause, (cause, "Look at the first job's status reason."))
    at_least = "At least " if backlog.is_cut_short or backlog.is_partly_read else ""
    summary = (
        f"{at_least}{counted(len(backlog.jobs), 'job')} waiting, the oldest submitted "
        f"{duration(context.now - backlog.since)} ago: {meaning}{_request(context, queue, backlog)}."
    )
    # No one job is to blame for an idle queue.
    terms = [cause if cause == "IDLE" else _waiting(first)]
    return _Explanation(
        cause=cause, summary=summary, remedy=remedy, jobs=backlog.jobs, terms=terms, began_at=backlog.began_at
    )


def _as_worked_out(unfit: list[Judged]) -> _Explanation:
    jobs = [each.job.job_id for each in unfit]
    return _Explanation(
        cause=_cause_of(unfit[0]),
        summary=_about(unfit, "cannot fit"),
        remedy=_cure(unfit[0]),
        jobs=jobs,
        terms=[*map(_unfit, jobs), _ALL_LISTED],
        began_at=unfit[0].job.created_at / 1000 or None,
    )


def _finding(context: Context, queue: str, backlog: Backlog, unfit: list[Judged]) -> Finding:
    explanations = [] if unfit and backlog.cause in _UNEXPLAINED else [_as_listed(context, queue, backlog)]
    explanations += [_as_worked_out(unfit)] if unfit else []
    first = explanations[0]
    return context.finding(
        JOBS_STUCK,
        queue,
        f"Queue {queue}: " + " Also, ".join(each.summary for each in explanations),
        " ".join([first.remedy, *_commands(context, queue, first.cause, first.jobs[0])]),
        jobs=dict.fromkeys(job for each in explanations for job in each.jobs),
        terms=[term for each in explanations for term in each.terms],
        headline=f"jobs in queue {queue} {_HEADLINES.get(first.cause, 'cannot start')}",
        # Another part of the queue may show another cause, and would be news each time that its turn came.
        cause=() if backlog.is_partly_read else [each.cause for each in explanations],
        began_at=first.began_at,
        announce_after=_ANNOUNCE_AFTER.get(first.cause, 0),
    )
