"""What needs attention, by rule, so that one mistake made 500 times takes one entry."""

from collections import Counter, defaultdict

from msgspec import Struct

from hpc_warden.model.findings import Finding
from hpc_warden.report import Report
from hpc_warden.report.naming import Place
from hpc_warden.report.standings import place, status

_MOST_REASONS = {"critical": 5, "warning": 3}


class Reason(Struct, frozen=True):
    summary: str
    findings: list[Finding]
    """Those that say just this."""

    @property
    def places(self) -> list[Place]:
        return list(dict.fromkeys(map(place, self.findings)))


class Concern(Struct, frozen=True):
    severity: str
    rule: str
    findings: list[Finding]
    reasons: list[Reason]
    """The first few."""

    @property
    def untold(self) -> int:
        """How many of its findings have other reasons than those."""
        return len(self.findings) - sum(len(reason.findings) for reason in self.reasons)


def concerns(report: Report) -> list[Concern]:
    """Critical findings, and then warnings."""
    groups = defaultdict(list)
    for finding in report.findings:
        if status(finding) in _MOST_REASONS:
            groups[finding.severity, finding.rule].append(finding)
    return [
        Concern(severity, rule, findings, _reasons(findings)[: _MOST_REASONS[severity]])
        for (severity, rule), findings in groups.items()
    ]


def _reasons(findings: list[Finding]) -> list[Reason]:
    """Every cluster's first comes before any cluster's second."""
    so_far, turn = Counter[Place](), {}
    for finding in findings:
        so_far[place(finding)] += 1
        turn[finding.id] = so_far[place(finding)]
    by_summary = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: turn[finding.id]):
        by_summary[finding.summary].append(finding)
    return [Reason(summary, alike) for summary, alike in by_summary.items()]
