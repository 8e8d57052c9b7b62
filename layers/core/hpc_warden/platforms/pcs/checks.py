"""What only PCS has: refused calls, nodes that it cannot terminate, and logs and a REST API that may be off."""

from collections import defaultdict

from msgspec import structs
from packaging.version import Version

from hpc_warden import releases
from hpc_warden.model import Target, short_id
from hpc_warden.model.facts import GROUPS, NODES, QUEUES, SLURM
from hpc_warden.model.findings import Finding, Rule
from hpc_warden.model.memory import Occurrence
from hpc_warden.model.tags import tag_pairs
from hpc_warden.model.verdicts import Healthy, Quiet
from hpc_warden.platforms.events import well_formed_name
from hpc_warden.platforms.pcs import log_setup
from hpc_warden.platforms.pcs.commands import pcs_command
from hpc_warden.platforms.pcs.facts import LOG_GROUPS, SERVES_REST
from hpc_warden.platforms.pcs.logs import LOG_TYPES
from hpc_warden.platforms.pcs.names import NAME
from hpc_warden.platforms.pcs.refusals import may_quote
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.commands import IF_MANAGED, command, for_some
from hpc_warden.rules.coverage import LOGS_OFF
from hpc_warden.rules.health import FAILED, UNHEALTHY_NODES, called
from hpc_warden.rules.launches import FROM_THE_LOG, WINDOW_SECONDS, by_group, series_verdicts
from hpc_warden.text import generalised, listed

SLURM_OFF = Rule(
    "coverage.slurm-off",
    "warning",
    "`scan --slurm` could not ask a PCS cluster, because its REST API is off.",
    "Nothing is known of its nodes, partitions and waiting jobs.",
)

_REFUSAL_SECONDS = 6 * 3600
_PASSING = ("Throttl", "TooManyRequests", "Conflict", "Internal", "ServiceUnavailable")
_RETRY_SECONDS = 10 * 60
# A conflict can last as long as the update that is in its way.
_LONGEST_RETRY_SECONDS = 30 * 60
_UNKNOWN = "an unknown resource"
_MOST_INSTANCES = 10
_FIRST_WITH_REST = Version("25.05")


@check("health.refusals", FAILED)
def refusals(context: Context) -> Verdicts:
    alike: dict[tuple[str, str, str], list[Occurrence]] = defaultdict(list)
    for refusal in context.recent("refusal", _REFUSAL_SECONDS):
        alike[refusal.region, refusal.subject, refusal.cause].append(refusal)
    for calls in alike.values():
        if calls := _not_got_past(context, calls) if calls[0].cause.startswith(_PASSING) else calls:
            yield _refused(context, calls)
    yield Quiet()


def _names(context: Context) -> dict[str, str]:
    """By what a call may call each resource."""
    names = {short_id(each.id): each.name for each in (*context.peek(QUEUES), *context.peek(GROUPS))}
    names[short_id(context.target.id)] = context.target.name
    return names | {name: name for name in names.values()}


def _not_got_past(context: Context, calls: list[Occurrence]) -> list[Occurrence]:
    """The refusals that no such call has succeeded since, once their caller has given up or has tried for too long."""
    names = _names(context)

    def what(call: Occurrence) -> tuple[str, str, str]:
        return call.region, call.subject, names.get(call.resource, call.resource)

    accepted_at = {what(call): call.at for call in context.recent("acceptance", _REFUSAL_SECONDS)}
    tries = defaultdict(list)
    for call in calls:
        if call.at > accepted_at.get(what(call), 0):
            tries[what(call)].append(call.at)
    # What stands in the way of a deletion goes away only if something is changing.
    is_in_use = calls[0].subject.startswith("Delete") and calls[0].cause.startswith("Conflict")
    will_stay = is_in_use and not any(resource.in_transition for resource in context.resources())
    lasting = {
        key
        for key, times in tries.items()
        if will_stay or context.now - times[-1] >= _RETRY_SECONDS or context.now - times[0] >= _LONGEST_RETRY_SECONDS
    }
    return [call for call in calls if what(call) in lasting and call.at >= tries[what(call)][0]]


def _refused(context: Context, calls: list[Occurrence]) -> Finding:
    """One finding for a call and its error, however many resources it was tried on."""
    first, last, target = calls[0], calls[-1], context.target
    names = _names(context)

    def name_of(call: Occurrence) -> str:
        is_quotable = well_formed_name(call.resource) and may_quote(call.resource, call.cause)
        return names.get(call.resource) or (call.resource if is_quotable else _UNKNOWN)

    named = list(dict.fromkeys(map(name_of, calls)))
    times = f" {len(calls):,} times" if len(calls) > 1 else ""
    summary = f"PCS refused {first.subject} on {listed(named)}{times}, with {first.cause}: {last.detail}."
    remedy = "Correct the request or the caller's permissions and send it again. CloudTrail names the caller."
    key = f"{first.region} {first.subject} {first.cause}"
    finding = context.finding(
        FAILED,
        target.name,
        summary,
        remedy,
        key=key,
        severity="warning",
        nature="event",
        headline=f"PCS refused {first.subject}",
        cause=(generalised(call.detail, call.resource, *named) for call in calls),
        began_at=first.at,
    )
    resource = "" if named[0] == _UNKNOWN else named[0]
    if target.is_account:
        # The call named a cluster that does not exist, as a refused CreateCluster always does.
        cluster = resource or "unknown"
        return structs.replace(finding, platform=NAME, region=first.region, cluster=cluster, resource=cluster)
    return structs.replace(finding, resource=resource or target.name)


@check("launches.unterminated", UNHEALTHY_NODES)
def unterminated(context: Context) -> Verdicts:
    labels, ended = context.group_labels(), {node.id for node in context.peek(NODES) if not node.alive}
    failures = [failure for failure in context.recent("termination", WINDOW_SECONDS) if failure.subject not in ended]
    for group, found in by_group(context, failures).items():
        name = labels[group]
        for cause in dict.fromkeys(failure.cause for failure in found):
            nodes = sorted({failure.subject for failure in found if failure.cause == cause})
            summary = f"{name}: PCS cannot terminate {listed(nodes)} ({cause})."
            remedy = _allow_termination(context.target, cause, nodes)
            yield context.finding(
                UNHEALTHY_NODES,
                name,
                summary,
                remedy,
                key=cause,
                nodes=nodes,
                # EC2 shows the end of an instance, but not of a node that the log names only as Slurm does.
                terms=[] if all(node.startswith("i-") for node in nodes) else [FROM_THE_LOG],
                nature="series",
                headline=f"{called(context, name)} has nodes that PCS cannot end",
                cause=cause,
                began_at=min(failure.at for failure in found if failure.cause == cause),
            )
    # PCS may stop trying, and the instance is still paid for.
    yield from series_verdicts(context, doubts=(node.id for node in context.use(NODES) if node.alive))


def _allow_termination(target: Target, cause: str, nodes: list[str]) -> str:
    # The log may name only Slurm's node.
    instances = [node for node in nodes if node.startswith("i-")][:_MOST_INSTANCES]
    if cause == "EC2_OPERATION_NOT_PERMITTED":
        fix = "Turn off the instances' termination protection"
        start = "aws ec2 modify-instance-attribute --no-disable-api-termination"
        commands = [command(target, start, instance_id=instance) for instance in instances]
        note = " PCS ignores that setting in a launch template, so something sets it after the launch."
    elif cause == "EC2_UNAUTHORIZED_OPERATION":
        fix, note = "Put back the AWSPCSManaged tag, without which PCS may not terminate an instance", ""
        tags = tag_pairs({"AWSPCSManaged": "true"})
        commands = [command(target, "aws ec2 create-tags", resources=instances, tags=tags)]
    else:
        return "Find the failed TerminateInstances call in CloudTrail."
    how = f", with {listed(commands, len(commands))}.{for_some(len(instances), len(nodes))}" if instances else "."
    return f"{fix}{how} PCS then terminates them, with anything that is kept on them.{note}"


def _turn_on_rest(context: Context) -> str:
    version = releases.parse(context.peek(SLURM).version)
    if version and version < _FIRST_WITH_REST:
        return f"It needs Slurm 25.05 or newer, so upgrade first. {context.advice.upgrade(context)}"
    update = pcs_command(context.target, "update-cluster", slurm_configuration={"slurmRest": {"mode": "STANDARD"}})
    return (
        f"With every queue and group ACTIVE, run {update}; submissions pause meanwhile. Nothing says that PCS keeps "
        f"the Slurm settings that an update leaves out, so compare {pcs_command(context.target, 'get-cluster')} before "
        f"and after. {IF_MANAGED} Then let the cluster's security group admit you on port 6820."
    )


@check("coverage.slurm", SLURM_OFF)
def rest_api(context: Context) -> Verdicts:
    name = context.target.name
    if not context.need(SERVES_REST):
        remedy = _turn_on_rest(context)
        yield context.finding(SLURM_OFF, name, f"Slurm was not asked: the REST API of {name} is off.", remedy)
    yield Healthy(name)


@check("coverage.logs", LOGS_OFF)
def logs(context: Context) -> Verdicts:
    target, delivered = context.target, context.need(LOG_GROUPS)
    if off := [kind for kind in LOG_TYPES if kind not in delivered]:
        summary = f"Cluster {target.name} does not deliver {listed(off)} to CloudWatch Logs in this account."
        yield context.finding(LOGS_OFF, target.name, summary, log_setup.deliver(context, off))
    yield Healthy(target.name)
