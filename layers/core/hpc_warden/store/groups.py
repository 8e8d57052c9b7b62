"""Findings that may be told in one message. Each group's partition lists its members, and has its receipts.

A message about thousands of findings is recorded at once in a receipt, and then in their own rows as time allows.
"""

from collections.abc import Mapping

from msgspec import Struct

from hpc_warden.aws.operations import chunks
from hpc_warden.model import WEEK
from hpc_warden.store import Store, decode, encode
from hpc_warden.store.records import FindingRecord, Told
from hpc_warden.store.rows import Key, Row
from hpc_warden.text import digest

# The group of what a cluster's first pass finds.
ALREADY_BROKEN = "already-broken"
# Well under DynamoDB's 400 KB.
_MOST_IN_A_RECEIPT = 1500


class Receipt(Struct, frozen=True):
    destination: str
    told: dict[str, Told]
    """By finding."""


class Group(Struct):
    members: list[Key] = []
    receipts: list[Receipt] = []


def _partition(group: str) -> str:
    return f"group#{group}"


def rows_for(record: FindingRecord, key: Key) -> list[Row]:
    """One that has closed and is still owed to someone is found through the outbox."""
    if not record.group:
        return []
    expires = record.closed_at + WEEK if record.closed_at else None
    return [Row((_partition(record.group), f"member#{record.finding.id}"), encode(key), expires=expires)]


def read(store: Store, group: str) -> Group:
    found = Group()
    for row in store.rows.query(_partition(group)):
        if row.key[1].startswith("member#"):
            found.members.append(decode(row, tuple[str, str]))
        else:
            found.receipts.append(decode(row, Receipt))
    return found


def keep_receipt(store: Store, group: str, destination: str, incident: str, told: Mapping[str, Told]) -> None:
    """It replaces the one for that incident's last message."""
    rows, expires = [], max(mark.at for mark in told.values()) + WEEK
    for number, some in enumerate(chunks(list(told.items()), _MOST_IN_A_RECEIPT)):
        key = _partition(group), f"receipt#{digest(destination, incident, number)}"
        rows.append(Row(key, encode(Receipt(destination, dict(some))), expires=expires))
    store.rows.write(rows)
