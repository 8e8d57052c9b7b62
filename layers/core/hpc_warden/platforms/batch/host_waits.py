"""Instances that do not start, do not join their environment's ECS cluster, or idle on in one that is disabled."""

from collections import defaultdict
from collections.abc import Iterator

from hpc_warden.model.facts import GROUPS, NODES
from hpc_warden.model.findings import Finding
from hpc_warden.model.resources import Node
from hpc_warden.model.verdicts import Checked, Existing, Healthy, Quiet
from hpc_warden.platforms.batch import updates
from hpc_warden.platforms.batch.api import ENVIRONMENTS, Environment
from hpc_warden.platforms.batch.hosts import HOSTS
from hpc_warden.rules import waits
from hpc_warden.rules.boot_loops import ABORTED_FATE, BOOT_LOOP, LOOP_DEATHS
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.early_deaths import was_aborted
from hpc_warden.rules.health import STUCK
from hpc_warden.rules.launches import WINDOW_SECONDS
from hpc_warden.rules.situation import Situation
from hpc_warden.rules.waits import Wait
from hpc_warden.text import counted, duration

_JOIN_SECONDS = 20 * 60
_SCALE_IN_SECONDS = 2 * 3600
_OUTSIDE, _EMPTY = "outside their cluster", "without a host"


def _outsiders(situation: Situation) -> dict[str, list[Node]]:
    """By environment on ECS: its instances that are up, and are not in its cluster."""
    hosts, members = situation.need(HOSTS), defaultdict(list)
    for node in situation.need(NODES):
        if node.status in ("pending", "running"):
            members[node.group].append(node)
    found = {}
    for each in situation.need(ENVIRONMENTS):
        name = each.compute_environment_name
        if each.ecs_cluster_arn and each.container_orchestration_type == "ECS" and each.compute_resources.has_instances:
            found[name] = [node for node in members[each.compute_environment_arn] if node.id not in hosts[name]]
    return found


def joining(situation: Situation) -> Iterator[Wait]:
    """By our own clock, since an old instance also leaves its cluster just before it is terminated."""
    for name, nodes in _outsiders(situation).items():
        if nodes:
            yield Wait(resource=name, state=_OUTSIDE, limit=_JOIN_SECONDS, nodes={node.id: None for node in nodes})
        # Batch replaces an instance that does not join, perhaps before that one's own time is up.
        if nodes and not situation.need(HOSTS)[name]:
            yield Wait(resource=name, state=_EMPTY, limit=_JOIN_SECONDS)


def _late(context: Context, wait: Wait, nodes: list[Node]) -> dict[str, float]:
    """The overdue nodes, each with when its wait began. A single scan has no timers, and uses the launch time."""
    times = waits.started(context, joining, wait) or {node.id: node.launched_at for node in nodes}
    if "" in times:
        times = {node.id: times[""] for node in nodes}
    return {node: at for node, at in times.items() if context.now - at > wait.limit}


@check("batch.unjoined", BOOT_LOOP)
def unjoined(context: Context) -> Verdicts:
    outsiders, late = _outsiders(context), defaultdict[str, dict[str, float]](dict)
    for wait in joining(context):
        late[wait.resource] |= _late(context, wait, outsiders[wait.resource])
    for name, nodes in outsiders.items():
        if late[name]:
            yield _unjoined(context, name, late[name])
        elif context.need(HOSTS)[name]:
            yield Healthy(name, doubts=[node.id for node in nodes])
    yield Existing(outsiders)
    # With no instance at all, nothing shows whether the next would join.
    yield Checked(name for name, nodes in outsiders.items() if nodes or context.need(HOSTS)[name])


def _unjoined(context: Context, name: str, late: dict[str, float]) -> Finding:
    nodes, began = sorted(late), min(late.values())
    return context.finding(
        BOOT_LOOP,
        name,
        f"{name}: {counted(len(nodes), 'instance')} did not join its ECS cluster in {duration(context.now - began)}.",
        f"{context.advice.boot_loop(context, nodes[0])} Check that the AMI runs the ECS agent, that the instance role "
        "may register with ECS, and that the subnets have a route to ECS.",
        key="unjoined",
        severity="warning",
        nodes=nodes,
        headline=f"instances of {name} do not join ECS",
        began_at=began,
    )


@check("batch.aborted", BOOT_LOOP)
def aborted(context: Context) -> Verdicts:
    """These are gone within seconds, so none is ever seen outside its cluster."""
    groups, members = context.need(GROUPS), defaultdict(list)
    for node in sorted(context.need(NODES), key=lambda node: node.launched_at):
        members[node.group].append(node)
    for group in groups:
        started_at = max((node.launched_at for node in members[group.id] if node.running), default=0)
        since = max(started_at, context.now - WINDOW_SECONDS)
        dead = [node for node in members[group.id] if was_aborted(node) and node.launched_at > since]
        if len(dead) >= LOOP_DEATHS:
            yield context.finding(
                BOOT_LOOP,
                group.name,
                f"{group.name}: {counted(len(dead), 'instance')} {ABORTED_FATE}.",
                context.advice.aborted_launch(context, dead[-1].id),
                key="aborted",
                nodes=sorted(node.id for node in dead),
                headline=f"instances of {group.name} keep dying at launch",
                began_at=dead[0].launched_at,
                nature="series",
            )
    yield Existing(groups)
    yield Quiet()


def _scale_in_remedy(situation: Situation, environment: Environment) -> str:
    look = updates.describe(situation.target, environment.compute_environment_arn)
    if environment.compute_resources.minv_cpus:
        return f"A disabled environment keeps its minvCpus. Set that to 0, or delete the environment. See {look}."
    return f"See {look}. If nothing moves, open an AWS Support case."


def scaling_in(situation: Situation) -> Iterator[Wait]:
    hosts = situation.need(HOSTS)
    for environment in situation.need(ENVIRONMENTS):
        name, resources = environment.compute_environment_name, environment.compute_resources
        is_retired = environment.state == "DISABLED" and environment.status == "VALID" and resources.has_instances
        if is_retired and (idle := [id_ for id_, host in hosts[name].items() if host.tasks == 0]):
            yield Wait(
                resource=name,
                state="idle in a disabled environment",
                limit=_SCALE_IN_SECONDS + resources.scaling_policy.min_scale_down_delay_minutes * 60,
                nodes=dict.fromkeys(idle),
                headline=f"disabled environment {name} is not scaling in",
                remedy=_scale_in_remedy(situation, environment),
            )


@check("batch.scale_in", STUCK)
def scale_in(context: Context) -> Verdicts:
    return waits.judge(context, scaling_in)
