"""How a platform tells which of its clusters made a thing, and whether that cluster is still there."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from hpc_warden.model import Target
from hpc_warden.model.inventory import Origin
from hpc_warden.model.spend import Asset
from hpc_warden.reading import Reading

NODE = "node"


class Origins(Struct, frozen=True):
    tag_keys: tuple[str, ...]
    """What the platform makes has one of these."""
    trace: Callable[[Reading, Sequence[Target], Sequence[Asset]], dict[str, Origin]]
    """Is given the platform's clusters in the region, and the things that have such a tag, perhaps none."""

    def claims(self, thing: Asset) -> bool:
        return any(key in thing.tags for key in self.tag_keys)
