"""What a command keeps of each target that it has read."""

from collections.abc import Iterable

from msgspec import Struct

from hpc_warden.model import Target
from hpc_warden.model.changes import Change
from hpc_warden.model.findings import SEVERITIES, Finding
from hpc_warden.model.rolls import ClusterImages
from hpc_warden.store.records import Overview


class Result(Struct, frozen=True):
    """What is kept of a pass once its snapshot is let go."""

    overview: Overview
    findings: list[Finding]
    changes: list[Change]
    addressed: frozenset[str]
    """The findings that a change would end, even if it is held."""
    members: tuple[Target, ...] = ()
    """All that an account's listings gave, also the clusters that the scope leaves unread."""
    listed_whole: bool = False
    """It is an account, and every region of it was asked for its clusters."""
    images: ClusterImages | None = None


def any_as_severe(findings: Iterable[Finding], at_least: str) -> bool:
    """`at_least` is a severity, or "never", as --fail-on takes."""
    failing = SEVERITIES[SEVERITIES.index(at_least) :] if at_least in SEVERITIES else ()
    return any(finding.severity in failing for finding in findings)
