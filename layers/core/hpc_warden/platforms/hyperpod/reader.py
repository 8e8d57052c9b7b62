"""Reads a HyperPod cluster."""

from operator import attrgetter

from hpc_warden.aws import sagemaker
from hpc_warden.aws.operations import seconds
from hpc_warden.kinds.base import find_taggables
from hpc_warden.model import Target, facts
from hpc_warden.model.activity import ACTIVITY
from hpc_warden.model.resources import Group, Node, Resource, Slurm, State
from hpc_warden.model.spend import PREPAID, Usage
from hpc_warden.platforms import assets, kubernetes
from hpc_warden.platforms.hyperpod import activity, api, dependencies, images, partitions
from hpc_warden.platforms.hyperpod.assets import evidence
from hpc_warden.platforms.hyperpod.kinds import KINDS
from hpc_warden.platforms.hyperpod.waits import NODE_LIMITS
from hpc_warden.platforms.images import images_in_use
from hpc_warden.reading import Reading
from hpc_warden.resuming import listed
from hpc_warden.text import quoted

_STATES: dict[str, State] = {
    "InService": "ready",
    **dict.fromkeys(("Creating", "Updating", "SystemUpdating"), "changing"),
    "RollingBack": "rolled-back",
    "Degraded": "degraded",
    "Failed": "failed",
    "Deleting": "deleting",
}
_NODE_FINE = ("Running", *NODE_LIMITS)
_SHARE_OF_NODES = 0.9


def read(reading: Reading) -> None:
    target = reading.target
    if (cluster := api.describe(reading.aws, target)) is None:
        reading.mark_gone()
        return
    cause = quoted(cluster.failure_message)
    reading.set(api.DESCRIPTION, cluster)
    reading.set(facts.CLUSTER, _cluster(target, cluster, cause))
    reading.set(facts.GROUPS, tuple(_group(group, cause) for group in cluster.all_groups))
    reading.set(facts.IMAGE_USES, images.uses(cluster))
    reading.read(facts.TAGS, lambda r: sagemaker.tags(r.aws, target.id))
    reading.read(facts.TAGGABLES, lambda r: find_taggables(r, KINDS))
    if eks := cluster.orchestrator.eks:
        reading.read(facts.KUBERNETES, lambda r: kubernetes.read(r, {target.name: eks.cluster_arn}))
    else:
        reading.set(facts.SLURM, Slurm(version=""))
        reading.read(facts.QUEUES, partitions.read)
    dependencies.read(reading)
    with reading.sharing_time(_SHARE_OF_NODES):
        reading.read(facts.NODES, _nodes)
    reading.read(facts.IMAGES, images_in_use)
    reading.read(ACTIVITY, activity.read)
    assets.read(reading, evidence)


def _cluster(target: Target, cluster: api.Cluster, cause: str) -> Resource:
    state = _STATES.get(cluster.cluster_status, "unknown")
    rolling_back = cluster.cluster_status == "RollingBack"
    # A Slurm cluster that ever worked has a controller, so this is the undoing of its creation.
    if rolling_back and cluster.instance_groups and cluster.has_no_nodes and not cluster.orchestrator.eks:
        state = "failed"
    return Resource(
        id=target.id,
        name=target.name,
        status=cluster.cluster_status,
        # A failed update ends as InService, and only the message tells.
        state="rolled-back" if state == "ready" and cause else state,
        # A placeholder, so that the real cause is announced when it comes: a change from no cause is not news.
        cause=cause or ("HyperPod has not said why yet" if rolling_back else ""),
        rolling_back=rolling_back and state == "rolled-back",
        created_at=seconds(cluster.creation_time),
    )


def _group(group: api.InstanceGroup, cause: str) -> Group:
    return Group(
        id=group.instance_group_name,
        name=group.instance_group_name,
        status=group.status,
        state=_STATES.get(group.status, "unknown"),
        cause=cause,
        minimum=group.min_count,
        maximum=group.target_count,
        takes_jobs=not group.slurm_config or group.slurm_config.node_type not in ("Controller", "Login"),
        instance_types=group.instance_types,
    )


def _nodes(reading: Reading) -> tuple[Node, ...]:
    cluster = reading.need(api.DESCRIPTION)
    spot = (group for group in cluster.instance_groups if group.capacity_requirements.spot is not None)
    unpriced = {group.instance_group_name: "Spot" for group in spot}
    unpriced |= {group.instance_group_name: PREPAID for group in cluster.all_groups if group.training_plan_arn}
    identity = attrgetter("instance_id", "node_logical_id")
    found = listed(reading, api.LIST_NODES, identity, ClusterName=reading.target.id, MaxResults=100)
    return tuple(_node(summary, unpriced.get(summary.instance_group_name, "")) for summary in found)


def _node(summary: api.NodeSummary, unpriced: str) -> Node:
    """`unpriced` says why its group is not paid for by the hour at list price."""
    status, message = summary.instance_status.status, quoted(summary.instance_status.message, 300)
    return Node(
        id=summary.instance_id or summary.node_logical_id,
        group=summary.instance_group_name,
        instance_type=summary.instance_type,
        launched_at=seconds(summary.launch_time) or 0,
        status=status,
        image_status=summary.image_version_status,
        running=status == "Running",
        usage=(Usage.unpriced(unpriced) if unpriced else Usage("managed-instance", summary.instance_type),),
        reserved=unpriced == PREPAID,
        fault="" if status in _NODE_FINE else ": ".join(filter(None, (status, message))),
    )
