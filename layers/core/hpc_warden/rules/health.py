"""Clusters, queues, groups and nodes whose own status says that something is wrong."""

from collections import defaultdict
from collections.abc import Sequence

from hpc_warden.model.facts import CAUSE, CLUSTER, GROUPS, NODES, QUEUES
from hpc_warden.model.findings import Finding, Rule
from hpc_warden.model.resources import Group, Node, Resource
from hpc_warden.model.verdicts import Existing, Healthy, NodesSeen, PartlySeen, Superseded
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.commands import sentence
from hpc_warden.text import counted, duration, generalised, listed

FAILED = Rule(
    "health.failed",
    "critical",
    "A resource is failed, invalid or suspended. A warning for an update that rolled back, or a refused call.",
    "What was asked for is not what is running, and jobs that depend on it may not start.",
    urgent=True,
)
STUCK = Rule(
    "health.stuck",
    "warning",
    "A resource, fleet or node has been in a transitional state for too long.",
    "It takes no other change meanwhile, and a queue that is updating may take no new jobs.",
    urgent=True,
)
DEGRADED = Rule(
    "health.degraded",
    "warning",
    "A group is short of healthy nodes.",
    "Jobs that need the whole group wait or fail, while the rest of it is paid for.",
    urgent=True,
)
UNHEALTHY_NODES = Rule(
    "health.nodes",
    "warning",
    "Nodes are down, drained, failing or degraded, or cannot be terminated.",
    "They take no work, and those that are running still cost money.",
    urgent=True,
)
UNKNOWN = Rule(
    "health.unknown",
    "warning",
    "A resource has no status, or one that this release does not know.",
    "It cannot be called healthy, and it is left unchanged.",
)


# By the beginning of a failed status. CloudFormation calls the undoing of a creation ROLLBACK.
_FAILURES = {
    "CREATE": "could not be created",
    "ROLLBACK": "could not be created",
    "UPDATE": "failed to update",
    "DELETE": "could not be deleted",
    "SUSPEND": "is suspended",
    "INVALID": "is invalid",
}


def called(context: Context, name: str) -> str:
    """A group, or the cluster, in a headline."""
    return "the cluster" if name == context.target.name else f"{context.words.group} {name}"


def _called(context: Context, resource: Resource) -> str:
    return "the cluster" if resource.kind == "cluster" else f"{context.words.noun(resource)} {resource.label}"


@check("health.cluster", FAILED, UNKNOWN)
def cluster(context: Context) -> Verdicts:
    context.use(CAUSE)
    found = context.need(CLUSTER)
    return _statuses(context, [found] if found else [])


@check("health.queues", FAILED, UNKNOWN)
def queues(context: Context) -> Verdicts:
    return _statuses(context, context.need(QUEUES))


@check("health.groups", FAILED, UNKNOWN)
def groups(context: Context) -> Verdicts:
    return _statuses(context, context.need(GROUPS))


def _statuses(context: Context, resources: Sequence[Resource]) -> Verdicts:
    for resource in resources:
        if finding := _status_finding(context, resource):
            yield finding
        yield from _status_verdict(resource)
    yield Existing(resources)


def _status_verdict(resource: Resource) -> Verdicts:
    """A retry in progress is not a recovery, and a status that we do not know proves nothing."""
    if resource.in_transition or resource.state == "unknown":
        return
    yield Healthy(resource) if resource.state == "ready" else Superseded(resource)


def _status_finding(context: Context, resource: Resource) -> Finding | None:
    noun, cause = context.words.noun(resource), resource.cause
    subject = sentence(f"{noun} {resource.label}")
    because = f": {cause}" if cause else ""
    if resource.state == "failed":
        summary = f"{subject} is {resource.status}{because}.{_blocked(context, resource)}"
        fate = next((words for start, words in _FAILURES.items() if resource.status.startswith(start)), "has failed")
        return context.finding(
            FAILED,
            resource,
            summary,
            context.advice.failed(context, resource),
            key=noun,
            headline=f"{_called(context, resource)} {fate}",
            cause=cause,
            began_at=resource.modified_at or resource.created_at,
        )
    if resource.state == "rolled-back":
        summary = f"The last update of {noun} {resource.label} failed and rolled back{because}."
        remedy = context.advice.failed(context, resource)
        return context.finding(
            FAILED,
            resource,
            summary,
            remedy,
            key=noun,
            severity="warning",
            nature="event",
            headline=f"{_called(context, resource)} failed to update and rolled back",
            cause=cause,
            began_at=resource.modified_at,
        )
    if resource.state == "unknown":
        strange = f"has the status {resource.status!r}, which hpc-warden does not know"
        summary = f"{subject} {strange if resource.status else 'reports no status'}."
        return context.finding(UNKNOWN, resource, summary, context.advice.look_at(context, resource), key=noun)
    return None


def _blocked(context: Context, resource: Resource) -> str:
    if not isinstance(resource, Group) or resource.runs_on:
        return ""
    names = [queue.name for queue in context.peek(QUEUES) if resource.name in queue.groups]
    return f" It takes no jobs from {context.words.queue} {listed(names)}." if names else ""


@check("health.stuck", STUCK)
def stuck(context: Context) -> Verdicts:
    resources = context.resources()
    for resource in resources:
        if resource.in_transition and (finding := _overdue(context, resource)):
            yield finding
        yield from _status_verdict(resource)
    yield Existing(resources)


def _overdue(context: Context, resource: Resource) -> Finding | None:
    limit, noun = context.abilities.stuck_seconds, context.words.noun(resource)
    subject = sentence(f"{noun} {resource.label}")
    # Only creation has a start time that can be trusted: a modification time may be an earlier update's.
    creating = resource.status.upper().startswith("CREAT")
    since = (resource.created_at if creating else None) or context.memory.changing_since.get(resource.phase)
    if since is not None and context.now - since > limit:
        summary = f"{subject} has been {resource.status} for {duration(context.now - since)}."
        remedy = f"{context.advice.look_at(context, resource)} If nothing moves, open an AWS Support case."
        headline = f"{_called(context, resource)} is stuck in {resource.status}"
        return context.finding(
            STUCK, resource, summary, remedy, key=noun, headline=headline, cause=resource.status, began_at=since
        )
    unmodified = context.now - (resource.modified_at or context.now)
    if since is None and unmodified > limit:
        summary = f"{subject} is {resource.status}, and was last modified {duration(unmodified)} ago."
        remedy = f"One scan cannot tell since when. Scan again in {duration(limit)}; a deployment times it."
        return context.finding(STUCK, resource, summary, remedy, key=noun, severity="info")
    return None


@check("health.faulty_nodes", UNHEALTHY_NODES)
def faulty_nodes(context: Context) -> Verdicts:
    labels = {group.id: group.label for group in context.use(GROUPS)}
    by_label = {group.label: group for group in context.use(GROUPS)}
    members: dict[str, list[Node]] = defaultdict(list)
    is_partial = bool(context.peek(NODES)) and not context.was_read(NODES)
    for node in context.peek(NODES) if is_partial else context.need(NODES):
        members[labels.get(node.group, context.target.name)].append(node)
    names = {context.target.name, *labels.values()}
    for name in sorted(names):
        if faults := {node.id: node.fault for node in members[name] if node.fault}:
            ids, reasons = sorted(faults), listed(sorted(set(faults.values())), 3)
            summary = f"{name} has {'at least ' if is_partial else ''}{counted(len(ids), 'unhealthy node')}: {reasons}."
            yield context.finding(
                UNHEALTHY_NODES,
                name,
                summary,
                context.advice.replace_nodes(context, ids),
                nodes=ids,
                headline=f"{called(context, name)} has unhealthy nodes",
                # Other nodes may have other faults, which would be news each time that their turn came.
                cause=() if is_partial else map(generalised, faults.values()),
            )
        if is_partial:
            yield PartlySeen(name, (node.id for node in members[name] if node.running and not node.fault))
        else:
            yield from _back_at_work(name, by_label.get(name), members[name])
    yield Existing(names)


def _back_at_work(name: str, group: Group | None, nodes: list[Node]) -> Verdicts:
    """A node that is being rebooted is not, and one that was replaced is only once its group is whole again."""
    if group and group.state == "deleting":
        return
    doubts = [node.id for node in nodes if node.alive and not node.running]
    # Where nodes report faults, a group's maximum is the size that it is kept at.
    size = (group.maximum or 0) if group else 0
    is_short = sum(node.running for node in nodes) < size
    if size and not is_short:
        yield Healthy(name, doubts=doubts)
    else:
        yield NodesSeen(name, (node.id for node in nodes), doubts=doubts, awaited=is_short)
