"""The part of the estate that a command is about, and the options that name it."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from hpc_warden.model import Target

Command = Callable[..., None]
Globs = tuple[str, ...]

_LONGEST_GLOB = 256
_HELP = {
    "cluster": "Only clusters of this name.",
    "platform": "Only this platform, such as pcs.",
    "account": "Only this account, by id.",
    "owner": "Only what has this owner.",
    "rule": "Only this rule, such as 'tags.*'.",
}


def matches(globs: Globs, name: str) -> bool:
    """No glob at all allows any name. No glob matches an empty one, so `--owner '*'` leaves out what has no owner."""
    return not globs or (bool(name) and any(fnmatchcase(name, glob) for glob in globs))


def matches_owner(globs: Globs, owner: str) -> bool:
    """Owners are typed into tags by hand, so case and outer spaces are ignored, as they are by routes."""
    return matches(tuple(glob.strip().casefold() for glob in globs), owner.strip().casefold())


@dataclass(frozen=True)
class Scope:
    """The globs of one option are alternatives. All the options must match."""

    cluster: Globs = ()
    platform: Globs = ()
    account: Globs = ()
    owner: Globs = ()
    rule: Globs = ()

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """Each option that was given, with its glob."""
        return ((option.name, glob) for option in fields(self) for glob in sorted(getattr(self, option.name)))

    def __bool__(self) -> bool:
        return any(self)

    def __str__(self) -> str:
        """As it is typed."""
        return " ".join(f"--{option} {shlex.quote(glob)}" for option, glob in self)

    @property
    def picks_clusters(self) -> bool:
        """Then what concerns an account as a whole is left out."""
        return bool(self.cluster or self.platform or self.owner)

    def reaches(self, target: "Target") -> bool:
        """By what a listing tells of it."""
        is_named = matches(self.cluster, target.name) and matches(self.platform, target.platform)
        return matches(self.account, target.account) and (target.is_account or is_named)

    def has_waste_of(self, platform: str, cluster: str) -> bool:
        """Both are empty for what belongs to no cluster."""
        return matches(self.platform, platform) and matches(self.cluster, cluster)

    @property
    def has_inventory(self) -> bool:
        return any(matches(self.rule, rule) for rule in ("spend.leftover", "spend.reservation"))

    def has(self, target: "Target", owner: str, rules: Iterable[str]) -> bool:
        """For a finding, a change or a hold."""
        if target.is_account and (self.cluster or self.platform):
            return False
        has_rule = not self.rule or any(matches(self.rule, rule) for rule in rules)
        return self.reaches(target) and matches_owner(self.owner, owner) and has_rule


def _globs(_context: click.Context, _parameter: click.Parameter, globs: Globs) -> Globs:
    for glob in globs:
        # An unset shell variable must not come to mean the whole estate.
        if not glob.strip():
            raise click.BadParameter("it is empty; give a name or a glob")
        if not glob.isprintable() or len(glob) > _LONGEST_GLOB:
            raise click.BadParameter(f"give a name or a glob of up to {_LONGEST_GLOB} printable characters")
    return tuple(dict.fromkeys(globs))


def _options(*names: str) -> Callable[[Command], Command]:
    """Passes them on as one `scope`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(*arguments: Any, **rest: Any) -> None:
            scope = Scope(**{name: rest.pop(name) for name in names})
            command(*arguments, scope=scope, **rest)

        decorated: Command = run
        for name in reversed(names):
            words = f"{_HELP[name]} Repeatable."
            decorated = click.option(f"--{name}", multiple=True, metavar="GLOB", callback=_globs, help=words)(decorated)
        return decorated

    return decorate


scoped = _options(*_HELP)
scoped_by_cluster = _options("cluster", "platform", "account", "owner")
# Owners are left out because a pause must hold even when tags change or cannot be read.
scoped_by_name = _options("cluster", "platform", "account")
