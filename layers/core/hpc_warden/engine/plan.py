"""Runs the checks over a snapshot. Pure."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct, structs

from hpc_warden.model import WEEK
from hpc_warden.model.changes import Change
from hpc_warden.model.facts import GROUPS, NODES, QUEUES, SOURCES, resources_in
from hpc_warden.model.findings import Finding
from hpc_warden.model.memory import ImageVerdicts, Memory, Occurrence
from hpc_warden.model.snapshot import FactState, Missing, Snapshot
from hpc_warden.model.verdicts import Census, Checked, Existing, Gone, Healthy, Quiet, Subject, Superseded
from hpc_warden.platforms.registry import platform, platforms
from hpc_warden.policy import Policy
from hpc_warden.rules import cost_tags, inventory, job_tallies, jobs, rollout, waits
from hpc_warden.rules.catalogue import SHARED_CHECKS
from hpc_warden.rules.checks import Check, Context, Proposal, Verdicts
from hpc_warden.rules.profile import Advice, Profile
from hpc_warden.rules.situation import Evidence, Situation
from hpc_warden.store.records import Past


class Judgement(Struct):
    """What one check said that may close its findings. An empty one closes none."""

    healthy: dict[str, list[Healthy]] = {}
    superseded: list[Subject] = []
    gone: set[str] = set()
    listings: list[Existing | Checked] = []
    census: Census | None = None
    quiet: Quiet | None = None


class Plan(Struct):
    evidence: Evidence
    findings: dict[str, Finding] = {}
    proposals: list[Proposal] = []
    judgements: dict[str, Judgement] = {}
    """By check."""

    @property
    def snapshot(self) -> Snapshot:
        return self.evidence.snapshot

    @property
    def situation(self) -> Situation:
        return Situation(self.evidence)

    @property
    def changes(self) -> list[Change]:
        return [proposal.change for proposal in self.proposals]

    def take(self, check: str, verdicts: Verdicts) -> None:
        judgement = self.judgements.setdefault(check, Judgement())
        for verdict in verdicts:
            match verdict:
                case Finding():
                    self.findings[verdict.id] = structs.replace(verdict, check=check)
                case Proposal():
                    self.proposals.append(verdict)
                case Healthy():
                    judgement.healthy.setdefault(verdict.subject.name, []).append(verdict)
                case Superseded():
                    judgement.superseded.append(verdict.subject)
                case Gone():
                    judgement.gone.add(verdict.name)
                case Existing() | Checked():
                    judgement.listings.append(verdict)
                case Census():
                    judgement.census = verdict
                case Quiet():
                    judgement.quiet = verdict


def make_plan(snapshot: Snapshot, policy: Policy, past: Past, now: float, *, timing: bool) -> Plan:
    """`timing` says that passes are regular enough to tell how long a transition has lasted."""
    evidence = Evidence(
        snapshot=snapshot,
        policy=policy,
        now=now,
        memory=past.memory,
        occurrences=_occurrences(snapshot, past, now),
    )
    evidence = structs.replace(evidence, memory=_memory(evidence, timing))
    can_judge = evidence.can_be_judged
    if can_judge and not snapshot.target.is_account:
        memory = structs.replace(evidence.memory, images=_image_verdicts(evidence))
        evidence = structs.replace(evidence, memory=memory)
    plan = Plan(evidence)
    for check, profile in _checks(snapshot):
        plan.take(check.id, _run(check, Context(evidence, profile)) if can_judge else ())
    if snapshot.target.is_account:
        plan.take(cost_tags.CHECK, cost_tags.inactive(evidence))
        plan.take(inventory.CHECK, inventory.waste(evidence))
    return plan


def judge_only(evidence: Evidence, advice: Advice) -> list[Finding]:
    """For a cluster that exists only as a file, so has no past and takes other advice."""
    plan = Plan(evidence)
    for check, profile in _checks(evidence.snapshot):
        plan.take(check.id, _run(check, Context(evidence, structs.replace(profile, advice=advice))))
    return list(plan.findings.values())


def _checks(snapshot: Snapshot) -> Iterator[tuple[Check, Profile]]:
    if snapshot.target.is_account:
        for each in platforms().values():
            yield from ((check, each.profile) for check in each.account_checks)
    else:
        own = platform(snapshot.target.platform)
        yield from ((check, own.profile) for check in (*SHARED_CHECKS, *own.checks))


def _run(check: Check, context: Context) -> Verdicts:
    """Of a check that lacked part of its input, only the findings stand."""
    verdicts = []
    try:
        for verdict in check.run(context):
            verdicts.append(verdict)
    except Missing as missing:
        if missing.state is FactState.NOT_APPLICABLE:
            verdicts.append(Checked(()))
    findings = [verdict for verdict in verdicts if isinstance(verdict, Finding)]
    declared = {rule.id for rule in check.rules}
    assert all(finding.rule in declared for finding in findings), f"{check.id} raises a rule that it does not declare"
    return verdicts if context.complete else findings


def _image_verdicts(evidence: Evidence) -> ImageVerdicts:
    profile = platform(evidence.snapshot.target.platform).profile
    if profile.abilities.set_image is None:
        return {}
    with suppress(Missing):
        return rollout.image_verdicts(Context(evidence, profile))
    return evidence.memory.images


def _memory(evidence: Evidence, timing: bool) -> Memory:
    snapshot, old, now = evidence.snapshot, evidence.memory, evidence.now
    since = {}
    if snapshot.lacks(QUEUES, GROUPS):
        since = {key: at for key, at in old.changing_since.items() if not waits.is_timer(key)}
    if timing and not snapshot.target.is_account:
        since |= waits.timers(evidence, platform(snapshot.target.platform).waits)
    phases = [resource.phase for resource in resources_in(snapshot) if resource.in_transition]
    # Those that have been changing longest keep their places, so one that is stuck is soon among them.
    oldest = sorted((old.changing_since.get(phase, now), phase) for phase in phases)
    since |= {phase: at for at, phase in oldest[: waits.MOST_TIMERS]}
    ends = [node.ended_at for node in snapshot.value(NODES) if node.group and node.ended_at]
    written = {id_: tuple(at for at in times if now - at < WEEK) for id_, times in old.written.items()}
    return Memory(
        changing_since=since if timing else {},
        cursors=snapshot.cursors if timing else {},
        bookmarks=snapshot.bookmarks.new if timing else {},
        images=old.images,
        watched_since=old.watched_since or (now if timing else 0),
        node_ended_at=max([old.node_ended_at, *ends]),
        written={id_: times for id_, times in written.items() if times},
    )


def _occurrences(snapshot: Snapshot, past: Past, now: float) -> tuple[Occurrence, ...]:
    """What was just read replaces what was stored, except that a node's death keeps its first recorded time."""
    known = dict(past.occurrences)
    for source in dict.fromkeys(SOURCES.values()):
        for occurrence in snapshot.value(source):
            if occurrence.kind != "bootstrap" or occurrence.id not in known:
                known[occurrence.id] = occurrence
    return job_tallies.condensed([each for each in known.values() if now - each.at <= jobs.WINDOW_SECONDS], now)
