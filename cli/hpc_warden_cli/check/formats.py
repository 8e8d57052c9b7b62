"""The result of `check`: as a table, JSON, SARIF or GitHub's annotations."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from msgspec import Struct
from rich.console import Console

from hpc_warden.model import Target
from hpc_warden.model.findings import SEVERITIES
from hpc_warden.platforms.catalogue import all_rules
from hpc_warden.report import document, standings
from hpc_warden.rules.coverage import UNREAD
from hpc_warden.text import counted, digest, printable
from hpc_warden_cli import output, tables
from hpc_warden_cli.check.doubts import is_unverified
from hpc_warden_cli.check.subject import Located
from hpc_warden_cli.local_setup import Local
from hpc_warden_cli.tables.fixes import Fixes

_SARIF_LEVELS = {"critical": "error", "warning": "warning", "info": "note"}
_GITHUB_LEVELS = {"critical": "error", "warning": "warning", "info": "notice"}


class Checked(Struct, frozen=True, kw_only=True):
    file: str
    kind: str = ""
    clusters: list[Target] = []
    findings: list[Located] = []
    exempt: list[Located] = []
    unread: str = ""
    """Why it could not be judged."""


Results = Sequence[Checked]


def emit(results: Results, form: str, path: Path | None, local: Local, now: float) -> None:
    if form == "table":
        output.draw(partial(_table, results), path)
    elif form == "github":
        output.write("".join(f"{line}\n" for line in _annotations(results)), path)
    else:
        content = _sarif(results, local) if form == "sarif" else document.heading(now, local.setup) | _json(results)
        output.write(json.dumps(content, indent=1) + "\n", path)


def _table(results: Results, console: Console) -> None:
    fixes = Fixes(each.finding.remedy for result in results for each in result.findings)
    for result in results:
        if result.unread:
            tables.heading(console, result.file)
            tables.row(console, "unread", f"Not judged: {result.unread}.")
            continue
        nothing = "" if result.clusters or result.findings else ", with no cluster in it"
        tables.heading(console, f"{result.file}  ({result.kind}{nothing})")
        for each in sorted(result.findings, key=lambda each: -SEVERITIES.index(each.finding.severity)):
            finding, where = each.finding, f"{each.file}:{each.line}" if each.line else each.address or each.file
            fix = fixes.words_for(finding.remedy)
            tables.row(console, finding.severity, f"{finding.rule}  {where}", finding.summary, fix)
    tables.heading(console, _totals(results))


def _totals(results: Results) -> str:
    counts = Counter(each.finding.severity for result in results for each in result.findings)
    parts = [
        f"{counts['critical']:,} critical",
        f"{counts['warning']:,} warning",
        f"{counts['info']:,} unverified or info",
    ]
    parts.append(f"{sum(len(result.exempt) for result in results):,} exempt")
    unread = sum(bool(result.unread) for result in results)
    return f"{counted(len(results), 'file')}: {', '.join(parts)}" + (f"; {unread:,} not judged" if unread else "")


def _json(results: Results) -> dict[str, Any]:
    def public(each: Located) -> dict[str, Any]:
        return each.finding.public() | {"file": each.file, "line": each.line, "address": each.address}

    place = dict.fromkeys(("account", "region", "platform", "cluster"), "")
    return {
        "clusters": [cluster for result in results for cluster in _clusters(result)],
        "findings": [public(each) for each in _worst_first(results)],
        "exempt": [public(each) for result in results for each in result.exempt],
        "changes": [],
        "unread": [place | {"section": "file", "file": r.file, "reason": r.unread} for r in results if r.unread],
        "files": [{"file": r.file, "kind": r.kind, "clusters": len(r.clusters)} for r in results if not r.unread],
    }


def _clusters(result: Checked) -> Iterator[dict[str, Any]]:
    by_cluster = defaultdict(list)
    for each in (*result.findings, *result.exempt):
        by_cluster[each.finding.platform, each.finding.cluster].append(each.finding)
    for target in result.clusters:
        findings = by_cluster[target.platform, target.name]
        met = {"unverified" if is_unverified(each) else standings.status(each) for each in findings}
        standing = standings.worst(met)
        ids = [finding.id for finding in findings]
        yield document.place_of(target) | {"file": result.file, "standing": standing, "findings": ids}


def _worst_first(results: Results) -> list[Located]:
    found = (each for result in results for each in result.findings)
    return sorted(found, key=lambda each: -SEVERITIES.index(each.finding.severity))


def _text(each: Located) -> str:
    address = f"{each.address}: " if each.address and not each.line else ""
    return f"{address}{each.finding.summary} Fix: {each.finding.remedy}"


def _sarif(results: Results, local: Local) -> dict[str, Any]:
    found = [
        _sarif_result(r.file, 1, UNREAD.id, "error", f"Not judged: {r.unread}.", digest(r.file))
        for r in results
        if r.unread
    ]
    for each in _worst_first(results):
        finding = each.finding
        result = _sarif_result(
            each.file, each.line, finding.rule, _SARIF_LEVELS[finding.severity], _text(each), finding.id
        )
        if each.address:
            result["locations"][0]["logicalLocations"] = [{"fullyQualifiedName": each.address, "kind": "resource"}]
        found.append(result)
    used = {result["ruleId"] for result in found}
    rules = [
        {
            "id": rule.id,
            "shortDescription": {"text": rule.fires},
            "fullDescription": {"text": rule.why},
            "help": {"text": rule.why},
        }
        for rule in (*all_rules(), *(local.rules.catalogue().rules if local.rules else ()))
        if rule.id in used
    ]
    driver = {"name": "hpc-warden", "version": local.setup.version, "rules": rules}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": found}],
    }


def _sarif_result(file: str, line: int | None, rule: str, level: str, text: str, id_: str) -> dict[str, Any]:
    path = Path(_from_here(file))
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    return {
        "ruleId": rule,
        "level": level,
        "message": {"text": _sarif_text(text)},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line or 1}}}],
        "partialFingerprints": {"hpcWardenFinding/v1": id_},
    }


def _sarif_text(text: str) -> str:
    """SARIF reads `{5}` as the place of an argument, and `[text](target)` as a link."""
    return printable(text).replace("{", "{{").replace("}", "}}").replace("](", "] (")


def _from_here(file: str) -> str:
    """GitHub places a result only by its path within the repository."""
    path = Path(file)
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else file


def _annotations(results: Results) -> Iterator[str]:
    """The worst come first, since GitHub shows only the first few of each level."""
    for result in results:
        if result.unread:
            yield _annotation("error", result.file, None, "Not judged", f"{result.file}: {result.unread}.")
    for each in _worst_first(results):
        yield _annotation(_GITHUB_LEVELS[each.finding.severity], each.file, each.line, each.finding.rule, _text(each))
    yield _totals(results)


def _annotation(level: str, file: str, line: int | None, title: str, text: str) -> str:
    def escaped(text: str) -> str:
        return printable(text).replace("%", "%25")

    properties = {"file": _from_here(file), "line": str(line or ""), "title": title}
    pairs = (
        f"{name}={escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
        if value
    )
    return f"::{level} {','.join(pairs)}::{escaped(text)}"
