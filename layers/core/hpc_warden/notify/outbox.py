"""Empties the outbox: publish, then record. A crash in between repeats a message under the same id, and loses none."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import takewhile

from msgspec import Struct, structs

from hpc_warden.aws.operations import chunks
from hpc_warden.model import DAY
from hpc_warden.model.changes import Entry
from hpc_warden.model.findings import EVENTS
from hpc_warden.notify import notices
from hpc_warden.notify.announcements import announcement, label_of
from hpc_warden.notify.bulletins import SPREAD_SECONDS, Bulletin, Mailbox
from hpc_warden.notify.channels import MOST_EVENTS, Channels
from hpc_warden.notify.joint_messages import joint_message
from hpc_warden.notify.messages import message
from hpc_warden.notify.sender import Sender, is_tidy
from hpc_warden.policy import Notifications
from hpc_warden.rules.way_back import Commands
from hpc_warden.store import Store, decode, encode, ended, groups
from hpc_warden.store.layout import FINDINGS, JOURNAL
from hpc_warden.store.records import FindingRecord, Told
from hpc_warden.store.rows import MOST_READ_AT_ONCE, MOST_SWAPPED_AT_ONCE, Key, Row, Table

_LEASE_SECONDS = 60
_BATCH = min(MOST_EVENTS, MOST_SWAPPED_AT_ONCE)


class Outcome(Struct, frozen=True):
    sent: int = 0
    broken: dict[str, str] = {}
    """The destinations that failed, with the reason."""
    chores_done: bool = False
    """Every address of the routes has its subscription, and no row that 0.1 wrote waits in its own partition."""


def deliver(table: Table, channels: Channels, commands: Commands, policy: Notifications, *, chores: bool) -> Outcome:
    """One run of the notifier. With nothing due and no `chores`, it makes one call."""
    store, started = Store(table), time.time()
    waiting = table.due(started)
    # While anything waits in a lane apart, each run has to look there.
    if apart := chores and bool(table.due_apart(started + DAY)):
        waiting = list(dict.fromkeys([*waiting, *table.due_apart(started)]))
    must_tidy = chores and not is_tidy(store, channels, policy)
    if not (waiting or must_tidy):
        return Outcome(chores_done=chores and not apart)
    # The schedule and the reconciler both start this function.
    with store.lease("notifier", started, _LEASE_SECONDS) as ours:
        if not ours:
            return Outcome()
        sender = Sender(store, channels, policy, started)
        invited = not must_tidy or sender.invite_addresses()
        left = _Round(table, sender, commands, policy).work_through(waiting)
        sender.turn_to_suspects()
        _Round(table, sender, commands, policy).work_through(left)
        sender.store_faults()
    return Outcome(sender.sent, sender.broken, chores and invited and not apart)


class _Round:
    """One go through some rows, for the destinations that the sender has open."""

    def __init__(self, table: Table, sender: Sender, commands: Commands, policy: Notifications) -> None:
        self._table, self._store = table, Store(table)
        self._sender, self._commands, self._policy = sender, commands, policy
        self._placing = partial(notices.placing, remind_hours=policy.remind_after_hours)
        self._first_passes_done = cache(self._read_first_passes_done)
        self._told: dict[str, dict[str, Told]] = defaultdict(dict)
        """By finding and destination: what has been sent, and may not be in the finding's row yet."""
        self._singles: dict[str, dict[str, list[Bulletin]]] = {}
        """By group and finding: what is due about that finding alone."""
        self._unrecorded: dict[Key, Row] = {}
        self._gathered: list[tuple[Row, FindingRecord]] = []
        """Findings whose events go out in one call, and are then recorded in one."""
        self._done: set[Key] = set()

    def work_through(self, keys: list[Key]) -> list[Key]:
        """Returns those that have something for a destination that was passed over."""
        for row in self._rows(keys):
            if row.key[1].startswith(JOURNAL):
                self._tell_of_change(row)
            else:
                self._tell_of_finding(row)
        self._finish_gathered()
        for rows in chunks(list(self._unrecorded.values()), _BATCH):
            if self._sender.has_time:
                self._record(rows)
        return [key for key in keys if key not in self._done]

    def _rows(self, keys: list[Key]) -> Iterator[Row]:
        """For as long as anything can be sent. Of those that are read together, the longest due comes first."""
        for some in chunks(keys, MOST_READ_AT_ONCE):
            if not self._sender.can_send:
                return
            yield from takewhile(lambda _: self._sender.can_send, reversed(self._read(some)))

    def _read(self, keys: Sequence[Key]) -> list[Row]:
        """Reads the rows, and marks each finding that has outlasted its `announce_after` before it is sent.

        Otherwise a crash just after sending could leave it looking like a blip, whose end nobody is told of.
        """
        rows = {row.key: row for row in self._table.get_many(keys)}
        findings = (row for row in rows.values() if row.key[1].startswith(FINDINGS))
        lasted = [self._revised(row, new) for row in findings if (new := self._lasted(decode(row, FindingRecord)))]
        for some in chunks(lasted, _BATCH):
            if not self._table.swap_all(some):
                for row in some:
                    self._store.revise(row.key, FindingRecord, self._lasted, self._placing)
                some = self._table.get_many([row.key for row in some])
            rows |= {row.key: row for row in some}
        return list(rows.values())

    def _lasted(self, record: FindingRecord | None) -> FindingRecord | None:
        if record is None or record.closed_at:
            return None
        may_be_a_blip = ended.was_a_blip(structs.replace(record, closed_at=record.opened_at))
        is_due = may_be_a_blip and any(destination != EVENTS for destination in self._waiting(record))
        return structs.replace(record, lasted=True) if is_due else None

    def _revised(self, row: Row, new: FindingRecord) -> Row:
        return Row(row.key, encode(new), row.revision + 1, **self._placing(new))

    def _tell_of_change(self, row: Row) -> None:
        entry = decode(row, Entry)
        if not entry.untold:
            self._done.add(row.key)
            return
        self._finish_gathered()
        routes = {} if entry.routed else self._policy.routes_for(label_of(entry))
        owed = [*entry.untold, *(destination for destination, is_pager in routes.items() if not is_pager)]
        write = partial(announcement, entry, self._commands)
        left = [each for each in owed if each in self._sender.destinations and not self._sender.send(each, write)]
        if left != owed or not entry.routed:
            self._store.mark_told(entry, left, row)
        if not left:
            self._done.add(row.key)

    def _tell_of_finding(self, row: Row) -> None:
        record, sent_before = self._as_told(decode(row, FindingRecord)), self._sender.sent
        is_owed = any(self._sender.is_open(each) for each in self._waiting(record) if each != EVENTS)
        # A muted finding seems to be owed to nobody, but its group's receipt may show that people heard of it.
        if is_owed or (record.muted and record.group):
            for bulletin in self._due_to_people(row, record):
                self._send(bulletin)
        self._gathered.append((row, record))
        # What people were told is recorded at once, so that a crash repeats as little of it as can be.
        if self._sender.sent > sent_before or len(self._gathered) == _BATCH:
            self._finish_gathered()

    def _finish_gathered(self) -> None:
        gathered, self._gathered = self._gathered, []
        # Twice for a finding that has opened and closed since the last run.
        while self._send_events([self._as_told(record) for _, record in gathered]):
            pass
        self._record([row for row, _ in gathered])
        for row, record in gathered:
            if all(map(self._sender.is_open, self._waiting(self._as_told(record)))):
                self._done.add(row.key)

    def _send_events(self, records: list[FindingRecord]) -> bool:
        """The next of each. Returns whether any went out."""
        if not self._sender.is_open(EVENTS):
            return False
        bulletins = [bulletin for record in records for bulletin in self._due(EVENTS, [record])]
        sent = list(self._sender.send_events([message(bulletin, self._commands) for bulletin in bulletins]))
        for position in sent:
            self._note(EVENTS, bulletins[position].told(time.time()))
        return bool(sent)

    def _waiting(self, record: FindingRecord) -> list[str]:
        """The destinations that are owed something by now."""
        hours = self._policy.remind_after_hours
        owed = {each: notices.owed(record, each, hours) for each in (*notices.people_of(record), EVENTS)}
        return [each for each, notice in owed.items() if notice and notices.has_come(notice.due, time.time())]

    def _due_to_people(self, row: Row, record: FindingRecord) -> list[Bulletin]:
        """What is about this finding alone. A message that it shares with others is sent on the way."""
        if not record.group:
            return self._due_about([record])
        if record.group not in self._singles:
            self._tell_of_group(record.group, row)
        return self._singles[record.group].pop(record.finding.id, [])

    def _tell_of_group(self, name: str, first: Row) -> None:
        group = groups.read(self._store, name)
        for receipt in group.receipts:
            self._note(receipt.destination, receipt.told)
        others = self._read([key for key in group.members if key != first.key])
        rows, records = {}, []
        for row in (first, *others):
            if (record := decode(row, FindingRecord)).group == name:
                rows[record.finding.id] = row
                records.append(self._as_told(record))
                # Only a receipt shows what it was told, and no later message need be about it.
                if records[-1].told != record.told:
                    self._unrecorded[row.key] = row
        singles = self._singles[name] = defaultdict(list)
        for bulletin in self._due_about(records):
            if len(bulletin.records) == 1:
                singles[bulletin.records[0].finding.id].append(bulletin)
            elif told := self._send(bulletin):
                marks = self._only_in_receipt(bulletin, rows) | told
                groups.keep_receipt(self._store, name, bulletin.destination, bulletin.incident, marks)
                self._unrecorded |= {rows[id_].key: rows[id_] for id_ in told}

    def _only_in_receipt(self, bulletin: Bulletin, rows: dict[str, Row]) -> dict[str, Told]:
        """What the incident's last receipt has, and these rows may not. The receipt that replaces it keeps that."""
        unrecorded = (id_ for id_, row in rows.items() if row.key in self._unrecorded)
        marks = {id_: self._told[id_].get(bulletin.destination) for id_ in unrecorded}
        return {id_: mark for id_, mark in marks.items() if mark and mark.incident == bulletin.incident}

    def _due_about(self, records: list[FindingRecord]) -> list[Bulletin]:
        people = dict.fromkeys(each for record in records for each in notices.people_of(record))
        return [
            bulletin
            for destination in filter(self._sender.is_open, people)
            for bulletin in self._due(destination, records)
        ]

    def _due(self, destination: str, records: list[FindingRecord]) -> list[Bulletin]:
        return Mailbox(destination, self._policy.remind_after_hours, time.time()).due(records, self._first_passes_done)

    def _send(self, bulletin: Bulletin) -> dict[str, Told]:
        """Returns what it has told of each finding, which is nothing if it did not go out."""
        self._finish_gathered()
        word = message if bulletin.is_about_one else joint_message
        if not self._sender.send(bulletin.destination, partial(word, bulletin, self._commands)):
            return {}
        told = bulletin.told(time.time())
        self._note(bulletin.destination, told)
        return told

    def _note(self, destination: str, told: dict[str, Told]) -> None:
        for id_, mark in told.items():
            self._told[id_] = _latest(self._told[id_], {destination: mark})

    def _as_told(self, record: FindingRecord) -> FindingRecord:
        """With what has been sent since it was stored, and without the routes that have left the policy."""
        told, known = _latest(record.told, self._told[record.finding.id]), self._sender.destinations
        return structs.replace(
            record,
            told={name: mark for name, mark in told.items() if name in known},
            routes={name: is_pager for name, is_pager in record.routes.items() if name in known},
        )

    def _record(self, rows: Sequence[Row]) -> None:
        """Onto each row as it is now: a pass may have changed it, and is then owed its own notice."""
        marked = {row: new for row in rows if (new := self._marked(row, decode(row, FindingRecord)))}
        if not self._table.swap_all([self._revised(row, new) for row, new in marked.items()]):
            for row in marked:
                self._store.revise(row.key, FindingRecord, partial(self._marked, row), self._placing)
        for row in rows:
            self._unrecorded.pop(row.key, None)

    def _marked(self, row: Row, latest: FindingRecord | None) -> FindingRecord | None:
        """None if the row needs no change."""
        if latest is None:
            return None
        new = self._as_told(latest)
        if ended.was_a_blip(structs.replace(latest, told={}, lasted=False)):
            # Once it has been told, it is an incident after all. The pass that closed it may not have stored that.
            self._table.write(ended.rows_for(new))
        place = self._placing(new)
        is_in_place = (place.get("outbox", ""), int(place.get("due", 0))) == (row.outbox, row.due)
        return None if new == latest and is_in_place else new

    def _read_first_passes_done(self) -> bool:
        """A target whose first pass keeps failing is not waited for."""
        unread = (each for each in self._store.schedules() if not each.passed_at)
        return all(time.time() - each.due_at > SPREAD_SECONDS for each in unread)


def _latest(told: dict[str, Told], more: dict[str, Told]) -> dict[str, Told]:
    return told | {name: mark for name, mark in more.items() if name not in told or told[name].at <= mark.at}
