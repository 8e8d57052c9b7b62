"""What a verdict on a stretch of time needs, beside open and ended findings. Each kind is in order of its ending."""

from msgspec import Struct, structs

from hpc_warden.model import DAY, Target
from hpc_warden.model.findings import Details, Finding
from hpc_warden.store import JOURNAL_DAYS, Store, decode, encode
from hpc_warden.store.rows import Row
from hpc_warden.text import digest

_LAPSES, _FORMER = "lapse", "former"


class Lapse(Struct, frozen=True):
    """A time when a target went without its passes."""

    target: Target
    began_at: float
    ended_at: float


def _from(kind: str, at: float) -> str:
    return f"{kind}#{max(at, 0):014.3f}"


def _row(kind: str, ended_at: float, id_: str, value: object) -> Row:
    return Row((kind, f"{_from(kind, ended_at)}#{id_}"), encode(value), expires=ended_at + JOURNAL_DAYS * DAY)


def record_lapse(store: Store, lapse: Lapse) -> None:
    store.rows.write([_row(_LAPSES, lapse.ended_at, digest(lapse.target.key), lapse)])


def lapses_since(store: Store, at: float) -> list[Lapse]:
    return [decode(row, Lapse) for row in store.rows.query(_LAPSES, _from(_LAPSES, at))]


def former_row(finding: Finding, until: float) -> Row:
    """Keeps a finding as it was before it came to count for less, as when an exemption was added."""
    return _row(_FORMER, until, finding.id, structs.replace(finding, details=Details(), remedy=""))


def former_since(store: Store, at: float) -> list[Finding]:
    return [decode(row, Finding) for row in store.rows.query(_FORMER, _from(_FORMER, at))]
