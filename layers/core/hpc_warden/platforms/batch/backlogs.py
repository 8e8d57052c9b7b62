"""The jobs that wait in each Batch queue, and what Batch's listings say of why."""

import re

from msgspec import Struct, structs

from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms.batch.job_records import MOST_ARRAYS, MOST_JOBS, PAGE, Job, list_jobs
from hpc_warden.platforms.batch.queue_jobs import QUEUE_JOBS, QueueJobs, as_time_allows
from hpc_warden.reading import Reading

_STUCK_SECONDS = 3600
_BLOCKED = re.compile(r"(?:CAPACITY|MISCONFIGURATION):[A-Z0-9_]+|ACTION_REQUIRED|UNDETERMINED")
# The cursors that say when a job was first seen STARTING, as "starting QUEUE JOB".
_STARTING = "starting "
_MOST_TIMED, _MOST_TIMED_OF_A_QUEUE = 200, 5


class Backlog(Struct, frozen=True, kw_only=True):
    """The jobs that wait in one queue."""

    jobs: tuple[str, ...]
    """The one that shows the cause is first."""
    cause: str = ""
    """Empty for ordinary queueing."""
    since: float = 0
    """When the oldest was submitted."""
    began_at: float | None = None
    """When the job that shows the cause was placed, or else submitted."""
    runnable: tuple[Job, ...] = ()
    """Oldest first. An array stands for its RUNNABLE tasks."""
    unseen_arrays: tuple[str, ...] = ()
    """Those that were not looked into, and may have RUNNABLE tasks."""
    is_cut_short: bool = False
    """More jobs may be RUNNABLE than were listed."""
    is_partly_read: bool = False
    """The deadline or an error ended one of its listings, so it shows what is wrong and never that all is well."""
    pending: tuple[Job, ...] = ()


PENDING: Fact[dict[str, tuple[Job, ...]]] = Fact("waiting-jobs", {}, bulky=True)
"""By queue, oldest first. An array is PENDING whatever its tasks are doing, until the last of them has ended."""
BACKLOGS: Fact[dict[str, Backlog]] = Fact("waiting-jobs", {}, bulky=True)
"""By queue. One that could not be read has none."""


def read_pending(reading: Reading) -> dict[str, tuple[Job, ...]]:
    return {queue: backlog.pending for queue, backlog in reading.use(BACKLOGS).items()}


def read(reading: Reading) -> dict[str, Backlog]:
    queues, found = reading.need(QUEUE_JOBS), {}
    timers: dict[str, float] = {}
    for queue in as_time_allows(reading, queues):
        if backlog := reading.attempt(_backlog, reading, queue, timers):
            found[queue.name] = backlog
    unread = {queue.name for queue in queues} - {name for name, each in found.items() if not each.is_partly_read}
    for key in [key for key in reading.cursors if key.startswith(_STARTING)]:
        since = reading.cursors.pop(key)
        if key.split()[1] in unread:
            timers[key] = since
    reading.cursors |= dict(sorted(timers.items(), key=lambda pair: pair[1])[:_MOST_TIMED])
    return found


def _backlog(reading: Reading, queue: QueueJobs, timers: dict[str, float]) -> Backlog:
    pending = oldest_first(queue.having("PENDING", MOST_JOBS))
    backlog = _Waiting(reading, queue, [job for job in pending if job.array_properties], timers).backlog()
    return structs.replace(backlog, pending=tuple(pending), is_partly_read=bool(queue.cut_short))


def oldest_first(jobs: list[Job]) -> list[Job]:
    return sorted(jobs, key=lambda job: job.created_at)


class _Waiting(Struct, frozen=True):
    reading: Reading
    queue: QueueJobs
    arrays: list[Job]
    still_starting: dict[str, float]

    def backlog(self) -> Backlog:
        runnable = self._having("RUNNABLE", MOST_JOBS)
        singles = [job for job in runnable if not job.is_task]
        with_tasks = {job.parent_id for job in runnable if job.is_task}
        others = self._arrays_that_may_have("RUNNABLE")[MOST_ARRAYS:]
        with_tasks |= {array.job_id for array in others if array.tasks}
        return structs.replace(
            self._by_cause(runnable),
            runnable=tuple(oldest_first([*singles, *(each for each in self.arrays if each.job_id in with_tasks)])),
            unseen_arrays=tuple(array.job_id for array in others if not array.tasks),
            is_cut_short=len(singles) >= MOST_JOBS or "RUNNABLE" in self.queue.cut_short,
        )

    def _by_cause(self, runnable: list[Job]) -> Backlog:
        """Under the most telling cause."""
        blocked = [(code[0], job) for job in runnable if (code := _BLOCKED.match(job.status_reason))]
        for cause, job in sorted(blocked, key=lambda pair: pair[0] == "UNDETERMINED"):
            if cause != "UNDETERMINED" or self._is_overdue(job):
                return self._stuck(cause, [job, *runnable])
        starting = oldest_first(list(filter(self._is_overdue, self._having("STARTING", MOST_JOBS))))
        timed = [*map(self._timed, starting[:_MOST_TIMED_OF_A_QUEUE]), *starting[_MOST_TIMED_OF_A_QUEUE:]]
        if placed := [job for job in timed if job.scheduled_at and self._is_overdue(job)]:
            return self._stuck("STARTING", placed)
        # An hour in a busy queue is ordinary queueing.
        overdue = [*filter(self._is_overdue, runnable), *starting]
        if overdue and not self._having("RUNNING", 1) and self.queue.cut_short.isdisjoint(["PENDING", "RUNNING"]):
            return self._stuck("IDLE", overdue)
        return Backlog(jobs=_ids(runnable))

    def _timed(self, job: Job) -> Job:
        """Without scheduledAt, a job may have queued for hours and only just been placed. So we time it ourselves."""
        if job.scheduled_at:
            return job
        key = f"{_STARTING}{self.queue.name} {job.job_id}"
        self.still_starting[key] = self.reading.cursors.get(key, self.reading.now)
        return structs.replace(job, scheduled_at=int(self.still_starting[key] * 1000))

    def _having(self, status: str, most: int) -> list[Job]:
        aws, tasks = self.reading.aws, []
        for array in self._arrays_that_may_have(status)[:MOST_ARRAYS]:
            for task in list_jobs(aws, status, min(most, PAGE), arrayJobId=array.job_id):
                tasks.append(structs.replace(task, status_reason=task.status_reason or array.status_reason))
        return [*self.queue.having(status, most), *tasks]

    def _arrays_that_may_have(self, status: str) -> list[Job]:
        return [array for array in self.arrays if array.may_have_tasks(status)]

    def _is_overdue(self, job: Job) -> bool:
        since = job.scheduled_at or job.created_at
        return bool(since) and self.reading.now - since / 1000 >= _STUCK_SECONDS

    def _stuck(self, cause: str, jobs: list[Job]) -> Backlog:
        since = min(job.created_at / 1000 or self.reading.now for job in jobs)
        began_at = (jobs[0].scheduled_at or jobs[0].created_at) / 1000 or None
        return Backlog(jobs=_ids(jobs), cause=cause, since=since, began_at=began_at)


def _ids(jobs: list[Job]) -> tuple[str, ...]:
    """An array counts as one job."""
    return tuple(dict.fromkeys(job.parent_id for job in jobs))
