"""The way for each Batch compute environment that is behind."""

from hpc_warden.aws.calls import Aws
from hpc_warden.model.facts import GROUPS
from hpc_warden.platforms.batch import api, names, updates, upgrading
from hpc_warden.platforms.batch.api import ENVIRONMENTS, Environment
from hpc_warden.platforms.batch.upgrading import ImageLag
from hpc_warden.rules import lags
from hpc_warden.rules.commands import upgrade_command
from hpc_warden.rules.lags import KubernetesLag, Lag
from hpc_warden.text import counted, listed
from hpc_warden_cli.options import Stop
from hpc_warden_cli.upgrade import groups
from hpc_warden_cli.upgrade.batch import blue_green, in_place, load
from hpc_warden_cli.upgrade.groups import GuideBuilder
from hpc_warden_cli.upgrade.guide import Guide, Request

NAME = names.NAME

_EKS_NODES = "set imageKubernetesVersion in the environment's ec2Configuration, or swap it for a new one."


def environment_names(aws: Aws) -> list[str]:
    return [each.compute_environment_name for each in api.environments(aws)]


def guide(request: Request) -> Guide:
    if request.to:
        raise Stop("Batch has no version for --to; approve an AMI under `images` in the policy instead")
    context = request.context
    environments = {each.compute_environment_name: each for each in context.need(ENVIRONMENTS)}
    behind = upgrading.lags_of(context, request.findings)
    builder = GuideBuilder(unread=groups.unread(context, api.QUEUE_RECORDS.section))
    if not request.group:
        return _overview(builder, request, behind)
    if request.group not in environments:
        raise Stop(f"{request.group} has just been deleted")
    return _one(builder, request, environments[request.group], behind)


def _overview(builder: GuideBuilder, request: Request, behind: list[Lag]) -> Guide:
    """A step for each environment, which leads to its own guide."""
    context = request.context
    for lag in behind:
        run = upgrade_command(context.target, lag.resource)
        builder.do(lag.next_step, f"{groups.why(lag)} {_cost(builder, request, lag)}", run)
    for group in context.peek(GROUPS):
        is_behind = any(lag.resource == group.name for lag in behind)
        if not (group.enabled or is_behind) and updates.queues_of(context, group.name):
            last = upgrade_command(context.target, group.name)
            builder.warnings.append(
                f"{group.name} is DISABLED. If that was for its upgrade, {last} gives the last step."
            )
    standing = upgrading.upgrade(context, request.findings)
    count = len({lag.resource for lag in behind})
    summary = f"{counted(count, 'compute environment')} to upgrade. Give the name of one for its commands."
    others = lags.others(request.findings, behind)
    return builder.guide(standing.version, standing.target, summary if behind else "", others)


def _cost(builder: GuideBuilder, request: Request, lag: Lag) -> str:
    if not isinstance(lag, ImageLag):
        return "That affects every workload on the EKS cluster."
    now = load.of(builder, request, lag.environment).words
    if lag.obstacle:
        return f"Batch cannot update it in place, because {lag.obstacle}. The swap ends no job. {now}"
    return f"Once it is idle, the update ends no job. {now}"


def _one(builder: GuideBuilder, request: Request, environment: Environment, everything: list[Lag]) -> Guide:
    context, name = request.context, environment.compute_environment_name
    behind = [lag for lag in everything if lag.resource == name]
    if environment.status in ("CREATING", "UPDATING", "DELETING"):
        builder.wait(f"Wait for Batch: {name} is {environment.status}")
    for lag in behind:
        if isinstance(lag, KubernetesLag):
            groups.upgrade_kubernetes(builder, context, lag, _EKS_NODES)
        elif isinstance(lag, ImageLag) and lag.obstacle:
            blue_green.add_steps(
                builder, request, lag, {each.resource for each in everything if isinstance(each, ImageLag)}
            )
        elif isinstance(lag, ImageLag):
            in_place.add_steps(builder, request, lag)
    if not behind and environment.state == "DISABLED" and updates.queues_of(context, name):
        in_place.enable(builder, context, environment)
    others = [each for each in lags.others(request.findings, behind) if each.resource == name]
    if behind:
        return builder.guide(behind[0].version, behind[0].target, _summary(behind), others)
    queues = listed([queue.name for queue in updates.queues_of(context, name)])
    summary = f"No upgrade is due, but it is not ready for the jobs of its queues ({queues})." if builder.steps else ""
    return builder.guide(upgrading.version_of(context, [environment]), "", summary, others)


def _summary(behind: list[Lag]) -> str:
    lag = next((each for each in behind if isinstance(each, ImageLag)), None)
    if lag is None:
        return "Its EKS cluster is behind."
    way = (
        f"cannot update it in place, because {lag.obstacle}, so go blue/green"
        if lag.obstacle
        else "can update it in place"
    )
    return f"{groups.why(lag)} Batch {way}. Run this again after each step."
