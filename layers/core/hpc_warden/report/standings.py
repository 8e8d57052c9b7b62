"""How each cluster stands. Whatever was not read or verified never counts as compliant."""

from collections import Counter, defaultdict
from collections.abc import Container
from functools import cached_property
from typing import Literal, get_args

from msgspec import Struct

from hpc_warden.model.changes import Change
from hpc_warden.model.findings import Finding, Rule, Unread
from hpc_warden.report import Report, Seen
from hpc_warden.report.naming import Place, place_of
from hpc_warden.rules import coverage, site, versions
from hpc_warden.store.records import Overview

Standing = Literal["critical", "unread", "warning", "unverified", "exempt", "compliant"]
STANDINGS: tuple[Standing, ...] = get_args(Standing)
"""Worst first."""

_DOUBTS: dict[str, Standing] = {
    coverage.UNREAD.id: "unread",
    site.ERROR.id: "unread",
    coverage.LOGS_OFF.id: "unverified",
    versions.UNVERIFIED.id: "unverified",
}


def worst(statuses: Container[str]) -> Standing:
    return next((standing for standing in STANDINGS if standing in statuses), "compliant")


def place(item: Finding | Seen | Change | Unread) -> Place:
    return item.account, item.region, item.platform, item.cluster


def status(finding: Finding) -> str:
    """Its standing, or "info" for a note that leaves its cluster compliant."""
    return "exempt" if finding.exempt else _DOUBTS.get(finding.rule, finding.severity)


class Cluster(Struct, frozen=True, dict=True):
    place: Place
    overview: Overview
    findings: list[Finding]
    """The exempt ones too."""
    counts: Counter[str]

    @property
    def standing(self) -> Standing:
        found = (s for s in STANDINGS if self.counts[s] or (s == "unread" and self.overview.unread))
        return next(found, "compliant")

    @property
    def rank(self) -> tuple[int, bool, int, int]:
        failing = any(finding.urgent and not finding.exempt for finding in self.findings)
        return STANDINGS.index(self.standing), not failing, -self.counts["critical"], -self.counts["warning"]

    @cached_property
    def by_resource(self) -> dict[str, list[Finding]]:
        found: dict[str, list[Finding]] = {}
        for finding in self.findings:
            found.setdefault(finding.resource, []).append(finding)
        return found

    @property
    def pressing(self) -> list[Finding]:
        """What is critical or has failed."""
        return [f for f in self.findings if status(f) == "critical" or (status(f) == "warning" and f.urgent)]

    @property
    def uncounted(self) -> list[str]:
        """The totals that leave out some of it, because that could not be read."""
        rate = self.overview.run_rate
        is_short = {"tags": self.overview.taggable is None, "costs": rate is None or rate.is_partial}
        return [total for total in is_short if is_short[total]]

    @cached_property
    def with_tag_findings(self) -> set[str]:
        """The names of its resources that have one."""
        return {finding.resource for finding in self.findings if finding.rule.startswith("tags.")}

    def finding(self, resource: str, *rules: Rule) -> Finding | None:
        ids = {rule.id for rule in rules}
        return next((finding for finding in self.by_resource.get(resource, ()) if finding.rule in ids), None)


def clusters(report: Report) -> list[Cluster]:
    """Worst first."""
    findings = defaultdict(list)
    for finding in (*report.findings, *report.exempt):
        findings[place(finding)].append(finding)
    found = []
    for overview in report.clusters:
        at = place_of(overview.target)
        found.append(Cluster(at, overview, findings[at], Counter(map(status, findings[at]))))
    return sorted(found, key=lambda cluster: cluster.rank)


class Coverage(Struct, frozen=True):
    owner: str
    tagged: int
    taggable: int
    unread: int
    """Clusters whose resources are in neither count."""

    @property
    def lacking(self) -> int:
        return self.taggable - self.tagged

    @property
    def percent(self) -> int:
        """Rounded down, so that 100 means all."""
        return 100 * self.tagged // self.taggable if self.taggable else 0


def tag_coverage(owner: str, overviews: list[Overview]) -> Coverage:
    counts = [(o.tagged, o.taggable) for o in overviews if o.taggable is not None]
    return Coverage(owner, sum(n for n, _ in counts), sum(n for _, n in counts), len(overviews) - len(counts))
