"""What passes between hpc-warden and the process that runs a site's rules, as one line of JSON each."""

from typing import Any, Literal

from msgspec import Struct

from hpc_warden.model.findings import Rule

PartKind = Literal["cluster", "queue", "group", "node"]


class Unknown(Struct, frozen=True):
    """Stands for a value that was not read, or that a file does not settle."""

    depends_on: str


class Values(Struct, frozen=True, omit_defaults=True):
    known: dict[str, Any] = {}
    unknown: dict[str, str] = {}
    """With what each depends on."""
    others: str = ""
    """If there may be more keys than these: what that depends on."""

    @classmethod
    def of(cls, **values: object) -> "Values":
        unknown = {name: value.depends_on for name, value in values.items() if isinstance(value, Unknown)}
        return cls({name: value for name, value in values.items() if name not in unknown}, unknown)


class Part(Struct, frozen=True):
    kind: PartKind
    id: str
    label: str
    """What a finding calls it. For a node, that is its group, or else its cluster."""
    fields: Values
    tags: Values


class Request(Struct, frozen=True, omit_defaults=True):
    rule: str
    parts: list[Part] | None = None
    """The cluster comes first. Without them, it is about the same cluster as the last request."""


class Reported(Struct, frozen=True):
    part: int
    """Its position in the request."""
    summary: str
    remedy: str


class Reply(Struct, frozen=True):
    problems: list[Reported] = []
    depends_on: str = ""
    """The rule asked for something unknown, so it has not seen the cluster to be fine."""
    error: str = ""


class Loading(Struct, frozen=True, tag=True):
    """Comes before each file, so that one which hangs can be named."""

    file: str


class Catalogue(Struct, frozen=True, tag=True):
    """The answer to loading the folder."""

    rules: list[Rule] = []
    broken: dict[str, str] = {}
    """The files that could not be loaded, with the reason."""
