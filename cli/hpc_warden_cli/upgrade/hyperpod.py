"""The way for each HyperPod instance group that is behind."""

import re

from msgspec import structs

from hpc_warden import releases
from hpc_warden.model.facts import NODES
from hpc_warden.platforms.hyperpod import advice, upgrading
from hpc_warden.platforms.hyperpod.api import DESCRIPTION, InstanceGroup
from hpc_warden.platforms.hyperpod.checks import planned_updates
from hpc_warden.platforms.hyperpod.upgrading import GroupLag
from hpc_warden.rules import lags
from hpc_warden.rules.checks import Context
from hpc_warden.rules.commands import IF_MANAGED
from hpc_warden.rules.lags import KubernetesLag, Lag
from hpc_warden.text import counted, listed
from hpc_warden_cli.options import Stop
from hpc_warden_cli.upgrade import groups
from hpc_warden_cli.upgrade.groups import GuideBuilder
from hpc_warden_cli.upgrade.guide import Guide, Request

_BACKUP = "patching-backup.sh, from AWS's awsome-distributed-training repository"


def guide(request: Request) -> Guide:
    context, builder = request.context, GuideBuilder(unread=groups.unread(request.context))
    behind = upgrading.lags_of(context, request.findings)
    if request.to:
        behind = _towards(builder, context, behind, request.to)
    # Slurm's nodes must never be newer than their controller.
    behind.sort(key=lambda lag: (_can_wait(lag), not _is_controller(context, lag)))
    if behind:
        _mind_the_state(builder, request)
    for lag in behind:
        if isinstance(lag, KubernetesLag):
            groups.upgrade_kubernetes(
                builder, context, lag, "a software update gives each group the new version's AMI."
            )
        elif isinstance(lag, GroupLag):
            _update(builder, request, lag)
    _suggest_auto_patching(builder, context, behind)
    standing = upgrading.upgrade(context, request.findings)
    others = lags.others(request.findings, behind)
    return builder.guide(standing.version, request.to or standing.target, _summary(context, behind), others)


def _can_wait(lag: Lag) -> bool:
    return isinstance(lag, GroupLag) and lag.can_wait


def _is_controller(context: Context, lag: Lag) -> bool:
    return isinstance(lag, GroupLag) and advice.may_be_controller(context, lag.resource)


def _towards(builder: GuideBuilder, context: Context, behind: list[Lag], release: str) -> list[Lag]:
    """A release that is asked for is the goal of every group on HyperPod's own AMIs."""
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){2}", release):
        raise Stop(f"on HyperPod, --to takes a release of its AMI, like 2.1.0, and not {release!r}")
    known = {lag.resource: lag for lag in behind if isinstance(lag, GroupLag)}
    found = [lag for lag in behind if not isinstance(lag, GroupLag) or lag.needs_ami]
    for group in context.need(DESCRIPTION).instance_groups:
        name, running = group.instance_group_name, group.current_image_release_version
        if upgrading.has_own_ami(group) or context.declared.image_for(name):
            builder.warnings.append(f"--to does not move {name}, whose AMI you or the policy name.")
        elif running != release:
            if _is_older(release, running):
                builder.warnings.append(f"{release} is older than the {running} that {name} runs: that is a rollback.")
            lag = known.get(name) or _unhurried(group)
            found.append(structs.replace(lag, target=release, can_wait=False))
    return sorted(found, key=lambda lag: lag.rank)


def _is_older(release: str, running: str) -> bool:
    asked, present = releases.parse(release), releases.parse(running)
    return bool(asked and present and asked < present)


def _unhurried(group: InstanceGroup) -> GroupLag:
    name, version = group.instance_group_name, upgrading.version_of(group)
    return GroupLag(resource=name, version=version, target="", next_step="", findings=[], group=group, needs_ami=False)


def _summary(context: Context, behind: list[Lag]) -> str:
    names = [lag.resource for lag in behind if isinstance(lag, GroupLag)]
    if not names:
        return "Its EKS cluster is behind." if behind else ""
    scheduler = "EKS" if context.need(DESCRIPTION).orchestrator.eks else "Slurm"
    return (
        f"{counted(len(names), 'instance group')} of this {scheduler} cluster to update: {listed(names)}. Each command "
        "names one group, and leaves the others alone. Run this again after each."
    )


def _mind_the_state(builder: GuideBuilder, request: Request) -> None:
    context = request.context
    cluster = context.need(DESCRIPTION)
    updating = [each.instance_group_name for each in cluster.instance_groups if upgrading.is_updating(each)]
    if updating:
        builder.wait(f"Wait for the software update of {listed(updating)} to end")
    elif cluster.cluster_status in ("Creating", "Updating", "SystemUpdating", "RollingBack"):
        builder.wait(f"Wait for the cluster, which is {cluster.cluster_status}, to be InService")
    elif cluster.cluster_status != "InService":
        builder.blockers.append(f"The cluster is {cluster.cluster_status or 'in no known state'}, and not InService.")
    failures = (each for each in request.findings if each.check == "hyperpod.updates" and not each.is_about_versions)
    builder.warnings += [f"{each.summary} {each.remedy}" for each in failures]


def _update(builder: GuideBuilder, request: Request, lag: GroupLag) -> None:
    context, release = request.context, request.to or ""
    name, group, target = lag.resource, lag.group, context.target
    text = [groups.why(lag)]
    if not lag.needs_ami:
        run = advice.software_update(target, name, release=release)
        text.append("" if release else "It takes the latest release, which may be a new major one; --to names another.")
    elif lag.target.startswith("ami-"):
        run = advice.software_update(target, name, image_id=lag.target)
        text.append(IF_MANAGED)
        if not builder.is_decided:
            # HyperPod's own AMIs need not be visible to this account.
            groups.vet(builder, request, name, lag.target, may_be_hidden=True)
    else:
        run = advice.software_update(target, name, image_id=advice.CHOSEN_AMI)
        text += ["HyperPod has no newer release of an AMI that you name.", advice.CHOOSE_AMI, IF_MANAGED]
    if lag.can_wait:
        by_hand = f"For what that leaves out, or to go sooner, back up and run {run}."
        words = [groups.why(lag), planned_updates(group), by_hand, advice.harm_of_update(context, name)]
        builder.wait(f"Let HyperPod update {name}", " ".join(words))
        return
    if group.image_version_status == "UpToDate" and not (release or lag.needs_ami):
        text.append("The group counts as current, so HyperPod may do nothing; then replace the nodes that lag.")
    text.append(advice.harm_of_update(context, name))
    nodes = sum(node.group == name for node in context.peek(NODES))
    size = f" ({counted(nodes, 'node')})" if context.was_read(NODES) else ""
    goal = "the latest release" if lag.target == "latest" else lag.target
    builder.do(f"Update {name}{size} to {goal}", " ".join(filter(None, text)), run, _to_confirm(context, lag))
    if _is_controller(context, lag):
        builder.do(
            f"Restore the backup on {name}", "Run patching-backup.sh with --restore, before any job is submitted."
        )


def _to_confirm(context: Context, lag: GroupLag) -> list[str]:
    name = lag.resource
    common = [
        f"Whatever you need from the root volumes of {name} is copied to S3 or a shared file system.",
        f"The lifecycle scripts of {name} work on the new AMI.",
    ]
    if context.need(DESCRIPTION).orchestrator.eks:
        return [f"No job runs on {name}, or each has a checkpoint: HyperPod may not drain its pods.", *common]
    empty = "`squeue --all` lists no job, and nobody will submit one until the update has ended."
    if _is_controller(context, lag):
        return [empty, f"Slurm's state and accounting are saved to S3 by {_BACKUP}, run with --create.", *common]
    return [empty, "If the controller has just been updated, its backup is restored.", *common]


def _suggest_auto_patching(builder: GuideBuilder, context: Context, behind: list[Lag]) -> None:
    """Only EKS has it."""
    managed = (lag.group for lag in behind if isinstance(lag, GroupLag) and not lag.needs_ami)
    names = [group.instance_group_name for group in managed if not group.auto_patch_config.patching_strategy]
    if names and context.need(DESCRIPTION).orchestrator.eks:
        edit = f"with the AutoPatchConfig of {listed(names)} set to the PatchingStrategy WhenIdle"
        builder.warnings.append(
            "Auto-patching would take later patch releases without ending a job, though a node takes no new work while "
            f"it waits. To turn it on: {advice.update_groups(context.target, edit)}"
        )
