"""HyperPod's clusters, instance groups and nodes. Every member of a group is optional."""

from datetime import datetime

from botocore.exceptions import ClientError, EndpointConnectionError
from msgspec import field, structs

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import code_of
from hpc_warden.aws.operations import Listing, Nothing, Operation, Pascal
from hpc_warden.aws.regions import ESTABLISHED
from hpc_warden.model import Target
from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms.hyperpod.names import NAME


class _Summary(Pascal):
    cluster_arn: str
    cluster_name: str


class _Schedule(Pascal):
    schedule_expression: str = ""


class _Network(Pascal):
    subnets: tuple[str, ...] = ()
    security_group_ids: tuple[str, ...] = ()


class _Volume(Pascal):
    volume_kms_key_id: str = ""


class _Mount(Pascal):
    dns_name: str = ""


class _Storage(Pascal):
    ebs_volume_config: _Volume = field(default_factory=_Volume)
    fsx_lustre_config: _Mount | None = None
    fsx_open_zfs_config: _Mount | None = None


class RestrictedGroup(Pascal):
    instance_group_name: str = "(unnamed)"
    status: str = ""
    instance_type: str = ""
    current_count: int | None = None
    target_count: int | None = None
    training_plan_status: str = ""
    training_plan_arn: str = ""
    execution_role: str = ""
    override_vpc_config: _Network | None = None
    instance_storage_configs: tuple[_Storage, ...] = ()
    scheduled_update_config: _Schedule = field(default_factory=_Schedule)

    @property
    def has_lost_its_plan(self) -> bool:
        """The status is free text; these are the values under which a plan supplies, or will supply, nodes."""
        return self.training_plan_status.lower() not in ("", "notapplicable", "active", "scheduled", "pending")


class _Requirements(Pascal):
    current_instance_types: tuple[str, ...] = ()


class _PatchSchedule(Pascal):
    next_patch_date: datetime | None = None


class _AutoPatch(Pascal):
    patching_strategy: str = ""
    current_patch_schedule: _PatchSchedule = field(default_factory=_PatchSchedule)


class _SlurmConfig(Pascal):
    node_type: str = ""
    partition_names: tuple[str, ...] = ()


class _LifeCycle(Pascal):
    source_s3_uri: str = ""


class _Capacity(Pascal):
    spot: Nothing | None = None


class InstanceGroup(RestrictedGroup):
    capacity_requirements: _Capacity = field(default_factory=_Capacity)
    min_count: int = 0
    instance_requirements: _Requirements = field(default_factory=_Requirements)
    current_image_id: str = ""
    desired_image_id: str = ""
    image_version_status: str = ""
    current_image_release_version: str = ""
    desired_image_release_version: str = ""
    software_update_status: str = ""
    auto_patch_config: _AutoPatch = field(default_factory=_AutoPatch)
    slurm_config: _SlurmConfig | None = None
    life_cycle_config: _LifeCycle = field(default_factory=_LifeCycle)

    @property
    def instance_types(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.instance_type, *self.instance_requirements.current_instance_types]))

    @property
    def updates_itself(self) -> bool:
        """By auto-patching, or on a schedule."""
        return bool(self.auto_patch_config.patching_strategy or self.scheduled_update_config.schedule_expression)


class _Eks(Pascal):
    cluster_arn: str = ""


class _Orchestrator(Pascal):
    eks: _Eks | None = None


class Cluster(Pascal):
    cluster_status: str = ""
    failure_message: str = ""
    node_recovery: str = ""
    creation_time: datetime | None = None
    orchestrator: _Orchestrator = field(default_factory=_Orchestrator)
    vpc_config: _Network = field(default_factory=_Network)
    instance_groups: tuple[InstanceGroup, ...] = ()
    restricted_instance_groups: tuple[RestrictedGroup, ...] = ()

    @property
    def has_no_nodes(self) -> bool:
        return all(group.current_count == 0 for group in self.all_groups)

    @property
    def all_groups(self) -> list[InstanceGroup]:
        """A restricted group is like any other, with fewer members."""
        restricted = (InstanceGroup(**structs.asdict(group)) for group in self.restricted_instance_groups)
        return [*self.instance_groups, *restricted]


class _NodeStatus(Pascal):
    status: str = "no status"
    message: str = ""


class NodeSummary(Pascal):
    instance_group_name: str = "(unnamed)"
    instance_id: str = ""
    node_logical_id: str = ""
    instance_type: str = ""
    launch_time: datetime | None = None
    image_version_status: str = ""
    instance_status: _NodeStatus = field(default_factory=_NodeStatus)


_LIST_CLUSTERS = Listing("sagemaker", "ListClusters", "ClusterSummaries", _Summary)
_DESCRIBE_CLUSTER = Operation("sagemaker", "DescribeCluster", Cluster)
LIST_NODES = Listing("sagemaker", "ListClusterNodes", "ClusterNodeSummaries", NodeSummary)
ADD_TAGS = Operation("sagemaker", "AddTags", Nothing)
DELETE_TAGS = Operation("sagemaker", "DeleteTags", Nothing)

DESCRIPTION: Fact[Cluster] = Fact("cluster", Cluster())


def discover(aws: Aws) -> list[Target]:
    try:
        found = list(aws.pages(_LIST_CLUSTERS, MaxResults=100))
    except ClientError as error:
        # How SageMaker answers in a region that has no HyperPod.
        if code_of(error) == "UnknownOperationException":
            return []
        raise
    except EndpointConnectionError:
        if aws.region in ESTABLISHED:
            raise
        return []
    return [Target(aws.account, aws.region, NAME, each.cluster_name, each.cluster_arn) for each in found]


def describe(aws: Aws, target: Target) -> Cluster | None:
    try:
        return aws.call(_DESCRIBE_CLUSTER, ClusterName=target.id)
    except ClientError as error:
        if code_of(error) == "ResourceNotFound":
            return None
        if code_of(error) == "ValidationException" and target not in discover(aws):
            return None
        raise
