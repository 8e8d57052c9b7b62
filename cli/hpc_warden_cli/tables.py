"""Findings and changes for a terminal: one block a cluster, and a row for each thing in it."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from hpc_warden.model.changes import Change
from hpc_warden.model.findings import SEVERITIES, Finding
from hpc_warden.model.rolls import Step
from hpc_warden.platforms.registry import action_of
from hpc_warden.report import Report, upgrades
from hpc_warden.report.standings import place, tag_coverage
from hpc_warden.text import counted, dollars, moment, printable
from hpc_warden_cli.options import Options
from hpc_warden_cli.scope import EVERYTHING, Scope
from hpc_warden_cli.upgrade import again

T = TypeVar("T", Finding, Change)

_STYLES = {
    **dict.fromkeys(("critical", "failed"), "bold red"),
    **dict.fromkeys(("warning", "held", "pause", "hold", "waiting"), "yellow"),
    **dict.fromkeys(("info", "planned", "sent", "next", "trying"), "cyan"),
    **dict.fromkeys(("applied", "proven"), "green"),
    "unread": "bold magenta",
}
_MOST_SHARES = 10
_INDENT = " " * 12


def row(console: Console, badge: str, title: str, text: str = "", aside: str = "") -> None:
    """Wraps by itself, because Rich's tables take minutes over thousands of rows. A pipe gets unbroken lines."""
    segments = [Segment(f"  {badge:<9} ", Style.parse(_STYLES.get(badge, "none"))), Segment(f"{printable(title)}\n")]
    segments = segments if badge or title else []
    for paragraph, style in ((printable(text), None), (printable(aside), Style(dim=True))):
        width = max(40, console.width - len(_INDENT)) if console.is_terminal else len(paragraph) + 1
        lines = textwrap.wrap(paragraph, width, break_long_words=False, break_on_hyphens=False)
        segments += [Segment(f"{_INDENT}{line}\n", style) for line in lines]
    console.print(Segments(segments), crop=False)


def heading(console: Console, text: str) -> None:
    console.print(f"\n{printable(text)}", style="bold", soft_wrap=True)


def _by_cluster(console: Console, items: Iterable[T]) -> Iterable[T]:
    clusters: dict[str, list[T]] = defaultdict(list)
    for item in items:
        clusters[f"{item.cluster}  ({', '.join(filter(None, (item.platform, item.account, item.region)))})"].append(
            item
        )
    for name, found in clusters.items():
        heading(console, name)
        yield from found


def findings(report: Report, console: Console, scope: Scope = EVERYTHING, *, options: Options) -> None:
    for finding in _by_cluster(console, report.findings):
        title = f"{finding.rule}  {finding.resource}{_standing(report, finding)}"
        row(console, finding.severity, title, finding.summary, f"Fix: {finding.remedy}")
    _ended(report, console)
    spending(report, console)
    counts = Counter(finding.severity for finding in report.findings)
    parts = [f"{counts[severity]:,} {severity}" for severity in reversed(SEVERITIES)]
    close(report, console, [*parts, f"{len(report.exempt):,} exempt"], scope)
    if planned := sum(change.state == "planned" for change in report.changes):
        plan = f"hpc-warden plan {scope}".strip() + again.for_the_estate(options)
        console.print(printable(f"`{plan}` shows {counted(planned, 'change')} that would help."), soft_wrap=True)


def _standing(report: Report, finding: Finding) -> str:
    """For a finding that a stack has a record of."""
    if finding.id not in report.opened_at:
        return ""
    text = f"  {finding.id}  since {moment(report.opened_at[finding.id])}"
    if ack := report.acks.get(finding.id):
        until = f" until {moment(ack.until)}" if ack.until else ""
        text += f"; acknowledged{until} by {ack.by}{f': {ack.note}' if ack.note else ''}"
    return text


def spending(report: Report, console: Console) -> None:
    found = report.spending
    if not found.has_anything:
        return
    heading(console, found.headline)
    for noun, shares in (("cost center", found.by_cost_center), ("owner", found.by_owner)):
        for share in shares[:_MOST_SHARES]:
            name = f"{noun} {share.name}" if share.name else f"no {noun}"
            row(console, f"{dollars(share.monthly_usd):>9}", f"{share.percentage:>4}  {name}")
        if rest := shares[_MOST_SHARES:]:
            row(console, f"{dollars(sum(share.monthly_usd for share in rest)):>9}", f"      {len(rest):,} more")
    coverage = tag_coverage("", report.clusters)
    if coverage.taggable and found.monthly_usd:
        counts = f"{coverage.tagged:,} of {counted(coverage.taggable, 'resource')}"
        row(
            console, f"{dollars(found.tagged_usd):>9}", f"{found.tagged_percent:>3}%  has every required tag ({counts})"
        )
    for caveat in found.caveats:
        row(console, "", "", aside=caveat)
    if found.waste:
        heading(console, found.waste_headline)
    for finding in found.waste[:_MOST_SHARES]:
        names = dict.fromkeys((finding.cluster, finding.resource))
        row(console, f"{dollars(finding.monthly_usd):>9}", "  ".join((finding.rule, *names)))


def _ended(report: Report, console: Console) -> None:
    if report.ended and report.ended_since is not None:
        heading(console, f"Ended since {moment(report.ended_since)}")
    for ended in report.ended:
        finding = ended.finding
        where = finding.cluster if finding.resource == finding.cluster else f"{finding.cluster}/{finding.resource}"
        place = ", ".join(filter(None, (finding.platform, finding.account, finding.region)))
        title = f"{finding.rule}  {where}  ({place})"
        row(console, "ended", title, finding.summary, f"{finding.severity.capitalize()}, {ended.period}")


def changes(
    report: Report,
    console: Console,
    unplanned: Sequence[Finding] = (),
    scope: Scope = EVERYTHING,
    *,
    options: Options,
    for_versions: bool = False,
) -> None:
    for change in _by_cluster(console, report.changes):
        row(console, change.state, f"{change.duty}  {change.resource}", action_of(change).description, change.reason)
    _roll(report.roll, console)
    if unplanned:
        heading(console, "Cannot be planned, so left to you")
    for finding in unplanned:
        where = (
            finding.resource
            if finding.resource in (finding.cluster, "policy")
            else f"{finding.cluster}/{finding.resource}"
        )
        row(console, finding.severity, f"{finding.rule}  {where}", finding.summary, f"Fix: {finding.remedy}")
    counts = Counter(change.state for change in report.changes)
    parts = [f"{number:,} {state}" for state, number in counts.items()]
    if unplanned:
        parts.append(f"{len(unplanned):,} that cannot be planned")
    behind = _behind(report, scope) if for_versions else 0
    if behind:
        parts = [*(parts or ["nothing to apply"]), f"{behind:,} behind on versions"]
    close(report, console, parts or ["no changes"], scope)
    if behind:
        upgrade = f"hpc-warden upgrade {replace(scope, rule=())}".strip() + again.for_the_estate(options)
        console.print(printable(f"`apply` upgrades no cluster. `{upgrade}` shows the way for each."), soft_wrap=True)


def _behind(report: Report, scope: Scope) -> int:
    """How many clusters are, by a rule in scope."""
    faulted = {place(finding) for finding in report.findings if finding.is_about_versions}
    behind = (row.target for row in upgrades.rows(report.clusters) if row.standing == "behind")
    return sum(not scope.rule or (t.account, t.region, t.platform, t.name) in faulted for t in behind)


def _roll(steps: Sequence[Step], console: Console) -> None:
    is_staged = any(step.stage is not None for step in steps)
    for stage, members in groupby(steps, lambda step: step.stage):
        name = ", last: clusters with no stage" if stage is None else f", stage {stage}"
        heading(console, f"The order of the AMI roll{name if is_staged else ''}")
        said = ""
        for step in members:
            title = f"{step.cluster}/{step.group}  {step.image}  ({step.account}, {step.region})"
            row(console, step.state, title, "" if step.reason == said else step.reason)
            said = step.reason


def close(report: Report, console: Console, parts: list[str], scope: Scope) -> None:
    if report.unread:
        heading(console, "Could not be read, so not known to be fine")
    for gap in report.unread:
        row(
            console,
            "unread",
            " ".join(filter(None, (gap.account, gap.region, gap.platform, gap.cluster, gap.section))),
            gap.reason,
        )
    unread = [f"{len(report.unread):,} unread"] if report.unread else []
    within = f" within {scope}" if scope else ""
    heading(console, f"{counted(len(report.clusters), 'cluster')}{within}: {', '.join([*parts, *unread])}")
