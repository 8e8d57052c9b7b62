"""State, over any `Rows`: the stack's table or the CLI's local file. `layout` says where each row is kept."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from msgspec.structs import replace

from hpc_warden.aws.errors import AWS_ERRORS, Rejected
from hpc_warden.model import DAY, HOUR, Target
from hpc_warden.model.changes import Entry, Hold
from hpc_warden.model.memory import Memory, Occurrence
from hpc_warden.model.recall import Recalled
from hpc_warden.store import pauses, recalled
from hpc_warden.store.layout import (
    HOLDS,
    JOURNAL,
    JOURNAL_DAYS,
    ROLLS,
    SCHEDULES,
    SETTINGS,
    decode,
    encode,
    entry_key,
    hold_key,
    journal_from,
    occurrence_key,
    schedule_key,
    setting_row,
)
from hpc_warden.store.records import FindingRecord, Overview, Past, Pause, Schedule
from hpc_warden.store.rows import CHANGES_LANE, Key, Row, Rows
from hpc_warden.text import digest

__all__ = ["JOURNAL_DAYS", "Store", "decode", "encode"]

T = TypeVar("T")

_MOST_ATTEMPTS = 10


def _placing(entry: Entry) -> dict[str, Any]:
    """When its row expires, and where it waits in the outbox while someone has yet to be told."""
    waiting = {"outbox": CHANGES_LANE, "due": entry.announce_at} if entry.untold else {}
    return {"expires": entry.at + JOURNAL_DAYS * DAY} | waiting


def _changed(target: Target, name: str, old: object, new: object) -> list[Row]:
    return [] if new == old else [Row((target.key, name), encode(new))]


def _schedule_row(schedule: Schedule) -> Row:
    return Row(schedule_key(schedule.target), encode(schedule))


class Store:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    @property
    def rows(self) -> Rows:
        """For the modules beside this one."""
        return self._rows

    def read(self, key: Key, kind: type[T]) -> T | None:
        row = self._rows.get(key)
        return decode(row, kind) if row else None

    def revise(
        self,
        key: Key,
        kind: type[T],
        change: Callable[[T | None], T | None],
        placing: Callable[[T], dict[str, Any]] = lambda _: {},
        in_hand: Row | None = None,
        *,
        seems_new: bool = False,
    ) -> T | None:
        """Changes a row that others write too, starting again if one of them gets in between.

        `change` returns None to leave the row alone. `placing` gives the new row's expiry and outbox.
        `in_hand` is the row as it was just read, which saves reading it for the first try. So does `seems_new`.
        """
        row = in_hand
        for attempt in range(_MOST_ATTEMPTS):
            can_skip_the_read = attempt == 0 and (in_hand is not None or seems_new)
            if not can_skip_the_read:
                row = self._rows.get(key)
            value = change(decode(row, kind) if row else None)
            if value is None:
                return None
            revision = row.revision + 1 if row else 1
            if self._rows.swap(Row(key, encode(value), revision, **placing(value))):
                return value
        raise Rejected(f"row {key} keeps changing")

    def past(self, target: Target, now: float) -> Past:
        past = Past()
        for row in self._rows.query(target.key, journal_from(now - DAY)):
            match row.key[1].partition("#")[0]:
                case "change":
                    past.journal.append(decode(row, Entry))
                case "finding":
                    record = decode(row, FindingRecord)
                    past.findings[record.finding.id] = record
                case "hold":
                    hold = decode(row, Hold)
                    past.holds[hold.subject] = hold
                case "memory":
                    past.memory = decode(row, Memory)
                case "occurrence":
                    occurrence = decode(row, Occurrence)
                    past.occurrences[occurrence.id] = occurrence
                case "overview":
                    past.overview = decode(row, Overview)
                case "passed":
                    past.last_pass = decode(row, Schedule)
                case recalled.NAME:
                    past.recalled = recalled.in_row(row)
        return past

    def remember(self, target: Target, past: Past, memory: Memory) -> None:
        self._rows.write(_changed(target, "memory", past.memory, memory))

    def end_pass(
        self, past: Past, memory: Memory, overview: Overview, schedule: Schedule, to_recall: Recalled | None
    ) -> None:
        """Stores all that a pass leaves for the next one, in one write."""
        target = schedule.target
        rows = [
            *_changed(target, "memory", past.memory, memory),
            *_changed(target, "overview", past.overview, overview),
            Row((target.key, "passed"), encode(schedule)),
            _schedule_row(schedule),
        ]
        if to_recall == past.recalled:
            self._rows.write(rows)
        elif row := to_recall and recalled.row_of(target, to_recall):
            self._rows.write([*rows, row])
        else:
            self._rows.write(rows, [recalled.key_of(target)])

    def ask_for_a_whole_pass(self, schedule: Schedule) -> None:
        self._rows.write([_schedule_row(schedule)], [recalled.key_of(schedule.target)])

    def note(self, target: Target, add: Iterable[Occurrence], drop: Iterable[Occurrence] = ()) -> None:
        self._rows.write(
            [Row(occurrence_key(target, o), encode(o), expires=o.at + DAY) for o in add],
            [occurrence_key(target, occurrence) for occurrence in drop],
        )

    def forget(self, target: Target) -> None:
        """Its journal stays, and its closed findings expire once they have been told."""
        own = [(target.key, name) for name in ("memory", "overview", "passed", recalled.NAME)]
        # Its account's next pass then looks again at what is watched, in case it comes back.
        account = recalled.key_of(Target.of_account(target.account))
        self._rows.write(delete=[*own, schedule_key(target), account])

    def journal(self, entry: Entry, replacing: Sequence[Entry] = ()) -> None:
        row = Row(entry_key(entry), encode(entry), **_placing(entry))
        self._rows.write([row], [entry_key(old) for old in replacing])

    def settle(self, entry: Entry) -> None:
        """Records how a change ended, unless another run has, perhaps from a later read."""

        def if_still_sent(stored: Entry | None) -> Entry | None:
            return replace(stored, change=entry.change) if stored and stored.change.state == "sent" else None

        self.revise(entry_key(entry), Entry, if_still_sent, _placing)

    def mark_accepted(self, entry: Entry) -> None:
        self.revise(entry_key(entry), Entry, lambda stored: stored and replace(stored, accepted=True), _placing)

    def mark_told(self, entry: Entry, untold: Collection[str], in_hand: Row) -> None:
        def mark(stored: Entry | None) -> Entry | None:
            # One that was refused meanwhile is owed to nobody.
            return replace(stored, untold=tuple(untold), routed=True) if stored and stored.untold else None

        self.revise(entry_key(entry), Entry, mark, _placing, in_hand)

    def journal_of(self, target: Target) -> list[Entry]:
        """All of it, where `past` has the last day's."""
        return [decode(row, Entry) for row in self._rows.prefixed(target.key, JOURNAL)]

    def history(self) -> list[Entry]:
        entries = (decode(row, Entry) for row in self._rows.scan(JOURNAL))
        return sorted(entries, key=lambda entry: entry.at)

    def hold(self, target: Target, hold: Hold) -> None:
        """Also writes a copy to the rolls' partition, so that a roll in any other cluster sees it at once."""
        keys = hold_key(target, hold.subject), (ROLLS, f"{HOLDS}{digest(target.key, hold.subject)}")
        self._rows.write([Row(key, encode(hold)) for key in keys])

    def hold_on(self, target: Target, subject: str) -> Hold | None:
        return self.read(hold_key(target, subject), Hold)

    def release(self, entry_id: str, partitions: Iterable[str]) -> None:
        """Ends the holds that the undo of an entry left in these targets' partitions, and their copies."""
        rows = (row for each in sorted({*partitions, ROLLS}) for row in self._rows.prefixed(each, HOLDS))
        self._rows.write(delete=[row.key for row in rows if decode(row, Hold).entry == entry_id])

    def watched_in(self, account: str) -> list[Target]:
        return [decode(row, Schedule).target for row in self._rows.prefixed(SCHEDULES, f"target#{account}/")]

    def schedules(self) -> list[Schedule]:
        return [decode(row, Schedule) for row in self._rows.query(SCHEDULES)]

    def schedule(self, target: Target) -> Schedule | None:
        return self.read(schedule_key(target), Schedule)

    def set_schedules(self, schedules: Iterable[Schedule]) -> None:
        self._rows.write([_schedule_row(schedule) for schedule in schedules])

    def setting(self, name: str, kind: type[T]) -> T | None:
        return self.read((SETTINGS, name), kind)

    def format_of(self, name: str) -> int | None:
        """Tells which release last wrote a setting."""
        row = self._rows.get((SETTINGS, name))
        return row.format if row else None

    def set(self, name: str, value: object) -> None:
        if value is None:
            self._rows.write(delete=[(SETTINGS, name)])
        else:
            self._rows.write([setting_row(name, value)])

    def pauses(self, now: float) -> list[Pause]:
        """Those in force, from one read. `pauses.pause_on` says which of them holds a target."""
        stored = (decode(row, Pause) for row in self._rows.prefixed(SETTINGS, pauses.PREFIX))
        in_force = (pause for pause in stored if pause.until is None or now < pause.until)
        return sorted(in_force, key=lambda pause: (pause.cluster, pause.platform, pause.account))

    def spent(self, now: float) -> int:
        """Changes made in the last hour, across the estate."""
        return sum(now - at < HOUR for at in (self.setting("budget", dict[str, float]) or {}).values())

    def spend(self, entry: Entry, limit: int) -> bool:
        def take(spent: dict[str, float] | None) -> dict[str, float] | None:
            recent = {id_: at for id_, at in (spent or {}).items() if entry.at - at < HOUR and id_ != entry.id}
            return recent | {entry.id: entry.at} if len(recent) < limit else None

        return self.revise((SETTINGS, "budget"), dict[str, float], take) is not None

    def refund(self, entry: Entry) -> None:
        def give(spent: dict[str, float] | None) -> dict[str, float]:
            return {id_: at for id_, at in (spent or {}).items() if id_ != entry.id}

        self.revise((SETTINGS, "budget"), dict[str, float], give)

    @contextmanager
    def lease(self, name: str, now: float, seconds: float) -> Iterator[float | None]:
        """A lock that expires. The caller that gets it is given the time of its expiry, and any other None."""
        key, ours = (SETTINGS, name), now + seconds

        def take(end: float | None) -> float | None:
            # It is already ours if the reply to an earlier attempt was lost.
            return ours if end is None or end <= now or end == ours else None

        def expiry(_: float) -> dict[str, Any]:
            return {"expires": ours + DAY}

        taken = self.revise(key, float, take, expiry)
        try:
            yield taken
        finally:
            # If this fails, the lease runs out by itself.
            with suppress(*AWS_ERRORS):
                if taken:
                    self.revise(key, float, lambda end: 0.0 if end == ours else None, expiry)
