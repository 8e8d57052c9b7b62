"""What a plan leaves undone, so that "no changes" is never taken for "all is as declared"."""

from collections.abc import Collection, Iterable

from hpc_warden.model.changes import Duty
from hpc_warden.model.findings import SITE, Finding
from hpc_warden.rules import coverage, mappings

_NOT_APPLIED = (coverage.UNMATCHED.id, coverage.HIDDEN.id)


def among(findings: Iterable[Finding], addressed: Collection[str], duties: Collection[Duty]) -> list[Finding]:
    def is_left(finding: Finding) -> bool:
        if finding.rule in _NOT_APPLIED:
            return any(duty != "tags" for duty in duties)
        # A rule's family is named after the duty that could satisfy it.
        in_scope = finding.rule.partition(".")[0] in duties or finding.rule.startswith(SITE)
        matters = finding.severity != "info" or finding.rule == mappings.UNKNOWN_GROUP.id
        return in_scope and matters and finding.id not in addressed

    return list(filter(is_left, findings))


def faults_the_policy(unplanned: Iterable[Finding]) -> bool:
    """Something that the policy declares names nothing that exists, or never applies."""
    return any(
        finding.rule in _NOT_APPLIED or (finding.rule == mappings.UNKNOWN_GROUP.id and finding.severity != "info")
        for finding in unplanned
    )
