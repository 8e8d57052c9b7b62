"""Chooses between the estate's table, a cluster's guide and a file's conversion."""

import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, structs

from hpc_warden import yaml_nodes
from hpc_warden.engine.passes import assess
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.changes import DUTIES
from hpc_warden.model.snapshot import WHOLE_ACCOUNT, WHOLE_CLUSTER, Missing
from hpc_warden.platforms.registry import platform
from hpc_warden.rules.checks import Context
from hpc_warden.text import printable
from hpc_warden_cli import local_setup
from hpc_warden_cli.errors import plain_errors
from hpc_warden_cli.estate_reading import read_estate, report_of
from hpc_warden_cli.options import FINE, UNREAD, Options, Stop
from hpc_warden_cli.rolling import Roll
from hpc_warden_cli.scope import Scope
from hpc_warden_cli.source import Source
from hpc_warden_cli.state import warden_for
from hpc_warden_cli.terminal import say
from hpc_warden_cli.upgrade import again, batch, files, hyperpod, naming, parallelcluster, pcs, showing, table
from hpc_warden_cli.upgrade.guide import Guide, Request

_GUIDES: dict[str, Callable[[Request], Guide]] = {
    "pcs": pcs.guide,
    "parallelcluster": parallelcluster.guide,
    "batch": batch.guide,
    "hyperpod": hyperpod.guide,
}


class Asked(Struct, frozen=True, kw_only=True):
    name: str | None
    config: Path | None
    pcluster_version: str | None
    to: str | None
    output: Path | None


@plain_errors()
def run_upgrade(options: Options, scope: Scope, asked: Asked, form: str) -> int:
    _check_usage(scope, asked)
    if asked.config:
        return _convert(options, scope, asked, asked.config, form)
    warden = warden_for(options, Source(local=True), scope, DUTIES, create=False)
    if asked.name:
        return _guide(warden, options, scope, asked, asked.name, form)
    report = report_of(warden, options, scope, read_estate(warden, scope, Roll(warden)).values())
    table.show(report, options, scope, form)
    return UNREAD if report.unread else FINE


def _check_usage(scope: Scope, asked: Asked) -> None:
    for option, text in (("CLUSTER", asked.name), ("--to", asked.to), ("--pcluster-version", asked.pcluster_version)):
        # An unset shell variable must not come to mean the default.
        if text is not None and not (text.strip() and text.isprintable()):
            raise Stop(f"{option} is empty or has a control character")
    if asked.config:
        if asked.name:
            raise Stop("give CLUSTER or --config, not both; --cluster says which cluster a file is for")
        if len(scope.cluster) > 1 or any(mark in name for name in scope.cluster for mark in "*?["):
            raise Stop("with --config, --cluster takes one name, and no glob")
        if others := [option for option, _ in scope if option != "cluster"]:
            raise Stop(f"--{others[0]} does not go with --config, which reads nothing from AWS")
    elif asked.pcluster_version:
        raise Stop("--pcluster-version goes only with --config; a live cluster tells its own version")
    elif asked.name and scope.cluster:
        raise Stop("give CLUSTER for a guide or --cluster to narrow the table, not both")
    elif not asked.name and (asked.to or asked.output):
        raise Stop(f"{'--to' if asked.to else '--output'} needs a CLUSTER or --config")


def _convert(options: Options, scope: Scope, asked: Asked, config: Path, form: str) -> int:
    name, policy = next(iter(scope.cluster), None), local_setup.load(options).policy
    guide = parallelcluster.guide_for_file(
        _read(config), name=name, version=asked.pcluster_version, to=asked.to, policy=policy, region=options.region
    )
    saved = files.save(guide.files, asked.output or files.folder_for(name or config.stem), config)
    showing.show(guide, name or str(config), None, saved, form)
    return UNREAD if guide.unread else FINE


def _read(config: Path) -> bytes:
    try:
        with config.open("rb") as file:
            # Enough to tell that it is too large.
            return file.read(yaml_nodes.MAX_BYTES + 1)
    except OSError as error:
        raise Stop(printable(f"cannot read {config}: {error.strerror}")) from None


def _guide(warden: Warden, options: Options, scope: Scope, asked: Asked, name: str, form: str) -> int:
    found, doubts = naming.find(warden, options, scope, name)
    target = found.target
    if target.platform not in _GUIDES:
        raise Stop(f"there is no guide to upgrades on {target.platform}")
    request = _request(warden, options, target, asked.to, found.group)
    try:
        guide = _GUIDES[target.platform](request)
    except Missing:
        raise _unread(target, request.context.unread) from None
    if asked.output and not guide.files:
        say("This guide has no files, so nothing was written to --output.", errors=True)
    guide = structs.replace(
        guide,
        unread=[*guide.unread, *doubts],
        warnings=[again.with_flags(each, target, options) for each in guide.warnings],
        command=again.with_flags(guide.command, target, options),
    )
    saved = files.save(guide.files, asked.output or files.folder_for(target.name))
    showing.show(guide, found.group or target.name, target, saved, form)
    return UNREAD if guide.unread else FINE


def _request(warden: Warden, options: Options, target: Target, to: str | None, group: str) -> Request:
    plan = assess(warden, target, time.time()).plan
    snapshot = plan.snapshot
    if snapshot.gone:
        raise Stop(printable(f"{target.name} has just been deleted"))
    if snapshot.unread.keys() & {WHOLE_ACCOUNT, WHOLE_CLUSTER} or not plan.evidence.can_be_judged:
        raise _unread(target, snapshot.unread)
    return Request(
        context=Context(plan.evidence, platform(target.platform).profile),
        findings=sorted(plan.findings.values(), key=lambda each: each.rank),
        aws=warden.access.acting("read", target.account, target.region),
        options=options,
        to=to,
        group=group,
    )


def _unread(target: Target, reasons: dict[str, str]) -> Stop:
    why = "; ".join(f"{section}: {reason}" for section, reason in reasons.items())
    return Stop(printable(f"too little of {target.name} could be read to guide an upgrade ({why})"), UNREAD)
