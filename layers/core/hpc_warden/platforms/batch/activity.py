"""Whether the instances that a compute environment's minimum holds have had work."""

from collections.abc import Collection
from itertools import islice

from hpc_warden.aws.activity import by_metric
from hpc_warden.model import short_id
from hpc_warden.model.activity import IDLE_NODE_SECONDS, Activity
from hpc_warden.model.facts import GROUPS
from hpc_warden.platforms import activity
from hpc_warden.platforms.batch.api import ENVIRONMENTS, QUEUE_RECORDS, Environment, JobQueue
from hpc_warden.platforms.batch.hosts import HOSTS
from hpc_warden.platforms.batch.job_records import newest_jobs
from hpc_warden.reading import Reading

_MOST_JOBS = 500
_BUSY = Activity(busy_ago=0)


def read(reading: Reading) -> dict[str, Activity]:
    def ask(ids: Collection[str]) -> dict[str, Activity]:
        asked = (each for each in reading.need(ENVIRONMENTS) if each.compute_environment_arn in ids)
        by_queue: dict[str, Activity] = {}
        return {e.compute_environment_arn: reading.attempt(_of, reading, e, by_queue) or Activity() for e in asked}

    return activity.hourly(reading, activity.ages(reading, (g for g in reading.need(GROUPS) if g.minimum)), ask)


def _of(reading: Reading, environment: Environment, by_queue: dict[str, Activity]) -> Activity:
    name = environment.compute_environment_name
    if any(host.tasks for host in reading.need(HOSTS)[name].values()):
        return _BUSY
    # It is the share that tasks have claimed, whatever they do with it. Unlike a queue, it is this environment's alone.
    if cluster := short_id(environment.ecs_cluster_arn):
        dimension = "ClusterName", cluster
        claimed = by_metric(reading.aws, "AWS/ECS", "CPUReservation", dimension, reading.now, IDLE_NODE_SECONDS)
        if claimed.idle_for >= IDLE_NODE_SECONDS or claimed.busy_ago < IDLE_NODE_SECONDS:
            return claimed
    queues = [queue for queue in reading.need(QUEUE_RECORDS) if name in queue.environments]
    for queue in queues:
        if queue.job_queue_arn not in by_queue:
            by_queue[queue.job_queue_arn] = _of_queue(reading, queue)
    found = [by_queue[queue.job_queue_arn] for queue in queues]
    idle_for = min((each.idle_for for each in found), default=IDLE_NODE_SECONDS)
    return Activity(idle_for, Activity.of_all(found).busy_ago)


def _of_queue(reading: Reading, queue: JobQueue) -> Activity:
    """Batch lists a job for a week after its end, which is longer than is asked about."""
    count = 0
    for job in islice(newest_jobs(reading.aws, queue.job_queue_arn, "AFTER_CREATED_AT", "0"), _MOST_JOBS):
        count += 1
        if not job.has_ended:
            return _BUSY
        if (ago := reading.now - job.ended_at) < IDLE_NODE_SECONDS:
            return Activity(busy_ago=ago)
    return Activity(idle_for=IDLE_NODE_SECONDS) if count < _MOST_JOBS else Activity()
