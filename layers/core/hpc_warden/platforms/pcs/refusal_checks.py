"""Calls that PCS refused, unless a retry succeeded."""

from collections import defaultdict

from msgspec import structs

from hpc_warden.model import short_id
from hpc_warden.model.facts import GROUPS, QUEUES
from hpc_warden.model.findings import Finding
from hpc_warden.model.memory import Occurrence
from hpc_warden.model.verdicts import Quiet
from hpc_warden.platforms.events import well_formed_name
from hpc_warden.platforms.pcs.names import NAME
from hpc_warden.platforms.pcs.refusals import may_quote
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.health import FAILED
from hpc_warden.text import generalised, listed

_REFUSAL_SECONDS = 6 * 3600
_TRANSIENT = ("Throttl", "TooManyRequests", "Conflict", "Internal", "ServiceUnavailable")
_RETRY_SECONDS = 10 * 60
# A conflict can last as long as the update that is in its way.
_LONGEST_RETRY_SECONDS = 30 * 60
_UNKNOWN = "an unknown resource"


@check("health.refusals", FAILED)
def refusals(context: Context) -> Verdicts:
    alike: dict[tuple[str, str, str], list[Occurrence]] = defaultdict(list)
    for refusal in context.recent("refusal", _REFUSAL_SECONDS):
        alike[refusal.region, refusal.subject, refusal.cause].append(refusal)
    for calls in alike.values():
        is_transient = calls[0].cause.startswith(_TRANSIENT)
        if unresolved := _unresolved(context, calls) if is_transient else calls:
            yield _refused(context, unresolved)
    yield Quiet()


def _names(context: Context) -> dict[str, str]:
    """Each resource's name, by both its id and its name, since a call may use either."""
    names = {short_id(each.id): each.name for each in (*context.peek(QUEUES), *context.peek(GROUPS))}
    names[short_id(context.target.id)] = context.target.name
    return names | {name: name for name in names.values()}


def _unresolved(context: Context, calls: list[Occurrence]) -> list[Occurrence]:
    """The refusals that no successful retry followed, once the caller has given up or has retried for too long."""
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
