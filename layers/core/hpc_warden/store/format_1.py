"""Brings a row of format 1 up to date as it is read.

Fewer kinds of secret were removed then, some causes were worded otherwise, and findings had no terms.
"""

from typing import Any

from msgspec.structs import replace

from hpc_warden.model.changes import Change, Entry
from hpc_warden.model.findings import Finding
from hpc_warden.model.memory import Occurrence
from hpc_warden.store.records import FindingRecord, Overview
from hpc_warden.text import digest, quoted

# How a summary named each of a head node's alarms.
_ALARMS = {
    "Health": "failed status checks",
    "ClustermgtdHeartbeat": "no heartbeat",
    "Cpu": "CPU over",
    "Mem": "memory over",
    "Disk": "disk over",
}


def cleaned(value: Any) -> Any:
    match value:
        case FindingRecord(finding=finding):
            summary, cause, terms = _sentence(finding.summary), _cause(finding), _terms(finding)
            return replace(value, finding=replace(finding, summary=summary, cause=cause, terms=terms))
        case Occurrence():
            return replace(
                value, resource=quoted(value.resource), cause=quoted(value.cause), detail=quoted(value.detail)
            )
        case Change():
            return replace(value, reason=_sentence(value.reason))
        case Entry():
            return replace(value, change=cleaned(value.change))
        case Overview():
            unread = {section: _sentence(reason) for section, reason in value.unread.items()}
            return replace(value, unread=unread, held=tuple(map(cleaned, value.held)))
    return value


def _cause(finding: Finding) -> str:
    """Empty if today's may differ though nothing has changed. The next pass then learns it without telling it."""
    summary = finding.summary
    reason = summary.partition(": ")[2].partition(". It takes no jobs from ")[0].removesuffix(".")
    # A URL may have lost its login then, and a colour code had its first character replaced.
    is_cleaned_alike = quoted(reason) == reason and "://" not in reason and "\ufffd" not in reason
    # Today a Batch job that cannot fit is worked out, and a failed rollback adds a cause of its own.
    says_more_today = finding.check == "jobs.stuck" or "ROLLBACK_FAILED" in summary
    if not finding.cause or says_more_today or not is_cleaned_alike:
        return ""
    # An ellipsis at the end of the service's text was dropped then, so it is this cause with or without one.
    return f"{finding.cause} {digest(f'{reason}...')}"


def _terms(finding: Finding) -> tuple[str, ...]:
    """Those that its check gives today. Without them, one that the next pass does not raise would have recovered."""
    summary = finding.summary
    match finding.check:
        case "parallelcluster.alarms":
            return tuple(alarm for alarm, words in _ALARMS.items() if words in summary)
        case "hyperpod.sizes" if " is degraded, " in summary:
            return ("short",)
        case "jobs.stuck" if finding.cause != digest("IDLE"):
            return tuple(f"waiting {job}" for job in finding.details.jobs[:1])
        case "tags.parents" if summary.startswith("ECS cluster of "):
            # No check looks at this any more, so it closes as unchecked.
            return ("ECS cluster",)
    return ()


def _sentence(text: str) -> str:
    """Our own words around a service's, so it keeps its length and its full stop."""
    clean = quoted(text, 10 * len(text))
    return f"{clean}." if text.endswith(".") and not clean.endswith(".") else clean
