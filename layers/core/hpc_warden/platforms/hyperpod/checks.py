"""HyperPod instance groups: their size, their image and its updates, and their training plan."""

from collections.abc import Iterator

from hpc_warden.model.facts import GROUPS
from hpc_warden.model.findings import Finding, Severity
from hpc_warden.model.verdicts import Existing, Healthy, Superseded
from hpc_warden.platforms.hyperpod.advice import SHRINKING, list_nodes, script_logs, see_guide
from hpc_warden.platforms.hyperpod.api import DESCRIPTION, InstanceGroup
from hpc_warden.platforms.hyperpod.waits import filling, filling_groups
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.health import DEGRADED, FAILED, UNKNOWN
from hpc_warden.rules.images import IMAGE
from hpc_warden.rules.versions import END_OF_LIFE, UNVERIFIED
from hpc_warden.rules.waits import started
from hpc_warden.text import duration

_UPDATE_FAILED = ("Failed", "PartiallySucceeded", "RollbackInProgress", "RollbackComplete")
_UPDATE_FINE = ("", "Succeeded", "Pending", "InProgress")
# The term of a group that HyperPod has called degraded.
_SHORT = "short"


@check("hyperpod.sizes", DEGRADED, UNKNOWN)
def sizes(context: Context) -> Verdicts:
    states = {group.name: group.state for group in context.need(GROUPS)}
    for group in context.need(DESCRIPTION).all_groups:
        name = group.instance_group_name
        if states[name] in ("ready", "degraded"):
            yield from _size(context, group, degraded=states[name] == "degraded")
        if group.has_lost_its_plan:
            summary = f"The training plan of instance group {name} is {group.training_plan_status}."
            remedy = f"Attach a new plan, or scale the group down. {SHRINKING}"
            yield context.finding(
                DEGRADED,
                name,
                summary,
                remedy,
                key="plan",
                headline=f"instance group {name} has no training plan in force",
                cause=group.training_plan_status,
            )
    yield Existing(states)


def _size(context: Context, group: InstanceGroup, *, degraded: bool) -> Verdicts:
    name, current, target = group.instance_group_name, group.current_count, group.target_count
    if current is None or target is None:
        summary = f"Instance group {name} does not report its node counts."
        yield context.finding(UNKNOWN, name, summary, "Look at it in the AWS console.", key="counts")
        return
    if degraded or current < group.min_count:
        floor = f", below its minimum of {group.min_count}" if current < group.min_count else ""
        summary = f"Instance group {name} is degraded, with {current} of {target} nodes{floor}."
        nodes = list_nodes(context.target, name)
        remedy = f"See why nodes are missing with {nodes}."
        yield context.finding(
            DEGRADED,
            name,
            summary,
            remedy,
            terms=[_SHORT] if degraded else [],
            headline=f"instance group {name} is short of nodes",
            cause=["short", "below its minimum" if floor else ""],
        )
        yield Superseded(name)
        return
    if current < target:
        yield _filling(context, name, f"Instance group {name} has {current} of {target} nodes")
    yield Healthy(name, doubts=[_SHORT] if current < target else [])


def _filling(context: Context, name: str, size: str) -> Finding:
    wait = filling(name)
    since = started(context, filling_groups, wait).get("", context.now)
    if context.now - since <= wait.limit:
        remedy = "Nothing, while it is scaling: continuous provisioning keeps retrying."
        return context.finding(DEGRADED, name, f"{size}.", remedy, key="filling", severity="info")
    nodes = list_nodes(context.target, name)
    return context.finding(
        DEGRADED,
        name,
        f"{size}, and has been short for {duration(context.now - since)}.",
        f"See why nodes are missing with {nodes}.",
        key="filling",
        headline=f"instance group {name} is short of nodes",
        began_at=since,
    )


@check("hyperpod.updates", FAILED, UNKNOWN, END_OF_LIFE, IMAGE, UNVERIFIED)
def updates(context: Context) -> Verdicts:
    cluster = context.need(DESCRIPTION)
    restricted = {group.instance_group_name for group in cluster.restricted_instance_groups}
    for group in cluster.all_groups:
        name = group.instance_group_name
        yield from _last_update(context, group)
        yield Healthy(name, rules=[FAILED, UNKNOWN])
        if finding := _image(context, group, restricted=name in restricted):
            yield finding
        yield Superseded(name) if finding else Healthy(name)
    yield Existing(context.need(GROUPS))


def _last_update(context: Context, group: InstanceGroup) -> Iterator[Finding]:
    name, status = group.instance_group_name, group.software_update_status
    if status in _UPDATE_FAILED:
        summary = f"The last software update of instance group {name} did not succeed: {status}."
        remedy = f"Its lifecycle scripts run again on the new AMI. Read their logs with {script_logs(context.target)}."
        yield context.finding(
            FAILED,
            name,
            summary,
            remedy,
            key="update",
            severity="warning",
            nature="event",
            headline=f"instance group {name} failed to update its software",
        )
    elif status not in _UPDATE_FINE:
        summary = f"The software update of {name} has the status {status!r}, which hpc-warden does not know."
        yield context.finding(UNKNOWN, name, summary, "Look at it in the AWS console.", key="update")


def _image(context: Context, group: InstanceGroup, *, restricted: bool) -> Finding | None:
    name = group.instance_group_name
    release, desired = group.current_image_release_version, group.desired_image_release_version
    runs = f"Instance group {name} runs {f'release {release}' if release else 'an image'}"
    remedy = f"{planned_updates(group)} To update now, {see_guide(context, name)}"
    match group.image_version_status:
        case "EndOfLife":
            return context.finding(
                END_OF_LIFE,
                name,
                f"{runs}, whose support has ended.",
                remedy,
                severity="critical",
                headline=f"instance group {name} is out of support",
            )
        case "SecurityUpdateRequired":
            return context.finding(
                IMAGE,
                name,
                f"{runs}, with known vulnerabilities.",
                remedy,
                severity="critical",
                headline=f"instance group {name} needs a security update",
            )
        case "UpdateAvailable":
            severity: Severity | None = "info" if group.updates_itself else None
            return context.finding(IMAGE, name, f"{runs}; a newer one is out.", remedy, severity=severity)
        case _ if release and desired not in ("", release):
            summary = f"{runs}; the update to {desired} has not finished."
            return context.finding(IMAGE, name, summary, "Wait for the update.", severity="info")
        case "UpToDate":
            return None
    why = "restricted groups report none" if restricted else "HyperPod tracks only its own AMIs, since 2026"
    summary = f"Instance group {name} has no known image status ({group.image_version_status or why})."
    return context.finding(UNVERIFIED, name, summary, "Check the software on one of its nodes.")


def planned_updates(group: InstanceGroup) -> str:
    settings = []
    if strategy := group.auto_patch_config.patching_strategy:
        settings.append(f"Auto-patching is on ({strategy}), for patch releases only.")
    if schedule := group.scheduled_update_config.schedule_expression:
        settings.append(f"An update is scheduled for {schedule}.")
    return " ".join(settings) or "Neither auto-patching nor a scheduled update is set."
