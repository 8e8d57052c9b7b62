"""Condenses a pass into what the report draws. Pure."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from msgspec import json, structs

from hpc_warden import releases
from hpc_warden.actions.base import JournalledAction
from hpc_warden.engine.tag_coverage import tag_coverage
from hpc_warden.model import facts
from hpc_warden.model.changes import Change
from hpc_warden.model.findings import Finding
from hpc_warden.model.snapshot import FactState
from hpc_warden.model.upgrades import Upgrade
from hpc_warden.model.verdicts import Subject
from hpc_warden.platforms.registry import action_of, platform
from hpc_warden.rules import mappings
from hpc_warden.rules.checks import Context
from hpc_warden.rules.situation import Evidence, Situation
from hpc_warden.store.records import GroupView, Overview, QueueView, Software

_MOST_HELD = 50
# Of DynamoDB's 400 KB. The run rate joins it later.
_MOST_BYTES = 250_000
_DRIFT_RULES = mappings.DRIFT.id, mappings.MISSING_QUEUE.id


def overview(
    evidence: Evidence,
    changes: Iterable[Change] = (),
    findings: Collection[Finding] | None = None,
    earlier: Overview | None = None,
) -> Overview:
    """`findings` is None if the checks were not run."""
    snapshot = evidence.snapshot
    cluster = snapshot.value(facts.CLUSTER)
    # A stored row has no room for every node's id.
    held = [change for change in changes if change.state == "held" and isinstance(action_of(change), JournalledAction)]
    coverage = tag_coverage(evidence)
    whole = Overview(
        target=snapshot.target,
        status=cluster.status if cluster else "",
        owner=evidence.owners.of_cluster,
        owners=_other_owners(evidence),
        software=_software(evidence),
        upgrade=None if findings is None or snapshot.target.is_account else _upgrade(evidence, findings, earlier),
        queues=() if snapshot.lacks(facts.QUEUES, facts.GROUPS) else tuple(_queues(evidence, findings or ())),
        groups=tuple(_groups(evidence)),
        taggable=coverage.taggable,
        tagged=coverage.tagged,
        others_tags=coverage.others_tags,
        untagged=coverage.untagged,
        held=tuple(sorted(held, key=lambda change: change.is_about_tags)[:_MOST_HELD]),
        unread=snapshot.unread,
    )
    return _fitted(whole)


def _fitted(whole: Overview) -> Overview:
    """It must fit one row. Queues that are well, and that the policy does not name, are the first to be left out."""
    excess = len(json.encode(whole)) - _MOST_BYTES
    left_out = set()
    for queue in sorted(whole.queues, key=lambda each: (each.is_troubled, bool(each.declared))):
        if excess <= 0:
            break
        excess -= len(json.encode(queue))
        left_out.add(queue.name)
    queues = tuple(queue for queue in whole.queues if queue.name not in left_out)
    return structs.replace(whole, queues=queues, undrawn_queues=len(left_out))


def _other_owners(evidence: Evidence) -> dict[str, str]:
    if evidence.snapshot.lacks(facts.TAGS):
        return {}
    owners = evidence.owners
    # Where a queue and a group share a name, the one that has an owner of its own.
    found = ((name, owners.of(Subject(name), likely)) for name in owners.names for likely in ("queue", "group"))
    return {name: owner for name, owner in found if owner != owners.of_cluster}


def _software(evidence: Evidence) -> Software | None:
    if (release := evidence.snapshot.value(facts.RELEASE)) is None:
        return None
    version = releases.parse(release.version)
    ends = releases.end_of_life(release.product, version, Situation(evidence).declared.versions) if version else None
    return Software(releases.NAMES[release.product], release.version, ends)


def _upgrade(evidence: Evidence, findings: Iterable[Finding], earlier: Overview | None) -> Upgrade:
    own = platform(evidence.snapshot.target.platform)
    if own.upgrade is None or not evidence.can_be_judged:
        software = _software(evidence)
        version = f"{software.product} {software.version}" if software else ""
        return Upgrade(state="unknown", version=version, end_of_life=software.end_of_life if software else None)
    about_versions = sorted((each for each in findings if each.is_about_versions), key=lambda each: each.id)
    context = Context(evidence, own.profile)
    upgrade = own.upgrade(context, about_versions)
    if FactState.NOT_DUE in context.lacked and earlier and earlier.upgrade:
        # A pass that skipped a fact knows less than the last that read it, but bad news does not wait.
        has_fallen_behind = upgrade.state == "behind" and earlier.upgrade.state != "behind"
        has_new_gap = context.lacked != {FactState.NOT_DUE} and earlier.upgrade.state == "current"
        if not (has_fallen_behind or has_new_gap):
            return earlier.upgrade
    faults = [each for each in about_versions if each.severity != "info"]
    is_exempt = upgrade.state == "behind" and bool(faults) and all(each.exempt for each in faults)
    return structs.replace(upgrade, exempt=is_exempt)


def _groups(evidence: Evidence) -> Iterator[GroupView]:
    snapshot = evidence.snapshot
    nodes = Counter(node.group for node in snapshot.value(facts.NODES) if node.alive)
    images = {use.resource: use.image for use in snapshot.value(facts.IMAGE_USES)}
    for group in snapshot.value(facts.GROUPS):
        yield GroupView(group.name, group.home, group.state, nodes[group.id], images.get(group.home or group.name, ""))


def _queues(evidence: Evidence, findings: Iterable[Finding]) -> Iterator[QueueView]:
    """The findings say what has drifted, so that the picture cannot disagree with them."""
    snapshot = evidence.snapshot
    if not snapshot.applies(facts.QUEUES):
        return
    queues, groups = snapshot.value(facts.QUEUES), snapshot.value(facts.GROUPS)
    drifted = {finding.resource for finding in findings if finding.rule in _DRIFT_RULES}
    with_unknown_group = {finding.resource for finding in findings if finding.rule == mappings.UNKNOWN_GROUP.id}
    groups_inside_queues = platform(snapshot.target.platform).profile.abilities.groups_inside_queues
    # Without the cluster's tags, nobody knows which entry of such a policy applies.
    unsure = evidence.policy.matches_on_tags and snapshot.lacks(facts.TAGS)
    declared = {} if unsure else Situation(evidence).declared.queues
    for queue in queues:
        if queue.name not in declared:
            yield QueueView(queue.name, queue.state, queue.groups, None, False)
    for name, patterns in declared.items():
        wanted = mappings.wiring(queues, groups, name, patterns)
        state, live = (wanted.queue.state, wanted.queue.groups) if wanted.queue else (None, ())
        # Where a group cannot exist outside its queue, its absence is plain drift.
        absent = () if groups_inside_queues else wanted.absent
        unmatched = (*absent, *wanted.misses) if name in with_unknown_group else ()
        if wanted.queue or name in drifted:
            yield QueueView(name, state, live, tuple(wanted.names or patterns), name in drifted, unmatched)
