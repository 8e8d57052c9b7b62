"""Works out, for a tree of resources, which tags each should have and which of them may be written."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Literal

from msgspec import Struct, structs

from hpc_warden.model.tags import MARKER, Taggable, Tags, marker_for, written_by_us
from hpc_warden.policy import TagPolicy
from hpc_warden.tag_limits import is_reserved

# Part of the findings' ids.
ProblemKind = Literal[
    "missing", "misspelt", "aliased", "conflict", "invalid", "differs", "overruled", "stale", "no-slot", "characters"
]


class Problem(Struct, frozen=True):
    kind: ProblemKind
    key: str
    value: str | None
    wanted: str | None
    other_key: str = ""
    """A key of the resource's that looks like this one, or is an alias of it."""
    blocked: bool = False
    """The wanted value cannot be written."""

    @property
    def calls_for_a_write(self) -> bool:
        return self.wanted is not None and self.kind in ("missing", "aliased", "invalid", "overruled", "stale")


class Outcome(Struct):
    resource: Taggable
    problems: list[Problem] = []
    doubts: set[str] = set()
    """Keys that are not as they should be here, even if the problem is a parent's."""
    before: Tags = {}
    after: Tags = {}


class _HandedDown(Struct):
    """What a resource hands down."""

    values: Tags = {}
    unchosen: set[str] = set()
    """Keys whose value is only the policy's default, which no person chose for this resource."""
    withheld: set[str] = set()
    """Keys that are not handed down, because the value here or above is wrong."""
    misspelt: set[str] = set()
    """Keys that are here or above under another spelling, so that a default which we wrote earlier is wrong too."""


def value_of(tags: Tags, key: str, rule: TagPolicy) -> str | None:
    """Under any of the key's spellings, valid or not. None if there is none, or if they disagree."""
    if rule.overwrite and written_by_us(tags, [key]):
        # It may be the parent's value, which the policy puts above the resource's own.
        return tags[key]
    values = set(rule.spellings_in(tags, key).values())
    return values.pop() if len(values) == 1 else None


@lru_cache(maxsize=4096)
def letters_of(key: str) -> str:
    """The same for CostCenter and cost-centre."""
    return re.sub(r"[\W_]", "", key.lower()).replace("centre", "center")


@lru_cache(maxsize=4096)
def plain_key(key: str) -> str:
    """The same for CostCenter, cost-centre, acme:cost_center and acme/costcenter."""
    return letters_of(re.split("[:/]", key)[-1])


def _look_alikes(resource: Taggable, key: str, policy: Mapping[str, TagPolicy]) -> Iterator[str]:
    """The resource's other spellings of the key, under which someone has chosen a value."""
    for other, value in resource.tags.items():
        is_same_word = letters_of(other) == letters_of(key)
        if other in policy:
            # A policy that names both billing:owner and tech:owner means two things.
            is_alike = is_same_word and value != policy[other].default and not written_by_us(resource.tags, [other])
        else:
            is_alike = is_same_word or plain_key(other) == plain_key(key)
        is_chosen = is_alike and other != key and value.strip() and not is_reserved(other)
        # An alias is known to mean its own key, and no other.
        if is_chosen and not any(other in rule.aliases for rule in policy.values()):
            yield other


def inherit(tree: Iterable[Taggable], policy: Mapping[str, TagPolicy]) -> Iterator[Outcome]:
    """Children inherit what their parent should have, whether or not it has been written there yet."""
    defaults = {key: rule.default for key, rule in policy.items() if rule.default is not None}
    handed_down = {"": _HandedDown(defaults, unchosen=set(defaults))}
    # A group's nodes are mostly alike, and so are their volumes. Each distinct case is worked out once.
    judged: dict[object, tuple[Outcome, _HandedDown]] = {}
    for resource in tree:
        if (above := handed_down.get(resource.parent)) is None:
            continue
        likeness = id(above), resource.kind, resource.writable, resource.deleting, *resource.tags.items()
        if likeness not in judged:
            outcome, writes, below = _resolve(resource, above, policy)
            if writes and resource.writable and not resource.deleting:
                _fit(outcome, writes)
            judged[likeness] = outcome, below
        outcome, handed_down[resource.id] = judged[likeness]
        if outcome.problems or outcome.doubts:
            yield structs.replace(outcome, resource=resource)


def _resolve(
    resource: Taggable, above: _HandedDown, policy: Mapping[str, TagPolicy]
) -> tuple[Outcome, Tags, _HandedDown]:
    """What is wrong here, the values to write, and what to hand down."""
    outcome, below = Outcome(resource), _HandedDown()
    writes: Tags = {}
    for key, rule in policy.items():
        if rule.aliases and rule.has_alias_in(resource.tags):
            _resolve_aliased(outcome, key, rule, above, writes, below)
            continue
        problem = _misspelt(resource, key, above, policy) or _problem(resource, key, rule, above, policy)
        if problem:
            outcome.problems.append(problem)
        if problem and problem.calls_for_a_write:
            writes[key] = above.values[key]
        is_wrong = problem is not None and problem.kind != "differs"
        if (problem and problem.kind == "misspelt") or (key in above.misspelt and _follows(resource, key)):
            below.misspelt.add(key)

        value = writes.get(key, None if is_wrong or key in below.misspelt else resource.tags.get(key))
        if value is not None:
            below.values[key] = value
            if key in above.unchosen and _follows(resource, key):
                below.unchosen.add(key)
        elif is_wrong or key in above.withheld:
            below.withheld.add(key)

        if is_wrong or (key in above.withheld and _follows(resource, key)):
            outcome.doubts.add(key)
    return outcome, writes, below


def _resolve_aliased(
    outcome: Outcome, key: str, rule: TagPolicy, above: _HandedDown, writes: Tags, below: _HandedDown
) -> None:
    """Someone has given the resource a value under an alias, which is neither changed nor handed down."""
    imposed = above.values.get(key) if rule.overwrite and key not in above.unchosen else None
    if imposed is None:
        value, problem = _own_value(outcome.resource, key, rule, above.values.get(key))
    else:
        value, problem = imposed, _problem_with_imposed(outcome.resource, key, rule, imposed)
    if value is None:
        below.withheld.add(key)
    else:
        below.values[key] = value
    if problem is None:
        return
    outcome.problems.append(problem)
    if problem.kind != "differs":
        outcome.doubts.add(key)
    if problem.calls_for_a_write:
        writes[key] = below.values[key]


def _own_value(resource: Taggable, key: str, rule: TagPolicy, offered: str | None) -> tuple[str | None, Problem | None]:
    spellings, present = rule.spellings_in(resource.tags, key), resource.tags.get(key)
    alias, value = next(iter(spellings.items()))
    if len(set(spellings.values())) > 1:
        return None, Problem("conflict", key, present, None)
    if not rule.accepts(value):
        return None, Problem("invalid", key, value, None, alias)
    # Where we may not write the key itself, its alias is as good.
    if present != value and resource.writable:
        return value, Problem("aliased" if present is None else "stale", key, present, value, alias)
    differs = resource.parent and offered not in (None, value)
    return value, Problem("differs", key, value, offered, alias) if differs else None


def _problem_with_imposed(resource: Taggable, key: str, rule: TagPolicy, imposed: str) -> Problem | None:
    spellings, present = rule.spellings_in(resource.tags, key), resource.tags.get(key)
    other = next((each for each, value in spellings.items() if value != imposed), "")
    if present == imposed:
        return Problem("conflict", key, present, imposed) if other else None
    if other:
        return Problem(
            "overruled" if rule.accepts(spellings[other]) else "invalid", key, spellings[other], imposed, other
        )
    if not resource.writable:
        return None
    return Problem("aliased" if present is None else "stale", key, present, imposed, next(iter(spellings)))


def _follows(resource: Taggable, key: str) -> bool:
    """Nobody has given the resource a value of its own."""
    return key not in resource.tags or bool(written_by_us(resource.tags, [key]))


def _misspelt(resource: Taggable, key: str, above: _HandedDown, policy: Mapping[str, TagPolicy]) -> Problem | None:
    """Someone has chosen a value under another spelling, so the default would be a wrong one."""
    if key not in above.unchosen:
        return None
    default = above.values[key]
    other = next((each for each in _look_alikes(resource, key, policy) if resource.tags[each] != default), "")
    if other and _follows(resource, key):
        return Problem("misspelt", key, resource.tags.get(key), default, other)
    return None


def _problem(
    resource: Taggable, key: str, rule: TagPolicy, above: _HandedDown, policy: Mapping[str, TagPolicy]
) -> Problem | None:
    own, wanted = resource.tags.get(key), above.values.get(key)
    if own is None:
        if wanted is not None:
            return Problem("missing", key, None, wanted)
        # Below the top, a key that nobody has is the top's finding.
        if resource.parent or not rule.required:
            return None
        return Problem("missing", key, None, None, next(_look_alikes(resource, key, policy), ""))
    if own == wanted:
        return None
    if wanted is not None and written_by_us(resource.tags, [key]):
        return Problem("stale", key, own, wanted)
    # A default never replaces someone's value.
    if wanted is not None and rule.overwrite and key not in above.unchosen:
        return Problem("overruled" if rule.accepts(own) else "invalid", key, own, wanted)
    if not rule.accepts(own):
        return Problem("invalid", key, own, None)
    return Problem("differs", key, own, wanted) if wanted is not None and resource.parent else None


def _fit(outcome: Outcome, writes: Tags) -> None:
    """Keeps the writes that the resource has room for, and adds the marker if there is room left."""
    tags, limits = outcome.resource.tags, outcome.resource.kind.limits
    free = limits.most - sum(not key.startswith("aws:") and key != MARKER for key in tags)
    after: Tags = {}
    for key, value in writes.items():
        key_refused = limits.keys and not re.fullmatch(limits.keys, key)
        value_refused = limits.values and not re.fullmatch(limits.values, value)
        if key_refused or value_refused:
            _block(outcome, Problem("characters", key, tags.get(key), value))
        elif key not in tags and free <= 0:
            _block(outcome, Problem("no-slot", key, None, value))
        else:
            free -= key not in tags
            after[key] = value
    if not after:
        return
    # Without a free slot, the marker gives up its own.
    outcome.before = {key: tags[key] for key in (*after, MARKER) if key in tags}
    if free > 0:
        ours = {key: tags[key] for key in written_by_us(tags, tags)} | after
        after[MARKER] = marker_for(ours)
    outcome.after = after


def _block(outcome: Outcome, obstacle: Problem) -> None:
    marked = (structs.replace(each, blocked=True) if each.key == obstacle.key else each for each in outcome.problems)
    # Its absence is no second finding, since nothing but another key or value can end it.
    said = ("missing", "aliased") if obstacle.kind == "characters" else ()
    outcome.problems = [*(each for each in marked if each.key != obstacle.key or each.kind not in said), obstacle]
