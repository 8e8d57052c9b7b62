"""A quiet pass goes by what was read within the hour, and may only confirm that nothing has changed.

Statuses, nodes, logs and whatever else shows a failure are read in every pass. Readers `recall` the rest.
"""

import time

import msgspec
from msgspec import structs

from hpc_warden.aws.errors import OutOfTime
from hpc_warden.engine.lifecycle import Lifecycle
from hpc_warden.engine.passes import Assessment, assess
from hpc_warden.engine.staging import hold_back_in_a_pass
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.recall import Recall, Recalled
from hpc_warden.store.records import Past
from hpc_warden.text import digest

# A little under an hour, so that the pass which comes on the hour reads everything.
_RECALLED_SECONDS = 3600 - 90
# One change or event suggests another, and reads lag, so the passes of the next quarter of an hour read everything.
_CALM_SECONDS = 15 * 60 - 90
# It leaves time for a whole read after it.
_QUIET_READ_SECONDS = 60
# A target that takes longer to read has no quiet passes, since some of its facts get only a share of that time.
_QUICK_SECONDS = 15


def assess_with_recall(warden: Warden, target: Target, past: Past, now: float, *, routine: bool) -> Assessment:
    """If recalled values lead to a write, or to any news, it is all read again before anything comes of it."""
    stored = past.recalled
    if routine and stored and _may_be_used(warden, stored, now):
        depth = structs.replace(warden.depth, deadline=time.monotonic() + _QUIET_READ_SECONDS)
        assessment = _assess(structs.replace(warden, depth=depth), target, past, now, Recall(stored.values))
        was_in_time = not any(str(OutOfTime()) in reason for reason in assessment.plan.snapshot.unread.values())
        if was_in_time and not (_was_recalled(assessment) and changes_anything(assessment)):
            return assessment
    began = time.monotonic()
    assessment = _assess(warden, target, past, now, Recall())
    if time.monotonic() - began > _QUICK_SECONDS:
        assessment.plan.snapshot.recall = None
    return assessment


def _may_be_used(warden: Warden, stored: Recalled, now: float) -> bool:
    is_recent, is_calm = 0 <= now - stored.read_at < _RECALLED_SECONDS, now - stored.calm_since > _CALM_SECONDS
    return is_recent and is_calm and stored.policy == _policy(warden)


def _assess(warden: Warden, target: Target, past: Past, now: float, recall: Recall) -> Assessment:
    assessment = assess(warden, target, now, past, recall)
    hold_back_in_a_pass(warden, assessment.plan, assessment.past)
    return assessment


def _was_recalled(assessment: Assessment) -> bool:
    recall = assessment.plan.snapshot.recall
    return recall is not None and recall.was_used


def is_as_recalled(assessment: Assessment) -> bool:
    """The pass reused every cached value unchanged, so rows that were derived from them need no rewriting."""
    recall = assessment.plan.snapshot.recall
    return recall is not None and recall.is_unchanged


def changes_anything(assessment: Assessment) -> bool:
    plan, past = assessment.plan, assessment.past
    would_write = any(change.state == "planned" for change in plan.changes)
    if would_write or assessment.settled or plan.evidence.memory.images != past.memory.images:
        return True
    lifecycle = Lifecycle(plan)
    for id_ in {*plan.findings, *past.findings}:
        old = past.findings.get(id_)
        new = lifecycle.as_read(old, id_)
        if new and (old is None or (new.edition, new.closed_at) != (old.edition, old.closed_at)):
            return True
    return False


def to_recall(warden: Warden, assessment: Assessment, *, routine: bool) -> Recalled | None:
    """The values that the next pass may reuse. None if this one changed something, so that the next reads afresh."""
    recall, stored = assessment.plan.snapshot.recall, assessment.past.recalled
    if recall is None or not recall.kept or changes_anything(assessment):
        return None
    now = assessment.plan.evidence.now
    read_at = stored.read_at if stored and recall.was_used else now
    return Recalled(read_at, stored.calm_since if stored and routine else now, _policy(warden), recall.kept)


def _policy(warden: Warden) -> str:
    return digest(msgspec.json.encode(warden.policy, order="deterministic"), *warden.duties)
