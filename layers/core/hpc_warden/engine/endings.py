"""Whether an open finding that a pass did not raise again has ended, and how. Pure."""

from functools import cached_property

from hpc_warden.engine.plan import Judgement, Plan
from hpc_warden.model.facts import CLUSTER, resources_in
from hpc_warden.model.findings import SITE, Ending, Finding
from hpc_warden.model.resources import Resource
from hpc_warden.model.verdicts import Census, Existing, Healthy, NodesSeen, PartlySeen, Subject
from hpc_warden.platforms.registry import platform

# The rules that judge a resource by its settings.
_OF_SETTINGS = ("versions.", "mappings.")


def _subject(finding: Finding) -> Subject:
    return Subject(finding.resource, finding.kind)


class Endings:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def of(self, finding: Finding) -> Ending | None:
        """None while it stays open."""
        if self._plan.snapshot.gone:
            return "deleted"
        judgement = self._plan.judgements.get(finding.check)
        # A check that this release no longer has.
        ending = "unchecked" if judgement is None else self._by_verdict(finding, judgement)
        if ending == "recovered" and self._is_too_soon(finding):
            return None
        if finding.nature == "event" and ending is not None:
            return "expired"
        # A series of failures can only be seen to stop.
        return "subsided" if finding.nature == "series" and ending == "recovered" else ending

    def unaccounted_for(self, finding: Finding, old: Finding) -> frozenset[str]:
        """Nodes and jobs of its resource that were not seen healthy, and that no finding of this pass names."""
        healthy = self._healthy(finding)
        if isinstance(healthy, PartlySeen):
            return frozenset(old.details.nodes) - healthy.well - self._named
        return healthy.doubts - self._named if healthy else frozenset()

    def seen_well(self, finding: Finding) -> frozenset[str]:
        """Where only some of its resource's nodes were read: those of them that are well."""
        healthy = self._healthy(finding)
        return healthy.well if isinstance(healthy, PartlySeen) else frozenset()

    def _healthy(self, finding: Finding) -> Healthy | None:
        """The verdict of its own check that its resource is healthy, if there is one."""
        judgement = self._plan.judgements.get(finding.check)
        verdicts = judgement.healthy.get(finding.resource, ()) if judgement else ()
        for verdict in verdicts:
            covers_the_rule = not verdict.rules or finding.rule in verdict.rules
            if covers_the_rule and verdict.subject.is_same_as(_subject(finding)):
                return verdict
        return None

    def _is_too_soon(self, finding: Finding) -> bool:
        """Correct settings prove nothing during an update or after a failed one: a service shows what was asked for."""
        if not finding.rule.startswith(_OF_SETTINGS):
            return False
        resources = [each for each in self._resources.get(finding.resource, ()) if finding.kind in ("", each.kind)]
        return any(each.in_transition or each.state == "failed" for each in (*resources, *self._configured_as_one))

    def _by_verdict(self, finding: Finding, judgement: Judgement) -> Ending | None:
        subject = _subject(finding)
        if judgement.census:
            return self._by_census(finding, judgement.census)
        if healthy := self._healthy(finding):
            return self._unless_in_doubt(finding, healthy)
        if any(subject.is_same_as(other) for other in judgement.superseded) and self._successors(finding):
            return "superseded"
        if finding.resource in judgement.gone:
            return "deleted"
        for listing in judgement.listings:
            if subject not in listing:
                return "deleted" if isinstance(listing, Existing) else "unchecked"
        has_stopped = judgement.quiet is not None and finding.resource not in judgement.quiet.except_on
        return "recovered" if has_stopped and finding.nature != "state" else None

    def _by_census(self, finding: Finding, census: Census) -> Ending | None:
        if finding.kind not in census.kinds:
            return "unchecked"
        if (known := census.kinds[finding.kind]) is None:
            return None
        uses = {known[id_] for id_ in finding.details.nodes or [finding.resource] if id_ in known}
        if "unsure" in uses:
            return None
        # What is still unused has a new finding, since its owner or its place has changed.
        if "unused" in uses:
            return "superseded"
        if "untraced" in uses:
            return "unchecked"
        return "recovered" if uses else "deleted"

    def _unless_in_doubt(self, finding: Finding, healthy: Healthy) -> Ending | None:
        if isinstance(healthy, PartlySeen):
            are_all_well = healthy.well.issuperset(finding.details.nodes) and not finding.details.omitted
            return "recovered" if are_all_well else None
        in_doubt = healthy.doubts & {*finding.details.names, *finding.terms}
        # The names that it had no room for may be any of them. One that has terms is judged by those.
        may_be_in_doubt = healthy.doubts if finding.details.omitted and not finding.terms else in_doubt
        told_elsewhere = self._announced | {term for other in self._successors(finding) for term in other.terms}
        if may_be_in_doubt - told_elsewhere:
            return None
        if in_doubt:
            return "superseded"
        if isinstance(healthy, NodesSeen) and (gone := set(finding.details.nodes) - healthy.present):
            if healthy.awaited:
                return None
            if gone.issuperset(finding.details.nodes):
                return "deleted"
        no_longer_asked = healthy.terms is not None and not healthy.terms.issuperset(finding.terms)
        return "unchecked" if no_longer_asked else "recovered"

    def _successors(self, finding: Finding) -> list[Finding]:
        """This pass's findings on the same resource that reach whoever heard of this one."""
        return [
            other
            for other in self._by_resource.get(finding.resource, ())
            if _subject(other).is_same_as(_subject(finding))
            and (not finding.urgent or (other.urgent and not other.exempt))
        ]

    @cached_property
    def _resources(self) -> dict[str, list[Resource]]:
        found: dict[str, list[Resource]] = {}
        for resource in resources_in(self._plan.snapshot):
            found.setdefault(resource.label, []).append(resource)
        return found

    @cached_property
    def _configured_as_one(self) -> list[Resource]:
        """The cluster, where its queues and groups are parts of its config and have no status of their own."""
        snapshot = self._plan.snapshot
        cluster = snapshot.value(CLUSTER)
        if cluster and platform(snapshot.target.platform).profile.abilities.groups_inside_queues:
            return [cluster]
        return []

    @cached_property
    def _built_in(self) -> list[Finding]:
        """What a site's own rule says of a resource is no reason to stop telling of that resource's failure."""
        return [finding for finding in self._plan.findings.values() if not finding.rule.startswith(SITE)]

    @cached_property
    def _by_resource(self) -> dict[str, list[Finding]]:
        found: dict[str, list[Finding]] = {}
        for finding in self._built_in:
            found.setdefault(finding.resource, []).append(finding)
        return found

    @cached_property
    def _named(self) -> set[str]:
        return {name for finding in self._built_in for name in finding.details.names}

    @cached_property
    def _announced(self) -> set[str]:
        urgent = (finding for finding in self._built_in if finding.urgent and not finding.exempt)
        return {name for finding in urgent for name in finding.details.names}
