"""Required and inherited tags. Nodes, volumes and interfaces are reported by group, not one by one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from hpc_warden.actions.tags import SetTags
from hpc_warden.kinds.base import ResourceKind
from hpc_warden.model.facts import CLUSTER, DECLARED_TAGS, NODE_TAGGABLES, TAGGABLES
from hpc_warden.model.findings import Finding, Severity
from hpc_warden.model.tags import Taggable, Tags
from hpc_warden.model.verdicts import Checked, Existing, Healthy, Subject
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.commands import sentence
from hpc_warden.rules.inheritance import Outcome, Problem, ProblemKind, inherit
from hpc_warden.rules.tag_fixes import BLOCKED, DIFFERS, INVALID, MISSING, RULES, STALE, node_fixes, rules_fixed
from hpc_warden.tag_limits import METADATA_KEY, renaming
from hpc_warden.text import counted, listed

_Case = tuple[Taggable, Problem]
_UNBLOCK = "first correct what its tags.blocked finding names."


@check("tags.parents", MISSING, INVALID, DIFFERS, STALE, BLOCKED)
def parents(context: Context) -> Verdicts:
    if not context.policy.tags:
        yield Checked(())
        return
    tree = context.need(TAGGABLES)
    if is_being_deleted(context):
        return
    outcomes = list(inherit(tree, context.tag_policy))
    yield from _left_alone(context, tree, outcomes)
    yield from judge(context, [resource for resource in tree if not resource.kind.left_alone], outcomes)
    for outcome in outcomes:
        resource, kind = outcome.resource, outcome.resource.kind
        if not isinstance(kind, ResourceKind):
            continue
        if outcome.after:
            action = SetTags(outcome.before, outcome.after, kind, resource.id)
            fixes = findings_fixed(context, outcome)
            yield context.propose(action, rules_fixed(outcome), resource.name, held=resource.busy, fixes=fixes)
        for problem in outcome.problems:
            if problem.kind == "misspelt" and problem.value is None and problem.wanted and resource.writable:
                default = SetTags({}, {problem.key: problem.wanted}, kind, resource.id)
                held = f"it has {_spelling(resource, problem)}, which looks like the same key"
                yield context.propose(default, [MISSING], resource.name, held=held)


@check("tags.nodes", MISSING, INVALID, DIFFERS, STALE, BLOCKED)
def nodes(context: Context) -> Verdicts:
    on_nodes = context.need(NODE_TAGGABLES)
    tree = [*context.need(TAGGABLES), *on_nodes]
    if is_being_deleted(context):
        return
    outcomes = [outcome for outcome in inherit(tree, context.tag_policy) if outcome.resource.kind.on_node]
    yield from judge(context, on_nodes, outcomes)
    for action, example in node_fixes(outcomes):
        fixes = findings_fixed(context, example)
        yield context.propose(action, rules_fixed(example), example.resource.name, fixes=fixes)


def is_being_deleted(context: Context) -> bool:
    cluster = context.use(CLUSTER)
    return cluster is not None and cluster.state == "deleting"


def _subject(resource: Taggable) -> Subject:
    return Subject(resource.name, resource.kind.name)


def _key(resource: Taggable, problem: Problem) -> str:
    """Problems with one key share a finding. It is part of the finding's id."""
    return str((resource.name, resource.kind.name, problem.kind, problem.wanted is None))


def findings_fixed(context: Context, outcome: Outcome) -> list[str]:
    """Those whose every problem the outcome's write would end."""
    resource = outcome.resource
    ids = {p: context.finding_id(RULES[p.kind], resource.name, _key(resource, p)) for p in outcome.problems}
    left = {id_ for problem, id_ in ids.items() if problem.key not in outcome.after}
    return [id_ for id_ in ids.values() if id_ not in left]


def judge(context: Context, resources: Sequence[Taggable], outcomes: Iterable[Outcome]) -> Verdicts:
    cases: dict[str, list[_Case]] = defaultdict(list)
    doubts: dict[Subject, set[str]] = defaultdict(set)
    for outcome in outcomes:
        resource = outcome.resource
        doubts[_subject(resource)] |= outcome.doubts
        for problem in outcome.problems:
            if _is_reported(resource, problem):
                cases[_key(resource, problem)].append((resource, problem))
    for key, found in cases.items():
        yield _finding(context, key, found)
    subjects = {_subject(resource) for resource in resources}
    leaving = {_subject(resource) for resource in resources if resource.deleting}
    for subject in subjects - leaving:
        yield Healthy(subject, terms=context.policy.tags, doubts=doubts[subject])
    yield Existing(subjects)


def _left_alone(context: Context, tree: Sequence[Taggable], outcomes: Sequence[Outcome]) -> Verdicts:
    """One note for all of a kind, since nobody should act on any of them."""
    for kind in dict.fromkeys(resource.kind for resource in tree if resource.kind.left_alone):
        subject = Subject(context.target.name, kind.name)
        found = [(each.resource, p) for each in outcomes if each.resource.kind is kind for p in each.problems]
        if lacking := [(resource, problem) for resource, problem in found if problem.calls_for_a_write]:
            names, keys = sorted({each.name for each, _ in lacking}), sorted({problem.key for _, problem in lacking})
            summary = f"{sentence(kind.noun)} {listed(names)}: not given {listed(keys)}."
            # With their ids, so that it has not recovered when those that lacked a tag are merely gone.
            terms = [*keys, *sorted({each.id for each, _ in lacking})]
            remedy = f"Nothing. {kind.left_alone}"
            yield context.finding(MISSING, subject, summary, remedy, severity="info", terms=terms)
        else:
            # A key is still lacking where a parent has no valid value to give.
            doubted = {key for each in outcomes if each.resource.kind is kind for key in each.doubts}
            ids = [each.id for each in tree if each.kind is kind]
            yield Healthy(subject, terms=[*(context.policy.tags.keys() - doubted), *ids])
        # An earlier release reported each by itself.
        yield from (Healthy(_subject(resource), terms=()) for resource in tree if resource.kind is kind)


def _is_reported(resource: Taggable, problem: Problem) -> bool:
    """Queues whose tags come from a config file differ on purpose, and pass on what they lack."""
    if resource.deleting or resource.kind.left_alone:
        return False
    return resource.writable or not resource.parent or problem.kind in ("invalid", "misspelt", "conflict")


def _finding(context: Context, key: str, found: list[_Case]) -> Finding:
    resource, problem = found[0]
    summary, remedy = _explain(context, problem.kind, found)
    return context.finding(
        RULES[problem.kind],
        _subject(resource),
        f"{_name(found)}: {summary}",
        remedy,
        key=key,
        severity=_severity(context, found),
        nodes=sorted({each.id for each, _ in found}) if resource.kind.on_node else (),
        terms=dict.fromkeys(problem.key for _, problem in found),
    )


def _severity(context: Context, found: list[_Case]) -> Severity | None:
    kind = found[0][1].kind
    if kind == "overruled" or (kind == "differs" and _is_undeclared(context, found)):
        return "warning"
    return "info" if kind == "aliased" else None


def _is_undeclared(context: Context, found: list[_Case]) -> bool:
    """Where one config says what every node starts with, a value that is not in it was left behind or put there."""
    if not (context.was_read(DECLARED_TAGS) and found[0][0].kind.on_node):
        return False
    declared = context.peek(DECLARED_TAGS)
    return any((problem.other_key or problem.key, problem.value) not in declared for _, problem in found)


def _name(found: list[_Case]) -> str:
    first = found[0][0]
    if not first.kind.on_node:
        return sentence(f"{first.kind.noun} {first.name}")
    nouns = {resource.id: resource.kind.noun for resource, _ in found}
    if len(nouns) <= 3:
        return sentence(f"{listed([f'{noun} {id_}' for id_, noun in nouns.items()])} of {first.name}")
    return f"{listed([counted(n, noun) for noun, n in Counter(nouns.values()).items()])} of {first.name}"


def _spelling(resource: Taggable, problem: Problem) -> str:
    return f"{problem.other_key}={resource.tags[problem.other_key]!r}"


def _present(problem: Problem) -> str:
    """A stale value is under the key itself, even where it was copied from an alias."""
    spelling = problem.other_key if problem.other_key and problem.kind != "stale" else problem.key
    return f"{spelling}={problem.value!r}"


def _disagreement(context: Context, resource: Taggable, key: str) -> str:
    names = context.policy.spellings_of(key)
    return listed([f"{name}={resource.tags[name]!r}" for name in names if name in resource.tags], len(names))


def _by_hand(context: Context, found: list[_Case]) -> str:
    """One command writes the same on all that it names, so it names only those that need just what the first does."""
    needs: dict[str, Tags] = defaultdict(dict)
    for resource, problem in found:
        value = resource.tags[problem.other_key] if problem.kind == "misspelt" else problem.wanted or ""
        rule = context.policy.tags[problem.key]
        # To correct only one spelling would set it against the others.
        is_wrong = problem.kind in ("invalid", "conflict", "overruled", "differs")
        spellings = list(rule.spellings_in(resource.tags, problem.key)) if is_wrong else []
        needs[resource.id] |= dict.fromkeys(spellings or [problem.key], value if rule.accepts(value) else "")
    tags = needs[found[0][0].id]
    alike = {resource.id: resource for resource, _ in found if needs[resource.id] == tags}
    others = " The others need other values; a later scan gives them." if len(alike) < len(needs) else ""
    return context.advice.set_tags(context, list(alike.values()), tags) + others


def _explain(context: Context, kind: ProblemKind, found: list[_Case]) -> tuple[str, str]:
    resource, first = found[0]
    problems = [problem for _, problem in found]
    keys = list(dict.fromkeys(problem.key for problem in problems))
    have = listed(dict.fromkeys(map(_present, problems)))
    want = listed(dict.fromkeys(f"{problem.key}={problem.wanted!r}" for problem in problems))
    expected = "; ".join(f"{key}: {context.policy.tags[key].expectation}" for key in keys)

    match kind:
        case "missing" if first.wanted is None:
            near = [problem.other_key for problem in problems if problem.other_key]
            hint = f" Keys are case-sensitive: it has {listed(near)}." if near else ""
            lack = f"the tags {listed(keys)} are missing" if keys[1:] else f"no {keys[0]} tag"
            return f"{lack}.{hint}", f"{_by_hand(context, found)} Expected {expected}."
        case "missing" | "aliased":
            free = [(each, problem) for each, problem in found if not problem.blocked]
            rest = f" For the rest, {_UNBLOCK}" if len(free) < len(found) else ""
            remedy = _by_hand(context, free) + rest if free else sentence(_UNBLOCK)
            if kind == "missing":
                return f"missing {want}.", remedy
            others = listed(dict.fromkeys(_spelling(each, problem) for each, problem in found))
            return f"has {others}, not yet copied to {listed(keys)}.", remedy
        case "conflict":
            sides = "; ".join(list(dict.fromkeys(_disagreement(context, each, p.key) for each, p in found))[:3])
            effect = ", so none is passed down" if first.wanted is None else ""
            remedy = f"Give every spelling the same value, or remove the wrong one. {_by_hand(context, found)}"
            return f"the spellings of {listed(keys)} disagree{effect}: {sides}.", remedy
        case "misspelt":
            others = listed(dict.fromkeys(_spelling(each, problem) for each, problem in found))
            remedy = f"{_by_hand(context, found)} Or, if it is the same key, list it under `aliases` in the policy."
            return f"has {others}, which looks like {listed(keys)}, so the default is not used.", remedy
        case "invalid":
            return f"{have} is not allowed.", f"{_by_hand(context, found)} Expected {expected}."
        case "stale" | "overruled":
            return f"has {have}, and should follow with {want}.", _by_hand(context, found)
        case "differs" if _is_undeclared(context, found):
            summary = f"keeps {have}, which the cluster's config does not declare. Its parent has {want}."
            return summary, f"{_by_hand(context, found)} Or set `overwrite: true` for the key in the policy."
        case "differs":
            remedy = "Nothing, if that is intended. Otherwise set `overwrite: true` for the key in the policy."
            return f"keeps {have}, where its parent has {want}.", remedy
        case "no-slot":
            summary = f"no room for {listed(keys)} among {resource.kind.limits.most} tags."
            return summary, f"Remove a tag that is not needed, and that no AWS service wrote, from {resource.id}."
        case "characters":
            return _explain_characters(resource, problems, want)


def _explain_characters(resource: Taggable, problems: list[Problem], want: str) -> tuple[str, str]:
    keys = list(dict.fromkeys(problem.key for problem in problems if not METADATA_KEY.fullmatch(problem.key)))
    if not (keys and resource.kind.on_node):
        remedy = "Use a key and a value of letters, digits, spaces and + - = . _ : / @."
        return f"refuses the characters of {want}.", remedy
    why = "with instance metadata tags on, EC2 takes only unaccented letters, digits and + - = . _ : @ in a key"
    return f"cannot be given {want}: {why}.", renaming(keys[0])
