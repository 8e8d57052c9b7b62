"""One draft, with the part of the policy that applies to it and the facts that the rules are shown."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, structs

from hpc_warden.model import Target, facts
from hpc_warden.model.findings import Finding
from hpc_warden.model.resources import Group, Node
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.model.tags import Kind, Taggable
from hpc_warden.platforms.registry import platform
from hpc_warden.policy import Policy, is_glob
from hpc_warden.rules.situation import Evidence
from hpc_warden.site.runner import SiteRules
from hpc_warden_cli.check.applying import Place, applying
from hpc_warden_cli.check.drafts import Draft, Part, WrittenTags
from hpc_warden_cli.check.values import STACK_TAGS, Document, Value


class Given(Struct, frozen=True, kw_only=True):
    """What the caller says of whatever the files leave open."""

    cluster: str | None = None
    account: str | None = None
    region: str | None = None
    pcluster_version: str | None = None
    parameters: dict[str, str] = {}
    stack_tags: dict[str, str] | None = None


class Occasion(Struct, frozen=True, kw_only=True):
    """One file to check, with the policy, the options and the time of this run."""

    file: str
    policy: Policy
    given: Given
    now: float
    rules: SiteRules | None = None
    flags: str
    """The options that a command in a remedy has to repeat."""

    def evidence(self, snapshot: Snapshot, policy: Policy) -> Evidence:
        return Evidence(snapshot=snapshot, policy=policy, now=self.now)


class Located(Struct, frozen=True):
    finding: Finding
    file: str
    line: int | None
    address: str


class _Noun(Kind):
    def __init__(self, name: str, noun: str) -> None:
        self.name, self.noun = name, noun


class Subject:
    def __init__(self, draft: Draft, document: Document, occasion: Occasion) -> None:
        self.draft, self.document, self.occasion = draft, document, occasion
        cluster, given = draft.cluster, occasion.given
        self.words = platform(draft.platform).profile.words
        # Its queues and groups are parts of its config, and get the cluster's tags when it is deployed.
        self.is_one_config = platform(draft.platform).profile.abilities.groups_inside_queues
        self.tags = {part.id: self._tags_of(part) for part in draft.everything if "tags" in part.spots}
        name, region = cluster.name.text or given.cluster, cluster.source.region or given.region
        place = Place(platform=draft.platform, name=name, account=given.account, region=region, tags=self._to_match())
        self.applying = applying(occasion.policy, place)
        self.declared = self.applying.declared
        self.policy = structs.replace(occasion.policy, exemptions=self.applying.exemptions, clusters=())
        label = name or cluster.label or Path(occasion.file).name
        self.target = Target(given.account or "", region or "", draft.platform, label, f"{occasion.file}#{cluster.id}")

    def _tags_of(self, part: Part) -> WrittenTags:
        tags = WrittenTags.of(part.spots["tags"])
        if part.kind == "cluster" or not self.is_one_config:
            from_the_stack = self.document.stack_tags or {}
            tags.known = {key: value for key, value in from_the_stack.items() if key not in tags.unknown} | tags.known
        return tags

    def _to_match(self) -> WrittenTags:
        cluster = self.draft.cluster
        if cluster.id not in self.tags:
            # Either it is declared elsewhere, or it is a kind that has no tags.
            return WrittenTags(more=cluster.name if cluster.name.unknown else None)
        tags = self.tags[cluster.id]
        if self.document.stack_tags is None:
            return structs.replace(tags, more=Value(unknown=STACK_TAGS))
        return tags

    def label(self, part: Part) -> str:
        return self.target.name if part is self.draft.cluster else part.label

    def noun(self, part: Part) -> str:
        return "job definition" if part.kind == "definition" else str(getattr(self.words, part.kind))

    def locate(self, finding: Finding, part: Part, spot: Value) -> Located:
        return Located(finding, self.occasion.file, spot.line or part.line, part.source.address)

    def bare_snapshot(self) -> Snapshot:
        snapshot = Snapshot(self.target)
        snapshot.set(facts.TAGS, self.tags.get(self.draft.cluster.id, WrittenTags()).known)
        return snapshot

    def snapshot(self) -> Snapshot:
        """With all but the tags of its parts."""
        draft, snapshot = self.draft, self.bare_snapshot()
        draft.fill(snapshot, self.declared)
        # Head and login nodes are in no group.
        own_types = draft.cluster.spots.get("types", Value()).texts
        snapshot.set(facts.NODES, tuple(Node(id=each, group="", instance_type=each) for each in own_types))
        # All that a file can show of an AMI is whether it is the approved one.
        uses = (use for use in snapshot.value(facts.IMAGE_USES) if use.image and self.declared.image_for(use.resource))
        snapshot.set(facts.IMAGE_USES, tuple(uses))
        has_nameless_group = any(part.kind == "group" and part.name.unknown for part in draft.parts)
        if not self.is_one_config and (has_nameless_group or not draft.is_whole):
            snapshot.set(facts.GROUPS, (*snapshot.value(facts.GROUPS), *self._groups_elsewhere(snapshot)))
        return snapshot

    def _groups_elsewhere(self, snapshot: Snapshot) -> Iterator[Group]:
        """Those that a queue or the policy names, and that may exist although this file does not show them."""
        named = {name for queue in snapshot.value(facts.QUEUES) for name in queue.groups}
        named |= {name for names in self.declared.queues.values() for name in names if not is_glob(name)}
        for name in sorted(named - {group.name for group in snapshot.value(facts.GROUPS)}):
            yield Group(id=name, name=name)

    def taggables(self, left_out: frozenset[str]) -> Iterator[Taggable]:
        shown: set[str] = set()
        for part in self.draft.everything:
            has_parent = part.parent in shown
            is_judged = has_parent or part.kind == "cluster" or not self.is_one_config
            if part.id in self.tags and part.id not in left_out and is_judged:
                shown.add(part.id)
                kind, parent = _Noun(part.kind, self.noun(part)), part.parent if has_parent else ""
                tags = self.tags[part.id].known
                yield Taggable(kind, part.id, self.label(part), tags, parent, writable=not self.is_one_config)
