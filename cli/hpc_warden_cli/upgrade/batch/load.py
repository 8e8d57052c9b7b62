"""What runs on a compute environment now."""

from msgspec import Struct

from hpc_warden.aws.errors import READ_ERRORS, explain
from hpc_warden.model.resources import Queue
from hpc_warden.platforms.batch import updates
from hpc_warden.platforms.batch.api import Environment
from hpc_warden.platforms.batch.backlogs import PENDING
from hpc_warden.platforms.batch.hosts import HOSTS
from hpc_warden.platforms.batch.job_records import MOST_JOBS, list_jobs
from hpc_warden.text import counted
from hpc_warden_cli.upgrade.groups import GuideBuilder
from hpc_warden_cli.upgrade.guide import Request


class Load(Struct, frozen=True):
    is_idle: bool
    """As far as anything can show. False if that was not read."""
    words: str
    confirm: tuple[str, ...] = ()
    """What a person must add before it counts as idle."""


_UNKNOWN = Load(False, "Whether jobs run on it is unknown.")


def of(builder: GuideBuilder, request: Request, environment: Environment) -> Load:
    """What cannot be read is added to the guide."""
    name, context = environment.compute_environment_name, request.context
    if environment.container_orchestration_type == "EKS":
        return _of_its_queues(builder, request, environment)
    if not context.was_read(HOSTS):
        return _UNKNOWN
    counts = [host.tasks for host in context.peek(HOSTS).get(name, {}).values()]
    if None in counts:
        builder.unread.append(f"the jobs on {name}: ECS gives no count for one of its instances")
        return _UNKNOWN
    if busy := list(filter(None, counts)):
        return Load(False, f"It runs {counted(sum(busy), 'job')} now, on {counted(len(busy), 'instance')}.")
    return Load(True, "No job runs on it now.")


def _of_its_queues(builder: GuideBuilder, request: Request, environment: Environment) -> Load:
    """On EKS there is no ECS cluster to ask, and a job does not say which environment it runs on."""
    context, name = request.context, environment.compute_environment_name
    if not context.was_read(PENDING):
        builder.unread.append(f"the jobs on {name}: {context.unread.get(PENDING.section, 'its queues were not read')}")
        return _UNKNOWN
    try:
        counts = {queue: _under_way(request, queue) for queue in updates.queues_of(context, name)}
    except READ_ERRORS as error:
        builder.unread.append(f"the jobs on {name}: {explain(error)}")
        return _UNKNOWN
    confirm = (f"No job's pod still runs on the nodes of {name}, which only Kubernetes shows.",)
    if not any(counts.values()):
        return Load(True, "Its queues run no job now.", confirm)
    jobs = f"Its queues have {counted(sum(counts.values()), 'job')} under way"
    if any(count and queue.groups == (name,) for queue, count in counts.items()):
        return Load(False, f"{jobs}.")
    # Such queues may never fall idle, so once it is disabled only a person can tell.
    return Load(environment.state == "DISABLED", f"{jobs}, here or on their other environments.", confirm)


def _under_way(request: Request, queue: Queue) -> int:
    placed = (list_jobs(request.aws, status, MOST_JOBS, jobQueue=queue.id) for status in ("STARTING", "RUNNING"))
    # An array is PENDING while its tasks run.
    arrays = [job for job in request.context.peek(PENDING).get(queue.name, ()) if job.array_properties]
    return sum(map(len, placed)) + len(arrays)
