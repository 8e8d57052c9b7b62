"""How a finding's record opens, changes and closes. Pure."""

from functools import cached_property

from msgspec import structs

from hpc_warden.engine import news
from hpc_warden.engine.endings import Endings
from hpc_warden.engine.plan import Plan
from hpc_warden.model.facts import CLUSTER, TAGGABLES, TAGS
from hpc_warden.model.findings import Details, Finding, is_above
from hpc_warden.policy.notifications import Label
from hpc_warden.store.groups import ALREADY_BROKEN
from hpc_warden.store.records import FindingRecord

# Keeps a row well under DynamoDB's 400 KB, and a message under SNS's 256 KiB.
MOST_NAMES = 1000
# Allows for reads that lag by a minute.
_STALE_SECONDS = 90


def is_fresh(record: FindingRecord, now: float) -> bool:
    """A failure's latest news is so recent that a read which disagrees may be showing the time before it."""
    finding = record.finding
    told_at_once = finding.urgent and finding.nature == "state" and not finding.announce_after
    return told_at_once and now - record.news_at < _STALE_SECONDS


class Lifecycle:
    """What one pass makes of each record."""

    def __init__(self, plan: Plan, *, is_first_pass: bool = False) -> None:
        self._is_first_pass = is_first_pass
        self._plan, self._endings, self._now = plan, Endings(plan), plan.evidence.now

    def advance(self, record: FindingRecord | None, finding_id: str) -> FindingRecord | None:
        """The record after this pass, or None if nothing about it has changed."""
        new = self.as_read(record, finding_id)
        if new is None or record is None:
            return new and structs.replace(new, news_at=self._now)
        if (new.edition, new.closed_at) == (record.edition, record.closed_at):
            return new
        beyond_doubt = self._plan.snapshot.gone or is_above(new.finding.severity, record.finding.severity)
        if is_fresh(record, self._now) and not beyond_doubt:
            return None
        return structs.replace(new, news_at=self._now)

    def as_read(self, record: FindingRecord | None, finding_id: str) -> FindingRecord | None:
        """Like `advance`, but believing the read however recent the last news is."""
        finding = self._plan.findings.get(finding_id)
        if finding is None:
            return self._close(record) if record and not record.closed_at else None
        if record and not record.closed_at:
            return self._update(record, finding)
        return news.reopened(record, self._open(finding)) if record else self._open(finding)

    def _open(self, finding: Finding) -> FindingRecord:
        # Later, an earlier pass has shown that it was not there yet, whatever time the service gives.
        began_at = finding.began_at if self._is_first_pass else None
        return FindingRecord(
            finding=_storable(finding),
            opened_at=self._now,
            began_at=began_at if began_at and began_at < self._now else None,
            muted=self._is_muted(finding),
            routes=self._routes(finding),
            group=self._group(finding),
        )

    def _group(self, finding: Finding) -> str:
        # A notice that a change waits for has a date and a remedy of its own, which no joint message would give.
        if not finding.urgent or finding.remind_after is not None:
            return ""
        if self._is_first_pass and not finding.announce_after:
            return ALREADY_BROKEN
        return finding.shared.key if finding.shared else ""

    def _routes(self, finding: Finding) -> dict[str, bool]:
        """A muted finding keeps those that do not hear of its cluster's failure."""
        routes_for = self._plan.evidence.policy.notifications.routes_for
        routes = routes_for(Label.of(finding)) if finding.urgent else {}
        if not (routes and self._is_muted(finding)):
            return routes
        informed = {name for each in self._cluster_failures for name in routes_for(Label.of(each))}
        return {name: is_pager for name, is_pager in routes.items() if name not in informed}

    @cached_property
    def _cluster_failures(self) -> list[Finding]:
        own = (each for each in self._plan.findings.values() if each.resource == each.cluster)
        return [each for each in own if each.rule.startswith("health.") and each.urgent]

    def _close(self, record: FindingRecord) -> FindingRecord | None:
        finding = record.finding
        if ending := self._endings.of(finding):
            return structs.replace(record, closed_at=self._now, ending=ending)
        # No one pass may see all its nodes, so it lets go of each as that is seen well.
        well = self._endings.seen_well(finding)
        left = tuple(node for node in finding.details.nodes if node not in well)
        if not left or left == finding.details.nodes:
            return None
        details = structs.replace(finding.details, nodes=left)
        return structs.replace(record, finding=structs.replace(finding, details=details))

    def _update(self, record: FindingRecord, finding: Finding) -> FindingRecord | None:
        old = record.finding
        # A cause or an owner that could not be read this time is not a new one.
        owner_is_unread = self._plan.snapshot.lacks(TAGS, TAGGABLES)
        finding = structs.replace(
            self._with_those_unseen(finding, old),
            cause=finding.cause or old.cause,
            owner=(old.owner or finding.owner) if owner_is_unread else finding.owner,
        )
        new = structs.replace(
            news.updated(record, _storable(finding), self._now),
            muted=self._is_muted(finding),
            routes=self._routes(finding),
            group=record.group or self._group(finding),
        )
        return None if new == record else new

    def _with_those_unseen(self, finding: Finding, old: Finding) -> Finding:
        """It keeps its nodes, jobs and terms until they are seen healthy, and so cannot close without them."""
        unseen = self._endings.unaccounted_for(finding, old)
        if not unseen:
            return finding
        nodes = (*finding.details.nodes, *(node for node in old.details.nodes if node in unseen))
        jobs = (*finding.details.jobs, *(job for job in old.details.jobs if job in unseen))
        terms = dict.fromkeys([*finding.terms, *(term for term in old.terms if term in unseen)])
        return structs.replace(finding, details=Details(nodes, jobs), terms=tuple(terms))

    def _is_muted(self, finding: Finding) -> bool:
        cluster = self._plan.snapshot.value(CLUSTER)
        is_a_childs_failure = finding.rule.startswith("health.") and finding.resource != finding.cluster
        return is_a_childs_failure and cluster is not None and cluster.state == "failed"


def _storable(finding: Finding) -> Finding:
    nodes, jobs = finding.details.nodes, finding.details.jobs
    omitted = finding.details.omitted + len(nodes[MOST_NAMES:]) + len(jobs[MOST_NAMES:])
    return structs.replace(finding, details=Details(nodes[:MOST_NAMES], jobs[:MOST_NAMES], omitted))
