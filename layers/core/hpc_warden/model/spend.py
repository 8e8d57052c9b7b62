"""What is paid for, in terms that the Price List can price. Some of it is stored, so fields are only ever added."""

import re
from typing import Literal

from msgspec import Struct

from hpc_warden.model.tags import Tags

HOURS_A_MONTH = 730
PREPAID = "prepaid"

Meter = Literal[
    "instance",  # variant: the type, and the usage operation unless that is plain Linux's
    "managed-instance",  # variant: the type, as in "ml.p5.48xlarge"
    "controller",  # variant: its size, as in "SMALL"
    "node-fee",  # variant: the type of the node that a managed scheduler charges for
    "volume",  # GiB; variant: its type, as in "gp3"
    "volume-iops",  # beyond what is included; variant: as for a volume
    "volume-throughput",  # MiB/s beyond what is included
    "lustre",  # GiB; variant: deployment, storage type and throughput, as in "PERSISTENT_2 SSD 125"
    "efs",  # GiB; variant: "standard", "infrequent", "infrequent elastic" or "archive"
    "address",
    "load-balancer",
    "unpriced",  # variant: why it has no list price, as in "Spot" or "prepaid"
]


class Usage(Struct, frozen=True):
    """So much of one thing, for as long as it is there."""

    meter: Meter
    variant: str = ""
    quantity: float = 1

    @classmethod
    def unpriced(cls, why: str) -> "Usage":
        return cls("unpriced", why)


NO_SAVING = Usage.unpriced(PREPAID)
"""For what is paid for in advance, so that giving it up saves nothing."""


class Asset(Struct, frozen=True, kw_only=True):
    """Something other than a node that a cluster uses and that is paid for, such as a file system."""

    id: str
    """As its service's console shows it, such as fs-0123456789abcdef0."""
    noun: str
    tags: Tags = {}
    usage: tuple[Usage, ...] = ()
    """Empty if it costs nothing just by being there, or is counted as part of something else."""
    arn: str = ""
    size_gib: float | None = None
    created_at: float | None = None
    is_own: bool = False
    """It belongs to this cluster alone: the cluster's stack made it, or the policy lists it under `storage`."""
    made_by_stack: bool = False
    """The cluster's own stack made it."""
    part_of_node: bool = False
    """A volume that came with a node, and so is tagged and counted with that node."""


def storage_ids(text: str) -> list[str]:
    """Of the file systems, caches and volumes that a text names, by themselves or in a DNS name or an ARN."""
    ids = re.findall(r"(?<![A-Za-z0-9])(?:fs|fc|fsvol|vol)-(?:[0-9a-f]{17}|[0-9a-f]{8})(?![A-Za-z0-9])", text)
    return list(dict.fromkeys(ids))


class Charge(Struct, frozen=True):
    owner: str
    cost_center: str
    monthly_usd: float
    is_tagged: bool
    """It carries every required tag itself, as it must for the bill to show them."""
    asset: str = ""
    """Its id, for one that another cluster may use too."""
    is_own: bool = True


class Unpriced(Struct, frozen=True):
    why: str
    owner: str
    asset: str
    """Its id, if it is one."""
    count: int


class RunRate(Struct, frozen=True, kw_only=True):
    """One cluster's, at list prices."""

    charges: tuple[Charge, ...] = ()
    unpriced: tuple[Unpriced, ...] = ()
    is_partial: bool = False
    """Some of what it pays for could not be read."""
    unexamined: tuple[str, ...] = ()
