"""Reads a PCS cluster."""

from functools import partial
from typing import TypedDict

from hpc_warden.aws import ec2
from hpc_warden.aws.operations import seconds
from hpc_warden.kinds.base import find_taggables
from hpc_warden.kinds.nodes import Placed, read_nodes
from hpc_warden.model import Tags, facts, short_id
from hpc_warden.model.activity import ACTIVITY, LONG_JOBS
from hpc_warden.model.resources import Group, Queue, Release, Resource, Slurm, State
from hpc_warden.model.spend import Usage
from hpc_warden.platforms import assets
from hpc_warden.platforms.pcs import activity, api, dependencies, images, logs, long_jobs, records
from hpc_warden.platforms.pcs.assets import evidence
from hpc_warden.platforms.pcs.facts import CLI_FILTERS, GROUP_RECORDS, QUEUE_RECORDS, SERVES_REST
from hpc_warden.platforms.pcs.kinds import KINDS, tags_of
from hpc_warden.platforms.pcs.lineage import place
from hpc_warden.platforms.pcs.names import CLUSTER_TAG
from hpc_warden.platforms.slurm.source import read_slurm
from hpc_warden.reading import Reading
from hpc_warden.resuming import resumable
from hpc_warden.text import quoted

_STATES: dict[str, State] = {
    "ACTIVE": "ready",
    **dict.fromkeys(("CREATING", "UPDATING", "RESUMING"), "changing"),
    **dict.fromkeys(("DELETING", "DELETED"), "deleting"),
    **dict.fromkeys(("CREATE_FAILED", "UPDATE_FAILED", "DELETE_FAILED", "SUSPENDING", "SUSPENDED"), "failed"),
}
_BILLED = "ACTIVE", "UPDATING", "UPDATE_FAILED"
_DEFAULT_IDLE_SECONDS = 600


def read(reading: Reading) -> None:
    if (cluster := api.get_cluster(reading.aws, short_id(reading.target.id))) is None:
        reading.mark_gone()
        return
    reading.set(facts.CLUSTER, Resource(**_basics(cluster)))
    reading.set(facts.RELEASE, Release("slurm", cluster.scheduler.version))
    if cluster.status in _BILLED:
        reading.set(facts.FEES, (Usage("controller", cluster.size),))
    reading.set(facts.SLURM, Slurm(cluster.scheduler.version))
    settings = cluster.slurm_configuration.slurm_custom_settings
    reading.set(CLI_FILTERS, any(each.parameter_name.lower() == "clifilterplugins" for each in settings))
    reading.read(facts.TAGS, _tags)
    # Queues first: a group that one of them holds then exists by the time that groups are listed.
    reading.read(QUEUE_RECORDS, records.queues)
    reading.read(GROUP_RECORDS, records.groups)
    reading.read(facts.QUEUES, _queues)
    reading.read(facts.GROUPS, partial(_groups, cluster=cluster))
    reading.read(facts.TAGGABLES, lambda r: find_taggables(r, KINDS))
    read_nodes(reading, _instances, with_fee=True)
    dependencies.read(reading, cluster)
    images.read(reading)
    serves_rest = cluster.slurm_configuration.slurm_rest.mode == "STANDARD"
    if reading.depth.ask_slurm:
        reading.set(SERVES_REST, serves_rest)
    logs.read_node_failures(reading)
    assets.read(reading, evidence)
    if serves_rest:
        read_slurm(reading)
    logs.read_job_failures(reading)
    reading.read(ACTIVITY, activity.read)
    reading.read(LONG_JOBS, long_jobs.read)


class _Basics(TypedDict):
    id: str
    name: str
    status: str
    state: State
    cause: str
    created_at: float | None
    modified_at: float | None
    runs_on: bool


def _basics(record: api.Described) -> _Basics:
    errors = [": ".join(filter(None, (error.code, error.message))) for error in record.error_info]
    return _Basics(
        id=record.arn,
        name=record.name,
        status=record.status,
        state=_STATES.get(record.status, "unknown"),
        cause=quoted("; ".join(errors)),
        created_at=seconds(record.created_at),
        modified_at=seconds(record.modified_at),
        runs_on=record.status == "UPDATE_FAILED",
    )


def _tags(reading: Reading) -> Tags:
    arn = reading.target.id
    return api.tags(reading.aws, arn) if records.is_read_by_others(reading) else tags_of(reading, arn)


def _queues(reading: Reading) -> tuple[Queue, ...]:
    """If the groups could not be read, a queue lists their ids. A check that needs names must ask for the groups."""
    names = {group.id: group.name for group in reading.peek(GROUP_RECORDS)}
    return tuple(
        Queue(**_basics(queue), groups=tuple(names.get(id_, id_) for id_ in queue.group_ids))
        for queue in reading.need(QUEUE_RECORDS)
    )


def _groups(reading: Reading, cluster: api.Cluster) -> tuple[Group, ...]:
    return tuple(
        Group(
            **_basics(group),
            minimum=group.scaling_configuration.min_instance_count,
            maximum=group.scaling_configuration.max_instance_count,
            instance_types=tuple(config.instance_type for config in group.instance_configs),
            idle_seconds=_idle_seconds(reading, group, cluster),
            aliases=(group.id,),
            prepaid=group.purchase_option == "CAPACITY_BLOCK",
        )
        for group in reading.need(GROUP_RECORDS)
    )


def _idle_seconds(reading: Reading, group: api.Group, cluster: api.Cluster) -> int:
    """0 unless every queue was read, since one of them may power its nodes down at once."""
    if not reading.was_read(QUEUE_RECORDS):
        return 0
    for queue in reading.peek(QUEUE_RECORDS):
        settings = [setting.parameter_name for setting in queue.slurm_configuration.slurm_custom_settings]
        if group.id in queue.group_ids and "PowerDownOnIdle" in settings:
            return 0
    set_to = [
        owner.scale_down_idle_time_in_seconds for owner in (group.slurm_configuration, cluster.slurm_configuration)
    ]
    return next((value for value in set_to if value > 0), _DEFAULT_IDLE_SECONDS)


def _instances(reading: Reading) -> tuple[Placed, ...]:
    target, names = reading.target, {group.id: group.name for group in reading.use(GROUP_RECORDS)}
    found = ec2.instances(resumable(reading), f"tag:{CLUSTER_TAG}", [short_id(target.id)])
    return tuple(place(instance, target, names) for instance in found)
