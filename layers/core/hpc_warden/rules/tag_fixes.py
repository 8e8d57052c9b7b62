"""The tag rules, and the writes that satisfy them. This is all that tagging a new node needs of the rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from hpc_warden.actions.tags import TagNodes
from hpc_warden.model.findings import Rule
from hpc_warden.rules.inheritance import Outcome, ProblemKind

MISSING = Rule(
    "tags.missing",
    "warning",
    "A required or inherited tag is absent, or is there under another spelling. Info if that is one of its `aliases`.",
    "Cost and ownership reports leave out whatever lacks the tag.",
)
INVALID = Rule(
    "tags.invalid",
    "warning",
    "A tag's value breaks `pattern` or `allowed`, or is blank, or its spellings hold different values.",
    "Reports cannot match the value, and it is not copied to the resources below.",
)
DIFFERS = Rule(
    "tags.differs",
    "info",
    "Someone gave a resource a tag value other than its parent's. A warning if the policy sets `overwrite` for that "
    "key, or if a cluster that is built from a config has a value, on its stack or a node, that the config does not "
    "give.",
    "Its cost is reported apart from its parent's.",
)
STALE = Rule(
    "tags.stale",
    "warning",
    "hpc-warden wrote this tag earlier, and the value that it copied, such as the parent's, has changed since. The "
    "copy still has the old value.",
    "The resource's cost still goes to the old value.",
)
BLOCKED = Rule(
    "tags.blocked",
    "warning",
    "A tag cannot be written: the resource has no free slot, or refuses its characters.",
    "The resource stays untagged however often it is checked.",
)

RULES: dict[ProblemKind, Rule] = {
    "missing": MISSING,
    "misspelt": MISSING,
    "aliased": MISSING,
    "conflict": INVALID,
    "invalid": INVALID,
    "differs": DIFFERS,
    "overruled": DIFFERS,
    "stale": STALE,
    "no-slot": BLOCKED,
    "characters": BLOCKED,
}


def rules_fixed(outcome: Outcome) -> list[Rule]:
    return [RULES[problem.kind] for problem in outcome.problems if problem.key in outcome.after]


def node_fixes(outcomes: Iterable[Outcome]) -> Iterator[tuple[TagNodes, Outcome]]:
    """One action for all in a group that need the same write, with one of their outcomes as an example."""
    alike: dict[object, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.after and outcome.resource.kind.on_node:
            alike[outcome.resource.name, tuple(outcome.before.items()), tuple(outcome.after.items())].append(outcome)
    for same in alike.values():
        ids = tuple(sorted(outcome.resource.id for outcome in same))
        yield TagNodes(same[0].before, same[0].after, ids), same[0]
