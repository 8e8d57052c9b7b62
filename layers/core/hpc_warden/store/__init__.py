"""State, over any `Rows`: the stack's table or the CLI's local file.

A target's rows share a partition, and their sort keys put the journal first, so that one query from "a day ago" on
returns all that a pass needs. Schedules share another partition, and estate-wide settings a third.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from hpc_warden.aws.errors import AWS_ERRORS, Rejected
from hpc_warden.model import Target
from hpc_warden.model.changes import Entry, Hold
from hpc_warden.model.memory import Memory, Occurrence
from hpc_warden.model.recall import Recalled
from hpc_warden.store import format_1, pauses, recalled
from hpc_warden.store.records import FindingRecord, Overview, Past, Pause, Schedule
from hpc_warden.store.rows import CHANGES_LANE, Key, Row, Rows
from hpc_warden.text import digest

T = TypeVar("T")

DAY = 86400
WEEK = 7 * DAY
JOURNAL_DAYS = 400
ROLLS = "rolls"
_SCHEDULE, _CONTROL = "schedule", "control"


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def decode(row: Row, kind: type[T]) -> T:
    value = msgspec.json.decode(row.body, type=kind)
    return cast(T, format_1.cleaned(value)) if row.format == 1 else value


def journal_from(at: float) -> str:
    """The sort key at which the journal reaches that time. A target's other rows all come after it."""
    return f"change#{max(at, 0):014.3f}"


def _entry_key(entry: Entry) -> Key:
    return entry.target.key, f"{journal_from(entry.at)}#{entry.id}"


def _kept(entry: Entry) -> dict[str, Any]:
    waiting = {"outbox": CHANGES_LANE, "due": entry.announce_at} if entry.untold else {}
    return {"expires": entry.at + JOURNAL_DAYS * DAY} | waiting


def _occurrence_key(target: Target, occurrence: Occurrence) -> Key:
    return target.key, f"occurrence#{digest(occurrence.id)}"


def _hold_key(target: Target, subject: str) -> Key:
    return target.key, f"hold#{digest(subject)}"


def _schedule_key(target: Target) -> Key:
    return _SCHEDULE, f"target#{target.key}"


def finding_key(target: Target, finding_id: str) -> Key:
    return target.key, f"finding#{finding_id}"


def setting_row(name: str, value: object) -> Row:
    return Row((_CONTROL, name), encode(value))


def _changed(target: Target, name: str, old: object, new: object) -> list[Row]:
    return [] if new == old else [Row((target.key, name), encode(new))]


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
        for attempt in range(10):
            row = in_hand if (in_hand or seems_new) and not attempt else self._rows.get(key)
            if (value := change(decode(row, kind) if row else None)) is None:
                return None
            if self._rows.swap(Row(key, encode(value), row.revision + 1 if row else 1, **placing(value))):
                return value
        raise Rejected(f"row {key} keeps changing")

    def _all(self, prefix: str, kind: type[T]) -> Iterator[T]:
        return (decode(row, kind) for row in self._rows.scan(prefix))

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
        """In one write."""
        target = schedule.target
        rows = [
            *_changed(target, "memory", past.memory, memory),
            *_changed(target, "overview", past.overview, overview),
            Row((target.key, "passed"), encode(schedule)),
            Row(_schedule_key(target), encode(schedule)),
        ]
        if to_recall == past.recalled:
            self._rows.write(rows)
        elif row := to_recall and recalled.row_of(target, to_recall):
            self._rows.write([*rows, row])
        else:
            self._rows.write(rows, [recalled.key_of(target)])

    def ask_for_a_whole_pass(self, schedule: Schedule) -> None:
        self._rows.write([Row(_schedule_key(schedule.target), encode(schedule))], [recalled.key_of(schedule.target)])

    def note(self, target: Target, add: Iterable[Occurrence], drop: Iterable[Occurrence] = ()) -> None:
        self._rows.write(
            [Row(_occurrence_key(target, o), encode(o), expires=o.at + DAY) for o in add],
            [_occurrence_key(target, occurrence) for occurrence in drop],
        )

    def forget(self, target: Target) -> None:
        """Its journal stays, and its closed findings expire once they have been told."""
        own = [(target.key, name) for name in ("memory", "overview", "passed", recalled.NAME)]
        # Its account's next pass then looks again at what is watched, in case it comes back.
        account = recalled.key_of(Target.of_account(target.account))
        self._rows.write(delete=[*own, _schedule_key(target), account])

    def finding_records(self) -> Iterator[FindingRecord]:
        return self._all("finding#", FindingRecord)

    def overviews(self) -> Iterator[Overview]:
        return self._all("overview", Overview)

    def journal(self, entry: Entry, replacing: Sequence[Entry] = ()) -> None:
        row = Row(_entry_key(entry), encode(entry), **_kept(entry))
        self._rows.write([row], [_entry_key(old) for old in replacing])

    def settle(self, entry: Entry) -> None:
        """Records how a change ended, unless another run has, perhaps from a later read."""

        def if_still_sent(stored: Entry | None) -> Entry | None:
            return replace(stored, change=entry.change) if stored and stored.change.state == "sent" else None

        self.revise(_entry_key(entry), Entry, if_still_sent, _kept)

    def mark_accepted(self, entry: Entry) -> None:
        self.revise(_entry_key(entry), Entry, lambda stored: stored and replace(stored, accepted=True), _kept)

    def mark_told(self, entry: Entry, untold: Collection[str], in_hand: Row) -> None:
        def mark(stored: Entry | None) -> Entry | None:
            # One that was refused meanwhile is owed to nobody.
            return replace(stored, untold=tuple(untold), routed=True) if stored and stored.untold else None

        self.revise(_entry_key(entry), Entry, mark, _kept, in_hand)

    def journal_of(self, target: Target) -> list[Entry]:
        """All of it, where `past` has the last day's."""
        return [decode(row, Entry) for row in self._rows.prefixed(target.key, "change#")]

    def history(self) -> list[Entry]:
        return sorted(self._all("change#", Entry), key=lambda entry: entry.at)

    def hold(self, target: Target, hold: Hold) -> None:
        """With a copy where a roll in any cluster sees it at once."""
        keys = _hold_key(target, hold.subject), (ROLLS, f"hold#{digest(target.key, hold.subject)}")
        self._rows.write([Row(key, encode(hold)) for key in keys])

    def hold_on(self, target: Target, subject: str) -> Hold | None:
        return self.read(_hold_key(target, subject), Hold)

    def holds(self) -> list[Hold]:
        return list(dict.fromkeys(self._all("hold#", Hold)))

    def release(self, entry_id: str, partitions: Iterable[str]) -> None:
        """Ends the holds that the undo of an entry left in these targets' partitions, and their copies."""
        rows = (row for each in sorted({*partitions, ROLLS}) for row in self._rows.prefixed(each, "hold#"))
        self._rows.write(delete=[row.key for row in rows if decode(row, Hold).entry == entry_id])

    def watched_in(self, account: str) -> list[Target]:
        return [decode(row, Schedule).target for row in self._rows.prefixed(_SCHEDULE, f"target#{account}/")]

    def schedules(self) -> list[Schedule]:
        return [decode(row, Schedule) for row in self._rows.query(_SCHEDULE)]

    def schedule(self, target: Target) -> Schedule | None:
        return self.read(_schedule_key(target), Schedule)

    def set_schedules(self, schedules: Iterable[Schedule]) -> None:
        self._rows.write([Row(_schedule_key(each.target), encode(each)) for each in schedules])

    def setting(self, name: str, kind: type[T]) -> T | None:
        return self.read((_CONTROL, name), kind)

    def format_of(self, name: str) -> int | None:
        """Tells which release last wrote a setting."""
        row = self._rows.get((_CONTROL, name))
        return row.format if row else None

    def set(self, name: str, value: object) -> None:
        if value is None:
            self._rows.write(delete=[(_CONTROL, name)])
        else:
            self._rows.write([setting_row(name, value)])

    def pauses(self, now: float) -> list[Pause]:
        """Those in force, from one read. `pauses.pause_on` says which of them holds a target."""
        stored = (decode(row, Pause) for row in self._rows.prefixed(_CONTROL, pauses.PREFIX))
        in_force = (pause for pause in stored if pause.until is None or now < pause.until)
        return sorted(in_force, key=lambda pause: (pause.cluster, pause.platform, pause.account))

    def spent(self, now: float) -> int:
        """Changes made in the last hour, across the estate."""
        return sum(now - at < 3600 for at in (self.setting("budget", dict[str, float]) or {}).values())

    def spend(self, entry: Entry, limit: int) -> bool:
        def take(spent: dict[str, float] | None) -> dict[str, float] | None:
            recent = {id_: at for id_, at in (spent or {}).items() if entry.at - at < 3600 and id_ != entry.id}
            return recent | {entry.id: entry.at} if len(recent) < limit else None

        return self.revise((_CONTROL, "budget"), dict[str, float], take) is not None

    def refund(self, entry: Entry) -> None:
        def give(spent: dict[str, float] | None) -> dict[str, float]:
            return {id_: at for id_, at in (spent or {}).items() if id_ != entry.id}

        self.revise((_CONTROL, "budget"), dict[str, float], give)

    @contextmanager
    def lease(self, name: str, now: float, seconds: float) -> Iterator[float | None]:
        """Gives one caller at a time the moment at which its lease runs out, and the others None."""
        key, ours = (_CONTROL, name), now + seconds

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
