"""How each cluster stood over a stretch of time. Time for which there is no record never counts as compliant."""

from collections import defaultdict
from itertools import zip_longest
from typing import Any

from msgspec import Struct
from rich.console import Console

from hpc_warden.engine.sweep import OVERDUE_SECONDS
from hpc_warden.model import DAY, Target
from hpc_warden.model.findings import Finding
from hpc_warden.report import Report, document, standings
from hpc_warden.report.standings import STANDINGS, Standing
from hpc_warden.store import JOURNAL_DAYS, Store, outline, periods
from hpc_warden.store.outline import Deployed
from hpc_warden.text import counted, listed, moment, timestamp
from hpc_warden_cli import tables
from hpc_warden_cli.narrowing import has_finding
from hpc_warden_cli.scope import Scope

Span = tuple[float, float]

_MOST_SHOWN = 10


class Record(Struct, frozen=True):
    cluster: standings.Cluster
    findings: list[Finding]
    """Those that bore on its standing at any time in the period, in each form that they had."""
    unwatched: list[Span]

    @property
    def worst(self) -> Standing:
        met = {self.cluster.standing, *map(standings.status, self.findings), "unread" if self.unwatched else ""}
        return standings.worst(met)

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if standings.status(finding) in ("critical", "warning")]

    @property
    def was_compliant(self) -> bool | None:
        """None if that is not known."""
        return False if self.faults else True if self.worst in ("compliant", "exempt") else None

    @property
    def words(self) -> str:
        if self.faults:
            rules = listed(sorted({finding.rule for finding in self.faults}))
            findings = counted(len({finding.id for finding in self.faults}), "finding")
            return f"Not compliant throughout: {findings}, of {rules}."
        if self.was_compliant:
            return f"Compliant throughout{', by an exemption' if self.worst == 'exempt' else ''}."
        unseen = any(standings.status(each) != "exempt" for each in self.findings) or not self.unwatched
        return f"Not known to be compliant throughout{': part of it was not read or verified' if unseen else ''}."


class Period(Struct, frozen=True):
    since: float
    records: list[Record]
    """Worst first."""
    deployments: list[Deployed]
    """Those that were in force during it."""

    def public(self) -> dict[str, Any]:
        return {
            "since": timestamp(self.since),
            "clusters": list(map(_public, self.records)),
            "deployments": [{"at": timestamp(each.at), **each.setup.public()} for each in self.deployments],
        }

    def show(self, console: Console, scope: Scope, *, everything: bool) -> None:
        compliant = sum(record.was_compliant is True for record in self.records)
        total = counted(len(self.records), "cluster") + (f" within {scope}" if scope else "")
        tables.heading(console, f"Since {moment(self.since)}: {compliant:,} of {total} compliant throughout")
        most = None if everything else _MOST_SHOWN
        for record in self.records[:most]:
            target = record.cluster.overview.target
            gaps = listed([f"{moment(start)} to {moment(end)}" for start, end in record.unwatched], most or 1000)
            title = f"{target.name}  ({target.platform}, {target.account}, {target.region})"
            tables.row(console, record.worst, title, record.words, f"No record of {gaps}." if record.unwatched else "")
        if left := len(self.records) - len(self.records[:most]):
            tables.row(console, "", f"and {left:,} more, which --verbose shows")
        if earlier := len(self.deployments) - len(shown := self.deployments[-most if most else 0 :]):
            tables.row(console, "deployed", f"{counted(earlier, 'time')} before these, which --verbose shows")
        for each in shown:
            tables.row(console, "deployed", f"{moment(each.at)}  {each.setup.description}")


def _public(record: Record) -> dict[str, Any]:
    return document.place_of(record.cluster.overview.target) | {
        "compliant": record.was_compliant,
        "worst": record.worst,
        "findings": list(dict.fromkeys(finding.id for finding in record.findings)),
        "unwatched": [{"from": timestamp(start), "to": timestamp(end)} for start, end in record.unwatched],
    }


def period_of(report: Report, store: Store, scope: Scope, since: float) -> Period:
    """The report must have what has ended since then."""
    ended, unwatched = defaultdict(list), _unwatched(store, since, report.at)
    former = (finding for finding in periods.former_since(store, since) if has_finding(scope, finding))
    for finding in (*(each.finding for each in report.ended), *former):
        ended[standings.place(finding)].append(finding)
    records = []
    for cluster in standings.clusters(report):
        findings = [each for each in (*cluster.findings, *ended[cluster.place]) if standings.status(each) != "info"]
        records.append(Record(cluster, findings, unwatched.get(cluster.overview.target, [(since, report.at)])))
    records.sort(key=lambda record: STANDINGS.index(record.worst))
    history = outline.deployments(store)
    in_force = [each for each, later in zip_longest(history, history[1:]) if later is None or later.at > since]
    return Period(since, records, in_force)


def _unwatched(store: Store, since: float, now: float) -> dict[Target, list[Span]]:
    schedules, found = store.schedules(), {}
    for schedule in schedules:
        recorded_from = max(schedule.watched_since or now, now - JOURNAL_DAYS * DAY)
        found[schedule.target] = [(since, recorded_from)] if recorded_from > since else []
    for lapse in periods.lapses_since(store, since):
        found.get(lapse.target, []).append((max(lapse.began_at, since), lapse.ended_at))
    for schedule in schedules:
        if schedule.watched_since and now - schedule.due_at > OVERDUE_SECONDS:
            found[schedule.target].append((max(schedule.passed_at, since), now))
    return found
