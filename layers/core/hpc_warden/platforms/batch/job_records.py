"""Batch jobs. Only ids and a class of cause are kept: a reason's text can quote the job's command."""

import re
from collections.abc import Iterator
from itertools import islice

from msgspec import field, structs

from hpc_warden.aws.calls import Aws, Page
from hpc_warden.aws.operations import Camel, Listing
from hpc_warden.model.memory import Occurrence
from hpc_warden.rules.jobs import ARRAY_TASKS
from hpc_warden.text import quoted

PAGE = 1000
MOST_JOBS = 50_000
# A queue's listing leaves out the tasks of its arrays, and each array that is looked into costs a call.
MOST_ARRAYS = 5
_CAUSES = {
    "OutOfMemory": "out of memory",
    "CannotPull": "image pull",
    "Host EC2": "node failure",
    "Your Spot Task was interrupted": "node failure",
    "Job attempt duration exceeded": "time limit",
    "Dependent Job failed": "failed dependency",
    "JobQueue deleted": "queue deleted",
    "Canceled by JobStateTimeLimit": "blocked for too long",
}


class Container(Camel):
    reason: str = ""
    exit_code: int | None = None


class Array(Camel):
    size: int = 0
    status_summary: dict[str, int] = field(default_factory=dict)


class Job(Camel):
    """Times are in milliseconds."""

    job_id: str
    job_definition: str = ""
    status: str = ""
    status_reason: str = ""
    created_at: int = 0
    scheduled_at: int = 0
    started_at: int = 0
    stopped_at: int = 0
    is_cancelled: bool = False
    is_terminated: bool = False
    container: Container = field(default_factory=Container)
    array_properties: Array | None = None

    @property
    def is_task(self) -> bool:
        return ":" in self.job_id

    @property
    def parent_id(self) -> str:
        """For a task, the id of its array. For any other job, its own."""
        return self.job_id.partition(":")[0]

    @property
    def has_ended(self) -> bool:
        return self.status in ("SUCCEEDED", "FAILED")

    @property
    def ended_at(self) -> float:
        """In seconds, for one that has ended."""
        return (self.stopped_at or self.created_at) / 1000

    @property
    def was_cancelled(self) -> bool:
        """By CancelJob or by TerminateJob."""
        return self.is_cancelled or self.is_terminated

    @property
    def tasks(self) -> set[str]:
        """The statuses that an array's tasks are in. Empty if Batch does not say."""
        counts = self.array_properties.status_summary if self.array_properties else {}
        return {status for status, count in counts.items() if count}

    def may_have_tasks(self, status: str) -> bool:
        """For an array. Also true if Batch does not say which statuses its tasks are in."""
        return not self.tasks or status in self.tasks

    @property
    def cause(self) -> str:
        for reason in (self.container.reason, self.status_reason):
            # Whichever step ran out of room names itself first, as if the image or the container were at fault.
            if "no space left on device" in reason.lower():
                return "disk full"
            if known := next((cause for start, cause in _CAUSES.items() if reason.startswith(start)), None):
                return known
            if error := re.match(r"[A-Za-z]{1,60}Error\b", reason):
                return error[0]
        return "no exit code" if self.container.exit_code is None else f"exit code {self.container.exit_code}"


LIST_JOBS = Listing("batch", "ListJobs", "jobSummaryList", Job)


def list_jobs(aws: Aws, status: str, most: int, **owner: str) -> list[Job]:
    return list(islice(aws.pages(LIST_JOBS, jobStatus=status, maxResults=min(most, PAGE), **owner), most))


def newest_jobs(aws: Aws, queue: str, filter_: str, value: str) -> Iterator[Job]:
    """Of any status. Only a filtered listing is in a stated order."""
    return aws.pages(LIST_JOBS, jobQueue=queue, filters=[{"name": filter_, "values": [value]}], maxResults=100)


def created_after(aws: Aws, queue: str, milliseconds: int) -> Page[Job]:
    """The first page, which has the newest."""
    filters = [{"name": "AFTER_CREATED_AT", "values": [str(milliseconds)]}]
    return next(aws.paged(LIST_JOBS, jobQueue=queue, filters=filters, maxResults=100))


def failure(job: Job, queue: str, at: float) -> Occurrence | None:
    job_id, array = quoted(job.job_id, 100), job.array_properties
    is_task = ":" in job_id
    # A multi-node job ends as its main node does, and is reported itself.
    if "#" in job_id or (is_task and job.was_cancelled):
        return None
    found = Occurrence(id=f"job {job_id}", kind="job", at=at, resource=queue, cause=job.cause, subject=job_id)
    if job.was_cancelled:
        # Any job may be an array whose tasks carry no flag. Under an id of its own, no later report replaces it.
        return structs.replace(found, id=f"cancelled {job_id}", count=0)
    if array and array.size and not is_task:
        return structs.replace(found, cause=ARRAY_TASKS, count=array.status_summary.get("FAILED") or array.size)
    return found
