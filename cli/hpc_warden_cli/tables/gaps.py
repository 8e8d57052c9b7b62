"""What could not be read. Every table shows it, however little else it has room for."""

from collections.abc import Sequence

from rich.console import Console

from hpc_warden.model.findings import Unread
from hpc_warden.report import Report, standings
from hpc_warden.text import counted, generalised, listed
from hpc_warden_cli import tables
from hpc_warden_cli.tables.folding import View, grouped
from hpc_warden_cli.tables.names import Names, whereabouts

_MOST_CAUSES = 6
_MOST_PLACES = 8


def headline(console: Console, report: Report, view: View, parts: Sequence[str]) -> None:
    """The first line of a table. It cannot say that all is well without saying what it does not know."""
    within = f" within {view.scope}" if view.scope else ""
    unread = f"; {counted(len(report.unread), 'part')} could not be read" if report.unread else ""
    summary = f": {', '.join(parts)}" if parts else ""
    tables.heading(console, f"{counted(len(report.clusters), 'cluster')}{within}{summary}{unread}")


def show(console: Console, report: Report, view: View) -> None:
    if not report.unread:
        return
    tables.heading(console, "Could not be read, so not known to be fine")
    if view.folds(len(report.unread)):
        _by_cause(console, report, view)
        return
    for alike in grouped(report.unread, lambda gap: (_part(gap), gap.reason, _whereabouts(gap))).values():
        first, places = alike[0], [gap.cluster or _account(gap) for gap in alike]
        title = f"{_part(first)} of {listed(places, len(places))}  {_whereabouts(first)}"
        tables.row(console, "unread", title, first.reason)


def _by_cause(console: Console, report: Report, view: View) -> None:
    names = Names(report)

    def places(alike: list[Unread]) -> str:
        labels = (names.cluster(standings.place(gap)) if gap.cluster else _account(gap) for gap in alike)
        return listed(dict.fromkeys(labels), _MOST_PLACES)

    causes = list(grouped(report.unread, lambda gap: (_part(gap), generalised(gap.reason, gap.cluster))).values())
    for alike in causes[:_MOST_CAUSES]:
        first, is_one_reason = alike[0], len({gap.reason for gap in alike}) == 1
        reason = first.reason if is_one_reason else f"For the first: {first.reason}"
        tables.row(console, "unread", f"{_part(first)} of {places(alike)}", reason)
    if left := [gap for alike in causes[_MOST_CAUSES:] for gap in alike]:
        tables.row(console, "unread", f"{counted(len(left), 'more part')} of {places(left)}")
    tables.detail(console, f"All {len(report.unread):,}, each with its reason: {view.verbosely}", "dim")


def _part(gap: Unread) -> str:
    """Such as "nodes" for a cluster, or "pcs clusters" for an account."""
    return gap.section if gap.cluster else f"{gap.platform} {gap.section}".strip()


def _account(gap: Unread) -> str:
    return f"{gap.account} {gap.region}".strip()


def _whereabouts(gap: Unread) -> str:
    return whereabouts(gap) if gap.cluster else ""
