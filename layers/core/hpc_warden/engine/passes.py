"""The two halves of a pass: `assess` only reads, and `act` makes what the guards let through."""

import time
from collections.abc import Callable

from msgspec import Struct, structs

from hpc_warden.actions.base import BulkAction, Guard, JournalledAction
from hpc_warden.engine import bulk, causes, confirm, execute, guards, owners, pricing, site_checks, staging
from hpc_warden.engine.plan import Plan, make_plan
from hpc_warden.engine.survey import survey
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.changes import Entry
from hpc_warden.model.facts import OWNERS
from hpc_warden.model.memory import Memory
from hpc_warden.model.recall import Recall
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.model.spend import RunRate
from hpc_warden.model.verdicts import Quiet
from hpc_warden.platforms.registry import journalled
from hpc_warden.reading import READ_SECONDS
from hpc_warden.rules import coverage, failed_changes
from hpc_warden.rules.checks import Proposal
from hpc_warden.store import rolls
from hpc_warden.store.records import Past

# Nodes that come and go each leave a record of their tagging. Only repeats and the newest can show a fight.
_MOST_WRITES_REMEMBERED = 1000
# After the read, for the owners and stacks of what the plan names.
_LOOKUP_SECONDS = 30

Approval = Callable[[Proposal], bool]


class Assessment(Struct, frozen=True):
    target: Target
    past: Past
    plan: Plan
    settled: list[Entry]
    """Journal entries whose outcome this read has shown."""
    run_rate: RunRate | None = None

    @property
    def waiting(self) -> list[Entry]:
        return [entry for entry in self.past.journal if entry.change.state == "sent"]


def assess(
    warden: Warden, target: Target, now: float, past: Past | None = None, recall: Recall | None = None
) -> Assessment:
    past = past or warden.store.past(target, now)
    if warden.depth.timed:
        deadline = min(warden.depth.deadline, time.monotonic() + READ_SECONDS + _LOOKUP_SECONDS)
        warden = structs.replace(warden, depth=structs.replace(warden.depth, deadline=deadline))
    if warden.site_rules:
        # They may ask for any tag.
        warden = structs.replace(warden, depth=structs.replace(warden.depth, owners=True))
    # A command reads everything, however lately the stack has.
    snapshot = survey(warden, target, now, past.memory if warden.unattended else None, recall)
    journal = [_settled(warden, entry, snapshot, now) for entry in past.journal]
    settled = [new for old, new in zip(past.journal, journal, strict=True) if new != old]
    past = structs.replace(past, journal=journal)
    plan = _plan(warden, snapshot, past, now)
    guards.guard(warden, plan, past)
    causes.name_our_changes(warden, plan, past)
    if warden.site_rules:
        site_checks.judge(warden.site_rules, plan, past)
    plan.take(coverage.GAPS, coverage.gaps(plan.evidence))
    # Whether our own failures have stopped is only known after acting.
    plan.take(failed_changes.CHECK, ())
    return Assessment(target, past, plan, settled, pricing.price(warden, plan))


def _plan(warden: Warden, snapshot: Snapshot, past: Past, now: float) -> Plan:
    """Owner tags cost a call, so are read only for what a first plan names. If any are found, it plans again."""
    plan = make_plan(snapshot, warden.policy, past, now, timing=warden.unattended)
    read = owners.read_owners(warden, plan, past.memory)
    if snapshot.value(OWNERS):
        plan = make_plan(snapshot, warden.policy, past, now, timing=warden.unattended)
    plan.evidence.memory.owner_tags.update(read)
    return plan


def _settled(warden: Warden, entry: Entry, snapshot: Snapshot, now: float) -> Entry:
    """Another run's write may be yet to go out, and then a failure that this read shows is not its outcome."""
    settled = confirm.settle(entry, snapshot, now)
    may_be_unsent = entry.change.by != warden.caller and now - entry.at < execute.LEASE_SECONDS
    return entry if may_be_unsent and settled.change.state == "failed" and not snapshot.gone else settled


def act(warden: Warden, assessment: Assessment, approved: Approval = lambda _: True) -> Memory:
    """Leaves each change in the plan as it ended, and returns the memory to store."""
    for entry in assessment.settled:
        warden.store.settle(entry)
    ready = [each for each in assessment.plan.proposals if each.change.state == "planned" and approved(each)]
    ended, _ = bulk.write(warden, [(each.action, each.change) for each in ready if isinstance(each.action, BulkAction)])
    for proposal in ready:
        proposal.change = ended.get(proposal.change.id, proposal.change)
    _send_one_by_one(warden, assessment, [each for each in ready if each.change.id not in ended], approved)
    attempted = [each for each in ready if each.change.state not in ("planned", "held")]
    _judge_attempts(assessment, attempted)
    return _with_writes(assessment.plan, attempted)


def _send_one_by_one(warden: Warden, assessment: Assessment, ready: list[Proposal], approved: Approval) -> None:
    if not ready:
        return
    with execute.turn_at(warden, assessment.target) as turn:
        plan_stands = turn.is_ours and not _overtaken(warden, assessment)
        # Approval is asked for again each time, since it ends when someone interrupts `apply`.
        for proposal in filter(approved, ready):
            action, change = proposal.action, proposal.change
            if not (plan_stands and turn.is_ours):
                proposal.change = change.became("held", execute.BUSY)
            elif Guard.ALONE in action.guards and (busy := _being_changed(assessment)):
                proposal.change = change.became("held", f"one change at a time: {busy} is being changed")
            else:
                _send(warden, assessment, proposal)


def _send(warden: Warden, assessment: Assessment, proposal: Proposal) -> None:
    action, change, trial = proposal.action, proposal.change, proposal.trial
    assert isinstance(action, JournalledAction)
    if trial and (reason := staging.claim(warden.store, trial)):
        proposal.change, proposal.staged = change.became("held", reason), True
        return
    proposal.change = execute.send(
        warden, action, change, _entry_details(assessment, proposal), assessment.past.journal
    )
    if trial and proposal.change.state != "sent":
        rolls.withdraw(warden.store, trial)


def _entry_details(assessment: Assessment, proposal: Proposal) -> execute.EntryDetails:
    plan = assessment.plan
    summaries = (plan.findings[id_].summary for id_ in proposal.fixes if id_ in plan.findings)
    owner = plan.evidence.owners.of_id(proposal.change.ids[0], proposal.change.resource)
    why = proposal.why or next(summaries, "")
    return execute.EntryDetails(target=assessment.target, at=plan.evidence.now, owner=owner, why=why)


def _overtaken(warden: Warden, assessment: Assessment) -> bool:
    """Another run has changed the cluster since this one began to read it."""
    known = {entry.id for entry in assessment.past.journal}
    latest = warden.store.past(assessment.target, assessment.plan.evidence.now).journal
    return any(entry.id not in known and not entry.refused for entry in latest)


def _being_changed(assessment: Assessment) -> str:
    alone = (entry for entry in assessment.waiting if Guard.ALONE in journalled(entry).guards)
    return next((entry.change.resource for entry in alone), "")


def _judge_attempts(assessment: Assessment, attempted: list[Proposal]) -> None:
    plan = assessment.plan
    failures = [failed_changes.failure(plan.situation, each) for each in attempted if each.change.reason]
    plan.take(failed_changes.CHECK, failures)
    if plan.snapshot.unread:
        return
    # A write that ended in a server error holds its own retry back for a while, which does not end the failure.
    latest = {entry.change.id: entry for entry in assessment.past.journal}
    unproven = []
    for change in plan.changes:
        last = latest.get(change.id)
        last_failed = last is not None and not last.refused and last.change.state != "applied"
        if change.state == "held" and (last_failed or change.reason == execute.BUSY):
            unproven.append(change.resource)
    plan.take(failed_changes.CHECK, [Quiet(except_on=unproven)])


def _with_writes(plan: Plan, attempted: list[Proposal]) -> Memory:
    memory = plan.evidence.memory
    written = dict(memory.written)
    for change in (each.change for each in attempted if not each.change.reason):
        written[change.id] = (*written.pop(change.id, ()), plan.evidence.now)
    repeats_last = sorted(written.items(), key=lambda item: len(item[1]) > 1)
    return structs.replace(memory, written=dict(repeats_last[-_MOST_WRITES_REMEMBERED:]))
