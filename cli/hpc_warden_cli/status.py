"""`status`: what the deployed stack knows, and whether that is still current."""

import time

from msgspec import structs

from hpc_warden.engine.compliance import read_for_report, report_from
from hpc_warden.engine.warden import stack_option
from hpc_warden.model import DAY
from hpc_warden.model.changes import Hold
from hpc_warden.model.findings import Unread
from hpc_warden.report import Report, document
from hpc_warden.store import Store, contents
from hpc_warden.store.pauses import covers
from hpc_warden.store.records import Pause
from hpc_warden.text import duration, listed, moment, timestamp
from hpc_warden_cli import deployed_setup, matching, output, pauses, tables
from hpc_warden_cli.deployment import echo_json, find_stack
from hpc_warden_cli.errors import plain_errors
from hpc_warden_cli.narrowing import has_change, known_to_stack, narrowed
from hpc_warden_cli.options import Options
from hpc_warden_cli.period import period_of
from hpc_warden_cli.scan import exit_code, has_finding
from hpc_warden_cli.scope import Scope
from hpc_warden_cli.tables import findings as findings_table
from hpc_warden_cli.tables.folding import View
from hpc_warden_cli.upgrade import again

# It runs every minute, though not to the second, and at least every fifth run leaves a trace.
_STALE_SWEEP_SECONDS = 5 * 60 + 30


def last_sweep(store: Store, now: float) -> tuple[float | None, bool, str]:
    """When it is last known to have run, whether it has stopped, and both in words."""
    noted, schedules = store.setting("swept", float), store.schedules()
    if noted is None:
        return None, True, "the sweep has never run"
    at = max([noted, *(schedule.swept_at for schedule in schedules)])
    words = f"the sweep was last seen {duration(max(0, now - at))} ago, at {moment(at)}"
    return at, now - at > _STALE_SWEEP_SECONDS, words


def _pauses_in(scope: Scope, store: Store, report: Report, now: float) -> list[Pause]:
    def matters(pause: Pause) -> bool:
        return pause.is_estate_wide or any(covers(pause, cluster.target) for cluster in report.clusters)

    return [pause for pause in store.pauses(now) if not scope or matters(pause)]


def _holds_in(scope: Scope, store: Store, report: Report, holds: dict[Hold, set[str]]) -> dict[Hold, str]:
    """Each with what it holds, in words. One whose change has left the journal cannot be placed, and so stays."""
    entries = contents.undone(store, holds)
    clusters = {cluster.target: cluster for cluster in report.clusters}
    found = {}
    for hold in holds:
        if (entry := entries.get(hold.entry)) is None:
            found[hold] = hold.subject
        elif not scope or (entry.target in clusters and has_change(scope, entry.change, clusters[entry.target])):
            found[hold] = f"{entry.change.duty}  {entry.change.cluster}/{entry.change.resource}"
    return found


@plain_errors()
def run_status(options: Options, stack: str, scope: Scope, form: str, fail_on: str, since: float | None) -> int:
    deployment, now = find_stack(options, stack), time.time()
    store, home = deployment.store, deployment.access.own
    matching.check_stored_words(scope, store)
    setups, found = deployed_setup.compare(deployment, options), read_for_report(store, now)
    report = report_from(found, store, home, now, ended_since=now - DAY if since is None else since)
    report = structs.replace(report, setup=setups.deployed, scope=str(scope))
    report = again.in_remedies(report, options, stack_option(stack))
    if since is None:
        report = structs.replace(report, ended=report.incidents)
    if scope:
        known = known_to_stack(store, report, home.account)
        matching.check_names(scope, known)
        report = narrowed(scope, report, known.accounts)
    in_force, holds = _pauses_in(scope, store, report, now), _holds_in(scope, store, report, found.holds)
    swept_at, stale, sweep = last_sweep(store, now)
    if stale:
        gap = Unread(home.account, home.region, "", "", "sweep", f"{sweep}; run {deployment.command('doctor')}")
        report = structs.replace(report, unread=[gap, *report.unread])
    period = None if since is None else period_of(report, store, scope, since)
    if form == "json":
        echo_json(
            stack=deployment.name,
            stack_status=deployment.status,
            duties=deployment.duties,
            swept_at=timestamp(swept_at),
            stale=stale,
            **pauses.fields(in_force),
            holds=[{"change": hold.entry, "subject": hold.subject, "at": timestamp(hold.at)} for hold in holds],
            **setups.public(),
            period=period and period.public(),
            **document.public(report),
        )
    else:
        console = output.console()
        tables.heading(console, f"{deployment.title}: {deployment.status}")
        setups.show(console)
        tables.row(console, "enforces", listed(deployment.duties) if deployment.duties else "nothing: it only observes")
        tables.row(console, "unread" if stale else "current", sweep)
        for pause in in_force:
            resume = deployment.command(pauses.resume_words(pause))
            tables.row(console, "held", pauses.describe(pause), aside=f"{resume} ends it.")
        for hold, subject in holds.items():
            release = deployment.command(f"resume --change {hold.entry}")
            tables.row(console, "held", subject, aside=f"Undone at {moment(hold.at)}. {release} releases it.")
        if period:
            period.show(console, scope, everything=options.verbose)
        findings_table.show(report, console, View.of_status(options, scope, stack, since))
    return exit_code(report, has_finding(report, fail_on))
