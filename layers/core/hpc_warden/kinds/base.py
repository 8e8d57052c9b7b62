"""What a kind of resource must supply, and the reading of a cluster's tags from its kinds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path

from hpc_warden.aws.calls import Aws
from hpc_warden.model.tags import Kind, Taggable, Tags
from hpc_warden.reading import Reading


class ResourceKind(Kind, ABC):
    """A kind whose resources are tagged one at a time, each with a journal entry."""

    beside_parent = ""
    """For a kind that is reported under its parent's name: the words that tell the two apart in a change."""

    @abstractmethod
    def owns(self, id_: str) -> bool:
        """Whether an ARN or id from the journal is one of this kind's."""

    @abstractmethod
    def find(self, reading: Reading) -> list[Taggable]:
        """Those of the cluster that is being read, with their tags."""

    @abstractmethod
    def add_tags(self, aws: Aws, id_: str, tags: Tags) -> None: ...

    @abstractmethod
    def remove_tags(self, aws: Aws, id_: str, keys: Sequence[str]) -> None: ...


@cache
def shared_kinds() -> tuple[ResourceKind, ...]:
    modules = (import_module(f"{__package__}.{path.stem}") for path in sorted(Path(__file__).parent.glob("[!_]*.py")))
    return tuple(module.KIND for module in modules if hasattr(module, "KIND"))


def find_taggables(reading: Reading, own: Sequence[ResourceKind] = ()) -> tuple[Taggable, ...]:
    """`own` are the platform's kinds, parents first. Without a tag policy only those matter, for their owners."""
    found: list[Taggable] = []
    for kind in (*own, *(shared_kinds() if reading.policy.tags else ())):
        found += reading.attempt(kind.find, reading) or []
    return tuple(found)
