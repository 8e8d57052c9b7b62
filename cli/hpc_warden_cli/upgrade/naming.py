"""Finds the one cluster that a name stands for, from listings alone."""

import time
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches

from msgspec import Struct

from hpc_warden.aws.errors import READ_ERRORS, explain
from hpc_warden.engine.survey import survey
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.facts import MEMBERS
from hpc_warden.model.findings import Unread
from hpc_warden.report import gaps
from hpc_warden.rules.commands import argument, command
from hpc_warden.text import counted, listed, printable
from hpc_warden_cli import screening
from hpc_warden_cli.narrowing import hides_clusters, may_own
from hpc_warden_cli.options import UNREAD, Options, Stop
from hpc_warden_cli.scope import Scope
from hpc_warden_cli.unread import place_of
from hpc_warden_cli.upgrade import again, batch
from hpc_warden_cli.walk import Walk


class Named(Struct, frozen=True, order=True):
    target: Target
    group: str = ""
    """A Batch compute environment, which people think of as a cluster of its own."""

    @property
    def name(self) -> str:
        return self.group or self.target.name


class _Listed(Struct, frozen=True):
    names: list[Named] = []
    members: tuple[Target, ...] = ()
    gaps: list[Unread] = []


def find(warden: Warden, options: Options, scope: Scope, name: str) -> tuple[Named, list[str]]:
    """With the listings that could not be read, any of which may hold another of that name."""
    listings = Walk(lambda target: _list(warden, scope, target), lambda listing: listing.members).run(warden).values()
    known = [each for listing in listings for each in listing.names]
    unread = [_words(gap) for each in listings for gap in each.gaps if hides_clusters(scope, gap, warden.accounts())]
    found = [each for each in known if name in (each.name, each.group or each.target.id)]
    # The whole of Batch includes an environment that is called `batch`.
    found = [each for each in found if not (each.group and Named(each.target) in found)]
    if not found:
        raise _unknown(warden, options, scope, name, {each.name for each in known}, unread)
    if scope.owner:
        found = _owned(warden, scope, name, found)
    if len(found) > 1:
        raise _ambiguous(name, found, options)
    return found[0], [f"Whether another cluster has this name: {gap}" for gap in unread]


def _list(warden: Warden, scope: Scope, target: Target) -> _Listed | None:
    if not scope.reaches(target):
        snapshot = screening.read_organization(warden, target) if target.is_account else None
    elif target.is_account:
        snapshot = survey(warden, target, time.time())
    else:
        return _environments(warden, target) if target.platform == batch.NAME else _Listed([Named(target)])
    return _Listed(members=snapshot.value(MEMBERS), gaps=gaps(target, snapshot.unread)) if snapshot else None


def _environments(warden: Warden, target: Target) -> _Listed:
    try:
        environments = batch.environment_names(warden.access.acting("read", target.account, target.region))
    except READ_ERRORS as error:
        gap = Unread(target.account, target.region, target.platform, "", "compute environments", explain(error))
        return _Listed([Named(target)], gaps=[gap])
    return _Listed([Named(target), *(Named(target, each) for each in environments)])


def _words(gap: Unread) -> str:
    return f"{place_of(gap)} ({gap.reason})"


def _owned(warden: Warden, scope: Scope, name: str, found: Iterable[Named]) -> list[Named]:
    def is_owned(target: Target) -> bool:
        return may_own(scope, screening.overview_of(warden, screening.read_owners(warden, target)))

    if owned := [each for each in found if is_owned(each.target)]:
        return owned
    raise Stop(f"no cluster named {name!r} is within {scope}; leave out --owner")


def _unknown(warden: Warden, options: Options, scope: Scope, name: str, names: set[str], unread: list[str]) -> Stop:
    if unread:
        return Stop(printable(f"{name!r} was not found, but these could not be read: {listed(unread, 3)}"), UNREAD)
    by_lower_case = {each.lower(): each for each in sorted(names)}
    if close := get_close_matches(name.lower(), by_lower_case, n=1):
        way = f"did you mean {by_lower_case[close[0]]!r}?"
    elif name.endswith((".yaml", ".yml")):
        way = "a config file goes after --config"
    else:
        listing = f"`hpc-warden upgrade{again.for_the_estate(options)}`"
        way = f"{listing} lists them, and --region or the policy says where to look"
    within = f" within {scope}" if scope else ""
    return Stop(printable(f"no cluster{within} in {listed(warden.regions)} is named {name!r}; {way}"))


def _ambiguous(name: str, found: list[Named], options: Options) -> Stop:
    lines = [f"{counted(len(found), 'cluster')} are named {name!r}; run one of these:"]
    places = Counter(_place(each.target) for each in found)
    for each in sorted(found):
        target = each.target
        start = f"hpc-warden upgrade {argument(target.id if places[_place(target)] > 1 else name)}"
        way = command(target, start, platform=target.platform, account=target.account).strip("`")
        lines.append(f"  {way}{again.flags(options)}")
    return Stop("\n".join(map(printable, lines)))


def _place(target: Target) -> tuple[str, str, str]:
    return target.account, target.region, target.platform
