"""`scan` and `status`: how the clusters stand, and then what needs action."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console

from hpc_warden.model.findings import SEVERITIES, Finding
from hpc_warden.report import Report, standings
from hpc_warden.rules import coverage
from hpc_warden.text import counted, listed, moment
from hpc_warden_cli import tables
from hpc_warden_cli.tables import gaps, spend
from hpc_warden_cli.tables.concerns import Concerns, record_of
from hpc_warden_cli.tables.fixes import Fixes
from hpc_warden_cli.tables.folding import FEW, View, grouped
from hpc_warden_cli.tables.names import Names, path, whereabouts
from hpc_warden_cli.upgrade import again

_MOST_CRITICAL_CLUSTERS = 50
_LONG_REMEDIES = 3


def show(report: Report, console: Console, view: View) -> None:
    report, folds = again.within(report, view.scope), view.folds(len(report.findings))
    _summary(console, report, view)
    if folds:
        _by_rule(console, report, view)
    else:
        _by_cluster(console, report)
    gaps.show(console, report, view)
    _ended(console, report, view)
    if view.options.verbose:
        _exempt(console, report.exempt)
    if folds or view.folds(len(report.clusters)):
        spend.in_brief(console, report)
        _next_steps(console, report, view, is_abridged=True)
    else:
        spend.in_full(console, report)
        _next_steps(console, report, view, is_abridged=bool(report.exempt) and not view.options.verbose)


def _summary(console: Console, report: Report, view: View) -> None:
    by_standing = grouped(standings.clusters(report), lambda cluster: cluster.standing)
    gaps.headline(console, report, view, [f"{len(found):,} {standing}" for standing, found in by_standing.items()])
    if critical := by_standing.get("critical"):
        names = Names(report)
        worst_first = sorted(critical, key=lambda cluster: (cluster.rank, cluster.place))
        labels = [names.cluster(cluster.place) for cluster in worst_first]
        tables.row(console, "critical", view.listed(labels, _MOST_CRITICAL_CLUSTERS))
    counts = Counter(finding.severity for finding in report.findings)
    parts = [f"{counts[severity]:,} {severity}" for severity in reversed(SEVERITIES)]
    tables.row(console, "findings", ", ".join([*parts, f"{len(report.exempt):,} exempt"]))


def _by_rule(console: Console, report: Report, view: View) -> None:
    def is_only_a_gap(finding: Finding) -> bool:
        """The list of gaps says the same. But a stack's record of one has an id, and may outlast the gap."""
        return finding.rule == coverage.UNREAD.id and finding.id not in report.opened_at

    concerns = [finding for finding in report.findings if finding.severity != "info" and not is_only_a_gap(finding)]
    notes = Counter(finding.rule for finding in report.findings if finding.severity == "info")
    if concerns or notes:
        tables.heading(console, "Needs action, worst first" if concerns else "For information")
    Concerns(console, report, view).show(concerns, _LONG_REMEDIES)
    if notes:
        tables.row(console, "info", listed([f"{rule} ({count:,})" for rule, count in notes.most_common()], len(notes)))


def _by_cluster(console: Console, report: Report) -> None:
    fixes = Fixes(finding.remedy for finding in report.findings)
    for found in grouped(report.findings, standings.place).values():
        tables.heading(console, f"{found[0].cluster}  {whereabouts(found[0])}")
        for finding in found:
            title = f"{finding.rule}  {finding.resource}  {record_of(report, finding)}"
            tables.row(console, finding.severity, title, finding.summary, fixes.words_for(finding.remedy))


def _ended(console: Console, report: Report, view: View) -> None:
    if report.ended and report.ended_since is not None:
        tables.heading(console, f"Ended since {moment(report.ended_since)}")
    shown = view.first(report.ended, FEW)
    for ended in shown:
        finding = ended.finding
        period = f"{finding.severity.capitalize()}, {ended.period}"
        tables.row(console, "ended", _title(finding), finding.summary, period)
    tables.detail(console, view.the_rest(report.ended, shown), "dim")


def _exempt(console: Console, findings: Sequence[Finding]) -> None:
    if findings:
        tables.heading(console, "Exempt under the policy")
    for finding in findings:
        tables.row(console, "exempt", _title(finding), finding.summary, f"The policy's reason: {finding.exempt}")


def _title(finding: Finding) -> str:
    return f"{finding.rule}  {path(finding)}  {whereabouts(finding)}"


def _next_steps(console: Console, report: Report, view: View, is_abridged: bool) -> None:
    planned = sum(change.state == "planned" for change in report.changes)
    if planned or is_abridged:
        console.line()
    if planned:
        plan = View("plan", view.options, view.scope).again()
        tables.paragraph(console, f"{plan} shows {counted(planned, 'change')} that would help.")
    if is_abridged:
        narrowing = "" if view.scope else " --cluster NAME shows one cluster."
        tables.paragraph(console, f"{view.verbosely} shows all.{narrowing}")
