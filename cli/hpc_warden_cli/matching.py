"""Refuses a scope that matches nothing, so that a slip of the finger never reads as "all is well"."""

from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches

from hpc_warden.model.findings import SITE
from hpc_warden.platforms.catalogue import all_rules
from hpc_warden.platforms.registry import PLUGINS
from hpc_warden.store import Store, outline
from hpc_warden.text import listed, printable
from hpc_warden_cli.narrowing import Known, hides_clusters, may_own, owner_is_unread, owners_in
from hpc_warden_cli.options import Stop
from hpc_warden_cli.scope import Scope, matches, matches_owner
from hpc_warden_cli.terminal import say


def check_words(scope: Scope, site_rule_ids: Collection[str] = ()) -> None:
    """Platforms and rules are known without a read."""
    own = [rule.id for rule in all_rules() if site_rule_ids or not rule.id.startswith(SITE)]
    rules = [*own, *site_rule_ids] if scope.rule else []
    if not site_rule_ids and (glob := next((each for each in scope.rule if each.startswith(SITE)), None)):
        raise Stop(printable(f"--rule {glob!r} matches no rule: no site rules are loaded, or deployed"))
    for option, names in (("platform", list(PLUGINS)), ("rule", rules)):
        if problems := _unmatched(scope, option, names, option):
            raise Stop(problems[0])


def check_stored_words(scope: Scope, store: Store) -> None:
    """A stack may have findings of any site rule that it has ever run."""
    asks_for_one = any(glob.startswith(SITE) for glob in scope.rule)
    deployments = outline.deployments(store) if asks_for_one else []
    check_words(scope, {id_ for each in deployments for id_ in each.setup.rule_ids})


def check_names(scope: Scope, known: Known) -> bool:
    """False, with a warning, if something matches nothing that was read and yet may match what was not."""
    problems = doubts(scope, known)
    for problem in problems:
        say(f"Not all could be read, so this is not certain: {problem}", errors=True)
    return not problems


def doubts(scope: Scope, known: Known) -> list[str]:
    """Raises for a glob that is known to match nothing, and returns those that only seem to."""
    gaps = [gap for gap in known.gaps if hides_clusters(scope, gap, known.accounts)]
    by_place, by_name = replace(scope, cluster=(), owner=(), rule=()), replace(scope, owner=(), rule=())
    # An account is among them for the owners of what it holds outside any cluster.
    places = [each for each in known.clusters if not (each.target.is_account and (scope.cluster or scope.platform))]
    placed = [cluster for cluster in places if by_place.reaches(cluster.target)]
    named = [cluster for cluster in placed if by_name.reaches(cluster.target)]
    names = {cluster.target.name for cluster in placed}
    owners = {owner for cluster in named for owner in owners_in(cluster)}

    accounts_unread = any(gap.section == "organization" for gap in gaps)
    owners_unread = bool(gaps) or any(map(owner_is_unread, named))
    steps = [
        (_unmatched(scope, "account", known.accounts, "watched account"), accounts_unread),
        (_unmatched(scope, "cluster", names, f"cluster{_within(by_place)}"), bool(gaps)),
        (_unmatched(scope, "owner", owners, f"owner{_within(by_name)}"), owners_unread),
    ]
    is_empty = scope.picks_clusters and not any(may_own(scope, cluster) for cluster in named)
    if is_empty and not any(problems for problems, _ in steps):
        steps.append(([f"{by_name} matches no cluster"], bool(gaps)))
    for problems, is_uncertain in steps:
        if problems and not is_uncertain:
            raise Stop(problems[0])
    return [problem for problems, _ in steps for problem in problems]


def _within(scope: Scope) -> str:
    return f" within {scope}" if scope else ""


def _unmatched(scope: Scope, option: str, names: Collection[str], noun: str) -> list[str]:
    fits = matches_owner if option == "owner" else matches
    idle = [glob for glob in getattr(scope, option) if not any(fits((glob,), name) for name in names)]
    return [printable(f"--{option} {glob!r} matches no {noun}{_suggestion(glob, names)}") for glob in idle]


def _suggestion(glob: str, names: Collection[str]) -> str:
    if "," in glob:
        return "; to give several, repeat the option"
    by_lower_case = {name.lower(): name for name in sorted(names)}
    stem = glob.lower().strip("*")
    longer = [name for name in by_lower_case if name.startswith(stem)]
    if len(longer) > 1 and stem not in longer and not glob.endswith("*"):
        return f"; did you mean {by_lower_case[longer[0]][: len(stem)] + '*'!r}?"
    if close := get_close_matches(stem, by_lower_case, n=1) or longer:
        return f"; did you mean {by_lower_case[close[0]]!r}?"
    return f"; there {'is' if len(names) == 1 else 'are'} {listed(sorted(names))}" if names else ""
