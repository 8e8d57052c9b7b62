"""The run rate and the waste."""

from rich.console import Console

from hpc_warden.report import Report
from hpc_warden.report.spending import BASIS, Share
from hpc_warden.report.standings import tag_coverage
from hpc_warden.text import counted, dollars, listed
from hpc_warden_cli import tables

_MOST_SHARES = 2


def in_brief(console: Console, report: Report) -> None:
    spending = report.spending
    if not spending.has_anything:
        return
    tables.heading(console, spending.headline)
    largest = [f"{dollars(share.monthly_usd)} for {_name('owner', share)}" for share in spending.by_owner]
    sentences = [f"At list prices: {listed(largest, _MOST_SHARES)}."] if largest else []
    sentences += [caveat for caveat in spending.caveats if not caveat.startswith(BASIS)]
    sentences += [f"{spending.waste_headline}."] if spending.waste else []
    tables.paragraph(console, " ".join(sentences), indent=2)


def in_full(console: Console, report: Report) -> None:
    spending = report.spending
    if not spending.has_anything:
        return
    tables.heading(console, spending.headline)
    for noun, shares in (("cost center", spending.by_cost_center), ("owner", spending.by_owner)):
        for share in shares:
            _amount(console, share.monthly_usd, f"{share.percentage:>4}  {_name(noun, share)}")
    coverage = tag_coverage("", report.clusters)
    if coverage.taggable and spending.monthly_usd:
        counts = f"{coverage.tagged:,} of {counted(coverage.taggable, 'resource')}"
        _amount(console, spending.tagged_usd, f"{spending.tagged_percent:>3}%  has every required tag ({counts})")
    for caveat in spending.caveats:
        tables.detail(console, caveat, "dim")
    if spending.waste:
        tables.heading(console, spending.waste_headline)
    for finding in spending.waste:
        names = dict.fromkeys((finding.cluster, finding.resource))
        _amount(console, finding.monthly_usd, "  ".join((finding.rule, *names)))


def _name(noun: str, share: Share) -> str:
    return f"{noun} {share.name}" if share.name else f"no {noun}"


def _amount(console: Console, monthly_usd: float | None, title: str) -> None:
    tables.row(console, f"{dollars(monthly_usd):>9}", title)
