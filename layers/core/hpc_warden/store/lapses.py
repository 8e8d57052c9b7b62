"""The times when a target went without its passes, in one partition by the time of their ending."""

from msgspec import Struct

from hpc_warden.model import Target
from hpc_warden.store import DAY, JOURNAL_DAYS, Store, decode, encode
from hpc_warden.store.rows import Row
from hpc_warden.text import digest

_PARTITION = "lapses"


class Lapse(Struct, frozen=True):
    target: Target
    began_at: float
    ended_at: float


def _since(at: float) -> str:
    return f"lapse#{max(at, 0):014.3f}"


def record(store: Store, lapse: Lapse) -> None:
    key = _PARTITION, f"{_since(lapse.ended_at)}#{digest(lapse.target.key)}"
    store.rows.write([Row(key, encode(lapse), expires=lapse.ended_at + JOURNAL_DAYS * DAY)])


def since(store: Store, at: float) -> list[Lapse]:
    """Oldest first."""
    return [decode(row, Lapse) for row in store.rows.query(_PARTITION, _since(at))]
