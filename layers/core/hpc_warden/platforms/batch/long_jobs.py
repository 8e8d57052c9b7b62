"""The jobs that have run for over a day with no time limit, and how long others of their job definition took."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import field, structs

from hpc_warden.aws.operations import Camel, Operation, chunks
from hpc_warden.model import short_id
from hpc_warden.model.activity import HOURLY, LONG_JOB_SECONDS, LongJob, LongJobs
from hpc_warden.model.facts import GROUPS, NODES
from hpc_warden.model.spend import Usage
from hpc_warden.platforms.batch.api import JobQueue
from hpc_warden.platforms.batch.backlogs import PENDING
from hpc_warden.platforms.batch.hosts import HOSTS
from hpc_warden.platforms.batch.job_records import MOST_ARRAYS, MOST_JOBS, PAGE, Job, list_jobs, newest_jobs
from hpc_warden.platforms.batch.queue_jobs import QUEUE_JOBS, QueueJobs, as_time_allows
from hpc_warden.reading import Reading
from hpc_warden.text import quoted

# Each is for one queue.
_MOST_RUNNING, _MOST_DESCRIBED, _MOST_KINDS, _MOST_PEERS = 5 * PAGE, 200, 10, 300


class _Timeout(Camel):
    attempt_duration_seconds: int = 0


class _Container(Camel):
    container_instance_arn: str = ""


class _Detail(Camel):
    job_id: str
    status: str = ""
    job_definition: str = ""
    started_at: int = 0
    timeout: _Timeout = field(default_factory=_Timeout)
    container: _Container = field(default_factory=_Container)

    @property
    def definition_name(self) -> str:
        return short_id(self.job_definition).partition(":")[0]

    @property
    def array(self) -> str:
        return self.job_id.partition(":")[0] if ":" in self.job_id else ""


class _Details(Camel):
    jobs: tuple[_Detail, ...] = ()


_DESCRIBE_JOBS = Operation("batch", "DescribeJobs", _Details)


def read(reading: Reading) -> LongJobs:
    reading.wait_until_due()
    queues = reading.need(QUEUE_JOBS)
    read = {queue.name: reading.attempt(_in_queue, reading, queue) for queue in as_time_allows(reading, queues)}
    found = [read.get(queue.name) or LongJobs(unseen=(queue.name,)) for queue in queues]
    if reading.complete:
        reading.put_off(HOURLY)
    jobs = tuple(job for each in found for job in each.jobs)
    unseen = tuple(name for each in found for name in each.unseen)
    return LongJobs(jobs, unseen, is_by_queue=True)


def _in_queue(reading: Reading, queue: QueueJobs) -> LongJobs:
    def is_old(at: int) -> bool:
        return bool(at) and reading.now - at / 1000 >= LONG_JOB_SECONDS

    aws, name = reading.aws, queue.name
    running, listed = queue.having("RUNNING", _MOST_RUNNING), reading.peek(PENDING)
    pending = listed[name] if name in listed else queue.having("PENDING", MOST_JOBS)
    is_whole = len(running) < _MOST_RUNNING and queue.cut_short.isdisjoint(["RUNNING", "PENDING"])
    # A queue's listing leaves out the tasks of its arrays.
    arrays = [job for job in pending if job.array_properties and is_old(job.created_at)]
    arrays = [array for array in arrays if array.may_have_tasks("RUNNING")]
    for array in arrays[:MOST_ARRAYS]:
        tasks = list_jobs(aws, "RUNNING", PAGE, arrayJobId=array.job_id)
        running, is_whole = [*running, *tasks], is_whole and len(tasks) < PAGE
    old = sorted((job for job in running if is_old(job.started_at or job.created_at)), key=lambda job: job.created_at)
    batches = chunks([job.job_id for job in old[:_MOST_DESCRIBED]], 100)
    details = [job for some in batches for job in aws.call(_DESCRIBE_JOBS, jobs=some).jobs]
    unlimited = [job for job in details if job.status == "RUNNING" and not job.timeout.attempt_duration_seconds]
    jobs = _with_peers(reading, queue.record, [job for job in unlimited if is_old(job.started_at)])
    is_whole = is_whole and len(arrays) <= MOST_ARRAYS and len(old) <= _MOST_DESCRIBED
    return LongJobs(tuple(jobs), () if is_whole else (name,))


def _with_peers(reading: Reading, queue: JobQueue, jobs: list[_Detail]) -> Iterator[LongJob]:
    """A task's peers are the other tasks of its array."""
    aws, peers = reading.aws, dict[tuple[str, str], tuple[float, ...]]()
    for job in jobs:
        kind = job.array, job.definition_name
        if kind not in peers and len(peers) < _MOST_KINDS:
            if job.array:
                peers[kind] = _durations(list_jobs(aws, "SUCCEEDED", _MOST_PEERS, arrayJobId=job.array))
            else:
                alike = newest_jobs(aws, queue.job_queue_arn, "JOB_DEFINITION", job.definition_name)
                peers[kind] = _durations(islice(alike, _MOST_PEERS))
        id_, started_at = quoted(job.job_id, 100), job.started_at / 1000
        found = LongJob(id=id_, queue=queue.job_queue_name, started_at=started_at, peers=peers.get(kind, ()))
        yield structs.replace(found, usage=_of_its_own_node(reading, job) or found.usage)


def _durations(jobs: Iterable[Job]) -> tuple[float, ...]:
    succeeded = (job for job in jobs if job.status == "SUCCEEDED" and 0 < job.started_at <= job.stopped_at)
    return tuple((job.stopped_at - job.started_at) / 1000 for job in succeeded)


def _of_its_own_node(reading: Reading, job: _Detail) -> tuple[Usage, ...]:
    """Nothing, unless the job is all that keeps an instance running."""
    arn = job.container.container_instance_arn
    hosts = (pair for members in reading.peek(HOSTS).values() for pair in members.items())
    id_ = next((id_ for id_, host in hosts if arn and host.arn == arn and host.tasks == 1), None)
    elastic = {group.id for group in reading.peek(GROUPS) if not group.minimum}
    nodes = (node for node in reading.peek(NODES) if node.id == id_ and node.group in elastic and not node.reserved)
    return next((node.usage for node in nodes), ())
