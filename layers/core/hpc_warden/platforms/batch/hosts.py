"""The instances that have joined each compute environment's ECS cluster, and what they offer to jobs."""

from collections.abc import Sequence

from botocore.exceptions import ClientError
from msgspec import Struct

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import code_of
from hpc_warden.aws.instance_types import Size
from hpc_warden.aws.operations import Camel, Listing, Operation, chunks
from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms.batch.api import Environment

_CPU_UNITS = 1024


class _Resource(Camel):
    name: str = ""
    integer_value: int = 0
    string_set_value: tuple[str, ...] = ()


class _Member(Camel):
    container_instance_arn: str = ""
    ec2_instance_id: str = ""
    registered_resources: tuple[_Resource, ...] = ()
    running_tasks_count: int | None = None
    pending_tasks_count: int = 0

    @property
    def tasks(self) -> int | None:
        """A job that is STARTING is pending, and may or may not be counted as running too."""
        return None if self.running_tasks_count is None else max(self.running_tasks_count, self.pending_tasks_count)


class _Members(Camel):
    container_instances: tuple[_Member, ...]


_LIST_MEMBERS = Listing("ecs", "ListContainerInstances", "containerInstanceArns", str)
_DESCRIBE_MEMBERS = Operation("ecs", "DescribeContainerInstances", _Members)


class Host(Struct, frozen=True):
    size: Size
    """What it registered: all that it has for jobs, whatever runs on it now."""
    tasks: int | None
    arn: str = ""


Hosts = dict[str, dict[str, Host]]
HOSTS: Fact[Hosts] = Fact("nodes", {}, bulky=True)
"""By environment and instance id."""


def read(aws: Aws, environments: Sequence[Environment]) -> Hosts:
    return {each.compute_environment_name: _registered(aws, each) for each in environments}


def _registered(aws: Aws, environment: Environment) -> dict[str, Host]:
    """An environment on EKS has no ECS cluster, and an INVALID one may have lost it."""
    cluster = environment.ecs_cluster_arn
    if not cluster or environment.compute_resources.type not in ("", "EC2", "SPOT"):
        return {}
    members: list[_Member] = []
    try:
        for some in chunks(list(aws.pages(_LIST_MEMBERS, cluster=cluster)), 100):
            members += aws.call(_DESCRIBE_MEMBERS, cluster=cluster, containerInstances=some).container_instances
    except ClientError as error:
        if code_of(error) != "ClusterNotFoundException":
            raise
    instances = (each for each in members if each.ec2_instance_id.startswith("i-"))
    return {e.ec2_instance_id: Host(_size(e), e.tasks, e.container_instance_arn) for e in instances}


def _size(member: _Member) -> Size:
    # GPUs are registered as a list of their ids.
    amounts = {each.name: each.integer_value or len(each.string_set_value) for each in member.registered_resources}
    return Size(amounts.get("CPU", 0) / _CPU_UNITS, amounts.get("MEMORY", 0), amounts.get("GPU", 0))
