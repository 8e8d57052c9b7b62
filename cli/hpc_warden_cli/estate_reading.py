"""Reads every account, region and cluster in parallel, for `scan`, `plan`, `apply` and `upgrade`."""

import time
from collections.abc import Callable, Iterable

from msgspec import structs

from hpc_warden.engine.cluster_images import can_be_rolled, cluster_images, hides_rolls
from hpc_warden.engine.guards import ration
from hpc_warden.engine.overview import overview
from hpc_warden.engine.passes import Assessment, assess
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.changes import Change
from hpc_warden.model.facts import MEMBERS
from hpc_warden.model.findings import Finding
from hpc_warden.model.rolls import ClusterImages
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.report import Baseline, Report, assemble, with_unmatched
from hpc_warden.rules import coverage
from hpc_warden.store import rolls
from hpc_warden.text import listed
from hpc_warden_cli import matching, narrowing, screening, unplanned
from hpc_warden_cli.narrowing import has_change, may_own, owns, rules_left_out
from hpc_warden_cli.options import Options
from hpc_warden_cli.results import Result
from hpc_warden_cli.rolling import Roll
from hpc_warden_cli.scope import Scope, matches
from hpc_warden_cli.terminal import say
from hpc_warden_cli.upgrade import again
from hpc_warden_cli.walk import Walk


def result_of(warden: Warden, scope: Scope, assessment: Assessment) -> Result:
    plan = assessment.plan
    cluster = overview(plan.evidence, findings=plan.findings.values())
    changes = [each for each in plan.changes if each.duty in warden.duties and has_change(scope, each, cluster)]
    return Result(
        overview=narrowing.owners_part(scope, structs.replace(cluster, run_rate=assessment.run_rate)),
        findings=[finding for finding in plan.findings.values() if narrowing.has_finding(scope, finding)],
        changes=[_held_if_partly_outside(scope, change) for change in changes],
        addressed=frozenset(id_ for proposal in plan.proposals for id_ in proposal.fixes),
        members=plan.snapshot.value(MEMBERS),
        listed_whole=assessment.target.is_account and warden.every_region and not hides_rolls(plan.snapshot),
        images=_images(warden, assessment),
    )


def _images(warden: Warden, assessment: Assessment) -> ClusterImages | None:
    if not (can_be_rolled(assessment.target) and warden.policy.approves_images):
        return None
    return cluster_images(assessment.plan, assessment.past, rolls.of(warden.store, assessment.target))


def _held_if_partly_outside(scope: Scope, change: Change) -> Change:
    if change.state == "planned" and (rules := rules_left_out(scope, change)):
        return change.became("held", f"the same write also fixes {listed(rules)}, which --rule leaves out")
    return change


def _bare_result(warden: Warden, snapshot: Snapshot) -> Result:
    """For a target that was read only to place it or its members."""
    return Result(screening.overview_of(warden, snapshot), [], [], frozenset(), snapshot.value(MEMBERS))


def read_estate(
    warden: Warden, scope: Scope, roll: Roll, keep: Callable[[Assessment], None] = lambda _: None
) -> dict[Target, Result]:
    """`keep` is shown each pass before its snapshot is let go."""

    def read(target: Target) -> Result | None:
        if not scope.reaches(target):
            snapshot = screening.read_organization(warden, target)
            return _bare_result(warden, snapshot) if snapshot else None
        if scope.owner and not target.is_account:
            screened = _bare_result(warden, screening.read_owners(warden, target))
            if not owns(scope, screened.overview):
                return screened
        assessment = assess(eager, target, time.time())
        keep(assessment)
        return None if assessment.plan.snapshot.gone else result_of(warden, scope, assessment)

    walk = Walk(read, lambda result: filter(scope.reaches, result.members))
    depth = structs.replace(warden.depth, on_members=lambda members: walk.start(filter(scope.reaches, members)))
    eager = structs.replace(warden, depth=depth)
    results = walk.run(warden)
    for result in results.values():
        roll.learn(result)
    if scope:
        unvisited = [each for result in results.values() for each in result.members if not scope.reaches(each)]
        known = screening.known_from(warden, (r.overview for r in results.values()), unvisited)
        waste = narrowing.places_of_waste(finding for result in results.values() for finding in result.findings)
        matching.check_names(scope, structs.replace(known, clusters=[*known.clusters, *waste]))
        results = {target: r for target, r in results.items() if target.is_account or may_own(scope, r.overview)}
    if all(target.is_account and not result.overview.unread for target, result in results.items()):
        accounts = listed([target.account for target in results if scope.reaches(target)])
        say(f"No cluster in {accounts}, in {listed(warden.regions)}.", errors=True)
    return _rationed(warden, roll.hold_back(results))


def _rationed(warden: Warden, results: dict[Target, Result]) -> dict[Target, Result]:
    everything = (change for result in results.values() for change in result.changes)
    changes = ration(everything, warden.store.spent(time.time()), warden.policy.limits.changes_per_hour)
    return {target: structs.replace(r, changes=[next(changes) for _ in r.changes]) for target, r in results.items()}


def report_of(
    warden: Warden, options: Options, scope: Scope, results: Iterable[Result], previous: Baseline | None = None
) -> Report:
    results = list(results)
    report = assemble(
        time.time(),
        warden.access.partition,
        (finding for result in results for finding in result.findings),
        (change for result in results for change in result.changes),
        (result.overview for result in results),
        previous,
        warden.access.own.region,
    )
    region = f"--region {options.region}" if options.region else ""
    within = f"{scope} {region}".strip()
    report = again.in_remedies(structs.replace(report, setup=warden.setup, scope=within), options)
    # `--rule` alone leaves no cluster out, so an entry of the policy that matches none can still be told.
    by_rule_alone = scope == Scope(rule=scope.rule) and not options.region
    if warden.whole_estate or (by_rule_alone and matches(scope.rule, coverage.UNMATCHED.id)):
        return with_unmatched(report, warden.policy, warden.access.account)
    return report


def left_out(warden: Warden, report: Report, results: Iterable[Result]) -> list[Finding]:
    addressed = {id_ for result in results for id_ in result.addressed}
    return unplanned.among(report.findings, addressed, warden.duties)
