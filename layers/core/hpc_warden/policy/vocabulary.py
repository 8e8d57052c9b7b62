"""What the policy must know of the rules and platforms, which it does not import."""

from collections.abc import Mapping

from msgspec import Struct


class PlatformLimits(Struct, frozen=True, kw_only=True):
    """What a platform would refuse, so that the policy refuses it first."""

    title: str = ""
    name_pattern: str = ".*"
    """What the name of a queue or group must match."""
    name_wording: str = ""
    """That pattern in words, to follow "must be"."""
    most_groups: int | None = None
    """In one queue."""
    group_noun: str = "group"
    only_cluster: str | None = None
    """Where the whole service counts as one cluster, which has no tags: its name."""


class Vocabulary(Struct, frozen=True):
    rule_ids: tuple[str, ...]
    platforms: Mapping[str, PlatformLimits]
    knows_site_rules: bool = False
