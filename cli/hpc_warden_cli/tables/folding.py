"""How much of a result is shown, and the command that shows the rest."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from hpc_warden.engine.warden import stack_option
from hpc_warden.model.changes import DUTIES, Duty
from hpc_warden.text import listed, timestamp
from hpc_warden_cli.options import Options
from hpc_warden_cli.scope import Scope
from hpc_warden_cli.source import Source
from hpc_warden_cli.upgrade import again

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

FEW = 10
"""So many findings or changes are shown in full."""


@dataclass(frozen=True)
class View:
    """What the user asked to see."""

    command: str
    """With those options of its own that bear on what it finds, as in `scan --slurm`."""
    options: Options
    scope: Scope

    @classmethod
    def of_scan(cls, options: Options, scope: Scope, slurm: bool) -> "View":
        return cls("scan --slurm" if slurm else "scan", options, scope)

    @classmethod
    def of_status(cls, options: Options, scope: Scope, stack: str, since: float | None) -> "View":
        period = "" if since is None else f" --since {timestamp(since)}"
        return cls(f"status{stack_option(stack)}{period}", options, scope)

    @classmethod
    def of_plan(cls, options: Options, scope: Scope, source: Source, only: Collection[Duty]) -> "View":
        """Also for `apply`, since a command that is offered for a closer look must change nothing."""
        words = ["plan"]
        words += ["--only", ",".join(only)] if set(only) != set(DUTIES) else []
        words += ["--stack", source.stack] if source.named else []
        words += ["--local"] if source.local else []
        words += ["--journal", str(source.journal)] if source.journal_named else []
        return cls(shlex.join(words), options, scope)

    @property
    def is_full(self) -> bool:
        return self.options.verbose or bool(self.scope)

    def folds(self, number: int) -> bool:
        """Whether so many things are too many to show each in full."""
        return number > FEW and not self.is_full

    def first(self, items: Sequence[T], most: int) -> Sequence[T]:
        return items if self.is_full else items[:most]

    def listed(self, names: Collection[str], most: int) -> str:
        return listed(names, len(names) if self.is_full else most)

    def again(self, more: str = "") -> str:
        """The command to paste, which reads the same estate in the same way."""
        words = " ".join(filter(None, (self.command, str(self.scope), more)))
        return f"`hpc-warden {words}{again.with_rules(self.options)}`"

    @property
    def verbosely(self) -> str:
        return self.again("--verbose")

    def the_rest(self, items: Sequence[T], shown: Sequence[T]) -> str:
        left = len(items) - len(shown)
        return f"{left:,} more: {self.verbosely}" if left else ""


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """In the order of each group's first member."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
