"""Findings that have ended, in one partition by the time of their ending."""

from collections.abc import Iterable

from msgspec import structs

from hpc_warden.model import DAY
from hpc_warden.model.findings import Details
from hpc_warden.store import JOURNAL_DAYS, Store, decode, encode
from hpc_warden.store.records import Ended, FindingRecord
from hpc_warden.store.rows import Key, Row

_PARTITION = "ended"
_MOST_NAMES = 20
# The notifier runs every minute.
_USUAL_DELAY_SECONDS = 120


def was_a_blip(record: FindingRecord) -> bool:
    """It had to last before it was announced, and ended before that time was up, or about then."""
    wait, has_history = record.finding.announce_after, record.missed is not None or record.flapping is not None
    if not wait or not record.closed_at or has_history or record.lasted:
        return False
    # A message about an outage also names those that have not lasted that long yet. And whoever was still waiting for
    # the end of an earlier failure is told of this one's.
    was_told = any(
        told.incident and told.at >= record.opened_at + (0 if told.form == "outage" or not told.open else wait)
        for told in record.told.values()
    )
    return not was_told and record.closed_at - record.opened_at <= wait + _USUAL_DELAY_SECONDS


def _ended(record: FindingRecord) -> Ended | None:
    finding = record.finding
    if not (record.closed_at and record.ending) or finding.severity == "info" or was_a_blip(record):
        return None
    nodes, jobs = finding.details.nodes[:_MOST_NAMES], finding.details.jobs[:_MOST_NAMES]
    return Ended(
        finding=structs.replace(finding, details=Details(nodes, jobs, finding.size - len(nodes) - len(jobs))),
        opened_at=record.since,
        closed_at=record.closed_at,
        ending=record.ending,
        spells=record.flapping.spells if record.flapping else 1,
    )


def _since(at: float) -> str:
    return f"ended#{max(at, 0):014.3f}"


def key_of(closed: FindingRecord) -> Key:
    return _PARTITION, f"{_since(closed.closed_at or 0)}#{closed.finding.id}"


def rows_for(record: FindingRecord) -> list[Row]:
    ended = _ended(record)
    return [Row(key_of(record), encode(ended), expires=ended.closed_at + JOURNAL_DAYS * DAY)] if ended else []


def since(store: Store, at: float, records: Iterable[FindingRecord]) -> list[Ended]:
    """Newest first. `records` add what the first release closed, and show which of the rest have opened again."""
    found = {}
    for row in store.rows.query(_PARTITION, _since(at)):
        stored = decode(row, Ended)
        found[stored.finding.id, stored.opened_at] = stored
    for record in records:
        if not record.closed_at:
            found.pop((record.finding.id, record.since), None)
        elif record.closed_at >= at and (ended := _ended(record)):
            found[record.finding.id, record.since] = ended
    return sorted(found.values(), key=lambda ended: (-ended.closed_at, ended.finding.rank))
