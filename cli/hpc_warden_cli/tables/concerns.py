"""Many findings in a few lines: one row for each rule and severity, with the worst cases and one remedy."""

import shlex
from collections import Counter
from collections.abc import Sequence

from rich.console import Console

from hpc_warden.model.findings import Finding
from hpc_warden.report import Report
from hpc_warden.text import counted, dollars, listed, moment
from hpc_warden_cli import tables
from hpc_warden_cli.tables import fixes
from hpc_warden_cli.tables.folding import View, grouped
from hpc_warden_cli.tables.names import Names, count_clusters

_MOST_REASONS = 3
_MOST_IDS = 30
# A remedy of two lines is always worth its room.
_SHORT_REMEDY = 130


def record_of(report: Report, finding: Finding) -> str:
    """Its id, age and acknowledgement, where a stack has a record of it."""
    if finding.id not in report.opened_at:
        return ""
    text = f"{finding.id}  since {moment(report.opened_at[finding.id])}"
    if ack := report.acks.get(finding.id):
        until = f" until {moment(ack.until)}" if ack.until else ""
        text += f"; acknowledged{until} by {ack.by}{f': {ack.note}' if ack.note else ''}"
    return text


class Concerns:
    def __init__(self, console: Console, report: Report, view: View) -> None:
        self._console, self._report, self._view, self._names = console, report, view, Names(report)

    def show(self, findings: Sequence[Finding], long_remedies: int) -> None:
        """The worst come first, and only the first `long_remedies` rows have room for a remedy of any length."""
        ranked = sorted(findings, key=lambda finding: finding.rank)
        for number, alike in enumerate(grouped(ranked, lambda finding: (finding.severity, finding.rule)).values()):
            dearest_first = sorted(alike, key=lambda finding: -(finding.monthly_usd or 0))
            self._row(dearest_first, has_room=number < long_remedies)

    def _row(self, alike: list[Finding], has_room: bool) -> None:
        first = alike[0]
        tables.row(self._console, first.severity, f"{first.rule}  {self._extent(alike)}")
        told = self._reasons(alike)
        listed_by_id = self._ids(alike)
        fix, is_for_all = self._fix(alike, has_room)
        tables.detail(self._console, fix, "dim")
        narrowed = self._view.again(f"--rule {shlex.quote(first.rule)}")
        if left := len(alike) - min(told, listed_by_id):
            tables.detail(self._console, f"{left:,} more: {narrowed}", "dim")
        elif not is_for_all:
            whose = "Each one's" if alike[1:] else "Its"
            tables.detail(self._console, f"{whose} fix: {narrowed}", "dim")

    def _extent(self, alike: list[Finding]) -> str:
        if len(alike) == 1:
            return self._names.resource(alike[0])
        clusters = count_clusters(alike)
        return counted(len(alike), "finding") + (f" in {counted(clusters, 'cluster')}" if clusters else "")

    def _reasons(self, alike: list[Finding]) -> int:
        """Findings share a line only if their words are the same. Returns how many were told."""
        is_pressing = alike[0].severity == "critical" or any(finding.urgent for finding in alike)
        shown = list(grouped(alike, _reason).items())[: _MOST_REASONS if is_pressing else 1]
        for reason, sharing in shown:
            whose = f"{listed(self._names.resources(sharing))}: " if alike[1:] else ""
            tables.detail(self._console, whose + reason)
        return sum(len(sharing) for _, sharing in shown)

    def _ids(self, alike: list[Finding]) -> int:
        """`ack` needs a failure's id. Returns how many findings that leaves accounted for."""
        failures = [finding for finding in alike if finding.urgent and finding.id in self._report.opened_at]
        for finding in failures[:_MOST_IDS]:
            whose = f"{self._names.resource(finding)}  " if alike[1:] else ""
            tables.detail(self._console, whose + record_of(self._report, finding))
        return len(alike) - len(failures[_MOST_IDS:])

    def _fix(self, alike: list[Finding], has_room: bool) -> tuple[str, bool]:
        """One remedy, which says whose it is, and whether it is for all of them."""
        first = alike[0]
        is_shown = has_room or len(first.remedy) <= _SHORT_REMEDY
        if is_shown and all(finding.remedy == first.remedy for finding in alike):
            return f"Fix: {first.remedy}", True
        openings = Counter(fixes.parts(finding.remedy)[0] for finding in alike)
        opening, sharing = openings.most_common(1)[0]
        if len(opening) <= _SHORT_REMEDY and sharing == len(alike):
            return f"Fix: {opening}", False
        if "`hpc-warden apply " in opening and sharing > 1:
            return f"Fix for {sharing:,} of them: {opening}", False
        return f"Fix for the first ({self._names.resource(first)}): {first.remedy}" if is_shown else "", False


def _reason(finding: Finding) -> str:
    price = f" It costs about {dollars(finding.monthly_usd)} a month." if finding.monthly_usd else ""
    return finding.summary + price
