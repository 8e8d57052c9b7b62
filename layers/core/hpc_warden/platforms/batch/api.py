"""Batch's queues, compute environments and job definitions."""

from itertools import chain
from typing import Any

from msgspec import field

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.operations import Camel, Listing, Nothing, Operation
from hpc_warden.model import Tags, Target, short_id
from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms.batch.names import NAME


class _Choice(Camel):
    order: int
    compute_environment: str


class _ServiceChoice(Camel):
    order: int


class Described(Camel, kw_only=True):
    state: str = ""
    status: str = ""
    status_reason: str = ""
    tags: Tags = field(default_factory=dict)


class JobQueue(Described):
    job_queue_arn: str
    job_queue_name: str
    scheduling_policy_arn: str = ""
    compute_environment_order: tuple[_Choice, ...] = ()
    service_environment_order: tuple[_ServiceChoice, ...] = ()

    @property
    def environments(self) -> tuple[str, ...]:
        """By `order`: the position in the list means nothing."""
        choices = sorted(self.compute_environment_order, key=lambda choice: choice.order)
        return tuple(short_id(choice.compute_environment) for choice in choices)


class ImageChoice(Camel):
    image_type: str = ""
    image_id_override: str = ""
    image_kubernetes_version: str = ""
    batch_image_status: str = ""


class Template(Camel):
    launch_template_id: str = ""
    launch_template_name: str = ""
    version: str = "$Default"


class TemplateOverride(Template):
    target_instance_types: tuple[str, ...] = ()


class _Template(Template):
    overrides: tuple[TemplateOverride, ...] = ()
    userdata_type: str = ""


class _ScalingPolicy(Camel):
    min_scale_down_delay_minutes: int = 0


class ComputeResources(Camel):
    type: str = ""
    allocation_strategy: str = "BEST_FIT"
    minv_cpus: int = 0
    maxv_cpus: int | None = None
    scaling_policy: _ScalingPolicy = field(default_factory=_ScalingPolicy)
    instance_types: tuple[str, ...] = ()
    image_id: str = ""
    ec2_configuration: tuple[ImageChoice, ...] = ()
    launch_template: _Template | None = None
    subnets: tuple[str, ...] = ()
    security_group_ids: tuple[str, ...] = ()
    instance_role: str = ""
    spot_iam_fleet_role: str = ""
    ec2_key_pair: str = ""
    placement_group: str = ""

    @property
    def has_instances(self) -> bool:
        return self.type in ("EC2", "SPOT")


class _UpdatePolicy(Camel):
    terminate_jobs_on_update: bool = False
    job_execution_timeout_minutes: int = 30


class _Eks(Camel):
    eks_cluster_arn: str = ""


class Environment(Described):
    compute_environment_arn: str
    compute_environment_name: str
    type: str = ""
    ecs_cluster_arn: str = ""
    service_role: str = ""
    update_policy: _UpdatePolicy = field(default_factory=_UpdatePolicy)
    container_orchestration_type: str = "ECS"
    eks_configuration: _Eks = field(default_factory=_Eks)
    compute_resources: ComputeResources = field(default_factory=ComputeResources)


class _Efs(Camel):
    file_system_id: str = ""


class _S3Files(Camel):
    file_system_arn: str = ""


class _Volume(Camel):
    efs_volume_configuration: _Efs = field(default_factory=_Efs)
    s3files_volume_configuration: _S3Files | None = None


class _Mounts(Camel):
    volumes: tuple[_Volume, ...] = ()


class _Tasks(Camel):
    task_properties: tuple[_Mounts, ...] = ()


class _Range(Camel):
    target_nodes: str
    container: _Mounts = field(default_factory=_Mounts)
    ecs_properties: _Tasks = field(default_factory=_Tasks)


class _NodeProperties(Camel):
    num_nodes: int
    main_node: int
    node_range_properties: tuple[_Range, ...]


class Definition(Camel):
    job_definition_name: str
    revision: int
    status: str = ""
    node_properties: _NodeProperties | None = None
    container_properties: _Mounts = field(default_factory=_Mounts)
    ecs_properties: _Tasks = field(default_factory=_Tasks)

    @property
    def volumes(self) -> list[_Volume]:
        holders = [self.container_properties, *self.ecs_properties.task_properties]
        for each in self.node_properties.node_range_properties if self.node_properties else ():
            holders += [each.container, *each.ecs_properties.task_properties]
        return [volume for holder in holders for volume in holder.volumes]


_DESCRIBE_QUEUES = Listing("batch", "DescribeJobQueues", "jobQueues", JobQueue)
_DESCRIBE_ENVIRONMENTS = Listing("batch", "DescribeComputeEnvironments", "computeEnvironments", Environment)
DESCRIBE_DEFINITIONS = Listing("batch", "DescribeJobDefinitions", "jobDefinitions", Definition)
UPDATE_QUEUE = Operation("batch", "UpdateJobQueue", Nothing)
TAG = Operation("batch", "TagResource", Nothing)
UNTAG = Operation("batch", "UntagResource", Nothing)

QUEUE_RECORDS: Fact[tuple[JobQueue, ...]] = Fact("queues", ())
ENVIRONMENTS: Fact[tuple[Environment, ...]] = Fact("groups", ())


def target_in(account: str, region: str) -> Target:
    return Target(account, region, NAME, NAME, NAME)


def discover(aws: Aws) -> list[Target]:
    """The first that is found settles it, so no listing is read to its end."""
    parts = chain(aws.pages(_DESCRIBE_QUEUES), aws.pages(_DESCRIBE_ENVIRONMENTS))
    in_use = any(each.status != "DELETED" for each in parts) or any(aws.pages(DESCRIBE_DEFINITIONS, status="ACTIVE"))
    return [target_in(aws.account, aws.region)] if in_use else []


def queues(aws: Aws, **request: Any) -> tuple[JobQueue, ...]:
    return tuple(queue for queue in aws.pages(_DESCRIBE_QUEUES, **request) if queue.status != "DELETED")


def environments(aws: Aws) -> tuple[Environment, ...]:
    return tuple(environment for environment in aws.pages(_DESCRIBE_ENVIRONMENTS) if environment.status != "DELETED")


def active_revision(aws: Aws, name: str, revision: int) -> Definition | None:
    found = aws.pages(DESCRIBE_DEFINITIONS, jobDefinitions=[f"{name}:{revision}"])
    return next((each for each in found if each.status == "ACTIVE"), None)
