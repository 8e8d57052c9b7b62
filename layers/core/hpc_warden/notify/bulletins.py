"""Gathers what one destination is owed about a group of findings into as few messages as will do. Pure."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from hpc_warden.model.findings import EVENTS, SEVERITIES, Severity, is_above
from hpc_warden.notify.notices import FLAPPING_SECONDS, Kind, Notice, believes_open, concerns, has_come, is_pager, owed
from hpc_warden.store.groups import ALREADY_BROKEN
from hpc_warden.store.records import FindingRecord, Form, Told
from hpc_warden.text import digest

# Up to three failures that only read alike, or that a first pass has just seen happen, are told one by one.
_MANY = 4
_OLD_SECONDS = 3600
# Passes over different clusters are minutes apart, so one cause shows, and ends, over about this long.
SPREAD_SECONDS = 15 * 60
LONGEST_GAP_SECONDS = 3600


class Bulletin(Struct, frozen=True, kw_only=True):
    """One message for one destination."""

    destination: str
    kind: Kind
    due: float
    late: bool = False
    form: Form = "single"
    incident: str
    failing: Sequence[FindingRecord] = ()
    ended: Sequence[FindingRecord] = ()

    @property
    def records(self) -> list[FindingRecord]:
        return [*self.failing, *self.ended]

    @property
    def is_about_one(self) -> bool:
        """Not if one finding has ended while its incident stays open for others, which flap."""
        return len(self.records) == 1 and (self.kind == "closed" or not self.ended)

    @property
    def severity(self) -> Severity:
        return max((record.finding.severity for record in self.failing or self.ended), key=SEVERITIES.index)

    def told(self, now: float) -> dict[str, Told]:
        """What to record for each finding, once it has been sent."""
        earlier = [record.told[self.destination] for record in self.records if believes_open(record, self.destination)]
        in_a_row = max((told.updates for told in earlier if now - told.at < FLAPPING_SECONDS), default=0)
        updates = in_a_row + (self.kind == "changed")

        def told(record: FindingRecord, is_open: bool) -> Told:
            if self.destination == EVENTS:
                return Told(record.edition, now, is_open)
            severity, pager = record.finding.severity, is_pager(record, self.destination)
            return Told(record.edition, now, is_open, self.incident, self.form, severity, updates, pager)

        return {record.finding.id: told(record, True) for record in self.failing} | {
            record.finding.id: told(record, False) for record in self.ended
        }


def ack_id(incident: str, destination: str) -> str:
    """Stands for the findings of one message, and so for no other team's."""
    return digest(incident, destination)


class Mailbox:
    """One destination at one moment."""

    def __init__(self, destination: str, remind_hours: int, now: float) -> None:
        self._destination, self._remind_hours, self._now = destination, remind_hours, now

    def due(self, records: Sequence[FindingRecord], first_passes_done: Callable[[], bool]) -> list[Bulletin]:
        """`records` are of one group, or are one finding."""
        members = [record for record in records if self._notice(record) or self._is_failing(record)]
        if self._destination == EVENTS or not records[0].group:
            bulletins = self._singly(members)
        elif records[0].group == ALREADY_BROKEN:
            bulletins = self._summaries(members, first_passes_done)
        else:
            bulletins = (bulletin for wave in self._waves(members) for bulletin in self._of_one_cause(wave))
        return [bulletin for bulletin in bulletins if has_come(bulletin.due, self._now)]

    def _notice(self, record: FindingRecord) -> Notice | None:
        return owed(record, self._destination, self._remind_hours)

    def _is_failing(self, record: FindingRecord) -> bool:
        """One that was told with an outage keeps that open, although it has since been muted or changed owner."""
        if record.closed_at or record.finding.exempt:
            return False
        return concerns(record, self._destination) or self._heard(record, "outage") is not None

    def _heard(self, record: FindingRecord, form: Form | None = None) -> Told | None:
        told = record.told.get(self._destination)
        return told if told and told.open and form in (None, told.form) else None

    def _incident(self, record: FindingRecord) -> str:
        told = self._heard(record)
        goes_on = told and told.form != "summary"
        return (told.incident if told and goes_on else "") or digest(record.finding.id, record.spell_began_at)

    def _singly(self, records: Iterable[FindingRecord]) -> Iterator[Bulletin]:
        for record in records:
            if notice := self._notice(record):
                is_closing = notice.kind == "closed"
                yield Bulletin(
                    destination=self._destination,
                    kind=notice.kind,
                    due=notice.due,
                    late=notice.late,
                    incident=self._incident(record),
                    failing=[] if is_closing else [record],
                    ended=[record] if is_closing else [],
                )

    def _summaries(self, records: list[FindingRecord], first_passes_done: Callable[[], bool]) -> Iterator[Bulletin]:
        """Each is told by itself once it gets worse or ends, unless several with one cause end."""
        by_cause: dict[str, list[FindingRecord]] = {}
        for record in records:
            if record.finding.shared and record.finding.shared.words and self._heard(record, "summary"):
                by_cause.setdefault(record.finding.shared.key, []).append(record)
        ending_together: set[str] = set()
        for alike in by_cause.values():
            if len(alike) > 1 and (recovery := self._recovery(alike)):
                ending_together.update(record.finding.id for record in recovery.ended)
                yield recovery
        yield from self._unrelated(
            [each for each in records if each.finding.id not in ending_together], first_passes_done
        )

    def _recovery(self, alike: list[FindingRecord]) -> Bulletin | None:
        """The first to end waits a while for the others."""
        notices = [(record, self._notice(record)) for record in alike]
        ended = [(r, n.due) for r, n in notices if n and n.kind == "closed" and has_come(n.due, self._now)]
        if not ended:
            return None
        times = [due for _, due in ended]
        return Bulletin(
            destination=self._destination,
            kind="closed",
            due=max(times) if len(ended) == len(alike) else min(times) + SPREAD_SECONDS,
            form="outage" if ended[1:] else "single",
            incident=self._incident(ended[0][0]),
            ended=[record for record, _ in ended],
        )

    def _unrelated(self, records: list[FindingRecord], first_passes_done: Callable[[], bool]) -> Iterator[Bulletin]:
        new, reminded, others = [], [], []
        for record in records:
            notice = self._notice(record)
            if notice is None or not has_come(notice.due, self._now):
                continue
            if notice.kind == "opened" and self._destination not in record.told:
                new.append(record)
            elif notice.kind == "reminder" and self._heard(record, "summary"):
                reminded.append(record)
            else:
                others.append(record)
        yield from self._singly(others)
        yield from self._summary("reminder", reminded) if len(reminded) > 1 else self._singly(reminded)
        if new and (first_passes_done() or self._now - min(each.opened_at for each in new) > SPREAD_SECONDS):
            old = [record for record in new if record.opened_at - record.since > _OLD_SECONDS]
            yield from self._summary("opened", new) if len(new) >= _MANY or len(old) > 1 else self._singly(new)

    def _summary(self, kind: Kind, records: list[FindingRecord]) -> Iterator[Bulletin]:
        told = self._heard(records[0], "summary")
        incident = told.incident if told else digest(ALREADY_BROKEN, min(record.opened_at for record in records))
        due = min(notice.due for notice in map(self._notice, records) if notice)
        yield Bulletin(
            destination=self._destination, kind=kind, due=due, form="summary", incident=incident, failing=records
        )

    def _waves(self, records: list[FindingRecord]) -> list[list[FindingRecord]]:
        """Those that were told together stay together. Any other goes with the one that began just before it."""
        waves: list[list[FindingRecord]] = []
        by_incident: dict[str, int] = {}
        latest, latest_at = 0, float("-inf")
        for record in sorted(records, key=lambda record: (record.spell_began_at, record.finding.id)):
            told = self._heard(record, "outage")
            follows = record.spell_began_at - latest_at <= SPREAD_SECONDS
            if told and told.incident in by_incident:
                latest = by_incident[told.incident]
            elif not follows or (told and latest in by_incident.values()):
                latest = len(waves)
                waves.append([])
            if told:
                by_incident[told.incident] = latest
            waves[latest].append(record)
            latest_at = record.spell_began_at
        return waves

    def _of_one_cause(self, wave: list[FindingRecord]) -> Iterator[Bulletin]:
        told_singly = [record for record in wave if self._heard(record, "single")]
        together = [record for record in wave if not self._heard(record, "single")]
        if not any(self._heard(record) for record in together):
            shared = wave[0].finding.shared
            if not together or len(wave) < (2 if shared and shared.words else _MANY):
                yield from self._singly(wave)
                return
            # The first message's incident grows. Any other that was opened by itself has to be closed by itself.
            together, told_singly = [*told_singly[:1], *together], told_singly[1:]
        yield from self._singly(told_singly)
        yield from self._outage(together)

    def _outage(self, records: list[FindingRecord]) -> Iterator[Bulletin]:
        notices = {record.finding.id: notice for record in records if (notice := self._notice(record))}
        failing = [record for record in records if not record.is_over]
        # One that flaps is neither, while it has not stayed away for long enough.
        ended = [each for each in records if each.is_over and has_come(notices[each.finding.id].due, self._now)]
        heard = [record for record in records if self._heard(record)]
        # One that flapped unheard of is told by itself later, so the incident does not wait for it.
        awaited = {record.finding.id for record in heard or records}
        kind: Kind
        if not failing and awaited <= {record.finding.id for record in ended}:
            kind, due = "closed", max(notices[record.finding.id].due for record in ended)
        elif heard:
            kind, due = self._update(heard, failing, notices)
        else:
            kind, due = "opened", min((notices[record.finding.id].due for record in failing), default=float("inf"))
        if due < float("inf"):
            yield Bulletin(
                destination=self._destination,
                kind=kind,
                due=due,
                late=kind == "closed" and not heard,
                form="outage",
                incident=self._incident((heard or records)[0]),
                failing=failing,
                ended=ended,
            )

    def _update(
        self, heard: list[FindingRecord], failing: list[FindingRecord], by_finding: dict[str, Notice]
    ) -> tuple[Kind, float]:
        """A recovery waits a while for the others, so that one message says that it is all over. A rise never waits."""
        known = max((record.told[self._destination].severity for record in heard), key=SEVERITIES.index)
        worse = [by_finding.get(each.finding.id) for each in failing if is_above(each.finding.severity, known)]
        if rises := [notice.due for notice in worse if notice and notice.kind != "reminder"]:
            return "changed", min(rises)
        notices = by_finding.values()
        last = max((record.told[self._destination] for record in heard), key=lambda told: told.at)
        gap = min(SPREAD_SECONDS * 2**last.updates, LONGEST_GAP_SECONDS)
        news = [each.due + SPREAD_SECONDS * (each.kind == "closed") for each in notices if each.kind != "reminder"]
        changed_at = max(min(news, default=float("inf")), last.at + gap)
        remind_at = min((each.due for each in notices if each.kind == "reminder"), default=float("inf"))
        return ("changed", changed_at) if changed_at <= max(remind_at, self._now) else ("reminder", remind_at)
