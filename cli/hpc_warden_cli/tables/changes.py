"""`plan` and `apply`. A change to a queue, an AMI or a fleet that will be made is never left out, nor is a failure."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from rich.console import Console

from hpc_warden.model.changes import Change, Duty
from hpc_warden.model.findings import Finding
from hpc_warden.model.rolls import Step
from hpc_warden.platforms.registry import action_of
from hpc_warden.report import Report, standings, upgrades
from hpc_warden.report.standings import place
from hpc_warden_cli import tables
from hpc_warden_cli.tables import gaps, tag_changes
from hpc_warden_cli.tables.concerns import Concerns
from hpc_warden_cli.tables.fixes import Fixes
from hpc_warden_cli.tables.folding import FEW, View, grouped
from hpc_warden_cli.tables.names import Names, path, whereabouts

_LONG_REMEDIES = 1


def show(report: Report, console: Console, view: View, unplanned: Sequence[Finding], duties: Collection[Duty]) -> None:
    behind = _behind(report, view) if "versions" in duties else 0
    gaps.headline(console, report, view, _totals(report, unplanned, behind))
    if view.folds(len(report.changes)):
        _by_kind(console, report, view)
    else:
        _by_cluster(console, report.changes)
    _roll(console, report.roll, view)
    _unplanned(console, report, view, unplanned)
    gaps.show(console, report, view)
    if behind:
        upgrade = View("upgrade", replace(view.options, rules=None), replace(view.scope, rule=())).again()
        console.line()
        tables.paragraph(console, f"`apply` upgrades no cluster. {upgrade} shows the way for each.")


def _totals(report: Report, unplanned: Sequence[Finding], behind: int) -> list[str]:
    counts = Counter(change.state for change in report.changes)
    parts = [f"{number:,} {state}" for state, number in counts.items()]
    if unplanned:
        parts.append(f"{len(unplanned):,} that cannot be planned")
    if behind:
        parts = [*(parts or ["nothing to apply"]), f"{behind:,} behind on versions"]
    return parts or ["no changes"]


def _behind(report: Report, view: View) -> int:
    """How many clusters are, by a rule in scope."""
    faulted = {place(finding) for finding in report.findings if finding.is_about_versions}
    behind = (row.target for row in upgrades.rows(report.clusters) if row.standing == "behind")
    return sum(not view.scope.rule or (t.account, t.region, t.platform, t.name) in faulted for t in behind)


def _by_cluster(console: Console, changes: Sequence[Change]) -> None:
    for found in grouped(changes, standings.place).values():
        tables.heading(console, f"{found[0].cluster}  {whereabouts(found[0])}")
        for change in found:
            _change(console, change, change.resource)


def _by_kind(console: Console, report: Report, view: View) -> None:
    failed = [change for change in report.changes if change.state == "failed"]
    others = [change for change in report.changes if change.state != "failed"]
    weighty = [change for change in others if not change.is_about_tags]
    made = [change for change in weighty if change.state != "held"]
    held = [change for change in weighty if change.state == "held"]
    for title, changes in (("Failed", failed), ("Queues, AMIs and fleets", [*made, *held[:FEW]])):
        if changes:
            tables.heading(console, title)
        for change in changes:
            _change(console, change, f"{path(change)}  {whereabouts(change)}")
    if held[FEW:]:
        tables.row(console, "held", view.the_rest(held, held[:FEW]))
    tag_changes.show(console, [change for change in others if change.is_about_tags], Names(report), view)


def _change(console: Console, change: Change, where: str) -> None:
    tables.row(console, change.state, f"{change.duty}  {where}", action_of(change).description, change.reason)


def _roll(console: Console, steps: Sequence[Step], view: View) -> None:
    is_staged = any(step.stage is not None for step in steps)
    for stage, members in grouped(steps, lambda step: step.stage).items():
        name = ", last: clusters with no stage" if stage is None else f", stage {stage}"
        tables.heading(console, f"The order of the AMI roll{name if is_staged else ''}")
        said, shown = "", view.first(members, FEW)
        for step in shown:
            title = f"{step.cluster}/{step.group}  {step.image}  ({step.account}, {step.region})"
            tables.row(console, step.state, title, "" if step.reason == said else step.reason)
            said = step.reason
        tables.detail(console, view.the_rest(members, shown), "dim")


def _unplanned(console: Console, report: Report, view: View, findings: Sequence[Finding]) -> None:
    if not findings:
        return
    tables.heading(console, "Cannot be planned, so left to you")
    if view.folds(len(findings)):
        Concerns(console, report, view).show(findings, _LONG_REMEDIES)
        return
    names, fixes = Names(report), Fixes(finding.remedy for finding in findings)
    for finding in findings:
        title = f"{finding.rule}  {names.resource(finding)}"
        tables.row(console, finding.severity, title, finding.summary, fixes.words_for(finding.remedy))
