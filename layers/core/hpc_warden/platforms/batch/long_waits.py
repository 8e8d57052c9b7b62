"""Batch jobs that stay SUBMITTED, PENDING or RUNNABLE for far too long, where nothing else says why."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec import Struct

from hpc_warden.model.facts import QUEUES
from hpc_warden.model.findings import Finding
from hpc_warden.model.snapshot import Fact
from hpc_warden.model.verdicts import Existing, Healthy
from hpc_warden.platforms.batch import job_requests
from hpc_warden.platforms.batch.backlogs import BACKLOGS, Backlog, oldest_first
from hpc_warden.platforms.batch.fit import Chance
from hpc_warden.platforms.batch.job_records import MOST_JOBS, PAGE, Job
from hpc_warden.platforms.batch.job_requests import Detail
from hpc_warden.platforms.batch.misfits import DETAILS, FITS
from hpc_warden.platforms.batch.queue_jobs import QUEUE_JOBS, QueueJobs
from hpc_warden.platforms.batch.stuck_jobs import own_words
from hpc_warden.reading import Reading
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.jobs import JOBS_STUCK
from hpc_warden.text import counted, digest, duration

_HOUR, _DAY = 3600, 86400
_QUIET_SECONDS = 30 * 60
_MOST_TERMS = 20


class _Wait(Struct, frozen=True):
    """One way of waiting too long."""

    status: str
    meaning: str
    remedy: str
    headline: str = ""
    """What follows "jobs in queue NAME". One that has none may be ordinary, and is only info."""


_UNEVALUATED = _Wait(
    "SUBMITTED",
    "the scheduler has not looked at them, which usually takes seconds",
    "Check that the queue and its environments are VALID. If they are, ask AWS Support.",
    "stay SUBMITTED",
)
_UNRELEASED = _Wait(
    "PENDING",
    "every job that they depend on ended over an hour ago",
    "Submit them again without those dependencies, or ask AWS Support.",
    "stay PENDING",
)
_DEPENDENT = _Wait("PENDING", "they have not been released for a week", "Look at the jobs that they depend on.")
_PASSED_OVER = _Wait(
    "RUNNABLE",
    "the queue is first in, first out, yet later jobs run",
    "Check that an instance type that holds them can launch, within maxvCpus and the account's quota.",
    "are passed over",
)
_QUEUED = _Wait("RUNNABLE", "they may only be waiting their turn", "If that is too long, give the queue more vCPUs.")


class _Waits(Struct, frozen=True):
    jobs: dict[_Wait, list[Job]]
    doubts: list[str]
    """Terms for the jobs that are as old, and were not judged here."""
    has_more: dict[str, bool]
    """By status: whether there may be more jobs than were listed."""


# The listing of SUBMITTED jobs is a call for each queue, so while all is well this is not read on every pass.
LONG_WAITS: Fact[dict[str, _Waits]] = Fact("long-waits", {}, bulky=True)


def read(reading: Reading) -> dict[str, _Waits]:
    reading.wait_until_due()
    backlogs = {name: each for name, each in reading.use(BACKLOGS).items() if not each.is_partly_read}
    pending = {name: _older(reading, list(filter(_is_held, each.pending)), _HOUR) for name, each in backlogs.items()}
    releases = _Releases(reading, pending)
    queues = [queue for queue in reading.need(QUEUE_JOBS) if queue.name in backlogs]
    # Which queues these are can differ from pass to pass, so a bookmark would not give each its turn. Chance does.
    queues.sort(key=lambda queue: digest(queue.name, reading.now))
    found = {}
    for queue in queues:
        waits = reading.attempt(_waits, reading, queue, backlogs[queue.name], pending[queue.name], releases)
        if waits and queue.cut_short.isdisjoint(["SUBMITTED", "RUNNING"]):
            found[queue.name] = waits
    if reading.complete and not any(wait.headline for waits in found.values() for wait in waits.jobs):
        reading.put_off(_QUIET_SECONDS)
    return found


def _older(reading: Reading, jobs: list[Job], seconds: float) -> list[Job]:
    """A cancelled job keeps its status until it reaches the head of the queue, or its dependencies end."""
    latest = (reading.now - seconds) * 1000
    return [job for job in jobs if 0 < job.created_at <= latest and not job.was_cancelled]


def _term(status: str, job: Job) -> str:
    return f"{status} {job.job_id}"


def _is_held(job: Job) -> bool:
    return job.array_properties is None or job.tasks == {"PENDING"}


class _Releases:
    """When the last dependency ended, for a sample of the PENDING jobs."""

    def __init__(self, reading: Reading, pending: Mapping[str, list[Job]]) -> None:
        ids = job_requests.sample([job.job_id for job in jobs] for jobs in pending.values())
        self._jobs = job_requests.describe(reading.aws, ids)
        named = dict.fromkeys(id_ for detail in self._jobs.values() for id_ in detail.dependencies)
        wanted = [id_ for id_ in named if id_ not in self._jobs][: job_requests.MOST_DESCRIBED]
        self._asked = {*ids, *wanted}
        self._known = self._jobs | job_requests.describe(reading.aws, wanted)

    def was_judged(self, job: Job) -> bool:
        return job.job_id in self._jobs and self._asked.issuperset(self._jobs[job.job_id].dependencies)

    def ended_at(self, job: Job) -> float | None:
        """None unless each was seen to have ended."""
        detail = self._jobs[job.job_id]
        if detail.status != "PENDING" or detail.needs_consumables:
            return None
        dependencies = [self._known.get(id_) for id_ in detail.dependencies]
        ends = [each.stopped_at if each and each.status in ("SUCCEEDED", "FAILED") else 0 for each in dependencies]
        return max(ends) / 1000 if ends and all(ends) else None


def _waits(reading: Reading, queue: QueueJobs, backlog: Backlog, pending: list[Job], releases: _Releases) -> _Waits:
    submitted = oldest_first(queue.having("SUBMITTED", PAGE))
    has_more = {
        "SUBMITTED": len(submitted) >= PAGE,
        "PENDING": len(backlog.pending) >= MOST_JOBS,
        "RUNNABLE": backlog.is_cut_short,
    }
    waits = _Waits(defaultdict(list), [], has_more)
    for job in _older(reading, submitted, _HOUR):
        waits.jobs[_UNEVALUATED].append(job)
    for job in pending:
        if not releases.was_judged(job):
            waits.doubts.append(_term("PENDING", job))
        elif (ended_at := releases.ended_at(job)) and reading.now - ended_at >= _HOUR:
            waits.jobs[_UNRELEASED].append(job)
        elif _older(reading, [job], 7 * _DAY):
            waits.jobs[_DEPENDENT].append(job)
    for job, wait in _runnable(reading, queue, backlog):
        if wait:
            waits.jobs[wait].append(job)
        else:
            waits.doubts.append(_term("RUNNABLE", job))
    return waits


def _runnable(reading: Reading, queue: QueueJobs, backlog: Backlog) -> Iterator[tuple[Job, _Wait | None]]:
    """Each old RUNNABLE job with its kind of wait, which is None if its queue is already reported as stuck."""
    name, details = queue.name, reading.use(DETAILS)
    # An array that has run some of its tasks is moving.
    unmoved = [job for job in backlog.runnable if job.tasks <= {"SUBMITTED", "PENDING", "RUNNABLE"}]
    old = _older(reading, unmoved, _DAY)
    if backlog.cause or any(each.fit.chance is Chance.NEVER for each in reading.peek(FITS).get(name, ())):
        yield from ((job, None) for job in old)
        return
    in_line = {job.job_id for job in old if _has_been_in_line(details.get(job.job_id))}
    newest_running = 0
    if in_line and not queue.record.scheduling_policy_arn:
        running = queue.having("RUNNING", PAGE)
        newest_running = max((job.created_at for job in running), default=0)
    for job in old:
        # Jobs that are submitted close together may start in any order.
        passed_over = job.job_id in in_line and newest_running - job.created_at >= _HOUR * 1000
        yield job, _PASSED_OVER if passed_over else _QUEUED


def _has_been_in_line(job: Detail | None) -> bool:
    """Whether it has waited for nothing but a host ever since it was submitted."""
    return job is not None and not (job.depends_on or job.attempts or job.needs_consumables)


@check("jobs.long_waits", JOBS_STUCK)
def long_waits(context: Context) -> Verdicts:
    queues = context.need(QUEUES)
    for queue, waits in context.entries(LONG_WAITS).items():
        yield from (_finding(context, queue, wait, waits) for wait in waits.jobs)
        # A job that is passed over has not recovered because, for a moment, no later job runs.
        unmoved = [_term(wait.status, job) for wait, jobs in waits.jobs.items() for job in jobs]
        yield Healthy(queue, doubts=[*waits.doubts, *unmoved])
    yield Existing(queues)


def _finding(context: Context, queue: str, wait: _Wait, waits: _Waits) -> Finding:
    jobs, at_least = waits.jobs[wait], "At least " if waits.has_more[wait.status] else ""
    first, submitted_at = jobs[0].job_id, jobs[0].created_at / 1000
    notes = [each.fit.words for each in context.peek(FITS).get(queue, ()) if each.job.job_id == first]
    note = f" (job {first}: {notes[0]})" if any(notes) else ""
    summary = (
        f"Queue {queue}: {at_least}{counted(len(jobs), 'job')} {wait.status}, the oldest submitted "
        f"{duration(context.now - submitted_at)} ago: {wait.meaning}{note}."
    )
    return context.finding(
        JOBS_STUCK,
        queue,
        summary,
        f"{wait.remedy} {own_words(context, first)}",
        key=wait.headline or f"long {wait.status}",
        severity=None if wait.headline else "info",
        jobs=[job.job_id for job in jobs],
        terms=[_term(wait.status, job) for job in jobs[:_MOST_TERMS]],
        headline=f"jobs in queue {queue} {wait.headline}" if wait.headline else "",
        cause=wait.headline,
        began_at=submitted_at,
    )
