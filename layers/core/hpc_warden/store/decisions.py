"""What people decided, beside the journal of changes. These rows are only ever added."""

from uuid import uuid4

import msgspec
from msgspec import Struct, field

from hpc_warden.model import DAY, Target
from hpc_warden.store import JOURNAL_DAYS, Store
from hpc_warden.store.records import Pause
from hpc_warden.store.rows import Row

_PARTITION = "decisions"


class Decision(Struct, frozen=True, kw_only=True):
    kind: str
    """`pause`, `resume`, `hold`, `release` or `ack`. It is any text, so that this release opens a later one's kinds."""
    at: float
    by: str
    reason: str = ""
    id: str = field(default_factory=lambda: uuid4().hex[:12])
    until: float | None = None
    pause: Pause | None = None
    """The one that it began or ended."""
    target: Target | None = None
    """The cluster, if it is about one resource."""
    resource: str = ""
    owner: str = ""
    rules: tuple[str, ...] = ()
    about: str = ""
    """The id of what it is about: the change that was undone, or the finding that was acknowledged."""


def _since(at: float) -> str:
    return f"decision#{max(at, 0):017.6f}"


def _row(decision: Decision) -> Row:
    key, body = (_PARTITION, f"{_since(decision.at)}#{decision.id}"), msgspec.json.encode(decision).decode()
    return Row(key, body, expires=decision.at + JOURNAL_DAYS * DAY)


def record(store: Store, *decided: Decision) -> None:
    store.rows.write(list(map(_row, decided)))


def since(store: Store, at: float) -> list[Decision]:
    """Oldest first."""
    return [msgspec.json.decode(row.body, type=Decision) for row in store.rows.query(_PARTITION, _since(at))]
