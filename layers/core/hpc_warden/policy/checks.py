"""Checks that involve several values of a section. The constraint on a single value is declared with its key."""

import re
from collections import defaultdict
from fnmatch import fnmatchcase

from hpc_warden.policy.clusters import ClusterPolicy, Match, VersionPolicy, Versions, Window
from hpc_warden.policy.constraints import hint, is_glob, matches_any
from hpc_warden.policy.keys import Section
from hpc_warden.policy.notifications import Notifications
from hpc_warden.policy.tags import TagPolicy
from hpc_warden.policy.types import Policy
from hpc_warden.policy.vocabulary import PlatformLimits, Vocabulary
from hpc_warden.tag_limits import MAX_TAGS
from hpc_warden.text import counted

_ANY_PLATFORM = PlatformLimits(title="")
# Letters put in place of a glob's wildcards must not make it too long, so only this much of it is checked.
_GLOB_CHECKED = 25
_MOST_COMPARED = 50
# Each has a filter policy, of which SNS allows a topic this many.
_MOST_ADDRESSES = 200
_WILDCARD = re.compile(r"\[.*?\]|[*?]")


class Objection(Exception):
    """A section's values are wrong together. `path` leads to the one to point at."""

    def __init__(self, cause: str, *path: str | int) -> None:
        super().__init__(cause)
        self.path = path


def check_section(section: Section, vocabulary: Vocabulary) -> None:
    match section:
        case Policy() if len(section.tags) >= MAX_TAGS:
            raise Objection(f"a resource holds {MAX_TAGS} tags, one of them our marker; list fewer", "tags")
        case Policy():
            _check_aliases(section)
            _check_own_tags(section)
            _check_order(section.clusters)
            _check_storage(section.clusters, vocabulary)
        case Match(platform=str(platform)):
            _check_match(section, vocabulary.platforms[platform])
        case TagPolicy(default=str(default)) if not section.accepts(default):
            raise Objection(f"the default {default!r} is not {section.expectation}", "default")
        case VersionPolicy(minimum=str(), exact=str()):
            raise Objection("give minimum or exact, not both", "exact")
        case Window(days=()):
            raise Objection("it would never open; name a day, or leave `days` out", "days")
        case Notifications() if len(section.addresses) > _MOST_ADDRESSES:
            cause = f"the routes have {len(section.addresses):,} email addresses, and the limit is {_MOST_ADDRESSES}"
            raise Objection(f"{cause}; use mailing lists or topics", "routes")
        case Versions():
            _check_versions(section)
        case ClusterPolicy():
            limits = vocabulary.platforms.get(section.match.platform or "", _ANY_PLATFORM)
            for queue, groups in section.queues.items():
                _check_queue(limits, queue, groups)


def _check_match(match: Match, limits: PlatformLimits) -> None:
    if limits.only_cluster is None:
        return
    one_cluster = f"all of {limits.title} is one cluster"
    if not matches_any(limits.only_cluster, (match.name,)):
        raise Objection(f"{one_cluster}, named {limits.only_cluster}; name its queues under `queues`", "name")
    if match.tags:
        raise Objection(f"{one_cluster}, which has no tags", "tags")


def _check_aliases(policy: Policy) -> None:
    keys: dict[str, str] = {}
    for key, rule in policy.tags.items():
        for position, alias in enumerate(rule.aliases):
            path = "tags", key, "aliases", position
            if alias in policy.tags:
                raise Objection(f"{alias!r} is a key of `tags`, so cannot be an alias of {key}; remove one", *path)
            if keys.setdefault(alias, key) != key:
                raise Objection(f"{alias!r} is an alias of both {keys[alias]} and {key}; keep one", *path)


def _check_own_tags(policy: Policy) -> None:
    for position, entry in enumerate(policy.clusters):
        globs = {policy.key_spelt(name): glob for name, glob in entry.match.tags.items()}
        for key, value in entry.tags.items():
            if cause := _fault_of_own_tag(policy, key, value, globs.get(key, "*")):
                raise Objection(f"entry {position + 1} of `clusters` {cause}", "clusters", position, "tags", key)


def _fault_of_own_tag(policy: Policy, key: str, value: str, matched_glob: str) -> str:
    if (meant := policy.key_spelt(key)) != key:
        return f"sets {key!r}, which is an alias; write {meant}"
    if key not in policy.tags:
        instead = f", or else {hint(key, policy.tags)}" if policy.tags else ""
        return f"sets {key!r}, which is not a key of the top level's `tags`; add it there{instead}"
    if not policy.tags[key].accepts(value):
        return f"sets {key} to {value!r}, which is not {policy.tags[key].expectation}"
    if not fnmatchcase(value, matched_glob):
        return f"sets {key} to {value!r}, after which it would no longer match; match on something else"
    return ""


def _check_storage(entries: tuple[ClusterPolicy, ...], vocabulary: Vocabulary) -> None:
    """It inherits from the cluster that lists it, so two that did would write over each other."""
    listed_by: dict[str, int] = {}
    for position, entry in enumerate(entries):
        number, path = position + 1, ("clusters", position, "storage")
        limits = vocabulary.platforms.get(entry.match.platform or "", _ANY_PLATFORM)
        if entry.storage and is_glob(entry.match.name) and limits.only_cluster is None:
            cause = f"entry {number} of `clusters` can match several clusters, and `storage` is what one alone pays for"
            raise Objection(f"{cause}; list it in an entry whose `match` has that cluster's whole name", *path)
        for at, id_ in enumerate(entry.storage):
            if listed_by.get(id_) == number:
                raise Objection(f"entry {number} of `clusters` lists {id_} twice; remove one", *path, at)
            if id_ in listed_by:
                cause = f"entries {listed_by[id_]} and {number} of `clusters` both list {id_}"
                raise Objection(f"{cause}; storage that clusters share belongs in neither", *path, at)
            listed_by[id_] = number


def _check_order(entries: tuple[ClusterPolicy, ...]) -> None:
    # An entry that names one cluster can only hide others of that name. That, and the cap, keep long policies quick.
    by_name: dict[str, list[tuple[int, Match]]] = defaultdict(list)
    for position, entry in enumerate(entries):
        match = entry.match
        for earlier, other in (*by_name["*"][:_MOST_COMPARED], *by_name[match.name][:_MOST_COMPARED]):
            if other.includes(match):
                cause = f"this entry never applies, because entry {earlier + 1} matches its clusters first"
                raise Objection(f"{cause}; move it up, or give that one `continue: true`", "clusters", position)
        if not entry.continue_:
            by_name["*" if is_glob(match.name) else match.name].append((position, match))


def _check_versions(versions: Versions) -> None:
    pcluster, slurm = versions.parallelcluster, versions.slurm
    if not (pcluster.minimum or pcluster.exact):
        raise Objection("parallelcluster needs a minimum or an exact version", "parallelcluster")
    wanted = slurm.minimum or slurm.exact
    if wanted and not re.fullmatch(r"[0-9]{2}\.[0-9]{2}", wanted):
        raise Objection(f"Slurm is reported by major version; write one like 25.05, not {wanted}", "slurm")


def _check_queue(limits: PlatformLimits, queue: str, groups: tuple[str, ...]) -> None:
    def refuse(cause: str) -> Objection:
        return Objection(f"queue {queue!r} {cause}", "queues", queue)

    named = [group for group in groups if not is_glob(group)]
    if not groups:
        raise refuse("has no groups, and a queue is never emptied; name a group, or leave the queue out")
    if len(set(groups)) < len(groups):
        raise refuse("names a group twice")
    if limits.most_groups is not None and len(named) > limits.most_groups:
        raise refuse(f"has {counted(len(named), limits.group_noun)}, and {limits.title} allows {limits.most_groups}")
    for name in (queue, *groups):
        # A glob's own letters must be possible too.
        example = _WILDCARD.sub("aaa", name)[:_GLOB_CHECKED] if is_glob(name) else name
        if not re.fullmatch(limits.name_pattern, example):
            raise refuse(f"cannot exist as written: {name!r} must be {limits.name_wording}")
