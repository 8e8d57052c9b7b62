"""Counts a cluster's resources by owner, and names those that lack a required tag. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TypeVar

from msgspec import Struct, json

from hpc_warden.kinds.assets import kind_of
from hpc_warden.model import facts
from hpc_warden.model.tags import Taggable
from hpc_warden.model.verdicts import Subject
from hpc_warden.rules.inheritance import value_of
from hpc_warden.rules.situation import Evidence
from hpc_warden.store.records import TagCount, Untagged
from hpc_warden.text import counted, listed

_COUNTED = (facts.TAGS, facts.TAGGABLES, facts.NODES, facts.NODE_TAGGABLES, facts.ASSETS)
# For each of the two lists, since they are stored in the cluster's one row.
_MOST_BYTES = 30_000
_MOST_IDS = 5

T = TypeVar("T")


class TagCoverage(Struct, frozen=True):
    """Its fields are those of an `Overview`."""

    taggable: int | None
    tagged: int = 0
    others_tags: tuple[TagCount, ...] = ()
    untagged: tuple[Untagged, ...] = ()


class _Alike(Struct, frozen=True, order=True):
    """What the resources in one line of the report have in common."""

    owner: str
    name: str
    noun: str
    """Empty for nodes and what comes with them."""
    lacking: tuple[str, ...]


def tag_coverage(evidence: Evidence) -> TagCoverage:
    if evidence.snapshot.lacks(*_COUNTED):
        return TagCoverage(None)
    groups = _grouped(evidence)
    taggable, tagged = Counter[str](), Counter[str]()
    for alike, resources in groups.items():
        taggable[alike.owner] += len(resources)
        tagged[alike.owner] += 0 if alike.lacking else len(resources)

    own = evidence.owners.of_cluster
    neediest_first = sorted(taggable.keys() - {own}, key=lambda owner: (tagged[owner] - taggable[owner], owner))
    others = _as_many_as_fit(TagCount(owner, taggable[owner], tagged[owner]) for owner in neediest_first)
    named_owners = {own, *(each.owner for each in others)}
    lacking = [alike for alike in groups if alike.lacking and alike.owner in named_owners]
    lacking.sort(key=lambda alike: (-len(groups[alike]), alike))
    untagged = _as_many_as_fit(_untagged(alike, groups[alike]) for alike in lacking)
    return TagCoverage(taggable.total(), tagged.total(), others, untagged)


def _grouped(evidence: Evidence) -> dict[_Alike, list[Taggable]]:
    required = evidence.policy.required_tags
    if not required:
        return {}

    # Thousands of nodes have few names and few values between them.
    @cache
    def owner_of_nodes(group: str) -> str:
        return evidence.owners.of(Subject(group))

    @cache
    def lacking(values: tuple[str | None, ...]) -> tuple[str, ...]:
        pairs = zip(required, values, strict=True)
        return tuple(key for key, value in pairs if value is None or not required[key].accepts(value))

    groups = defaultdict(list)
    for resource in _billed(evidence):
        keys = lacking(tuple(value_of(resource.tags, key, rule) for key, rule in required.items()))
        if resource.kind.on_node:
            alike = _Alike(owner_of_nodes(resource.name), resource.name, "", keys)
        else:
            alike = _Alike(evidence.owners.of_id(resource.id, resource.name), resource.name, resource.kind.noun, keys)
        groups[alike].append(resource)
    return groups


def _billed(evidence: Evidence) -> Iterator[Taggable]:
    snapshot = evidence.snapshot
    for resource in (*snapshot.value(facts.TAGGABLES), *snapshot.value(facts.NODE_TAGGABLES)):
        # A queue whose tags are only overrides in a config file is not a resource that is billed.
        if resource.writable or not resource.parent:
            yield resource
    for asset in snapshot.value(facts.ASSETS):
        if not asset.part_of_node:
            yield Taggable(kind_of(asset), asset.arn, asset.id, asset.tags)


def _untagged(alike: _Alike, resources: list[Taggable]) -> Untagged:
    if alike.noun:
        return Untagged(alike.owner, alike.name, alike.noun, alike.lacking, len(resources))
    nodes_first = sorted(resources, key=lambda resource: (not resource.id.startswith("i-"), resource.id))
    nouns = Counter(resource.kind.noun for resource in nodes_first)
    what = f"{listed([counted(number, noun) for noun, number in nouns.items()])} of"
    ids = tuple(resource.id for resource in nodes_first[:_MOST_IDS])
    return Untagged(alike.owner, alike.name, what, alike.lacking, len(resources), ids)


def _as_many_as_fit(items: Iterable[T]) -> tuple[T, ...]:
    kept, room = [], _MOST_BYTES
    for item in items:
        room -= len(json.encode(item))
        if room < 0:
            break
        kept.append(item)
    return tuple(kept)
