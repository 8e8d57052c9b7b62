"""`scan` and `plan`, which only read."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from msgspec import structs

from hpc_warden.aws.shared_replies import SharedReplies
from hpc_warden.engine.lifecycle import Lifecycle
from hpc_warden.engine.passes import Assessment
from hpc_warden.engine.price_book import PriceBook
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.changes import DUTIES, Duty
from hpc_warden.report import Baseline, Report, with_endings
from hpc_warden.rules import site
from hpc_warden.rules.cost_tags import INACTIVE
from hpc_warden.store.records import FindingRecord
from hpc_warden.text import digest
from hpc_warden_cli import output, unplanned
from hpc_warden_cli.errors import plain_errors
from hpc_warden_cli.estate_reading import left_out, read_estate, report_of
from hpc_warden_cli.options import FINE, FOUND, UNREAD, Options
from hpc_warden_cli.results import any_as_severe
from hpc_warden_cli.rolling import Roll
from hpc_warden_cli.scope import Scope
from hpc_warden_cli.source import Source
from hpc_warden_cli.state import warden_for
from hpc_warden_cli.tables import changes as changes_table
from hpc_warden_cli.tables import findings as findings_table
from hpc_warden_cli.tables.folding import View


@plain_errors()
def run_scan(
    options: Options, scope: Scope, form: str, path: Path | None, fail_on: str, slurm: bool, journal: Path | None
) -> int:
    output.check_writable(path)
    # Only the HTML page shows what has changed since the last run, so only it leaves a record.
    compares = form == "html"
    source = Source(local=True, journal=journal)
    warden = warden_for(options, source, scope, DUTIES, create=compares)
    waste = scope.has_waste_of if scope.has_inventory else None
    billing = not scope.picks_clusters and scope.has(Target.of_account(warden.access.account), "", [INACTIVE.id])
    depth = structs.replace(warden.depth, ask_slurm=slurm, waste=waste, billing=billing, shared_replies=SharedReplies())
    warden = structs.replace(warden, depth=depth, prices=PriceBook())
    table = partial(findings_table.show, view=View.of_scan(options, scope, slurm))
    show = partial(output.emit, form=form, path=path, table=table)
    if compares:
        report = _compared_with_the_last(warden, options, scope, show)
    else:
        report = report_of(warden, options, scope, read_estate(warden, scope, Roll(warden)).values())
        show(report)
    return exit_code(report, has_finding(report, fail_on))


def _compared_with_the_last(warden: Warden, options: Options, scope: Scope, show: Callable[[Report], None]) -> Report:
    """Keeps each finding's record from run to run, as a stack does, so that only one seen healthy is resolved."""
    store = warden.store
    with_rules = ["rules"] if warden.site_rules else []
    series = digest(
        warden.access.account, warden.policy.accounts, warden.regions, warden.depth.ask_slurm, *scope, *with_rules
    )
    earlier = store.setting(f"records#{series}", dict[str, dict[str, FindingRecord]]) or {}
    records: dict[str, dict[str, FindingRecord]] = {}

    def advance(assessment: Assessment) -> None:
        known, lifecycle = earlier.get(assessment.target.key, {}), Lifecycle(assessment.plan)
        ids = {*known, *assessment.plan.findings}
        records[assessment.target.key] = {id_: lifecycle.as_read(known.get(id_), id_) or known[id_] for id_ in ids}

    results = read_estate(warden, scope, Roll(warden), advance).values()
    report = report_of(warden, options, scope, results, store.setting(f"baseline#{series}", Baseline))
    report = with_endings(report, (record for known in records.values() for record in known.values()))
    # A cluster that has passed to another owner takes its findings along, and that does not resolve them.
    unchecked = {member.key for result in results for member in result.members} - records.keys()
    report = structs.replace(report, dropped=report.dropped.union(*(earlier.get(key, ()) for key in unchecked)))
    show(report)
    carried = report.baseline.findings
    still_open = {
        key: {id_: record for id_, record in known.items() if id_ in carried and not record.closed_at}
        for key, known in (earlier | records).items()
    }
    store.set(f"records#{series}", {key: known for key, known in still_open.items() if known})
    store.set(f"baseline#{series}", report.baseline)
    return report


@plain_errors()
def run_plan(
    options: Options, source: Source, scope: Scope, form: str, path: Path | None, only: Collection[Duty]
) -> int:
    output.check_writable(path)
    warden = warden_for(options, source, scope, only, create=False)
    warden = structs.replace(warden, depth=structs.replace(warden.depth, shared_replies=SharedReplies()))
    roll = Roll(warden)
    results = read_estate(warden, scope, roll).values()
    report = structs.replace(report_of(warden, options, scope, results), roll=roll.steps(results))
    left = left_out(warden, report, results)
    view = View.of_plan(options, scope, source, only)
    output.emit(report, form, path, partial(changes_table.show, view=view, unplanned=left, duties=only))
    return exit_code(report, unplanned.faults_the_policy(left))


def has_finding(report: Report, at_least: str) -> bool:
    return any_as_severe(report.findings, at_least)


def exit_code(report: Report, failed: bool) -> int:
    if report.unread or any(finding.rule == site.ERROR.id for finding in report.findings):
        return UNREAD
    return FOUND if failed else FINE
