"""Makes a change: journal first, then write as the duty's role."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from botocore.exceptions import ClientError
from msgspec import Struct, structs

from hpc_warden.actions.base import Guard, JournalledAction, Moved
from hpc_warden.aws.errors import AWS_ERRORS, explain, surely_refused
from hpc_warden.engine.bulk import writer_for
from hpc_warden.engine.guards import over_budget
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.changes import Change, Entry
from hpc_warden.model.findings import CHANNELS
from hpc_warden.text import digest

BUSY = "another run of hpc-warden is changing this cluster"
# Longer than a function can live, so that a lease runs out only when its holder is dead.
LEASE_SECONDS = 330
# One write, with its reads and retries.
_WRITE_SECONDS = 120


class Turn:
    """The right to change one cluster. The stack and the command line take turns."""

    def __init__(self, until: float) -> None:
        self._until = until

    @property
    def is_ours(self) -> bool:
        return time.time() + _WRITE_SECONDS < self._until


@contextmanager
def turn_at(warden: Warden, target: Target) -> Iterator[Turn]:
    with warden.store.lease(f"changing#{target.key}", time.time(), LEASE_SECONDS) as until:
        yield Turn(until or 0)


class EntryDetails(Struct, frozen=True, kw_only=True):
    """What the journal keeps of a change, beside the change itself."""

    target: Target
    at: float
    owner: str
    why: str
    undoes: str = ""


def send(
    warden: Warden, action: JournalledAction, change: Change, details: EntryDetails, journal: list[Entry]
) -> Change:
    """Adds its entry to `journal` too. An undo is a person's decision, so the budget does not apply to it."""
    writer = writer_for(warden, change)
    if isinstance(writer, Change):
        return writer
    change = structs.replace(change, by=warden.caller)
    store, target, limit = warden.store, details.target, warden.policy.limits.changes_per_hour
    entry = Entry(
        id=digest(change.id, details.at)[:12],
        change=change.became("sent"),
        untold=CHANNELS if action.announced and warden.notified else (),
        **structs.asdict(details),
    )
    budgeted = Guard.BUDGET in action.guards and not details.undoes
    if budgeted and not store.spend(entry, limit):
        return structs.replace(change.became("held", over_budget(limit)), by="")
    # A refusal changed nothing, so only the latest of a run of them is kept.
    store.journal(entry, replacing=[old for old in journal if old.refused and old.change.id == change.id])
    try:
        reader = warden.access.acting("read", target.account, target.region)
        action.write(reader, writer, target, f"hpc-warden-{entry.id}")
        ended = entry.change
    except Moved as error:
        # A conditional write that was retried may have failed on the effect of its own first attempt.
        unsure = isinstance(error.__cause__, ClientError) and not surely_refused(error.__cause__)
        ended = change.became("sent" if unsure else "held", str(error))
    except AWS_ERRORS as error:
        ended = change.became("failed" if surely_refused(error) else "sent", explain(error))
    if ended.state != "sent":
        entry = structs.replace(entry, change=ended.became("failed", ended.reason), refused=True, untold=())
        store.journal(entry)
        if budgeted:
            store.refund(entry)
    elif not ended.reason and not warden.unattended:
        # The change is made, and this only helps to count a fight.
        with suppress(*AWS_ERRORS):
            store.mark_accepted(entry)
    journal.append(entry)
    return ended
