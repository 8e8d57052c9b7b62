"""A cluster as a file declares it: the facts that the rules judge, and where each is written."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from hpc_warden.model import Tags
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.policy import ClusterPolicy, Policy
from hpc_warden_cli.check.values import Declared, Value

Aspect = Literal["version", "system", "software", "types", "image", "groups", "tags", "nodes", "minimum", "maximum"]
PartKind = Literal["cluster", "queue", "group", "definition"]


class Part(Struct, kw_only=True):
    kind: PartKind
    id: str
    name: Value
    label: str
    """What findings call it: its name, or else its address."""
    source: Declared
    line: int | None
    spots: dict[Aspect, Value] = {}
    """Where each thing that is judged is written. If any of that is unknown, the thing is unverified."""
    parent: str = ""

    @classmethod
    def of(cls, kind: PartKind, source: Declared, name: Value, parent: str = "", **spots: Value) -> "Part":
        """For a resource of its own. One that is given no name gets one when it is created."""
        name = name or Value(None, source.line, "the name that it is given when it is created")
        label = name.text or source.address
        found: Any = spots
        return cls(
            kind=kind,
            id=source.address or kind,
            name=name,
            label=label,
            source=source,
            line=source.line,
            spots=found,
            parent=parent,
        )


class Draft(Struct, kw_only=True):
    platform: str
    cluster: Part
    """It has no spots if the file only adds to a cluster that is declared elsewhere."""
    parts: list[Part] = []
    fill: Callable[[Snapshot, ClusterPolicy], None]
    """Sets the platform's facts, other than those of tags."""
    is_whole: bool = True
    """No queue or group of the cluster is declared anywhere else, as far as the file shows."""

    @property
    def everything(self) -> list[Part]:
        return [self.cluster, *self.parts]


class WrittenTags(Struct):
    known: Tags = {}
    unknown: dict[str, Value] = {}
    """The keys whose values are not known."""
    places: dict[str, Value] = {}
    more: Value | None = None
    """What may add any key."""

    @classmethod
    def of(cls, written: Value) -> "WrittenTags":
        """From a mapping, or a list of keys and values."""
        tags = cls(more=written if written.unknown else None)
        pairs = dict(written.pairs)
        for item in written.raw if isinstance(written.raw, list) else ():
            if item["Key"].unknown:
                tags.more = item["Key"]
            else:
                pairs[item["Key"].text] = item["Value"] or Value("", item.line)
        for key, value in pairs.items():
            tags.places[key] = value
            if value.unknown:
                tags.unknown[key] = value
            elif value:
                tags.known[key] = value.text
        return tags

    def doubt_about(self, key: str, policy: Policy) -> Value | None:
        """Under any of its spellings."""
        spellings = policy.spellings_of(key)
        doubt = next((self.unknown[each] for each in spellings if each in self.unknown), None)
        return doubt or (None if any(each in self.known for each in spellings) else self.more)


class Names:
    """Finds a part by a link to it, or by an id that it has already."""

    def __init__(self, parts: list[Part]) -> None:
        self._parts = {id_: part for part in parts for id_ in (part.name.text, *part.source.ids) if id_}
        self._linked = {part.source.address: part for part in parts}

    def find(self, value: Value) -> Part | None:
        return self._linked.get(value.link) if value.link else self._parts.get(value.text)

    def name_of(self, value: Value, outside: Callable[[str], str]) -> Value:
        """`outside` gives the name of one that is not in the file, from its id, if that tells.

        One that is in the file, and whose name is unknown, goes by its address.
        """
        if part := self.find(value):
            return Value(part.label, value.line, part.name.unknown, part.id)
        if value.unknown:
            return Value(None, value.line, value.unknown)
        name = outside(value.text)
        return Value(name, value.line) if name else Value(None, value.line, "an id from outside this file")
