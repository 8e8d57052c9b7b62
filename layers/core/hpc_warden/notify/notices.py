"""What a destination is owed follows from comparing a finding's record with what it was last told. Pure."""

from typing import Any, Literal

from msgspec import Struct

from hpc_warden.model import DAY
from hpc_warden.model.findings import CHAT, EMAIL, EVENTS, is_above
from hpc_warden.store.ended import was_a_blip
from hpc_warden.store.records import FindingRecord
from hpc_warden.store.rows import DRIFT_LANE, FAILURES_LANE

# A finding that comes back within this long is flapping.
FLAPPING_SECONDS = 6 * 3600
_LEAST_CALM_SECONDS = 30 * 60
_KEEP_CLOSED_DAYS = 7
# For a destination that never comes back, such as an address that nobody confirms.
_KEEP_UNTOLD_DAYS = 30
# How long a `changed` message waits after the last message, by how many there have been in a row.
_UPDATE_GAPS = 0, 0, 15 * 60, 30 * 60, 3600, 2 * 3600, 4 * 3600

Kind = Literal["opened", "changed", "reminder", "closed"]


class Notice(Struct, frozen=True):
    kind: Kind
    due: float
    late: bool = False
    """It tells of a failure that began and ended without this destination hearing of it."""


def has_come(due: float, now: float) -> bool:
    # The outbox's index holds whole seconds.
    return int(due) <= now


def people_of(record: FindingRecord) -> list[str]:
    """Every destination but events. One that heard of a failure hears of its end, whoever owns it by then."""
    return [each for each in dict.fromkeys([EMAIL, CHAT, *record.routes, *record.told]) if each != EVENTS]


def owed(record: FindingRecord, destination: str, remind_hours: int) -> Notice | None:
    if destination == EVENTS:
        return _event(record)
    if record.closed_at:
        return _closing(record, destination, record.closed_at)
    if record.finding.exempt and believes_open(record, destination) and is_pager(record, destination):
        return Notice("closed", record.ended_at)
    if not concerns(record, destination):
        return None
    return _news(record, destination) or _reminder(record, destination, remind_hours)


def owed_to_people(record: FindingRecord, remind_hours: int) -> list[Notice]:
    return [notice for destination in people_of(record) if (notice := owed(record, destination, remind_hours))]


def concerns(record: FindingRecord, destination: str) -> bool:
    is_for_people = record.finding.urgent and not record.finding.exempt
    return is_for_people and (destination in record.routes or (destination in (EMAIL, CHAT) and not record.muted))


def believes_open(record: FindingRecord, destination: str) -> bool:
    return destination in record.told and record.told[destination].open


def is_pager(record: FindingRecord, destination: str) -> bool:
    return record.routes.get(destination, destination in record.told and record.told[destination].pager)


def _is_behind(record: FindingRecord, destination: str, *, but_for: int = 0) -> bool:
    return destination not in record.told or record.told[destination].edition < record.edition - but_for


def _event(record: FindingRecord) -> Notice | None:
    """Every transition of every finding."""
    if _is_behind(record, EVENTS):
        if believes_open(record, EVENTS):
            return Notice("changed", max(record.opened_at, record.news_at))
        return Notice("opened", record.spell_began_at)
    return Notice("closed", record.closed_at) if record.closed_at and believes_open(record, EVENTS) else None


def _news(record: FindingRecord, destination: str) -> Notice | None:
    has_lasted_at = record.spell_began_at + record.finding.announce_after
    if not believes_open(record, destination):
        return Notice("opened", has_lasted_at)
    if not _is_behind(record, destination, but_for=record.stale_editions):
        return None
    told = record.told[destination]
    gap = (
        0
        if is_above(record.finding.severity, told.severity)
        else _UPDATE_GAPS[min(told.updates, len(_UPDATE_GAPS) - 1)]
    )
    return Notice("changed", max(has_lasted_at, record.news_at, told.at + gap))


def _reminder(record: FindingRecord, destination: str, remind_hours: int) -> Notice | None:
    finding, ack = record.finding, record.ack
    interval = remind_hours * 3600 if finding.remind_after is None else finding.remind_after
    if finding.nature == "event" or not interval:
        return None
    due = record.told[destination].at + interval
    # A finding that sets its own interval is repeating a notice that a change waits for.
    if ack is None or finding.remind_after:
        return Notice("reminder", due)
    return None if ack.until is None else Notice("reminder", max(due, ack.until))


def _closing(record: FindingRecord, destination: str, closed_at: float) -> Notice | None:
    due = closed_at + (calm_needed(record) if record.ending in ("recovered", "subsided") else 0)
    is_superseded, has_heard = record.ending == "superseded", believes_open(record, destination)
    # People need not hear that one failure gave way to another, or that an event is past. A page would stay open.
    is_silent = is_superseded or record.finding.nature == "event"
    if has_heard and (not is_silent or is_pager(record, destination)):
        return Notice("closed", due)
    missed_it = _is_behind(record, destination) and concerns(record, destination) and not was_a_blip(record)
    return Notice("closed", due, late=True) if missed_it and not is_superseded else None


def calm_needed(record: FindingRecord) -> float:
    """One that flaps is only called over once it has stayed away for longer than it has before."""
    if not record.flapping:
        return 0
    return min(max(1.5 * record.flapping.longest_calm, _LEAST_CALM_SECONDS), FLAPPING_SECONDS)


def unreached(record: FindingRecord) -> list[str]:
    """Those of the email topic and the finding's routes that have not had it as it now stands."""
    return [each for each in (EMAIL, *record.routes) if not believes_open(record, each) or _news(record, each)]


def last_told(record: FindingRecord) -> float | None:
    """When it had reached them all. None if it has not."""
    if record.closed_at or unreached(record):
        return None
    return max(record.told[each].at for each in (EMAIL, *record.routes))


def went_untold(record: FindingRecord) -> bool:
    return any(notice.late for notice in owed_to_people(record, remind_hours=0))


def placing(record: FindingRecord, remind_hours: int) -> dict[str, Any]:
    """Where the record's row waits: in the outbox while anything is owed, else for its expiry once it is closed."""
    to_people = owed_to_people(record, remind_hours)
    notices = [*to_people, *filter(None, [_event(record)])]
    if notices:
        place = {"outbox": FAILURES_LANE if to_people else DRIFT_LANE, "due": min(notice.due for notice in notices)}
        return place | ({"expires": record.closed_at + _KEEP_UNTOLD_DAYS * DAY} if record.closed_at else {})
    return {"expires": record.closed_at + _KEEP_CLOSED_DAYS * DAY} if record.closed_at else {}
