"""A file's values, each with its place, and some of them unknown until deployment."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

AFTER_APPLY = "a value that is known only after apply"
SENSITIVE = "a sensitive value"
STACK_TAGS = "stack's tags"


class CannotJudge(Exception):
    """Says why a file cannot be judged, and quotes none of it."""


def _folded(key: str) -> str:
    return key.replace("_", "").lower()


class Value(Struct, frozen=True):
    """Asking for a part that is not there gives an absent value, and any part of an unknown one is unknown."""

    raw: "str | list[Value] | dict[str, Value] | None" = None
    line: int | None = None
    unknown: str = ""
    """What it depends on, as in "the parameter Size". A mapping may have that beside the keys that are known."""
    link: str = ""
    """The address of the resource whose id, name or ARN it is."""

    def __getitem__(self, key: str) -> "Value":
        """CloudFormation's `MinvCpus` also finds Terraform's `min_vcpus`, whose blocks are lists of one."""
        if isinstance(self.raw, list) and len(self.raw) == 1:
            return self.raw[0][key]
        if isinstance(self.raw, dict):
            wanted = _folded(key)
            for name, value in self.raw.items():
                if name == key or _folded(name) == wanted:
                    return value
        return Value(None, self.line, self.unknown)

    def either(self, *keys: str) -> "Value":
        """The first that is known, or else the first that is given."""
        found = [self[key] for key in keys]
        known = [each for each in found if each.raw is not None]
        given = [each for each in found if each]
        return (known or given or found)[0]

    def expecting(self, pattern: str) -> "Value":
        """Unknown unless it is such a text, so that what is missing or mistyped does not pass."""
        if self.unknown or re.fullmatch(pattern, self.text):
            return self
        return Value(None, self.line, "a value that is missing or malformed")

    def __bool__(self) -> bool:
        """It is given, even if it is not known."""
        return self.raw is not None or bool(self.unknown)

    @property
    def text(self) -> str:
        return self.raw if isinstance(self.raw, str) else ""

    def number(self, otherwise: int = 0) -> int:
        digits = self.text.removeprefix("-")
        return int(self.text) if digits.isascii() and digits.isdigit() and len(digits) < 10 else otherwise

    @property
    def items(self) -> list["Value"]:
        """An unknown list has one item, which is unknown."""
        return self.raw if isinstance(self.raw, list) else [self] if self else []

    @property
    def pairs(self) -> dict[str, "Value"]:
        return self.raw if isinstance(self.raw, dict) else {}

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(item.text for item in self.items if item.text)

    def each(self, *keys: str) -> "Value":
        """The same part of every item, as a list."""
        found = self.items
        for key in keys:
            found = [item[key] for item in found]
        return structs.replace(self, raw=[item for item in found if item], unknown="", link="")

    def walk(self) -> Iterator["Value"]:
        yield self
        for part in self.raw if isinstance(self.raw, list) else self.pairs.values():
            yield from part.walk()

    @property
    def doubt(self) -> "Value | None":
        """Its first part that is unknown."""
        return next((part for part in self.walk() if part.unknown), None)

    def plain(self) -> Any:
        """Dictionaries, lists and text, without what is unknown or absent."""
        if isinstance(self.raw, list):
            return [item.plain() for item in self.raw if item.raw is not None]
        if isinstance(self.raw, dict):
            return {key: value.plain() for key, value in self.raw.items() if value.raw is not None}
        return self.raw


def joined(*values: Value) -> Value:
    """One list of all their items, at the place of the first that is given."""
    first = next(filter(None, values), values[0])
    return Value([item for value in values for item in value.items], first.line)


def instance_types(*values: Value) -> Value:
    """One list of them all."""
    written = joined(*values)
    return Value([item.expecting("[a-z][a-z0-9._-]*") for item in written.items if item], written.line)


class Declared(Struct, frozen=True, kw_only=True):
    """One resource of a template or a plan."""

    type: str
    """As CloudFormation names it."""
    address: str
    """Its logical id, or its address in a plan."""
    line: int | None
    properties: Value
    region: str = ""
    ids: tuple[str, ...] = ()
    """Those that it has already, by which others may name it."""
    version: Value = Value()
    """The version of whatever deploys it, where that is the cluster's own."""
    condition: str = ""
    """If its Condition cannot be worked out, what that depends on, as in "the parameter Size"."""


class Loss(Struct, frozen=True, kw_only=True):
    """Something that a plan would replace or delete."""

    address: str
    type: str
    before: Value
    is_replaced: bool
    because_of: list[str]
    """The attributes whose change forces a replacement."""
    reason: str
    """Terraform's `action_reason`, or "deposed" for what an earlier replacement left behind."""


class Document(Struct, frozen=True, kw_only=True):
    kind: str
    """As in "CloudFormation template"."""
    resources: list[Declared]
    losses: list[Loss] = []
    hidden: list[Declared] = []
    """Those that may deploy a cluster that cannot be seen from here."""
    is_partial: bool = False
    """It is a plan of only some resources."""
    stack_tags: dict[str, str] | None = {}
    """Those that every resource gets at deployment. None if they are not known."""
    with_defaults: "Document | None" = None
    """The same, if every parameter were left at its default."""

    def may_add_to(self, address: str) -> bool:
        """Something that it does not show may add to this resource. A nested stack has to be given its id."""
        for each in self.hidden:
            if not each.properties or any(part.link == address for part in each.properties.walk()):
                return True
        return self.is_partial
