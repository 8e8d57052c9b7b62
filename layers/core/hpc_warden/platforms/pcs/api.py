"""PCS's calls. Everything is addressed by id: with a name, "gone" and "forbidden" can look the same."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar, TypeVarTuple

from botocore.exceptions import ClientError, EndpointConnectionError
from msgspec import field

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import code_of
from hpc_warden.aws.operations import Camel, Listing, Nothing, Operation
from hpc_warden.model import Tags, Target, short_id
from hpc_warden.model.spend import storage_ids
from hpc_warden.platforms.pcs.names import NAME

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# botocore lists no regions for PCS. Elsewhere it is still tried, since the list grows.
_REGIONS = {
    *("us-east-1", "us-east-2", "us-west-1", "us-west-2", "ca-central-1", "sa-east-1", "af-south-1"),
    *("eu-central-1", "eu-west-1", "eu-west-2", "eu-west-3", "eu-south-1", "eu-south-2", "eu-north-1"),
    *("ap-south-1", "ap-south-2", "ap-northeast-1", "ap-northeast-2", "ap-northeast-3"),
    *(f"ap-southeast-{number}" for number in range(1, 7)),
    *("us-gov-east-1", "us-gov-west-1"),
}
_NOT_FOUND = "ResourceNotFoundException"


class Summary(Camel):
    id: str
    arn: str
    name: str
    status: str = ""
    created_at: datetime | None = None
    modified_at: datetime | None = None


class _Error(Camel):
    code: str = ""
    message: str = ""


class Described(Summary):
    error_info: tuple[_Error, ...] = ()


class _Scheduler(Camel):
    version: str = ""


class _Secret(Camel):
    secret_arn: str = ""


class _Rest(Camel):
    mode: str = ""


class _Setting(Camel):
    parameter_name: str
    parameter_value: str = ""


class _GroupSlurm(Camel):
    scale_down_idle_time_in_seconds: int = 0


class _ClusterSlurm(_GroupSlurm):
    auth_key: _Secret = field(default_factory=_Secret)
    slurm_custom_settings: tuple[_Setting, ...] = ()
    slurm_rest: _Rest = field(default_factory=_Rest)


class Cluster(Described):
    size: str = ""
    scheduler: _Scheduler = field(default_factory=_Scheduler)
    slurm_configuration: _ClusterSlurm = field(default_factory=_ClusterSlurm)


class _QueueSlurm(Camel):
    slurm_custom_settings: tuple[_Setting, ...] = ()


class _Attachment(Camel):
    compute_node_group_id: str


class _Wired(Described):
    compute_node_group_configurations: tuple[_Attachment, ...] = ()

    @property
    def group_ids(self) -> list[str]:
        return [entry.compute_node_group_id for entry in self.compute_node_group_configurations]


class Queue(_Wired):
    slurm_configuration: _QueueSlurm = field(default_factory=_QueueSlurm)


class _WholeQueue(_Wired):
    slurm_configuration: dict[str, Any] = field(default_factory=dict)
    """With every member, because an update sends it back."""


class _Scaling(Camel):
    min_instance_count: int = 0
    max_instance_count: int | None = None


class _InstanceConfig(Camel):
    instance_type: str = ""


class Template(Camel):
    id: str
    version: str


class _Script(Camel):
    name: str = ""
    arguments: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # They may hold secrets, so only the ids of storage are kept.
        self.arguments = tuple(storage_ids(" ".join(self.arguments)))


class _Stages(Camel):
    node_bootstrapped: tuple[_Script, ...] = ()
    node_ready: tuple[_Script, ...] = ()


class _Lifecycle(Camel):
    stages: _Stages = field(default_factory=_Stages)


class _Monitoring(Camel):
    mode: str = "NONE"


class _DeepCheck(Camel):
    profile: str = "NONE"


class _DeepChecks(Camel):
    on_start: _DeepCheck = field(default_factory=_DeepCheck)


class _HealthChecks(Camel):
    health_monitoring: _Monitoring = field(default_factory=_Monitoring)
    deep_health_checks: _DeepChecks = field(default_factory=_DeepChecks)


class Group(Described):
    ami_id: str = ""
    custom_launch_template: Template | None = None
    iam_instance_profile_arn: str = ""
    instance_configs: tuple[_InstanceConfig, ...] = ()
    instance_health_checks: _HealthChecks = field(default_factory=_HealthChecks)
    node_lifecycle_actions: _Lifecycle = field(default_factory=_Lifecycle)
    purchase_option: str = ""
    scaling_configuration: _Scaling = field(default_factory=_Scaling)
    security_group_ids: tuple[str, ...] = ()
    slurm_configuration: _GroupSlurm = field(default_factory=_GroupSlurm)
    ssh_key_name: str = ""
    subnet_ids: tuple[str, ...] = ()


class _ClusterReply(Camel):
    cluster: Cluster


class _QueueReply(Camel):
    queue: Queue


class _WholeQueueReply(Camel):
    queue: _WholeQueue


class _GroupReply(Camel):
    compute_node_group: Group


class _TagsReply(Camel):
    tags: Tags = field(default_factory=dict)


_LIST_CLUSTERS = Listing("pcs", "ListClusters", "clusters", Summary)
_LIST_QUEUES = Listing("pcs", "ListQueues", "queues", Summary)
_LIST_GROUPS = Listing("pcs", "ListComputeNodeGroups", "computeNodeGroups", Summary)
_GET_CLUSTER = Operation("pcs", "GetCluster", _ClusterReply)
_GET_QUEUE = Operation("pcs", "GetQueue", _QueueReply)
GET_QUEUE_TO_UPDATE = Operation("pcs", "GetQueue", _WholeQueueReply)
_GET_GROUP = Operation("pcs", "GetComputeNodeGroup", _GroupReply)
_LIST_TAGS = Operation("pcs", "ListTagsForResource", _TagsReply)
TAG = Operation("pcs", "TagResource", Nothing)
UNTAG = Operation("pcs", "UntagResource", Nothing)
CREATE_QUEUE = Operation("pcs", "CreateQueue", Nothing)
UPDATE_QUEUE = Operation("pcs", "UpdateQueue", Nothing)
UPDATE_GROUP = Operation("pcs", "UpdateComputeNodeGroup", Nothing)


def target_of(aws: Aws, cluster: Summary) -> Target:
    return Target(aws.account, aws.region, NAME, cluster.name, cluster.arn)


def discover(aws: Aws) -> list[Target]:
    try:
        return [target_of(aws, cluster) for cluster in aws.pages(_LIST_CLUSTERS, maxResults=100)]
    except EndpointConnectionError:
        if aws.region in _REGIONS:
            raise
        return []


def get_cluster(aws: Aws, cluster: str) -> Cluster | None:
    try:
        return aws.call(_GET_CLUSTER, clusterIdentifier=cluster).cluster
    except ClientError as error:
        if code_of(error) == _NOT_FOUND:
            return None
        # PCS may deny a call on a cluster that no longer exists. Only a whole listing tells which it is.
        if code_of(error) == "AccessDeniedException" and all(short_id(each.id) != cluster for each in discover(aws)):
            return None
        raise


def unless_deleted(get: Callable[[*Ts], T], *arguments: *Ts) -> T | None:
    try:
        return get(*arguments)
    except ClientError as error:
        if code_of(error) != _NOT_FOUND:
            raise
        return None


def get_queue(aws: Aws, cluster: str, queue: str) -> Queue:
    return aws.call(_GET_QUEUE, clusterIdentifier=cluster, queueIdentifier=queue).queue


def get_group(aws: Aws, cluster: str, group: str) -> Group:
    return aws.call(_GET_GROUP, clusterIdentifier=cluster, computeNodeGroupIdentifier=group).compute_node_group


def list_groups(aws: Aws, cluster: str) -> list[Summary]:
    listed = aws.pages(_LIST_GROUPS, clusterIdentifier=cluster, maxResults=100)
    return [group for group in listed if group.status != "DELETED"]


def list_queues(aws: Aws, cluster: str) -> list[Summary]:
    return list(aws.pages(_LIST_QUEUES, clusterIdentifier=cluster, maxResults=100))


def queues(aws: Aws, cluster: str) -> list[Queue]:
    return [queue for each in list_queues(aws, cluster) if (queue := unless_deleted(get_queue, aws, cluster, each.id))]


def tags(aws: Aws, arn: str) -> Tags:
    return aws.call(_LIST_TAGS, resourceArn=arn).tags
