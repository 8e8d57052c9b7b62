"""The JSON that `scan`, `plan`, `apply`, `status` and the daily report share."""

import json
from typing import Any

import msgspec

from hpc_warden.model import Target
from hpc_warden.model.findings import Finding
from hpc_warden.model.setup import Setup
from hpc_warden.report import Report, standings, upgrades
from hpc_warden.store.records import Ended
from hpc_warden.text import timestamp


def render(report: Report) -> str:
    return json.dumps(public(report), indent=1) + "\n"


def heading(at: float, setup: Setup) -> dict[str, Any]:
    """When a document was made, and what it went by."""
    return {"schema": 1, "generated_at": timestamp(at), **setup.public()}


def public(report: Report) -> dict[str, Any]:
    return heading(report.at, report.setup) | {
        "scope": report.scope or None,
        "clusters": list(map(_cluster, standings.clusters(report))),
        "findings": [_finding(report, finding) for finding in report.findings],
        "exempt": [_finding(report, finding) for finding in report.exempt],
        "ended": list(map(_ending, report.ended)),
        "changes": [change.public() for change in report.changes],
        "spend": report.spending.public() if any(each.run_rate for each in report.clusters) else None,
        "roll": msgspec.to_builtins(report.roll),
        "upgrades": [row.public() for row in upgrades.rows(report.clusters)],
        "unread": msgspec.to_builtins(report.unread),
    }


def place_of(target: Target) -> dict[str, str]:
    place = {"platform": target.platform, "account": target.account, "region": target.region}
    return place | {"cluster": target.name, "id": target.id}


def _cluster(cluster: standings.Cluster) -> dict[str, Any]:
    findings = [finding.id for finding in cluster.findings]
    overview = cluster.overview
    return place_of(overview.target) | {"owner": overview.owner, "standing": cluster.standing, "findings": findings}


def _finding(report: Report, finding: Finding) -> dict[str, Any]:
    ack = report.acks.get(finding.id)
    seen = ack and {"at": timestamp(ack.at), "by": ack.by, "note": ack.note, "until": timestamp(ack.until)}
    return finding.public() | {"opened_at": timestamp(report.since(finding)), "ack": seen}


def _ending(ended: Ended) -> dict[str, Any]:
    times = {"opened_at": timestamp(ended.opened_at), "closed_at": timestamp(ended.closed_at)}
    return ended.finding.public() | times | {"ending": ended.ending, "spells": ended.spells}
