"""Reverses a journalled change, if what it wrote is still there."""

import time

from msgspec import Struct, structs

from hpc_warden.actions.base import CannotTell, CannotUndo, Guard, JournalledAction
from hpc_warden.engine import confirm, execute
from hpc_warden.engine.survey import glance
from hpc_warden.engine.warden import Warden
from hpc_warden.model.changes import Change, Entry, Hold
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.platforms.registry import journalled
from hpc_warden.text import digest

_TURN_ATTEMPTS, _TURN_WAIT_SECONDS = 15, 2


class Reversal(Struct, frozen=True):
    action: JournalledAction
    change: Change


def _look(warden: Warden, entry: Entry, now: float) -> Snapshot:
    snapshot = glance(structs.replace(warden, policy=journalled(entry).policy_to_undo), entry.target, now)
    if not confirm.readable(snapshot, entry):
        raise CannotTell(snapshot)
    return snapshot


def reversal(warden: Warden, entry: Entry, now: float) -> Reversal:
    """Reads the cluster, and gives the change that would undo the entry."""
    action = journalled(entry)
    if entry.refused:
        raise CannotUndo("it was never made")
    if entry.undoes:
        release = warden.commands.release(entry.undoes)
        raise CannotUndo(f"it is itself an undo; {release} lets that be made again")
    if action.irreversible:
        raise CannotUndo(action.irreversible)
    snapshot = _look(warden, entry, now)
    if not action.exists(snapshot):
        raise CannotUndo("the resource is gone")
    _check_idle(warden, entry, snapshot, now)
    inverse = action.inverse(snapshot)
    change = inverse.change(entry.target, entry.change.resource, entry.change.rules)
    return Reversal(inverse, structs.replace(change, id=digest("undo", entry.id)))


def _check_idle(warden: Warden, entry: Entry, snapshot: Snapshot, now: float) -> None:
    """Also records what this read confirms: after the undo, a pass would take the change for lost."""
    must_be_alone = Guard.ALONE in journalled(entry).guards
    entries = {each.id: each for each in (entry, *warden.store.past(entry.target, now).journal)}
    for old in entries.values():
        is_related = old.id == entry.id or (must_be_alone and Guard.ALONE in journalled(old).guards)
        if not is_related or old.change.state != "sent":
            continue
        if (settled := confirm.settle(old, snapshot, now)) == old:
            raise CannotUndo(f"change {old.id}, to {old.change.resource}, is not confirmed yet; try again shortly")
        warden.store.settle(settled)


def undo(warden: Warden, entry: Entry, shown: Reversal, now: float) -> Entry:
    """Holds first, so that no pass can redo the change in between. A hold stays if the write's outcome is unknown."""
    store, subject = warden.store, journalled(entry).subject
    # Changes can share a subject, and an undo that comes to nothing must not lift another's hold.
    earlier = store.hold_on(entry.target, subject)
    store.hold(entry.target, Hold(subject, entry.id, now))
    try:
        return _in_turn(warden, entry, shown, now)
    except CannotUndo:
        if earlier:
            store.hold(entry.target, earlier)
        else:
            store.release(entry.id, [entry.target.key])
        raise


def _in_turn(warden: Warden, entry: Entry, shown: Reversal, now: float) -> Entry:
    asked_at = time.time()
    for _ in range(_TURN_ATTEMPTS):
        with execute.turn_at(warden, entry.target) as turn:
            if turn.is_ours:
                return _send(warden, entry, shown, now + time.time() - asked_at)
        time.sleep(_TURN_WAIT_SECONDS)
    raise CannotUndo(f"{execute.BUSY}; try again shortly")


def _send(warden: Warden, entry: Entry, shown: Reversal, now: float) -> Entry:
    # Someone may have stared at the prompt for an hour, and a tag write has no precondition.
    if reversal(warden, entry, now) != shown:
        raise CannotUndo("the resource has changed since the reversal was shown")
    journal: list[Entry] = []
    why = f"Someone undid change {entry.id}."
    details = execute.EntryDetails(target=entry.target, at=now, owner=entry.owner, why=why, undoes=entry.id)
    ended = execute.send(warden, shown.action, shown.change, details, journal)
    if ended.state != "sent":
        raise CannotUndo(ended.reason)
    return journal[0]


def follow(warden: Warden, entry: Entry, now: float) -> Entry:
    """The undo's own entry as one more read leaves it."""
    if (settled := confirm.settle(entry, _look(warden, entry, now), now)) != entry:
        warden.store.settle(settled)
    return settled
