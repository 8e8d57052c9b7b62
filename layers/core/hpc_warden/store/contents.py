"""Several kinds of row from the whole estate, in one scan. A scan reads the whole table, however little it returns."""

from msgspec import Struct

from hpc_warden.model.changes import Entry, Hold
from hpc_warden.store import Store, decode
from hpc_warden.store.layout import JOURNAL, ROLLS, journal_from
from hpc_warden.store.records import FindingRecord, Overview


class Contents(Struct):
    """Each is empty unless it was asked for."""

    journal: list[Entry] = []
    """Oldest first."""
    records: list[FindingRecord] = []
    holds: dict[Hold, set[str]] = {}
    """With the partitions that each is in."""
    overviews: list[Overview] = []


def read(store: Store, *kinds: str, journal_since: float = 0) -> Contents:
    found = Contents()
    for row in store.rows.scan(*kinds, start=journal_from(journal_since)):
        match row.key[1].partition("#")[0]:
            case "change":
                found.journal.append(decode(row, Entry))
            case "finding":
                found.records.append(decode(row, FindingRecord))
            case "hold":
                found.holds.setdefault(decode(row, Hold), set()).add(row.key[0])
            case "overview":
                found.overviews.append(decode(row, Overview))
    found.journal.sort(key=lambda entry: entry.at)
    return found


def undone(store: Store, holds: dict[Hold, set[str]]) -> dict[str, Entry]:
    """By id, the changes that are held, as far as the journal still has them."""
    ids, partitions = {hold.entry for hold in holds}, set().union(*holds.values()) - {ROLLS}
    entries = (decode(row, Entry) for each in partitions for row in store.rows.prefixed(each, JOURNAL))
    return {entry.id: entry for entry in entries if entry.id in ids}
