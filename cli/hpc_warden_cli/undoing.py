"""`undo`: shows a change's reversal, makes it with the caller's credentials, and waits until a read confirms it."""

import time

from hpc_warden.actions.base import CannotTell, CannotUndo
from hpc_warden.engine import undo
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.changes import Entry
from hpc_warden.platforms.registry import journalled
from hpc_warden.policy import Policy
from hpc_warden.rules.way_back import suggested
from hpc_warden.store import decisions
from hpc_warden.store.decisions import Decision
from hpc_warden.text import printable, quoted
from hpc_warden_cli import output, polling, tables
from hpc_warden_cli.connection import connect
from hpc_warden_cli.deployment import echo_json
from hpc_warden_cli.errors import plain_errors
from hpc_warden_cli.history_items import about_change, entry_in, public_change, show_change
from hpc_warden_cli.journal_file import local_store
from hpc_warden_cli.options import FINE, FOUND, UNREAD, Options, Stop
from hpc_warden_cli.source import Source, region_in
from hpc_warden_cli.state import local_options, with_state
from hpc_warden_cli.terminal import say


@plain_errors()
def run_undo(options: Options, source: Source, form: str, id_: str, reason: str, yes: bool, timeout: float) -> int:
    warden, entry = _find(options, source, id_)
    try:
        reversal = undo.reversal(warden, entry, time.time())
        _propose(source, entry, reversal)
        if not (yes or output.confirm("Undo it?", "undo")):
            raise Stop("nothing was changed", FOUND)
        sent = _undo(warden, entry, reversal, quoted(reason))
    except CannotUndo as error:
        code = UNREAD if isinstance(error, CannotTell) else FOUND
        raise Stop(printable(f"cannot undo {id_}: {error}"), code) from None
    say(f"Sent as {sent.id}. Waiting for a read to confirm it; the hold stays if you stop waiting.", errors=True)
    ended, code = _outcome(warden, sent, time.time() + timeout)
    if form == "json":
        echo_json(changes=[public_change(ended)])
    else:
        show_change(output.console(), ended, f"{warden.command(f'resume --change {id_}')} releases the hold")
    return code


def _undo(warden: Warden, entry: Entry, reversal: undo.Reversal, reason: str) -> Entry:
    now = time.time()
    try:
        return undo.undo(warden, entry, reversal, now)
    finally:
        # The hold also stays if the write's outcome is unknown.
        hold = warden.store.hold_on(entry.target, journalled(entry).subject)
        if hold and (hold.entry, hold.at) == (entry.id, now):
            decision = Decision(kind="hold", at=now, by=warden.caller, reason=reason)
            decisions.record(warden.store, about_change(decision, entry))


def _find(options: Options, source: Source, id_: str) -> tuple[Warden, Entry]:
    in_the_file = entry_in(local_store(source.journal, create=False), id_)
    if source.local and in_the_file is None:
        history = suggested("history", local_options(source))
        raise Stop(printable(f"the journal has no change {id_!r}; {history} lists them"))
    access = connect(options, in_the_file.target.region if in_the_file else region_in(source.stack))
    warden = with_state(source, access, Policy(), create=False)
    _check_reach(warden, id_, Target.of_account(access.account))
    if (entry := entry_in(warden.store, id_)) is None:
        problem = f"the journal has no change {id_!r}; {warden.command('history')} lists them"
        if warden.store_options == local_options(source):
            problem = f"there is no stack {source.stack!r} in {access.account}, {access.region}, and {problem}"
        raise Stop(printable(f"{problem}; it is in the local journal, which needs --local" if in_the_file else problem))
    if entry.target.account != access.account and not options.role:
        raise Stop(
            f"change {id_} is in account {entry.target.account}, and you are in {access.account}: pass --role with a "
            "role there that you may assume and that may make the change. The spoke's write roles trust only the hub"
        )
    _check_reach(warden, id_, entry.target)
    return warden, entry


def _check_reach(warden: Warden, id_: str, target: Target) -> None:
    """An undo whose hold the stack cannot see would only be redone."""
    if warden.state_elsewhere and (reason := warden.state_elsewhere(target)):
        raise Stop(printable(f"cannot undo {id_}: {reason}"), UNREAD)


def _propose(source: Source, entry: Entry, reversal: undo.Reversal) -> None:
    console, change = output.console(errors=True), reversal.change
    tables.heading(console, f"Undo {entry.id} in {change.cluster}  ({change.account}, {change.region})")
    scope = " The hold is in the local journal, which a deployed stack does not read." if source.local else ""
    effect = journalled(entry).effect_of_undo + scope
    tables.row(console, "planned", f"{change.duty}  {change.resource}", reversal.action.description, effect)


def _outcome(warden: Warden, entry: Entry, deadline: float) -> tuple[Entry, int]:
    delays, blind = polling.delays(), 0
    while True:
        time.sleep(next(delays))
        try:
            entry, blind, why = undo.follow(warden, entry, time.time()), 0, "the time is up"
        except CannotTell as error:
            blind, why = blind + 1, str(error)
        if entry.change.state != "sent":
            return entry, FINE if entry.change.state == "applied" else FOUND
        if time.time() > deadline or blind == polling.MOST_BLIND_READS:
            say(f"Not confirmed: {why}. The next pass or `apply` records the outcome.", errors=True)
            return entry, UNREAD if blind else FOUND
