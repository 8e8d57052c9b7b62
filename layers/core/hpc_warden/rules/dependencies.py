"""What launches need that is lost, or soon will be."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import structs

from hpc_warden.model import DAY
from hpc_warden.model.dependencies import Condition, Dependency
from hpc_warden.model.facts import DEPENDENCIES, GROUPS, IMAGE_USES, IMAGES
from hpc_warden.model.findings import Finding, Rule, Severity
from hpc_warden.model.resources import Resource
from hpc_warden.model.verdicts import Existing, Healthy, Superseded
from hpc_warden.rules import dependency_words as words
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.text import listed

DEPENDENCY = Rule(
    "health.dependency",
    "critical",
    "Something that new nodes need is gone or unusable: a subnet, security group, instance profile, role, key pair, "
    "placement group, reservation, KMS key or secret. It is only a warning if launches may still work, or if the "
    "thing still works but ends within `warn_days`; that warning is sent at once only in the last day. Info if the "
    "group is not meant to start nodes: it is disabled, its maximum is 0, or its fleet is stopped.",
    "Without it no new node can start or join, though the status stays good and jobs are still accepted.",
    urgent=True,
)

# A reservation turns active some time after its start.
_LATE_SECONDS = 3600
# Terms that a finding has beside the thing itself: it stops all launches; a launch template names it.
_STOPPED, _IN_TEMPLATE = "stopped", "in template"


def proven_cause(context: Context, name: str) -> str:
    """A sentence to add to a failure of this group, if something that it needs is known to be lost."""
    lost: dict[str, list[str]] = defaultdict(list)
    for each in context.peek(DEPENDENCIES):
        if each.resource in (name, context.target.name) and each.stops_launches:
            lost[words.fate(each)].append(each.label)
    if context.was_read(IMAGES):
        images = [use.image for use in context.peek(IMAGE_USES) if use.resource == name and use.image]
        lost["is gone"] += [image for image in images if image not in context.peek(IMAGES)]
    return "".join(f" It depends on {listed(things)}, which {fate}." for fate, things in lost.items() if things)


@check("launches.dependencies", DEPENDENCY)
def dependencies(context: Context) -> Verdicts:
    resources = {each.label: each for each in context.resources() if each.kind != "queue"}
    parked = {group.label for group in context.use(GROUPS) if group.is_parked or not group.enabled}
    needed: dict[str, list[Dependency]] = {name: [] for name in resources}
    for each in context.use(DEPENDENCIES):
        needed.setdefault(each.resource, []).append(
            structs.replace(each, parked=each.parked or each.resource in parked)
        )
    for name, things in needed.items():
        yield from (finding for each in things if (finding := _judge(context, each)))
        yield from _verdict(context, name, resources.get(name), things)
    yield Existing(needed)


def _verdict(context: Context, name: str, resource: Resource | None, things: Sequence[Dependency]) -> Verdicts:
    """A login pool is no `resource`, and has no status of its own."""
    doubts = _doubts(context, things)
    is_working = resource is None or resource.state == "ready" or resource.runs_on
    has_other_finding = any(each.told_elsewhere for each in things) or (_STOPPED in doubts and not is_working)
    saw_all = _IN_TEMPLATE not in doubts and all(
        each.told_elsewhere or each.condition.state != "unknown" for each in things
    )
    if has_other_finding and saw_all:
        yield Superseded(name)
    elif is_working:
        yield Healthy(name, doubts=doubts)


def _doubts(context: Context, things: Sequence[Dependency]) -> set[str]:
    """The terms that were not seen healthy, so that no finding which has one may close as recovered."""
    doubts = {each.label for each in things if each.condition.state != "fine" or _is_last_day(context, each.condition)}
    # One that is only waiting for its start is not sent, so it could not take the place of a finding that was.
    if any(each.stops_launches and _severity(context, each) != "info" for each in things):
        doubts.add(_STOPPED)
    # The platform's copy of a deleted template still names what the template did.
    if any(each.kind == "launch template" and each.condition.state != "fine" for each in things):
        doubts.add(_IN_TEMPLATE)
    return doubts


def _is_last_day(context: Context, condition: Condition) -> bool:
    return condition.ends_at is not None and condition.ends_at - context.now <= DAY


def _judge(context: Context, dependency: Dependency) -> Finding | None:
    condition = dependency.condition
    if dependency.told_elsewhere or condition.state == "unknown":
        return None
    if condition.is_unusable:
        return _lost(context, dependency)
    notice_seconds = max(context.declared.versions.warn_days, 1) * DAY
    if condition.ends_at is not None and condition.ends_at - context.now <= notice_seconds:
        return _ending(context, dependency, condition.ends_at)
    return None


def _lost(context: Context, dependency: Dependency) -> Finding:
    condition, is_last_day = dependency.condition, _is_last_day(context, dependency.condition)
    has_ended = condition.state == "over" and condition.ends_at is not None and condition.ends_at <= context.now
    finding = context.finding(
        DEPENDENCY,
        dependency.resource,
        words.loss(context, dependency),
        words.repair(context, dependency),
        key=dependency.label,
        severity=_severity(context, dependency),
        terms=_terms(dependency),
        headline=words.loss_headline(context, dependency),
        cause=[condition.state, "last day" if condition.state == "doomed" and is_last_day else ""],
        shared=words.shared(context, dependency, words.fate(dependency)),
        began_at=condition.ends_at if has_ended else None,
    )
    # Nothing needs it before the next update, and there is time to take the deletion back.
    can_wait = dependency.harm == "updates" and condition.state == "doomed" and not is_last_day
    return structs.replace(finding, urgent=False) if can_wait else finding


def _severity(context: Context, dependency: Dependency) -> Severity:
    condition = dependency.condition
    if dependency.parked:
        return "info"
    if condition.state == "waiting":
        is_late = condition.starts_at is not None and context.now - condition.starts_at > _LATE_SECONDS
        return "warning" if is_late else "info"
    if condition.state == "full":
        # Addresses come free as nodes end.
        return "warning" if dependency.stops_launches else "info"
    return "critical" if dependency.stops_launches else "warning"


def _terms(dependency: Dependency) -> list[str]:
    has = {dependency.label: True, _STOPPED: dependency.stops_launches, _IN_TEMPLATE: bool(dependency.template)}
    return [term for term, applies in has.items() if applies]


def _ending(context: Context, dependency: Dependency, ends_at: float) -> Finding:
    """The notice and the last day are two findings, so that an extension ends the one that was sent."""
    is_last_day = _is_last_day(context, dependency.condition)
    is_quiet = dependency.parked or (not is_last_day and _was_just_bought(context, dependency.condition, ends_at))
    finding = context.finding(
        DEPENDENCY,
        dependency.resource,
        words.ending(dependency, ends_at),
        words.extension(context, dependency),
        key=dependency.label if is_last_day else f"{dependency.label} ends",
        severity="info" if is_quiet else "warning",
        terms=_terms(dependency),
        headline=words.ending_headline(context, dependency),
        cause="ending",
        shared=words.shared(context, dependency, "is ending"),
    )
    return finding if is_last_day else structs.replace(finding, urgent=False)


def _was_just_bought(context: Context, condition: Condition, ends_at: float) -> bool:
    """Most blocks and plans are shorter than `warn_days`. In the first quarter of the term, their end is no news."""
    if not condition.prepaid or condition.starts_at is None:
        return False
    return 0 <= context.now - condition.starts_at < (ends_at - condition.starts_at) / 4
