"""One queue's jobs by status, in as few calls as its history allows.

A listing by time shows every status at once, but only 100 jobs a page. So it serves a quiet queue in one call, where a
busy one takes a call for each status.
"""

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

from hpc_warden.aws.errors import READ_ERRORS, OutOfTime, explain
from hpc_warden.model.activity import HOURLY
from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms.batch.api import QUEUE_RECORDS, JobQueue
from hpc_warden.platforms.batch.job_records import LIST_JOBS, PAGE, Job, created_after
from hpc_warden.reading import Reading
from hpc_warden.resuming import Resumed, in_turn
from hpc_warden.rules.jobs import WINDOW_SECONDS
from hpc_warden.text import digest

# The cursors "jobs QUEUE AFTER" say until when a queue with a long history is listed only from that time on.
_LISTED_FROM, _TOO_BUSY = "jobs ", -1
_MOST_REMEMBERED = 1000
# A job may take a while to show in any listing.
_LAG_SECONDS = 15 * 60
# In the order that a job goes through them, so that one that moves is not missed. A retry goes back to RUNNABLE.
_STATUSES = ("SUBMITTED", "PENDING", "RUNNABLE", "STARTING", "RUNNING", "RUNNABLE", "FAILED")
_SHARE_OF_A_LISTING = 2 / 3


class QueueJobs:
    """Makes no call until it is asked."""

    def __init__(self, reading: Reading, record: JobQueue, listed_from: dict[str, int]) -> None:
        self.record, self.name = record, record.job_queue_name
        self.cut_short: set[str] = set()
        """The statuses whose listing the deadline or an error has ended early."""
        self._reading, self._listed_from, self._key = reading, listed_from, digest(self.name)
        self._jobs: list[Job] | None = None
        self._was_tried = False
        self._error: BaseException | None = None

    @property
    def is_read(self) -> bool:
        """Its unfinished jobs and recent failures have been read, so asking for them costs no further call."""
        return self._jobs is not None

    def having(self, status: str, most: int) -> list[Job]:
        return list(islice(self.each(status, min(most, PAGE)), most))

    def each(self, status: str, page: int = PAGE) -> Iterator[Job]:
        """Of jobs that have ended, only recent failures are sure to be there."""
        reading = self._reading
        self._try_listing_by_time()
        if self._jobs is not None:
            yield from (job for job in self._jobs if job.status == status)
            return
        request = {"jobQueue": self.record.job_queue_arn, "jobStatus": status, "maxResults": page}
        listing = Resumed(reading, LIST_JOBS, attrgetter("job_id"), request, share=_SHARE_OF_A_LISTING)
        yield from listing
        if listing.error:
            self.cut_short.add(status)
            reading.note_gap(explain(listing.error))

    def _try_listing_by_time(self) -> None:
        """A queue that has refused once is not asked again in this pass."""
        if self._error:
            raise self._error
        try:
            if not self._was_tried:
                self._jobs, self._was_tried = self._list_by_time(), True
        except READ_ERRORS as error:
            self._error = None if isinstance(error, OutOfTime) else error
            raise

    def _list_by_time(self) -> list[Job] | None:
        """The unfinished jobs and recent failures, perhaps with others. None if the queue is too busy for that."""
        after = self._listed_from.get(self._key, 0)
        if after == _TOO_BUSY:
            return None
        newest = created_after(self._reading.aws, self.record.job_queue_arn, after)
        if not newest.next_token and all(job.status for job in newest.items):
            return newest.items
        oldest = min(newest.items, key=attrgetter("created_at"), default=None)
        jobs = None if oldest is None or self._matters(oldest) else self._all_that_matter()
        settled = int((self._reading.now - _LAG_SECONDS) * 1000)
        after = min([settled, *(job.created_at - 1 for job in jobs or ())])
        fits_a_page = jobs is not None and oldest is not None and oldest.created_at <= after
        self._remember(after if fits_a_page else _TOO_BUSY)
        return jobs

    def _matters(self, job: Job) -> bool:
        has_just_failed = job.status == "FAILED" and self._reading.now - job.ended_at <= WINDOW_SECONDS
        return has_just_failed or not job.has_ended

    def _all_that_matter(self) -> list[Job] | None:
        """None if a status has more than a page."""
        jobs: dict[str, Job] = {}
        for status in _STATUSES:
            request = {"jobQueue": self.record.job_queue_arn, "jobStatus": status, "maxResults": PAGE}
            page = next(self._reading.aws.paged(LIST_JOBS, **request))
            if page.next_token:
                return None
            jobs |= {job.job_id: job for job in page.items}
        return list(filter(self._matters, jobs.values()))

    def _remember(self, after: int) -> None:
        cursors, prefix = self._reading.cursors, f"{_LISTED_FROM}{self._key} "
        if self._key in self._listed_from:
            del cursors[f"{prefix}{self._listed_from.pop(self._key)}"]
        if len(self._listed_from) < _MOST_REMEMBERED:
            self._listed_from[self._key] = after
            cursors[f"{prefix}{after}"] = int(self._reading.now + HOURLY)


QUEUE_JOBS: Fact[list[QueueJobs]] = Fact("waiting-jobs", [], bulky=True)


def read(reading: Reading) -> list[QueueJobs]:
    """Of a queue with no compute environment too, since its jobs wait on. A SageMaker training queue has none."""
    queues = [queue for queue in reading.need(QUEUE_RECORDS) if not queue.service_environment_order]
    listed_from = {}
    for key in [key for key in reading.cursors if key.startswith(_LISTED_FROM)]:
        if reading.now < reading.cursors[key]:
            _, queue, after = key.split()
            listed_from[queue] = int(after)
        else:
            del reading.cursors[key]
    return [QueueJobs(reading, queue, listed_from) for queue in queues]


def as_time_allows(reading: Reading, queues: list[QueueJobs]) -> Iterator[QueueJobs]:
    """First those that cost no further call, and then the others in turn."""
    others = [queue for queue in queues if not queue.is_read]
    yield from [queue for queue in queues if queue.is_read]
    yield from in_turn(reading, others, attrgetter("name"))
