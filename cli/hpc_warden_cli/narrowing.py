"""Keeps what is in a scope, and the gaps that may hide something in it."""

from collections.abc import Collection, Iterable
from functools import partial

from msgspec import Struct, structs

from hpc_warden.model import Target
from hpc_warden.model.changes import Change
from hpc_warden.model.findings import SITE, Finding, Unread
from hpc_warden.model.inventory import is_of_inventory
from hpc_warden.report import Report
from hpc_warden.report.spending import paid_by
from hpc_warden.rules import inventory, site
from hpc_warden.store import Store
from hpc_warden.store.records import Overview
from hpc_warden_cli.scope import Scope, matches, matches_owner


class Known(Struct, frozen=True):
    """What a scope could match."""

    accounts: Collection[str]
    clusters: list[Overview]
    gaps: list[Unread]


def known_to_stack(store: Store, report: Report, home: str) -> Known:
    """A cluster that has gone can still be asked about, for what has ended in it."""
    accounts = {home, *(schedule.target.account for schedule in store.schedules())}
    past = {(_place(ended.finding), ended.finding.owner) for ended in report.ended}
    had = [Overview(target=place, owner=owner) for place, owner in sorted(past) if not place.is_account]
    clusters = [*report.clusters, *had, *places_of_waste([*report.findings, *report.exempt])]
    return Known(accounts | {place.account for place, _ in past}, clusters, report.unread)


def places_of_waste(findings: Iterable[Finding]) -> list[Overview]:
    """What has outlived its cluster can still be asked for by that cluster's name, and anything by its owner."""
    places = {(_place(finding), finding.owner) for finding in findings if finding.check == inventory.CHECK}
    return [Overview(target=place, owner=owner) for place, owner in sorted(places)]


def owners_in(cluster: Overview) -> set[str]:
    return {cluster.owner, *cluster.owners.values()} - {""}


def owner_is_unread(cluster: Overview) -> bool:
    return bool(cluster.unread) and not cluster.owner and cluster.taggable is None


def owns(scope: Scope, cluster: Overview) -> bool:
    return not scope.owner or any(matches_owner(scope.owner, owner) for owner in owners_in(cluster))


def may_own(scope: Scope, cluster: Overview) -> bool:
    return owns(scope, cluster) or owner_is_unread(cluster)


def owners_part(scope: Scope, cluster: Overview) -> Overview:
    return paid_by(cluster, partial(matches_owner, scope.owner))


def has_finding(scope: Scope, finding: Finding) -> bool:
    """A site rule's failure is in any scope that the rule is in. A file that fails may hold any of them."""
    rules = [finding.rule]
    if finding.rule == site.ERROR.id:
        is_of_a_file = not any(term.startswith(SITE) for term in finding.terms)
        rules += [glob for glob in scope.rule if glob.startswith(SITE)] if is_of_a_file else finding.terms
    return scope.has(_place(finding), finding.owner, rules)


def has_change(scope: Scope, change: Change, cluster: Overview) -> bool:
    return scope.has(cluster.target, cluster.owner_of(change.resource), change.rules)


def rules_left_out(scope: Scope, change: Change) -> list[str]:
    """One write to a resource's tags may satisfy several rules."""
    return [rule for rule in dict.fromkeys(change.rules) if not matches(scope.rule, rule)]


def may_reach_other_accounts(scope: Scope, accounts: Collection[str]) -> bool:
    return not scope.account or not set(scope.account) <= set(accounts)


def hides_clusters(scope: Scope, gap: Unread, accounts: Collection[str]) -> bool:
    """The gap is in a listing, and a cluster in scope may be missing from that."""
    if gap.cluster or is_of_inventory(gap.section):
        return False
    if gap.section == "organization":
        return may_reach_other_accounts(scope, accounts)
    return matches(scope.account, gap.account) and (not gap.platform or matches(scope.platform, gap.platform))


def narrowed(scope: Scope, report: Report, accounts: Collection[str]) -> Report:
    """For a report of the whole estate."""
    if not scope:
        return report
    clusters = {
        _place_of(each.target): each for each in report.clusters if scope.reaches(each.target) and may_own(scope, each)
    }

    def is_kept(change: Change) -> bool:
        return has_change(scope, change, clusters.get(_place(change)) or Overview(target=_place(change)))

    def matters(gap: Unread) -> bool:
        if is_of_inventory(gap.section):
            return scope.has_inventory and matches(scope.account, gap.account)
        return _place(gap) in clusters or hides_clusters(scope, gap, accounts)

    return structs.replace(
        report,
        findings=[finding for finding in report.findings if has_finding(scope, finding)],
        exempt=[finding for finding in report.exempt if has_finding(scope, finding)],
        ended=[ended for ended in report.ended if has_finding(scope, ended.finding)],
        changes=list(filter(is_kept, report.changes)),
        unread=list(filter(matters, report.unread)),
        clusters=[owners_part(scope, cluster) for cluster in clusters.values()],
    )


def _place(item: Finding | Change | Unread) -> Target:
    """These name their cluster, and lack its id."""
    return Target(item.account, item.region, item.platform, item.cluster, "")


def _place_of(target: Target) -> Target:
    return structs.replace(target, id="")
