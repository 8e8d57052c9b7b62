"""`history`: the changes, and what people decided, newest first."""

from collections import defaultdict
from dataclasses import replace
from typing import TypeVar

from msgspec import Struct, structs

from hpc_warden.model import Target
from hpc_warden.model.changes import Entry
from hpc_warden.report import spreadsheet
from hpc_warden.store import contents, decisions
from hpc_warden.store.decisions import Decision
from hpc_warden.store.layout import HOLDS, JOURNAL, OVERVIEWS
from hpc_warden.store.pauses import covers
from hpc_warden.store.records import Overview
from hpc_warden.text import counted, moment
from hpc_warden_cli import history_items, matching, output, tables
from hpc_warden_cli.deployment import echo_json
from hpc_warden_cli.errors import plain_errors
from hpc_warden_cli.narrowing import Known, may_own, owns
from hpc_warden_cli.options import FINE, UNREAD, Options, Stop
from hpc_warden_cli.records import Records, Unlisted, open_records
from hpc_warden_cli.scope import Scope
from hpc_warden_cli.source import Source
from hpc_warden_cli.terminal import say

T = TypeVar("T", Entry, Decision)

DEFAULT_LIMIT = 50


class _History(Struct, frozen=True):
    """Newest first."""

    changes: list[Entry]
    decisions: list[Decision]

    def __len__(self) -> int:
        return len(self.changes) + len(self.decisions)

    @property
    def timeline(self) -> list[Entry | Decision]:
        both: list[Entry | Decision] = [*self.changes, *self.decisions]
        return sorted(both, key=lambda item: item.at, reverse=True)

    def newest(self, limit: int) -> "_History":
        """Up to `limit` of each. Decisions stop where the changes do, so that none seems to have had no effect."""
        if not limit:
            return self
        cut_at = self.changes[limit].at if len(self.changes) > limit else 0
        return _History(self.changes[:limit], [each for each in self.decisions if each.at > cut_at][:limit])


@plain_errors()
def run_history(
    options: Options, source: Source, scope: Scope, form: str, since: float | None, limit: int | None
) -> int:
    records = open_records(options, source)
    matching.check_stored_words(scope, records.store)
    # A scope may name a cluster that only the older history knows of.
    start = 0 if scope else since or 0
    stored = contents.read(records.store, JOURNAL, HOLDS, OVERVIEWS, journal_since=start)
    everything = _History(stored.journal[::-1], decisions.since(records.store, start)[::-1])
    found, is_certain = _in_scope(records, scope, everything, since or 0, stored.overviews)
    if limit is None:
        limit = DEFAULT_LIMIT if since is None and form != "csv" else 0
    shown = found.newest(limit)
    cut = f"the newest {len(shown):,} are shown; --limit 0 shows all" if len(shown) < len(found) else ""
    totals = f"{counted(len(found.changes), 'change')} and {counted(len(found.decisions), 'decision')}"
    totals += f" since {moment(since)}" if since is not None else ""
    totals += f" within {scope}" if scope else ""
    totals += f", of which {cut}" if cut else ""
    undone = {each.undoes: each.id for each in reversed(everything.changes) if each.change.state == "applied"}
    held = {hold.entry for hold in stored.holds}
    if form == "table":
        _as_table(records, shown, undone, held, totals)
    elif form == "json":
        _as_json(shown, undone, held, found)
    else:
        output.write(spreadsheet.of_texts(history_items.COLUMNS, map(history_items.as_row, shown.timeline)), None)
    if cut and form != "table":
        say(totals, errors=True)
    return FINE if is_certain else UNREAD


def _as_table(records: Records, shown: _History, undone: dict[str, str], held: set[str], totals: str) -> None:
    console = output.console()
    for item in shown.timeline:
        if isinstance(item, Decision):
            history_items.show_decision(console, item)
            continue
        hold = f"held until {records.command(f'resume --change {item.id}')}" if item.id in held else ""
        history_items.show_change(console, item, f"undone by {undone[item.id]}" if item.id in undone else "", hold)
    tables.heading(console, totals)


def _as_json(shown: _History, undone: dict[str, str], held: set[str], found: _History) -> None:
    echo_json(
        changes=[
            history_items.public_change(entry) | {"undone_by": undone.get(entry.id, ""), "held": entry.id in held}
            for entry in shown.changes
        ],
        omitted=len(found.changes) - len(shown.changes),
        decisions=[history_items.public_decision(decision) for decision in shown.decisions],
        decisions_omitted=len(found.decisions) - len(shown.decisions),
    )


def _in_scope(
    records: Records, scope: Scope, everything: _History, since: float, stored: list[Overview]
) -> tuple[_History, bool]:
    """Also says whether what the scope matches is certain."""
    known, is_certain = _known(records, scope, everything, stored)
    overviews = {cluster.target: cluster for cluster in known.clusters if cluster.target.id}
    clusters = [each.target for each in known.clusters if scope.reaches(each.target) and owns(scope, each)]

    def with_owner(item: T, resource: str) -> T:
        """An earlier release stored none."""
        cluster = overviews.get(item.target) if item.target and not item.owner else None
        return structs.replace(item, owner=cluster.owner_of(resource)) if cluster else item

    def has_decision(decision: Decision) -> bool:
        if decision.target:
            return scope.has(decision.target, decision.owner, decision.rules)
        pause = decision.pause
        if pause is None or scope.rule:
            return not scope
        return pause.is_estate_wide or not scope or any(covers(pause, cluster) for cluster in clusters)

    changes = [with_owner(entry, entry.change.resource) for entry in everything.changes if entry.at >= since]
    decided = [with_owner(each, each.resource) for each in everything.decisions if each.at >= since]
    found = _History(
        [entry for entry in changes if scope.has(entry.target, entry.owner, entry.change.rules)],
        list(filter(has_decision, decided)),
    )
    unsure = {each.target for each in overviews.values() if may_own(scope, each) and not owns(scope, each)}
    if unowned := sum(not each.owner and each.target in unsure and scope.reaches(each.target) for each in changes):
        say(f"Left out {counted(unowned, 'change')} whose owner could not be read.", errors=True)
    return found, is_certain and not unowned


def _known(records: Records, scope: Scope, everything: _History, stored: list[Overview]) -> tuple[Known, bool]:
    """The clusters that the history names, which may be gone, and those that are watched."""
    past = _named_in(everything)
    if not replace(scope, rule=()):
        return Known((), [*past.clusters, *stored], []), True
    # The local journal needs no credentials while it has the answer itself.
    lacks_owners = scope.owner and not all(entry.owner for entry in everything.changes)
    if records.deployment is None and not lacks_owners and _matches(scope, past):
        return past, True
    try:
        watched = records.watched(scope)
    except Unlisted as error:
        say(f"The journal alone cannot tell all that {scope} matches: {error}", errors=True)
        return past, False
    known = Known({*past.accounts, *watched.accounts}, [*past.clusters, *watched.clusters], watched.gaps)
    return known, matching.check_names(scope, known)


def _matches(scope: Scope, known: Known) -> bool:
    try:
        return not matching.doubts(scope, known)
    except Stop:
        return False


def _named_in(history: _History) -> Known:
    owners: dict[Target, set[str]] = defaultdict(set)
    for item in history.timeline:
        if item.target:
            # With no id, it is not taken for the cluster as it is now.
            owners[structs.replace(item.target, id="")].add(item.owner)
        elif isinstance(item, Decision) and item.pause and item.pause.cluster:
            owners[Target(item.pause.account, "", item.pause.platform, item.pause.cluster, "")].add("")
    clusters = [Overview(target=target, owner=owner) for target, names in owners.items() for owner in names]
    return Known({target.account for target in owners} - {""}, clusters, [])
