"""Queues against the groups that the policy declares for them."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from hpc_warden.actions.queues import same_groups
from hpc_warden.model.facts import CLUSTER, DEPENDENCIES, GROUPS, IMAGE_USES, IMAGES, QUEUES
from hpc_warden.model.findings import Finding, Rule
from hpc_warden.model.resources import Group, Queue
from hpc_warden.model.verdicts import Checked, Existing, Healthy
from hpc_warden.policy import is_glob
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.commands import sentence
from hpc_warden.text import listed

DRIFT = Rule(
    "mappings.drift",
    "warning",
    "A queue holds other groups than the policy declares, or holds them in another order where order counts.",
    "Jobs run on hardware that was not meant for them, or wait for hardware that they cannot reach.",
    about="queue",
)
MISSING_QUEUE = Rule(
    "mappings.missing-queue",
    "warning",
    "A declared queue does not exist.",
    "Jobs submitted to it are refused.",
    about="queue",
)
UNKNOWN_GROUP = Rule(
    "mappings.unknown-group",
    "warning",
    "The policy gives a queue a group that does not exist, or only globs that match no usable group. Info if a glob "
    "matches nothing but the queue has other groups to go by. Where a cluster config defines groups inside their "
    "queues, a missing group is `mappings.drift` instead, and such a glob is always info.",
    "The queue cannot be made to match the policy, so it is left as it is.",
    about="queue",
)
NO_CAPACITY = Rule(
    "mappings.no-capacity",
    "warning",
    "A queue has no group that can run a job.",
    "Its jobs wait for ever.",
)
ORPHAN_GROUP = Rule(
    "mappings.orphan-group",
    "warning",
    "A group that scales from zero is in no queue.",
    "No job can reach it, so it will never start a node.",
)


class Wiring(Struct, frozen=True):
    """A declared queue, with its globs resolved."""

    name: str
    patterns: tuple[str, ...]
    queue: Queue | None
    groups: list[Group]
    absent: list[str]
    names: list[str]
    """The groups and the absent ones together, in declared order."""
    misses: list[str]
    """Globs that match no group that is attached or can be."""

    def is_met(self, *, ordered: bool) -> bool:
        return self.queue is not None and same_groups(self.queue.groups, self.names, ordered=ordered)


def wiring(queues: Sequence[Queue], groups: Sequence[Group], name: str, patterns: tuple[str, ...]) -> Wiring:
    queue = next((queue for queue in queues if queue.name == name), None)
    known = {group.name: group for group in groups if group.home in ("", name)}
    attached = [each for each in (queue.groups if queue else ()) if each in known]
    # A group that is disabled or parked has been retired by someone, so no glob brings it back.
    addable = sorted(group.name for group in known.values() if group.state == "ready" and not group.out_of_use)
    # Attached groups come first, so that a glob never reorders a queue.
    candidates = [*attached, *addable]
    names: dict[str, None] = {}
    misses = []
    for pattern in patterns:
        if not is_glob(pattern):
            names[pattern] = None
        elif matches := [each for each in candidates if fnmatchcase(each, pattern)]:
            names |= {each: None for each in matches if each not in patterns}
        else:
            misses.append(pattern)
    present = [known[each] for each in names if each in known]
    absent = [each for each in names if each not in known]
    return Wiring(name, patterns, queue, present, absent, list(names), misses)


@check("mappings.declared_queues", DRIFT, MISSING_QUEUE, UNKNOWN_GROUP)
def declared_queues(context: Context) -> Verdicts:
    queues, groups, cluster = context.need(QUEUES), context.need(GROUPS), context.use(CLUSTER)
    if cluster and cluster.state == "deleting":
        return
    declared = context.declared.queues
    for name, patterns in declared.items():
        wanted = wiring(queues, groups, name, patterns)
        yield from _judge(context, wanted)
        yield Healthy(name, rules=[UNKNOWN_GROUP])
        if wanted.queue and wanted.queue.state == "ready":
            yield Healthy(name, rules=[MISSING_QUEUE])
            if wanted.is_met(ordered=context.abilities.ordered_queues):
                yield Healthy(name, rules=[DRIFT])
    yield Checked(declared)
    yield Existing(queues)


def _judge(context: Context, wanted: Wiring) -> Verdicts:
    queue, ordered = wanted.queue, context.abilities.ordered_queues
    lacks_groups = _lacks_groups(context, wanted)
    if lacks_groups or wanted.misses:
        yield _unknown_group(context, wanted, lacks_groups)
    if queue is None:
        yield from _missing(context, wanted)
        return
    present = [group.name for group in wanted.groups]
    only_lacks_unknown = lacks_groups and (not present or same_groups(queue.groups, present, ordered=ordered))
    if not only_lacks_unknown and not wanted.is_met(ordered=ordered):
        yield from _drifted(context, wanted, queue)


def _lacks_groups(context: Context, wanted: Wiring) -> bool:
    # Where a group cannot exist outside its queue, its absence is plain drift.
    if context.abilities.groups_inside_queues:
        return False
    return bool(wanted.absent) or not wanted.groups


def _title(context: Context, wanted: Wiring) -> str:
    return sentence(f"{context.words.queue} {wanted.name}")


def _unknown_group(context: Context, wanted: Wiring, blocking: bool) -> Finding:
    declared, noun = f"{_title(context, wanted)} is declared with", context.words.group
    if blocking:
        summary = f"{declared} {listed(wanted.absent or wanted.patterns)}, but no such {noun} is available."
        return context.finding(UNKNOWN_GROUP, wanted.name, summary, f"Create the {noun}, or correct the policy.")
    summary = f"{declared} {listed(wanted.misses)}, which matches no {noun} that is ready."
    return context.finding(UNKNOWN_GROUP, wanted.name, summary, "Correct it, if it is misspelt.", severity="info")


def _missing(context: Context, wanted: Wiring) -> Verdicts:
    declared = ", ".join([*wanted.names, *wanted.misses])
    summary = f"{_title(context, wanted)} is declared with {declared} but does not exist."
    remedy = _by_hand(context, wanted)
    yield (finding := context.finding(MISSING_QUEUE, wanted.name, summary, remedy))
    if create_queue := context.abilities.create_queue:
        action = create_queue(context.target.id, wanted.name, tuple(wanted.names))
        yield context.propose(action, [MISSING_QUEUE], wanted.name, held=_obstacle(context, wanted), fixes=[finding.id])


def _drifted(context: Context, wanted: Wiring, queue: Queue) -> Verdicts:
    declared = ", ".join([*wanted.names, *wanted.misses])
    summary = f"{_title(context, wanted)} holds {', '.join(queue.groups) or 'nothing'}; the policy declares {declared}."
    remedy = _by_hand(context, wanted)
    yield (finding := context.finding(DRIFT, wanted.name, summary, remedy))
    if set_groups := context.abilities.set_queue_groups:
        action = set_groups(queue.id, queue.groups, tuple(wanted.names))
        yield context.propose(action, [DRIFT], wanted.name, held=_obstacle(context, wanted), fixes=[finding.id])


def _by_hand(context: Context, wanted: Wiring) -> str:
    """What keeps us from making a change would also make a person's command fail, or do harm."""
    may_be_blocked = context.abilities.set_queue_groups is not None or _lacks_groups(context, wanted)
    obstacle = _obstacle(context, wanted) if may_be_blocked else ""
    if obstacle:
        return f"Nothing yet: {obstacle}. Once that has changed, or the policy has, a scan gives the command."
    return context.advice.set_queue_groups(context, wanted.name, wanted.names, exists=wanted.queue is not None)


def _obstacle(context: Context, wanted: Wiring) -> str:
    """Why the queue must not be changed now, if there is a reason."""
    return _unfit_groups(context, wanted) or _busy(context, wanted) or _impossible(context, wanted)


def _unfit_groups(context: Context, wanted: Wiring) -> str:
    noun, attached = context.words.group, wanted.queue.groups if wanted.queue else ()
    if wanted.absent:
        return f"{noun} {listed(wanted.absent)} does not exist"
    if not wanted.groups:
        return f"no {noun} matches, and a queue is never emptied"
    for group in wanted.groups:
        if group.state == "changing" or (group.state != "ready" and group.name not in attached):
            return f"{noun} {group.name} is {group.status}"
    # A group that has failed may be mended. One that is switched off is meant to run nothing.
    switched_on = (group for group in context.need(GROUPS) if group.enabled and not group.is_parked)
    may_work = any(group.name in attached and group.state != "deleting" for group in switched_on)
    doubts = {group.name: _doubt(context, group) for group in wanted.groups}
    if may_work and all(doubts.values()):
        reasons = listed([f"{name} {doubt}" for name, doubt in doubts.items()])
        return f"the queue would be left with no {noun} that can run a job: {reasons}"
    return ""


def _doubt(context: Context, group: Group) -> str:
    """Why a queue's jobs cannot be left to the group. Its status stays good when what its nodes need is gone."""
    if group.out_of_use:
        return group.out_of_use
    if group.state == "unknown":
        return f"is {group.status}"
    gone = [each.label for each in context.peek(DEPENDENCIES) if each.resource == group.label and each.stops_launches]
    images = [use.image for use in context.peek(IMAGE_USES) if use.resource == group.label and use.launches]
    usable = {id_ for id_, image in context.peek(IMAGES).items() if image.available}
    if context.was_read(IMAGES) and all(images) and usable.isdisjoint(images):
        gone += images
    return f"depends on {listed(gone)}, which is not available" if gone else ""


def _busy(context: Context, wanted: Wiring) -> str:
    cluster = context.use(CLUSTER)
    if cluster and cluster.state != "ready":
        return f"the cluster is {cluster.status}"
    for queue in context.need(QUEUES):
        if queue.state == "changing" or (queue is wanted.queue and queue.state != "ready"):
            return f"{context.words.queue} {queue.name} is {queue.status}"
    return ""


def _impossible(context: Context, wanted: Wiring) -> str:
    most = context.limits.most_groups
    if most is not None and len(wanted.groups) > most:
        return f"{len(wanted.groups)} environments match, and {context.words.title} allows {most}"
    families = sorted({group.family for group in wanted.groups})
    if len(families) > 1:
        return f"a queue cannot mix {listed(families)} environments"
    attached = {group.family for group in context.need(GROUPS) if wanted.queue and group.name in wanted.queue.groups}
    if attached and attached.isdisjoint(families):
        return f"its jobs are defined for {listed(sorted(attached))} environments, and could not run on {families[0]}"
    return ""


def _uselessness(groups: Sequence[Group]) -> str:
    return listed([f"{group.name} {group.out_of_use}" for group in groups]) if groups else "it has none"


@check("mappings.reach", NO_CAPACITY, ORPHAN_GROUP)
def reach(context: Context) -> Verdicts:
    queues, groups = context.need(QUEUES), context.need(GROUPS)
    serving = [queue for queue in queues if queue.enabled]
    # Only where queues and groups are wired by API is a group in no queue out of every job's reach.
    wired = [group for group in groups if context.abilities.set_queue_groups]
    for queue in serving:
        if queue.state == "ready":
            yield from _capacity(context, queue, groups)
    queued = {name for queue in queues for name in queue.groups}
    for group in wired:
        if group.name in queued or group.minimum > 0:
            yield Healthy(group)
        elif group.state == "ready" and not group.out_of_use:
            summary = sentence(
                f"{context.words.group} {group.name} scales from zero but is in no {context.words.queue}."
            )
            remedy = f"Declare it under a {context.words.queue} in the policy. Deleting it terminates any nodes it has."
            yield context.finding(ORPHAN_GROUP, group, summary, remedy)
    yield Existing([*queues, *groups])
    yield Checked([*serving, *(group for group in wired if group.enabled and not group.is_parked)])


def _capacity(context: Context, queue: Queue, groups: Sequence[Group]) -> Verdicts:
    words = context.words
    members = [group for group in groups if group.name in queue.groups and group.home in ("", queue.name)]
    usable = [group for group in members if not group.out_of_use]
    if not usable:
        summary = sentence(
            f"{words.queue} {queue.name} has no {words.group} that can run a job: {_uselessness(members)}."
        )
        yield context.finding(NO_CAPACITY, queue, summary, f"Attach a working {words.group}, or repair one.")
    elif any(group.state not in ("changing", "unknown") for group in usable):
        yield Healthy(queue)
