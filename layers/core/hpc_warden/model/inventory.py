"""What an account pays for outside any cluster, or may: the things that its pass lists region by region."""

from typing import Literal, get_args

from msgspec import Struct

from hpc_warden.model.snapshot import Fact
from hpc_warden.model.spend import Asset
from hpc_warden.model.tags import Tags

# Each is a section of an account's read, named "REGION LISTING". Findings store that name.
Listing = Literal[
    "leftover-nodes",
    "leftover-volumes",
    "leftover-fsx",
    "leftover-efs",
    "leftover-addresses",
    "reservations",
    "training-plans",
]
LISTINGS: tuple[Listing, ...] = get_args(Listing)

# "untraced" is a thing that nothing ties to a cluster, and so none of our business.
Use = Literal["used", "unused", "unsure", "untraced"]


def is_of_inventory(section: str) -> bool:
    """Whether the section only lists waste, so that failing to read it cannot hide a failure."""
    return section.rpartition(" ")[2] in LISTINGS


class Origin(Struct, frozen=True, kw_only=True):
    """What made a thing, as its tags show."""

    platform: str = ""
    cluster: str = ""
    """Both are empty where the tags do not tell."""
    part: str = ""
    """The group that has gone, if the cluster has not."""
    outlived: str = ""
    """What has gone, as in "cluster lab". Empty if nothing has."""
    unsure: bool = False
    """Its maker is being created or deleted, or could not be asked about."""


class Reservation(Struct, frozen=True, kw_only=True):
    id: str
    noun: Literal["capacity reservation", "Capacity Block", "training plan"]
    instance_type: str = ""
    total: int
    unused: int
    starts_at: float | None = None
    ends_at: float | None = None
    committed_until: float | None = None


class Item(Struct, frozen=True, kw_only=True):
    asset: Asset
    use: Use
    origin: Origin = Origin()
    is_stopped: bool = False
    is_reserved: bool = False
    """It is a node whose place is paid for without it too."""
    unexamined: tuple[str, ...] = ()
    """The live clusters that may use it in ways that no evidence shows."""
    reservation: Reservation | None = None

    @property
    def tags(self) -> Tags:
        return self.asset.tags


class Stock(Struct, frozen=True):
    region: str
    listing: Listing
    items: tuple[Item, ...] | None
    """None if it was not read in this pass."""

    @property
    def section(self) -> str:
        return f"{self.region} {self.listing}"


INVENTORY: Fact[tuple[Stock, ...]] = Fact("inventory", ())
