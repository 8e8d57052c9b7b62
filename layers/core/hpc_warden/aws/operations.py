"""Each AWS operation is declared at the top of a module, with a record of the reply members that we use.

A test holds every declaration against botocore's model, and the layer keeps no more of that model than they name.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

from hpc_warden.model import Tags

T = TypeVar("T")


class Pascal(Struct, rename="pascal"):
    """A record of a service that spells `instance_id` as InstanceId."""


class Camel(Struct, rename="camel"):
    """A record of a service that spells `cluster_name` as clusterName."""


class Nothing(Struct):
    """A reply that we do not read."""


class Operation(Generic[T]):
    """Made with `Aws.call`."""

    def __init__(self, service: str, name: str, reply: type[T]) -> None:
        self.service, self.name, self.reply = service, name, reply


class Listing(Generic[T]):
    """A paged operation whose items are under `key`. Made with `Aws.pages`."""

    def __init__(self, service: str, name: str, key: str, item: type[T]) -> None:
        self.service, self.name, self.key, self.item = service, name, key, item


class Tag(Pascal):
    key: str
    value: str = ""


def tags_of(pairs: Sequence[Tag]) -> Tags:
    return {pair.key: pair.value for pair in pairs}


def ec2_filter(name: str, values: Iterable[str]) -> dict[str, object]:
    return {"Name": name, "Values": list(values)}


def seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
