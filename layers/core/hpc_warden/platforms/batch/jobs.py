"""Reads each Batch queue's failed and waiting jobs."""

from msgspec import structs

from hpc_warden.model.activity import ACTIVITY, LONG_JOBS
from hpc_warden.model.facts import JOB_FAILURES, UNCOUNTED_QUEUES
from hpc_warden.model.memory import Occurrence
from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms.batch import activity, backlogs, long_jobs, long_waits, misfits, queue_jobs
from hpc_warden.platforms.batch.backlogs import PENDING
from hpc_warden.platforms.batch.job_records import MOST_ARRAYS, failure, list_jobs
from hpc_warden.platforms.batch.queue_jobs import QUEUE_JOBS, QueueJobs
from hpc_warden.reading import Reading
from hpc_warden.rules.jobs import ARRAY_TASKS, WINDOW_SECONDS

# Each is of the time that is left when its turn comes.
_SHARE_OF_FAILURES, _SHARE_OF_THE_REST = 0.7, 0.5

_FAILED: Fact[dict[str, list[Occurrence]]] = Fact("failed-jobs", {}, bulky=True)
"""By queue, as far as each was read."""


def read(reading: Reading) -> None:
    reading.read(QUEUE_JOBS, queue_jobs.read)
    with reading.sharing_time(_SHARE_OF_FAILURES):
        reading.read(backlogs.BACKLOGS, backlogs.read)
    reading.read(PENDING, backlogs.read_pending)
    with reading.sharing_time(_SHARE_OF_FAILURES):
        reading.read(_FAILED, _failures)
    reading.read(JOB_FAILURES, lambda r: tuple(each for found in r.use(_FAILED).values() for each in found))
    reading.read(UNCOUNTED_QUEUES, _uncounted)
    reading.read(misfits.DETAILS, misfits.read_details)
    reading.read(misfits.FITS, misfits.read_fits)
    with reading.sharing_time(_SHARE_OF_THE_REST):
        reading.read(long_waits.LONG_WAITS, long_waits.read)
    with reading.sharing_time(_SHARE_OF_THE_REST):
        reading.read(ACTIVITY, activity.read)
    reading.read(LONG_JOBS, long_jobs.read)


def _reported(reading: Reading) -> list[QueueJobs]:
    policy = reading.policy.notifications.failed_jobs
    return [queue for queue in reading.need(QUEUE_JOBS) if policy.threshold(queue.name) is not None]


def _failures(reading: Reading) -> dict[str, list[Occurrence]]:
    queues = queue_jobs.as_time_allows(reading, _reported(reading))
    found = ((queue.name, reading.attempt(_failed_in, reading, queue)) for queue in queues)
    return {name: failures for name, failures in found if failures is not None}


def _uncounted(reading: Reading) -> frozenset[str]:
    found = reading.peek(_FAILED)
    return frozenset(each.name for each in _reported(reading) if each.name not in found or "FAILED" in each.cut_short)


def _failed_in(reading: Reading, queue: QueueJobs) -> list[Occurrence]:
    """Batch lists a week of failures, in no stated order, so all of them are read."""
    recent = (job for job in queue.each("FAILED") if reading.now - job.ended_at <= WINDOW_SECONDS)
    failures = [failure(job, queue.name, job.ended_at) for job in recent]
    # The tasks of a cancelled array fail before the array does.
    cancelled = (job for job in reading.peek(PENDING).get(queue.name, ()) if job.array_properties and job.was_cancelled)
    failures += [failure(job, queue.name, reading.now) for job in cancelled]
    found = [each for each in failures if each]
    # An array's own reason says only that a task failed.
    latest_arrays = sorted((each for each in found if each.cause == ARRAY_TASKS), key=lambda each: -each.at)
    causes = {array.id: reading.attempt(_cause_of_a_task, reading, array) for array in latest_arrays[:MOST_ARRAYS]}
    return [structs.replace(each, detail=causes[each.id] or "") if each.id in causes else each for each in found]


def _cause_of_a_task(reading: Reading, array: Occurrence) -> str:
    return next((task.cause for task in list_jobs(reading.aws, "FAILED", 1, arrayJobId=array.subject)), "")
