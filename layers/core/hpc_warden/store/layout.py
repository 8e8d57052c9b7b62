"""Where each row is kept, and how its value is written.

A target's rows share a partition, and their sort keys put the journal first, so that one query from "a day ago" on
returns all that a pass needs. Schedules share another partition, and estate-wide settings a third.
"""

from typing import TypeVar, cast

import msgspec

from hpc_warden.model import Target
from hpc_warden.model.changes import Entry
from hpc_warden.model.memory import Occurrence
from hpc_warden.store import format_1
from hpc_warden.store.rows import Key, Row
from hpc_warden.text import digest

T = TypeVar("T")

JOURNAL_DAYS = 400
# The partitions that no one target owns.
SCHEDULES, SETTINGS, ROLLS = "schedule", "control", "rolls"
# How the sort keys of a target's rows start.
JOURNAL, FINDINGS, HOLDS, OVERVIEWS = "change#", "finding#", "hold#", "overview"


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def decode(row: Row, kind: type[T]) -> T:
    value = msgspec.json.decode(row.body, type=kind)
    return cast(T, format_1.cleaned(value)) if row.format == 1 else value


def journal_from(at: float) -> str:
    """The sort key at which the journal reaches that time. A target's other rows all come after it."""
    return f"{JOURNAL}{max(at, 0):014.3f}"


def entry_key(entry: Entry) -> Key:
    return entry.target.key, f"{journal_from(entry.at)}#{entry.id}"


def finding_key(target: Target, finding_id: str) -> Key:
    return target.key, f"{FINDINGS}{finding_id}"


def hold_key(target: Target, subject: str) -> Key:
    return target.key, f"{HOLDS}{digest(subject)}"


def occurrence_key(target: Target, occurrence: Occurrence) -> Key:
    return target.key, f"occurrence#{digest(occurrence.id)}"


def schedule_key(target: Target) -> Key:
    return SCHEDULES, f"target#{target.key}"


def setting_row(name: str, value: object) -> Row:
    return Row((SETTINGS, name), encode(value))
