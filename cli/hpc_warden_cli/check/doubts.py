"""What the policy asks of a draft, and its file does not settle."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import structs

from hpc_warden.model.findings import Finding, Rule
from hpc_warden.policy import ClusterPolicy, is_glob, matches_any
from hpc_warden.rules import before_deployment as rules
from hpc_warden.rules.situation import Situation
from hpc_warden.rules.versions import END_OF_LIFE, UNVERIFIED
from hpc_warden.text import listed
from hpc_warden_cli.check.drafts import Aspect, Part
from hpc_warden_cli.check.remedies import how_to_settle
from hpc_warden_cli.check.subject import Located, Subject
from hpc_warden_cli.check.values import STACK_TAGS, Value

_BY_FAMILY = {
    "tags": rules.TAGS_UNVERIFIED,
    "mappings": rules.MAPPINGS_UNVERIFIED,
    "jobs": rules.JOBS_UNVERIFIED,
    "site": rules.COVERAGE_UNVERIFIED,
}
_LOWERED = "This is unverified: it is fine if"
_POLICY_KEYS = {"mappings.declared_queues": "queues", "images.images": "images", "tags.parents": "tags"}


def unverified_rule(rule: str) -> Rule:
    return _BY_FAMILY.get(rule.partition(".")[0], UNVERIFIED)


def is_unverified(finding: Finding) -> bool:
    return finding.rule.endswith(".unverified") or _LOWERED in finding.summary


class Doubts:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._draft, self._declared = subject, subject.draft, subject.declared
        self._situation = Situation(subject.occasion.evidence(subject.bare_snapshot(), subject.policy))
        self._groups = {part.name.text for part in self._draft.parts if part.kind == "group"}
        self.settled_queues: dict[str, tuple[str, ...]] = {}
        """The declared queues that the file shows enough of to judge."""
        self.findings = [*self._queues(), *self._parts(), *self._tags(), *self._entries()]

    def _queues(self) -> Iterator[Located]:
        draft = self._draft
        queues = {part.name.text: part for part in draft.parts if part.kind == "queue"}
        unsettled: dict[str, list[str]] = defaultdict(list)
        doubts: dict[str, tuple[Part, Value]] = {}
        for name, patterns in self._declared.queues.items():
            part = queues.get(name) or queues.get("") or draft.cluster
            if part is not draft.cluster and part.name.unknown:
                doubt: Value | None = part.name
            elif self._may_be_left_out(part):
                doubt = Value(unknown=part.source.condition)
            elif name in queues or "groups" in part.spots:
                doubt = self._doubt_about_groups(part, patterns)
            elif draft.is_whole:
                doubt = None
            elif draft.cluster.spots:
                doubt = Value(unknown="what is declared elsewhere")
            else:
                # The file only adds to a cluster, so it need not have every queue.
                continue
            if doubt is None:
                self.settled_queues[name] = patterns
            else:
                unsettled[part.id].append(name)
                doubts[part.id] = part, doubt
        for id_, (part, doubt) in doubts.items():
            what = f"Whether {self._subject.words.queue} {listed(unsettled[id_])} will be as the policy declares"
            yield self._finding(rules.MAPPINGS_UNVERIFIED, part, what, doubt)

    def _may_be_left_out(self, part: Part) -> bool:
        """The cluster may be created without it."""
        cluster = self._draft.cluster
        goes_with_the_cluster = bool(cluster.spots) and part.source.condition == cluster.source.condition
        return bool(part.source.condition) and part is not cluster and not goes_with_the_cluster

    def _doubt_about_groups(self, part: Part, patterns: tuple[str, ...]) -> Value | None:
        members = part.spots["groups"].items
        unknown = [member for member in members if member.unknown]
        if part.kind == "cluster":
            return next(iter(unknown), None)
        has_a_stray = any(not member.unknown and not matches_any(member.text, patterns) for member in members)
        # Names are unique, so a group whose name is unknown is none of the others in the file.
        are_others = self._groups.issuperset(patterns) and all(member.link for member in unknown)
        if has_a_stray or (are_others and not self._subject.is_one_config):
            return None
        if any(map(is_glob, patterns)) and not self._subject.is_one_config:
            groups = [each for each in self._draft.parts if each.kind == "group"]
            unknown += [each.name for each in groups if each.name.unknown]
            optional = (each for each in groups if self._may_be_left_out(each) and matches_any(each.label, patterns))
            unknown += [Value(unknown=each.source.condition) for each in optional]
        return next(iter(unknown), None)

    def _parts(self) -> Iterator[Located]:
        declared = self._declared
        for part in self._draft.everything:
            asked: dict[Aspect, str] = {
                "version": "The version",
                "system": "The operating system",
                "nodes": "A node range",
            }
            if declared.versions.banned_instance_families:
                asked["types"] = "An instance type"
            if declared.image_for(self._subject.label(part)) or (declared.images and self._is_nameless(part)):
                asked["image"] = "The AMI"
            for aspect, what in asked.items():
                spot = part.spots.get(aspect, Value())
                is_nameless = aspect == "image" and aspect in part.spots and self._is_nameless(part)
                if doubt := spot.doubt or (part.name if is_nameless else None):
                    rule = rules.JOBS_UNVERIFIED if aspect == "nodes" else UNVERIFIED
                    yield self._finding(rule, part, f"{what} of {self._title(part)}", doubt)

    def _is_nameless(self, part: Part) -> bool:
        return bool(part.name.unknown) and part is not self._draft.cluster

    def _tags(self) -> Iterator[Located]:
        policy = self._subject.policy
        for part in self._draft.everything:
            if (tags := self._subject.tags.get(part.id)) is None:
                continue
            if doubts := {key: doubt for key in policy.tags if (doubt := tags.doubt_about(key, policy))}:
                what = f"The tagging of {self._title(part)} with {listed(doubts)}"
                yield self._finding(rules.TAGS_UNVERIFIED, part, what, next(iter(doubts.values())))

    def _entries(self) -> Iterator[Located]:
        applying, name = self._subject.applying, self._subject.target.name
        if numbers := [str(number) for number, entry in applying.maybe_entries.items() if _asks_something(entry)]:
            summary = (
                f"Whether entry {listed(numbers)} of `clusters` applies to {name} depends on its "
                f"{listed(applying.unknown)}, so what that declares was not checked."
            )
            finding = self._situation.finding(
                rules.COVERAGE_UNVERIFIED, name, summary, how_to_settle(*applying.unknown)
            )
            yield self._subject.locate(finding, self._draft.cluster, Value())

    def _title(self, part: Part) -> str:
        label = self._subject.label(part)
        return label if part.kind == "cluster" else f"{self._subject.noun(part)} {label}"

    def _finding(self, rule: Rule, part: Part, what: str, doubt: Value) -> Located:
        summary, remedy = f"{what} is not known yet: it depends on {doubt.unknown}.", how_to_settle(doubt.unknown)
        finding = self._situation.finding(rule, self._subject.label(part), summary, remedy, key=f"{part.id} {what}")
        return self._subject.locate(finding, part, doubt)

    def lowered(self, finding: Finding, part: Part) -> Finding:
        """A finding that something unknown could clear is no alarm."""
        if finding.severity == "info" or finding.exempt or (found := self._what_could_clear(finding, part)) is None:
            return finding
        unless, unknowns = found
        summary = f"{finding.summary} {_LOWERED} {unless}."
        remedy = f"{finding.remedy} {how_to_settle(*unknowns)}"
        return structs.replace(finding, summary=summary, remedy=remedy, severity="info")

    def _what_could_clear(self, finding: Finding, part: Part) -> tuple[str, list[str]] | None:
        subject = self._subject
        applying, key = subject.applying, _POLICY_KEYS.get(finding.check, "versions")
        if finding.rule == "tags.missing" and subject.document.stack_tags is None:
            return "the stack's own tags supply it", [STACK_TAGS]
        if condition := part.source.condition:
            return f"the Condition of {part.source.address} is false, which depends on {condition}", [condition]
        # An end of support that has passed is the same under any entry.
        has_ended = finding.rule == END_OF_LIFE.id and finding.severity == "critical"
        if finding.rule.startswith(("versions.", "mappings.")) and applying.may_replace(key) and not has_ended:
            return "another entry of `clusters` applies", applying.unknown
        exempting = structs.replace(subject.policy, exemptions=applying.maybe_exemptions)
        if exempting.exemption(subject.target, {}, finding.rule, finding.resource, subject.occasion.now):
            return "one of the policy's exemptions applies", applying.unknown
        return None


def _asks_something(entry: ClusterPolicy) -> bool:
    return any(key.partition(".")[0] in ("queues", "images", "versions", "tags") for key in entry.settings)
