"""`pause` and `resume`. A pause stops changes; reading and messages go on."""

import time
from fnmatch import fnmatchcase
from itertools import product

from hpc_warden.model import Target
from hpc_warden.model.changes import Hold
from hpc_warden.store import contents, decisions
from hpc_warden.store.decisions import Decision
from hpc_warden.store.layout import HOLDS
from hpc_warden.store.pauses import covers, row_name
from hpc_warden.store.records import Pause
from hpc_warden.text import counted, listed, printable, quoted
from hpc_warden_cli import matching, pauses
from hpc_warden_cli.deployment import echo_json
from hpc_warden_cli.errors import plain_errors
from hpc_warden_cli.history_items import about_change
from hpc_warden_cli.options import FINE, UNREAD, Options, Stop
from hpc_warden_cli.records import Records, Unlisted, open_records
from hpc_warden_cli.scope import Globs, Scope
from hpc_warden_cli.source import Source
from hpc_warden_cli.terminal import say


@plain_errors()
def run_pause(options: Options, source: Source, scope: Scope, form: str, reason: str, seconds: int | None) -> int:
    # Held changes, reports and the history repeat it, so it must hold no secret.
    reason = quoted(reason)
    matching.check_words(scope)
    records = open_records(options, source, create=True)
    if scope:
        _check_stack_is_current(records)
    # In doubt it pauses all the same, since that can do no harm.
    clusters, is_certain = _clusters_in(records, scope)
    store, by, now = records.store, records.caller(), time.time()
    until = now + seconds if seconds else None
    places = product(scope.cluster or [""], scope.platform or [""], scope.account or [""])
    new = {row_name(pause): pause for pause in (Pause(now, reason, until, by, *place) for place in places)}
    earlier = store.pauses(now)
    for name, pause in new.items():
        store.set(name, pause)
    for pause in new.values():
        decisions.record(store, Decision(kind="pause", at=now, by=by, reason=reason, until=until, pause=pause))
    for pause in earlier:
        if row_name(pause) in new:
            say(f"This replaces the pause of {pauses.terms(pause)}", errors=True)
    if form == "json":
        echo_json(**pauses.fields(store.pauses(now)))
    else:
        say(*map(pauses.describe, new.values()), *_effects(records, scope, clusters))
    return FINE if is_certain else UNREAD


def _check_stack_is_current(records: Records) -> None:
    """A stack that writes rows of format 1 knows only the estate-wide pause, and would go on changing things."""
    if records.deployment and records.store.format_of("swept") == 1:
        raise Stop(
            f"stack {records.deployment.name} runs a release that cannot pause a part of the estate; "
            f"deploy this one, or pause everything with {records.command('pause')}"
        )


def _effects(records: Records, scope: Scope, clusters: list[Target]) -> list[str]:
    names = listed(sorted({cluster.name for cluster in clusters}))
    return [
        f"It covers {counted(len(clusters), 'cluster')} now: {names}." if clusters else "",
        "A pass under way may finish, and new nodes may be tagged for another minute."
        if records.deployment
        else "This stops `apply` with this journal. A deployed stack goes on.",
        f"{records.command(f'resume {scope}'.strip())} ends it.",
    ]


def _clusters_in(records: Records, scope: Scope) -> tuple[list[Target], bool]:
    """Those that the scope names, and False if it may name none."""
    if not scope:
        return [], True
    try:
        known = records.watched(scope)
    except Unlisted as error:
        say(f"{scope} was not checked against your clusters: {error}", errors=True)
        return [], True
    is_certain = matching.check_names(scope, known)
    return [cluster.target for cluster in known.clusters if scope.reaches(cluster.target)], is_certain


@plain_errors()
def run_resume(options: Options, source: Source, scope: Scope, form: str, change: str | None, reason: str) -> int:
    if change is not None and scope:
        raise Stop("--change does not go with --cluster, --platform or --account")
    matching.check_words(scope)
    records, is_certain = open_records(options, source), True
    if change is None:
        lines, is_certain = _resume(records, scope, quoted(reason))
    holds = contents.read(records.store, HOLDS).holds
    if change is not None:
        lines = [_release(records, holds, change, quoted(reason))]
    left, held = records.store.pauses(time.time()), [hold.entry for hold in holds if hold.entry != change]
    if form == "json":
        say(*lines, errors=True)
        echo_json(**pauses.fields(left), held=held)
    else:
        for pause in left:
            resume = records.command(pauses.resume_words(pause))
            lines += [f"Still paused: {pauses.terms(pause)}", f"  {resume} ends that."]
        if held:
            lines.append(
                f"Still held by an undo: {listed(held)}. {records.command('resume --change ID')} releases one."
            )
        say(*lines)
    return FINE if is_certain else UNREAD


def _resume(records: Records, scope: Scope, reason: str) -> tuple[list[str], bool]:
    store, now = records.store, time.time()
    in_force = store.pauses(now)
    ending = [pause for pause in in_force if _ends(scope, pause)]
    left = [pause for pause in in_force if pause not in ending]
    # A pause can be ended even though its cluster has gone, so only the other names have to match one.
    paused_names = [name for name in scope.cluster if any(_within(pause.cluster, (name,)) for pause in ending)]
    other_names = tuple(name for name in scope.cluster if name not in paused_names)
    is_certain = True
    if other_names or not ending:
        _, is_certain = _clusters_in(records, Scope(other_names, scope.platform, scope.account))
    by = records.caller() if ending else ""
    for pause in ending:
        store.set(row_name(pause), None)
        decisions.record(store, Decision(kind="resume", at=now, by=by, reason=reason, pause=pause))
    lines = [f"Ended the pause of {pauses.terms(pause)}" for pause in ending]
    still = _still_paused(records, scope, left) if scope else []
    if not (ending or still):
        lines.append(f"There was no pause of {pauses.words_for(scope)}.")
    return [*lines, *still], is_certain


def _ends(scope: Scope, pause: Pause) -> bool:
    """Only a pause that lies wholly within the scope, so that resuming one cluster never resumes another."""
    if not scope or pause.is_estate_wide:
        return not scope and pause.is_estate_wide
    parts = (pause.cluster, scope.cluster), (pause.platform, scope.platform), (pause.account, scope.account)
    return all(not globs or _within(glob or "*", globs) for glob, globs in parts)


def _within(paused: str, globs: Globs) -> bool:
    """Every name that the one glob matches is matched by one of the others."""

    def takes_in(glob: str) -> bool:
        is_a_name = not set(paused) & set("*?[")
        # Only a `*` can stand for whatever another wildcard matches.
        stars_only = not set(glob) & set("?[") and "[" not in paused
        return glob in (paused, "*") or ((is_a_name or stars_only) and fnmatchcase(paused, glob))

    return any(map(takes_in, globs))


def _still_paused(records: Records, scope: Scope, left: list[Pause]) -> list[str]:
    if not left:
        return []
    try:
        clusters = [cluster.target for cluster in records.watched(scope).clusters if scope.reaches(cluster.target)]
    except Unlisted:
        clusters = [Target("", "", "", name, "") for name in scope.cluster]
    lines = []
    for pause in left:
        if names := sorted({cluster.name for cluster in clusters if covers(pause, cluster)}):
            verb = "is" if len(names) == 1 else "are"
            lines.append(f"{listed(names)} {verb} still paused, by the pause of {pauses.extent(pause)}.")
    return lines


def _release(records: Records, holds: dict[Hold, set[str]], change: str, reason: str) -> str:
    store, its_own = records.store, {hold: partitions for hold, partitions in holds.items() if hold.entry == change}
    if not its_own:
        known = listed([hold.entry for hold in holds])
        raise Stop(printable(f"no undo holds change {change!r}; held now: {known}"))
    store.release(change, set().union(*its_own.values()))
    release = Decision(kind="release", at=time.time(), by=records.caller(), reason=reason, about=change)
    entry = contents.undone(store, its_own).get(change)
    # A hold may outlast its change's entry.
    decisions.record(store, about_change(release, entry) if entry else release)
    return f"Released {change}: it is made again if the policy still calls for it."
