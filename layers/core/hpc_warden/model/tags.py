"""Resources as things that carry tags."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeVar

from msgspec import Struct

V = TypeVar("V")

Tags = dict[str, str]

# Holds a digest of each tag that we wrote on the resource, which tells ours from other people's with no stored state.
MARKER = "hpc-warden:inherited"
# 49 digests of this length fit the 256 characters of a tag value.
_DIGEST_LENGTH = 5


@lru_cache(maxsize=4096)
def _digest(key: str, value: str) -> str:
    return base64.b32encode(hashlib.sha256(f"{key}\0{value}".encode()).digest()).decode().lower()[:_DIGEST_LENGTH]


def written_by_us(tags: Tags, keys: Iterable[str]) -> set[str]:
    """The keys whose present value is one that we wrote."""
    marker = tags.get(MARKER, "")
    digests = {marker[at : at + _DIGEST_LENGTH] for at in range(0, len(marker), _DIGEST_LENGTH)}
    return {key for key in keys if key in tags and _digest(key, tags[key]) in digests} if digests else set()


def tag_pairs(tags: Mapping[str, V]) -> list[Mapping[str, str | V]]:
    """The form in which most services take tags, in a request or on the command line."""
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def marker_for(ours: Tags) -> str:
    return "".join(sorted(_digest(key, value) for key, value in ours.items()))


class TagLimits(Struct, frozen=True, kw_only=True):
    most: int = 50
    keys: str = ""
    """A pattern that each key must match, if the service is stricter than the policy's own check."""
    values: str = ""


class Kind:
    """A kind of resource, as far as the tag rules need to know it."""

    name: str
    """Part of its findings' ids, so it never changes."""
    noun: str
    limits = TagLimits()
    on_node = False
    """It comes and goes with a node, so is reported by group and tagged in bulk."""
    left_alone = ""
    """Why it is never written, for a kind that is only reported."""


class Taggable(Struct, frozen=True):
    kind: Kind
    id: str
    name: str
    """What it is reported under: for whatever belongs to a group, the group's name."""
    tags: Tags
    parent: str = ""
    """The id of what it inherits from."""
    writable: bool = True
    """False when its tags come from a config file."""
    deleting: bool = False
    busy: str = ""
    """Why it takes no tags just now."""


class CostTags(Struct, frozen=True):
    """What billing says of the required keys."""

    region: str = ""
    """Where it is asked."""
    statuses: dict[str, str | None] = {}
    """None for a key that it has not seen."""
