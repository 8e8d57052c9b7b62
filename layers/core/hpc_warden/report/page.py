"""The report as one HTML page that needs no network."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hpc_warden import text
from hpc_warden.model.targets import ACCOUNT
from hpc_warden.platforms.registry import action_of, platforms
from hpc_warden.policy import day_of
from hpc_warden.report import Report, links, prose, standings, tagging, timeline, upgrades
from hpc_warden.report.concerns import concerns
from hpc_warden.report.naming import Spellings, labels, place_of
from hpc_warden.report.wiring import wiring

_TEMPLATES = Path(__file__).with_name("templates")
_STYLES = ("base", "standings", "summary", "charts", "lists", "clusters", "findings", "print")
_SCRIPTS = ("theme", "address", "parts", "filters", "lists", "commands", "printing", "navigation")

_FILTERS = {
    "anchor": links.anchor,
    "counted": text.counted,
    "description": lambda change: action_of(change).description,
    "dollars": text.dollars,
    "listed": text.listed,
    "moment": text.moment,
    "number": "{:,}".format,
    "owners_in": tagging.owners_in,
    "paragraphs": prose.paragraphs,
    "place": standings.place,
    "place_of": place_of,
    "spans": prose.spans,
    "status": standings.status,
    "wiring": wiring,
}


def render(report: Report) -> str:
    # Late, because every command and the other formats import this module.
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping leaves control characters alone. What a macro returns is a subclass of str, and is done already.
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    owners = Spellings(_owners(report))
    environment.filters |= _FILTERS | _names(report, owners)
    words = {name: platform.profile.words for name, platform in platforms().items()}
    titles = {name: each.title for name, each in words.items()} | {ACCOUNT: "Account"}
    environment.globals |= {"PLATFORMS": titles, "WORDS": words, "STANDINGS": standings.STANDINGS}
    environment.globals |= {"view": links.view, "facets": links.facets}
    style, script = _joined("styles", _STYLES, "css"), _joined("scripts", _SCRIPTS, "js")
    return environment.get_template("page.html").render(
        **_content(report, owners), style=style, script=script, style_hash=_hash(style), script_hash=_hash(script)
    )


def _content(report: Report, owners: Spellings) -> dict[str, Any]:
    today = day_of(report.at)
    clusters = sorted(standings.clusters(report), key=lambda cluster: (cluster.rank, cluster.overview.target.name))
    untagged = [(cluster, each) for cluster in clusters for each in tagging.untagged(cluster.overview)]
    releases = timeline.releases(clusters, today)
    findings, resolved = [*report.findings, *report.exempt], report.resolved
    return {
        "report": report,
        "today": today,
        "findings": findings,
        "counts": Counter(map(standings.status, findings)),
        "new": {finding.id: finding for finding in report.new},
        "resolved": resolved,
        "resolved_rules": [rule for rule, _ in Counter(seen.rule for seen in resolved).most_common()],
        "concerns": concerns(report),
        "clusters": clusters,
        "by_place": {cluster.place: cluster for cluster in clusters},
        "tally": Counter(cluster.standing for cluster in clusters),
        "accounts": _accounts(report),
        "unread_accounts": {gap.account for gap in report.unread},
        "coverage": standings.tag_coverage("", report.clusters),
        "coverage_by_owner": tagging.by_owner(report.clusters, owners),
        "untagged": sorted(untagged, key=lambda pair: -pair[1].count),
        "spending": report.spending,
        "releases": releases,
        "release_of": partial(timeline.release_of, today=today),
        "axis": timeline.Axis.around(today, (release.ends for release in releases if release.ends)),
        "upgrades": upgrades.rows(report.clusters),
        "upgrade_columns": upgrades.COLUMNS,
    }


def _names(report: Report, owners: Spellings) -> dict[str, Any]:
    """A link and the rows that it leads to must call a thing by the same name."""
    places = [place_of(cluster.target) for cluster in report.clusters]
    places += map(standings.place, (*report.findings, *report.exempt))
    known = labels(places)
    charges = (charge for cluster in report.clusters if cluster.run_rate for charge in cluster.run_rate.charges)
    return {
        "label": lambda place: known.get(place, place[-1]),
        "owner": owners.of,
        "cost_center": Spellings(charge.cost_center for charge in charges).of,
    }


def _owners(report: Report) -> Iterator[str]:
    yield from (finding.owner for finding in (*report.findings, *report.exempt))
    for cluster in report.clusters:
        yield from {cluster.owner, *tagging.owners_in(cluster)}
        if rate := cluster.run_rate:
            yield from {each.owner for each in rate.charges} | {each.owner for each in rate.unpriced}


def _accounts(report: Report) -> dict[str, Counter[str]]:
    """How many clusters each has in each region. One that could not be read is there too."""
    named = {gap.account for gap in report.unread} | {cluster.target.account for cluster in report.clusters}
    found = {account: Counter[str]() for account in sorted(named)}
    for cluster in report.clusters:
        found[cluster.target.account][cluster.target.region] += 1
    return found


def _joined(folder: str, names: tuple[str, ...], suffix: str) -> str:
    return "\n".join((_TEMPLATES / folder / f"{name}.{suffix}").read_text(encoding="utf-8") for name in names)


def _hash(source: str) -> str:
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
