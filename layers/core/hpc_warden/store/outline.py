"""What commands need to know of the deployed code and policy, of which they have no copy."""

from msgspec import Struct

from hpc_warden.model.setup import Setup
from hpc_warden.store import Store, decode, encode
from hpc_warden.store.layout import setting_row
from hpc_warden.store.rows import Row

_SETTING, _DEPLOYED = "outline", "deployed"


class Outline(Struct, frozen=True, kw_only=True):
    regions: tuple[str, ...]
    destinations: tuple[str, ...]
    """Those of the routes."""
    only_paged: tuple[str, ...]
    """Those of them that only the notifier sends to, since a pager gets no digest."""
    remind_after_hours: int
    setup: Setup | None = None


class Deployed(Struct, frozen=True):
    at: float
    """When it first ran."""
    setup: Setup


def read(store: Store) -> Outline | None:
    return store.setting(_SETTING, Outline)


def keep(store: Store, outline: Outline, now: float) -> None:
    if (old := read(store)) == outline:
        return
    rows = [setting_row(_SETTING, outline)]
    if outline.setup and (old is None or old.setup != outline.setup):
        # It never expires, since one setup may be in force for longer than anything else is kept.
        rows.append(Row((_DEPLOYED, f"setup#{now:014.3f}"), encode(Deployed(now, outline.setup))))
    store.rows.write(rows)


def deployments(store: Store) -> list[Deployed]:
    """Oldest first."""
    return [decode(row, Deployed) for row in store.rows.query(_DEPLOYED)]
