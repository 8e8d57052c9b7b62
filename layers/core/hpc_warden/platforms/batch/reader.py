"""Reads Batch in one account and region."""

from typing import Any

from hpc_warden.kinds.base import find_taggables
from hpc_warden.kinds.nodes import read_nodes
from hpc_warden.model import facts
from hpc_warden.model.resources import Group, Link, Queue, State
from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms import assets, kubernetes
from hpc_warden.platforms.batch import api, definitions, dependencies, hosts, images, jobs, lineage, multinode
from hpc_warden.platforms.batch.api import ENVIRONMENTS, QUEUE_RECORDS
from hpc_warden.platforms.batch.assets import evidence
from hpc_warden.platforms.batch.kinds import KINDS
from hpc_warden.reading import Reading
from hpc_warden.text import quoted

_STATES: dict[str, State] = {
    "VALID": "ready",
    "CREATING": "changing",
    "UPDATING": "changing",
    "INVALID": "failed",
    "DELETING": "deleting",
}
# Each is of the time that is left when its turn comes.
_SHARE_OF_NODES, _SHARE_OF_DEFINITIONS = 0.7, 1 / 3


def read(reading: Reading) -> None:
    reading.read(QUEUE_RECORDS, lambda r: api.queues(r.aws))
    reading.read(ENVIRONMENTS, lambda r: api.environments(r.aws))
    is_bare = all(_is_empty(reading, fact) for fact in (QUEUE_RECORDS, ENVIRONMENTS))
    if is_bare:
        _read_definitions(reading)
        if _is_empty(reading, multinode.DEFINITIONS):
            reading.mark_gone()
            return
    reading.read(facts.QUEUES, lambda r: tuple(map(_queue, r.need(QUEUE_RECORDS))))
    reading.read(facts.GROUPS, lambda r: tuple(map(_group, r.need(ENVIRONMENTS))))
    reading.read(facts.LINKS, _ecs_clusters)
    reading.read(facts.TAGGABLES, lambda r: find_taggables(r, KINDS))
    with reading.sharing_time(_SHARE_OF_NODES):
        reading.read(hosts.HOSTS, lambda r: hosts.read(r.aws, r.need(ENVIRONMENTS)))
        read_nodes(reading, lambda r: lineage.instances(r.aws, r.need(ENVIRONMENTS), r.need(hosts.HOSTS)))
    # Environments tend to share a launch template, which has both their AMI and what else launches need.
    templates: dict[str, Any] = {}
    images.read(reading, templates)
    reading.read(facts.KUBERNETES, lambda r: kubernetes.read(r, _eks_clusters(r)))
    dependencies.read(reading, templates)
    if not is_bare:
        _read_definitions(reading)
    assets.read(reading, lambda r: evidence(r, templates))
    # Last, because busy queues can use up the pass's time.
    jobs.read(reading)


def _is_empty(reading: Reading, fact: Fact[Any]) -> bool:
    return reading.was_read(fact) and not reading.peek(fact)


def _read_definitions(reading: Reading) -> None:
    # No change depends on a definition, so a brief read skips them, unless it has a goal, which may be their storage.
    if reading.depth.brief and reading.depth.until is None:
        return
    with reading.sharing_time(_SHARE_OF_DEFINITIONS):
        reading.read(definitions.REVISIONS, definitions.read_revisions)
    if (names := definitions.to_look_up(reading)) is None:
        reading.read(multinode.DEFINITIONS, multinode.read)
        return
    with reading.sharing_time(_SHARE_OF_DEFINITIONS):
        reading.read(definitions.LOOKED_UP, lambda r: definitions.look_up(r, names))


def _queue(record: api.JobQueue) -> Queue:
    return Queue(
        id=record.job_queue_arn,
        name=record.job_queue_name,
        status=record.status,
        state=_STATES.get(record.status, "unknown"),
        cause=quoted(record.status_reason),
        groups=record.environments,
        # A SageMaker training queue runs on a service environment, and rightly has no compute environment.
        enabled=record.state != "DISABLED" and not record.service_environment_order,
    )


def _group(record: api.Environment) -> Group:
    resources = record.compute_resources
    kind = resources.type.removesuffix("_SPOT")
    return Group(
        id=record.compute_environment_arn,
        name=record.compute_environment_name,
        status=record.status,
        state=_STATES.get(record.status, "unknown"),
        cause=quoted(record.status_reason),
        enabled=record.state != "DISABLED",
        minimum=resources.minv_cpus,
        maximum=resources.maxv_cpus,
        instance_types=resources.instance_types,
        family=kind if kind in ("FARGATE", "ECS_MANAGED_INSTANCES") else record.container_orchestration_type,
    )


def _eks_clusters(reading: Reading) -> dict[str, str]:
    return {
        each.compute_environment_name: each.eks_configuration.eks_cluster_arn
        for each in reading.need(ENVIRONMENTS)
        if each.container_orchestration_type == "EKS"
    }


def _ecs_clusters(reading: Reading) -> tuple[Link, ...]:
    return tuple(
        Link(each.ecs_cluster_arn, each.compute_environment_arn, each.compute_environment_name)
        for each in reading.need(ENVIRONMENTS)
        if each.ecs_cluster_arn and each.status != "DELETING"
    )
