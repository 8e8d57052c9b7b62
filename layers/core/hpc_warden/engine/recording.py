"""Stores what a pass makes of each finding's record, with the rows that are kept beside it."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from msgspec import structs

from hpc_warden.engine.lifecycle import Lifecycle
from hpc_warden.engine.passes import Assessment
from hpc_warden.engine.warden import Warden
from hpc_warden.model import HOUR, Target
from hpc_warden.model.facts import CLUSTER
from hpc_warden.notify import notices
from hpc_warden.report import standings
from hpc_warden.store import ended, groups, periods
from hpc_warden.store.layout import finding_key
from hpc_warden.store.records import FindingRecord
from hpc_warden.store.rows import Row

Records = dict[str, FindingRecord]
Advance = Callable[[str, FindingRecord | None], FindingRecord | None]

# An account's pass asks for those of its clusters at once.
_FIRST_PASSES_SECONDS = 120


def record_findings(warden: Warden, assessment: Assessment) -> tuple[list[FindingRecord], bool]:
    """Returns every record as it now stands, and whether someone is owed a message now."""
    plan, known = assessment.plan, assessment.past.findings
    lifecycle = Lifecycle(plan, is_first_pass=_is_first_sight(warden, assessment))
    # Failures first, in case the pass is cut short.
    ids = dict.fromkeys([*sorted(plan.findings, key=lambda id_: plan.findings[id_].rank), *known])
    changed = _store(warden, assessment.target, known, ids, lambda id_, record: lifecycle.advance(record, id_))
    hours = warden.policy.notifications.remind_after_hours
    owed = (notice for record in changed.values() for notice in notices.owed_to_people(record, hours))
    return list((known | changed).values()), any(notice.due <= plan.evidence.now for notice in owed)


def _is_first_sight(warden: Warden, assessment: Assessment) -> bool:
    """Whether what this pass finds may have been there for long. In a cluster that has just been made, it is news."""
    plan, past, now = assessment.plan, assessment.past, assessment.plan.evidence.now
    if since := past.memory.watched_since:
        # The first passes may have left parts unread, which this one is the first to see.
        had_gaps = past.overview is not None and bool(past.overview.unread)
        return had_gaps and now - since < HOUR
    cluster = plan.snapshot.value(CLUSTER)
    is_old = cluster is not None and cluster.created_at is not None and now - cluster.created_at > HOUR
    has_a_failure = any(finding.urgent for finding in plan.findings.values())
    if past.overview or is_old or assessment.target.is_account or not has_a_failure:
        return True
    # A young cluster's failure is news, unless its whole account has only just come to be watched.
    account = warden.store.past(Target.of_account(assessment.target.account), now).memory
    return not account.watched_since or now - account.watched_since < _FIRST_PASSES_SECONDS


def close_all(warden: Warden, target: Target, now: float) -> None:
    """For a target that is no longer watched."""

    def close(_id: str, record: FindingRecord | None) -> FindingRecord | None:
        return structs.replace(record, closed_at=now, ending="unchecked") if record and not record.closed_at else None

    known = warden.store.past(target, now).findings
    _store(warden, target, known, known, close)


def _store(warden: Warden, target: Target, known: Records, ids: Iterable[str], advance: Advance) -> Records:
    """Returns the records that changed."""
    store = warden.store
    expected = {id_: new for id_ in ids if (new := advance(id_, known.get(id_)))}
    # First, so that a crash loses none of them. Their readers go by the record, where the two disagree.
    store.rows.write([row for id_, new in expected.items() for row in _beside(target, known.get(id_), new)])
    placing = partial(notices.placing, remind_hours=warden.policy.notifications.remind_after_hours)
    changed = {}
    for id_ in expected:
        key = finding_key(target, id_)
        if record := store.revise(key, FindingRecord, partial(advance, id_), placing, seems_new=id_ not in known):
            changed[id_] = record
    went_on = [known[id_] for id_, new in changed.items() if new.flapping and known[id_].closed_at]
    # A blip that the notifier has told of meanwhile is an incident after all.
    told = [new for id_, new in changed.items() if ended.was_a_blip(expected[id_])]
    store.rows.write([row for new in told for row in ended.rows_for(new)], list(map(ended.key_of, went_on)))
    return changed


def _beside(target: Target, old: FindingRecord | None, new: FindingRecord) -> list[Row]:
    former = [periods.former_row(old.finding, time.time())] if old and _leaves_no_other_trace(old, new) else []
    if old and (old.group, old.closed_at) == (new.group, new.closed_at):
        return former
    return [*former, *groups.rows_for(new, finding_key(target, new.finding.id)), *ended.rows_for(new)]


def _leaves_no_other_trace(old: FindingRecord, new: FindingRecord) -> bool:
    """It bore on its cluster's standing in a way that neither its record nor an ended row will show."""
    before = standings.status(old.finding)
    if old.closed_at or before in ("info", "exempt"):
        return False
    return old.finding.severity == "info" if new.closed_at else standings.status(new.finding) != before
