"""Many tag changes in a few lines: what each key is set to, and why any are held."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console

from hpc_warden.actions.tags import SetTags, TagNodes
from hpc_warden.model import MARKER
from hpc_warden.model.changes import Change
from hpc_warden.platforms.registry import action_of
from hpc_warden.text import counted, listed
from hpc_warden_cli import tables
from hpc_warden_cli.tables.folding import View, grouped
from hpc_warden_cli.tables.names import Names, count_clusters

_MOST_VALUES = 4
_MOST_REASONS = 5


def show(console: Console, changes: Sequence[Change], names: Names, view: View) -> None:
    if not changes:
        return
    tables.heading(console, "Tags")
    for state, alike in grouped(changes, lambda change: change.state).items():
        tables.row(console, state, f"{counted(len(alike), 'change')} in {counted(count_clusters(alike), 'cluster')}")
        for line in _reasons(alike, names) if state == "held" else _by_key(alike):
            tables.detail(console, line)
    if any(change.state in ("planned", "held") for change in changes):
        tables.detail(console, f"Each one: {view.verbosely}", "dim")


def _reasons(held: list[Change], names: Names) -> Iterator[str]:
    by_reason = list(grouped(held, lambda change: change.reason).items())
    for reason, sharing in by_reason[:_MOST_REASONS]:
        yield f"{listed(names.resources(sharing), 3)}: {reason}"
    if left := sum(len(sharing) for _, sharing in by_reason[_MOST_REASONS:]):
        yield f"{left:,} more, for other reasons"


def _by_key(changes: list[Change]) -> Iterator[str]:
    """A value that is replaced or removed is told apart, since that is the only way in which a tag does harm."""
    values: dict[str, Counter[str]] = defaultdict(Counter)
    replaced: Counter[str] = Counter()
    removed: Counter[str] = Counter()
    for change in changes:
        action = action_of(change)
        assert isinstance(action, SetTags | TagNodes)
        resources = len(action.ids) if isinstance(action, TagNodes) else 1
        for key, value in action.after.items():
            values[key][value] += resources
            replaced[key] += resources if key in action.before else 0
        removed.update(dict.fromkeys(action.removed, resources))
    for key in sorted(values.keys() - {MARKER}):
        commonest = listed([value for value, _ in values[key].most_common()], _MOST_VALUES)
        replacing = f", replacing another value on {replaced[key]:,}" if replaced[key] else ""
        yield f"{key} on {counted(values[key].total(), 'resource')}{replacing}: {commonest}"
    for key in sorted(removed.keys() - {MARKER}):
        yield f"{key} removed from {counted(removed[key], 'resource')}"
