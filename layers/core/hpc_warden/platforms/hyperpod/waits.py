"""HyperPod's nodes, groups and updates that stay in a state that should pass."""

from collections.abc import Iterator

from hpc_warden.model.facts import CLUSTER, GROUPS, NODES
from hpc_warden.platforms.hyperpod.advice import list_nodes, sagemaker_command
from hpc_warden.platforms.hyperpod.api import DESCRIPTION
from hpc_warden.rules import waits
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.health import STUCK
from hpc_warden.rules.situation import Situation
from hpc_warden.rules.waits import Wait

_HOUR = 3600
NODE_LIMITS = {
    "Pending": 2 * _HOUR,
    "ShuttingDown": 2 * _HOUR,
    "SystemUpdating": 4 * _HOUR,
    # Its stress and network tests take about two hours.
    "DeepHealthCheckInProgress": 6 * _HOUR,
    "AttachInProgress": _HOUR,
    "DetachInProgress": _HOUR,
}
# An update goes through a group in batches, and may first wait for its nodes to be idle.
_UPDATE_LIMITS = {"InProgress": 24 * _HOUR, "RollbackInProgress": 24 * _HOUR, "Pending": 7 * 24 * _HOUR}
_PLAN_SECONDS = 24 * _HOUR
# As long as HyperPod gives a group to reach its minimum.
_FILLING_SECONDS = 3 * _HOUR
_SUPPORT = "If nothing moves, open an AWS Support case."


def passing_nodes(situation: Situation) -> Iterator[Wait]:
    for (name, status), ids in waits.nodes_by_status(situation, NODE_LIMITS).items():
        look = list_nodes(situation.target, name)
        yield Wait(
            resource=name,
            state=status,
            limit=NODE_LIMITS[status],
            nodes=dict.fromkeys(ids),
            headline=f"nodes of {name} are stuck in {status}",
            remedy=f"See {look}. {_SUPPORT}",
        )


@check("hyperpod.stuck_nodes", STUCK)
def stuck_nodes(context: Context) -> Verdicts:
    # A change to a group or the cluster has a limit of its own.
    cluster, groups = context.need(CLUSTER), context.need(GROUPS)
    told = [group.name for group in groups if group.in_transition or (cluster and cluster.in_transition)]
    failed = [node.id for node in context.need(NODES) if node.fault]
    return waits.judge(context, passing_nodes, unwell=failed, told=told)


def pending_work(situation: Situation) -> Iterator[Wait]:
    remedy = f"See {sagemaker_command(situation.target, 'describe-cluster')}. {_SUPPORT}"
    for group in situation.need(DESCRIPTION).all_groups:
        name, update = group.instance_group_name, group.software_update_status
        if update in _UPDATE_LIMITS:
            yield Wait(
                resource=name,
                state="waiting for a software update" if update == "Pending" else "updating its software",
                limit=_UPDATE_LIMITS[update],
                headline=f"the software update of {name} is stuck",
                detail=f"The update is {update}.",
                remedy=remedy,
            )
        if group.training_plan_status.lower() == "pending":
            yield Wait(
                resource=name,
                state="waiting for its training plan",
                limit=_PLAN_SECONDS,
                headline=f"the training plan of {name} is stuck",
                remedy=remedy,
            )


@check("hyperpod.stuck_updates", STUCK)
def stuck_updates(context: Context) -> Verdicts:
    return waits.judge(context, pending_work)


def filling(name: str) -> Wait:
    return Wait(resource=name, state="below its target", limit=_FILLING_SECONDS)


def filling_groups(situation: Situation) -> Iterator[Wait]:
    for group in situation.need(DESCRIPTION).all_groups:
        if (group.current_count or 0) < (group.target_count or 0):
            yield filling(group.instance_group_name)
