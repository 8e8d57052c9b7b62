"""The deployed pass: when it runs, and what it leaves in the store."""

from collections import Counter

from msgspec import Struct, structs

from hpc_warden.engine import cluster_images, confirm, execute, quiet, recording
from hpc_warden.engine.lifecycle import is_fresh
from hpc_warden.engine.overview import overview
from hpc_warden.engine.passes import Assessment, act
from hpc_warden.engine.sweep import OVERDUE_SECONDS
from hpc_warden.engine.warden import Warden
from hpc_warden.engine.work import Work, WorkQueue
from hpc_warden.model import DAY, HOUR, Target
from hpc_warden.model.changes import Change, Entry
from hpc_warden.model.facts import MEMBERS, ORGANIZATION, resources_in
from hpc_warden.model.inventory import is_of_inventory
from hpc_warden.store import periods, rolls
from hpc_warden.store.records import FindingRecord, Past, Schedule

GAP_SECONDS = 30
_SOON_SECONDS = 60


class Outcome(Struct, frozen=True):
    changes: tuple[Change, ...] = ()
    """Those that this pass attempted, or learned the end of."""
    news: bool = False
    """Someone is owed a message now."""


def reconcile(warden: Warden, queue: WorkQueue, work: Work, interval: float, now: float) -> Outcome:
    store, target = warden.store, work.target
    if not warden.manages(target):
        _retire(warden, target, now)
        return Outcome()
    past = store.past(target, now)
    if not _is_its_time(warden, work, past, now):
        return Outcome()

    assessment = quiet.assess_with_recall(warden, target, past, now, routine=work.routine)
    to_recall = quiet.to_recall(warden, assessment, routine=work.routine)
    plan = assessment.plan
    # Before the memory, whose cursors move past these.
    _note_occurrences(warden, assessment)
    planned = [proposal for proposal in plan.proposals if proposal.change.state == "planned"]
    memory = act(warden, assessment)
    attempted = [proposal.change for proposal in planned if proposal.change.state != "held"]
    records, news = recording.record_findings(warden, assessment)
    news = news or any(entry.untold for entry in assessment.settled)
    outcome = Outcome((*(entry.change for entry in assessment.settled), *attempted), news)
    waiting = [*_settle_older_changes(warden, assessment), *assessment.waiting]
    if plan.snapshot.gone:
        _forget(warden, target, now)
        return outcome
    if warden.policy.approves_images or not quiet.is_as_recalled(assessment):
        cluster_images.publish(warden, plan, assessment.past)
    if target.is_account:
        _watch_members(warden, queue, assessment)
    summary = overview(plan.evidence, plan.changes, plan.findings.values(), assessment.past.overview)
    summary = structs.replace(summary, run_rate=assessment.run_rate)
    is_unsettled = _unsettled(assessment, attempted)
    last = past.last_pass or Schedule(target, now)
    if now - last.due_at > OVERDUE_SECONDS:
        periods.record_lapse(store, periods.Lapse(target, last.passed_at, now))
    schedule = _next_schedule(assessment, work, last, records, _SOON_SECONDS if is_unsettled else interval)
    schedule = structs.replace(schedule, waiting_since=min((entry.at for entry in waiting), default=0))
    store.end_pass(assessment.past, memory, summary, schedule, None if is_unsettled else to_recall)
    return outcome


def _settle_older_changes(warden: Warden, assessment: Assessment) -> list[Entry]:
    """A pass has a day of the journal, which is too little after a day without a read. Returns those still `sent`."""
    snapshot, now = assessment.plan.snapshot, assessment.plan.evidence.now
    if not _may_have_older_changes(assessment.past, now):
        return []
    journal = warden.store.journal_of(assessment.target)
    sent = (entry for entry in journal if entry.change.state == "sent" and entry.at < now - DAY)
    older = [confirm.settle(entry, snapshot, now) for entry in sent]
    for entry in older:
        if entry.change.state != "sent":
            warden.store.settle(entry)
    return [entry for entry in older if entry.change.state == "sent"]


def _may_have_older_changes(past: Past, now: float) -> bool:
    if (last := past.last_pass) is None:
        # One that left the policy and has returned still has the findings that were closed then.
        return bool(past.findings)
    # The hour is for a command's change, which is dated when the command began to read.
    return now - (last.waiting_since or last.passed_at) >= DAY - HOUR


def _next_schedule(
    assessment: Assessment, work: Work, last: Schedule, records: list[FindingRecord], wait: float
) -> Schedule:
    snapshot, now = assessment.plan.snapshot, assessment.plan.evidence.now
    still_open = (record.finding for record in records if not record.closed_at)
    severities = Counter(finding.severity for finding in still_open if not finding.exempt)
    return Schedule(
        target=work.target,
        # The sweep ticks once a minute, so a pass is due half a tick early to be caught by the right one.
        due_at=now + wait - GAP_SECONDS,
        passed_at=now,
        critical=severities["critical"],
        warning=severities["warning"],
        unread=any(not is_of_inventory(section) for section in snapshot.unread),
        hides_rolls=cluster_images.hides_rolls(snapshot),
        swept_at=work.asked_at if work.routine else last.swept_at,
        watched_since=last.watched_since or now,
    )


def _is_its_time(warden: Warden, work: Work, past: Past, now: float) -> bool:
    """A request that comes too soon after a pass is left to the next sweep."""
    store = warden.store
    if (last := past.last_pass) is None:
        # So that a pass that dies is tried again by the sweep.
        if store.schedule(work.target) is None:
            store.set_schedules([Schedule(work.target, now)])
        return True
    # Only a pass that read everything answers an event.
    answered_at = past.recalled.read_at if past.recalled and not work.routine else last.passed_at
    if answered_at > work.asked_at:
        return False
    too_soon = now - last.passed_at < GAP_SECONDS
    if too_soon and not work.routine:
        store.ask_for_a_whole_pass(structs.replace(last, due_at=min(last.due_at, now)))
    return not too_soon


def _note_occurrences(warden: Warden, assessment: Assessment) -> None:
    stored = assessment.past.occurrences
    current = {occurrence.id: occurrence for occurrence in assessment.plan.evidence.occurrences}
    new = [occurrence for id_, occurrence in current.items() if stored.get(id_) != occurrence]
    expired = [occurrence for id_, occurrence in stored.items() if id_ not in current]
    warden.store.note(assessment.target, new, expired)


def _unsettled(assessment: Assessment, attempted: list[Change]) -> bool:
    """Whether something is still changing, so that the next pass should come within a minute."""
    plan, now = assessment.plan, assessment.plan.evidence.now
    resources = resources_in(plan.snapshot)
    changing = any(each.in_transition or now - (each.modified_at or 0) < _SOON_SECONDS for each in resources)
    in_doubt = any(is_fresh(record, now) for record in assessment.past.findings.values())
    just_applied = any(change.state == "applied" for change in attempted)
    gave_way = any(change.reason == execute.BUSY for change in plan.changes)
    return bool(assessment.waiting) or changing or in_doubt or just_applied or gave_way


def _watch_members(warden: Warden, queue: WorkQueue, assessment: Assessment) -> None:
    """Starts watching what an account's pass has found."""
    store, snapshot, now = warden.store, assessment.plan.snapshot, assessment.plan.evidence.now
    if quiet.is_as_recalled(assessment):
        return
    if snapshot.target.account == warden.access.account and warden.policy.units and not snapshot.lacks(ORGANIZATION):
        store.set("accounts", [member.account for member in snapshot.value(ORGANIZATION)])
    if members := snapshot.value(MEMBERS):
        if snapshot.value(ORGANIZATION):
            known = {schedule.target for schedule in store.schedules()}
        else:
            known = set(store.watched_in(snapshot.target.account))
        new = [member for member in members if member not in known]
        store.set_schedules(Schedule(member, now) for member in new)
        queue.send(new, now)


def _retire(warden: Warden, target: Target, now: float) -> None:
    """For a target that the policy no longer covers."""
    # Until the organisation has been listed, its accounts only seem to have left.
    if warden.policy.units and warden.store.setting("accounts", list[str]) is None:
        return
    recording.close_all(warden, target, now)
    _forget(warden, target, now)


def _forget(warden: Warden, target: Target, now: float) -> None:
    rolls.forget(warden.store, target, now)
    warden.store.forget(target)
