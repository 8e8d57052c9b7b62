"""The report in the AWS Security Finding Format, as the list that BatchImportFindings takes."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from hpc_warden.model.findings import Finding
from hpc_warden.report import Report, Seen
from hpc_warden.report.naming import Place
from hpc_warden.report.standings import place, status
from hpc_warden.rules import coverage
from hpc_warden.text import clipped, digest, printable

_LABELS = {"info": "INFORMATIONAL", "warning": "MEDIUM", "critical": "CRITICAL"}
_COMPLIANCE = {"critical": "FAILED", "warning": "FAILED", "unread": "NOT_AVAILABLE", "unverified": "NOT_AVAILABLE"}
_FIRST_REGIONS = {"aws": "us-east-1", "aws-us-gov": "us-gov-west-1", "aws-cn": "cn-north-1"}
_TYPES = ["Software and Configuration Checks/HPC"]


def render(report: Report) -> str:
    ids: dict[Place, str] = {
        (t.account, t.region, t.platform, t.name): t.id for t in (c.target for c in report.clusters)
    }
    records = [_record(report, f, ids) for f in (*report.findings, *_unannounced(report), *report.exempt)]
    records += [
        _record(report, _gone(id_, seen), ids) | {"RecordState": "ARCHIVED", "Compliance": {"Status": "NOT_AVAILABLE"}}
        for id_, seen in report.closed.items()
    ]
    return json.dumps(records, indent=1) + "\n"


def _unannounced(report: Report) -> Iterator[Finding]:
    """Gaps that no finding tells of, as when a cluster has had no pass, lest an empty list look like a clean bill."""
    told = {place(finding) for finding in (*report.findings, *report.exempt) if finding.rule == coverage.UNREAD.id}
    for gap in report.unread:
        at = (gap.account, gap.region, gap.platform, gap.cluster)
        at = at if gap.cluster else (gap.account, "", "account", gap.account)
        if at not in told:
            told.add(at)
            account, region, platform, name = at
            seen = Seen(coverage.UNREAD.id, coverage.UNREAD.severity, platform, account, region, name, name)
            summary, remedy = f"Could not read {name}: {gap.reason}.", "Run `hpc-warden doctor`."
            yield Finding(
                id=digest(*at), summary=summary, why=coverage.UNREAD.why, remedy=remedy, **structs.asdict(seen)
            )


def _gone(id_: str, seen: Seen) -> Finding:
    return Finding(id=id_, summary="This is no longer found.", why="", remedy="None is needed.", **structs.asdict(seen))


def _record(report: Report, finding: Finding, ids: dict[Place, str]) -> dict[str, Any]:
    partition, account = report.partition, finding.account
    # A finding about a whole account has no region, and Security Hub has no place outside one.
    region = finding.region or report.region or _FIRST_REGIONS[partition]
    at = datetime.fromtimestamp(report.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    where = finding.cluster if finding.resource == finding.cluster else f"{finding.cluster}/{finding.resource}"
    if finding.platform == "account":
        resource = {"Type": "AwsAccount", "Id": f"AWS::::Account:{account}"}
    else:
        id_ = ids.get(place(finding), "")
        resource = {"Type": "Other", "Id": id_ if id_.startswith("arn:") else _text("/".join(place(finding)), 512)}
    fields = {name: getattr(finding, name) for name in ("platform", "cluster", "resource", "owner", "exempt", "remedy")}
    fields |= {"nodes": " ".join(finding.details.nodes), "jobs": " ".join(finding.details.jobs)}
    rating = {"Severity": {"Label": _LABELS[finding.severity], "Original": finding.severity}, "Types": _TYPES}
    return {
        "SchemaVersion": "2018-10-08",
        "Id": f"hpc-warden/{finding.id}",
        "ProductArn": f"arn:{partition}:securityhub:{region}:{account}:product/{account}/default",
        "ProductName": "hpc-warden",
        "GeneratorId": f"hpc-warden/{finding.rule}",
        "AwsAccountId": account,
        "CreatedAt": at,
        "UpdatedAt": at,
        "Title": _text(f"{finding.rule}: {where}", 256),
        "Description": _text(f"{finding.summary} {finding.why}", 1024),
        **rating,
        "FindingProviderFields": rating,
        "Remediation": {"Recommendation": {"Text": _remedy(finding.remedy)}},
        "Resources": [resource | {"Partition": partition, "Region": region}],
        "Compliance": {"Status": _COMPLIANCE.get(status(finding), "WARNING")},
        # Not a suppressed workflow, which an import could never lift when the exemption ends.
        "RecordState": "ARCHIVED" if finding.exempt else "ACTIVE",
        "ProductFields": {f"hpc-warden/{name}": kept for name, text in fields.items() if (kept := _text(text, 2048))},
    }


def _remedy(remedy: str) -> str:
    """Never a part of it: the end is where a remedy says what its command destroys."""
    text = printable(remedy).strip()
    return text if 0 < len(text) <= 512 else "The steps do not fit here. `hpc-warden scan` prints them in full."


def _text(text: str, limit: int) -> str:
    return clipped(printable(text).strip(), limit)
