"""A cluster as a site's rule sees it: a read-only copy, in which asking for what is unknown ends the rule."""

from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import Any, Generic, TypeVar, cast

from hpc_warden.site.wire import Part, Values

T = TypeVar("T")


class NotKnown(BaseException):
    """Not an `Exception`, so that a rule's own `except` does not go on with a guess."""


class _Partial(Mapping[str, Any]):
    def __init__(self, values: Values, doubts: list[str]) -> None:
        self._values, self._doubts = values, doubts

    def _unless(self, depends_on: str) -> None:
        if depends_on:
            self._doubts.append(depends_on)
            raise NotKnown(depends_on)

    def __getitem__(self, key: str) -> Any:
        if key not in self._values.known:
            self._unless(self._values.unknown.get(key, self._values.others))
        return self._values.known[key]

    def __contains__(self, key: object) -> bool:
        return key in self._values.unknown or super().__contains__(key)

    def __iter__(self) -> Iterator[str]:
        self._unless(self._values.others)
        return iter([*self._values.known, *self._values.unknown])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


class _Field(Generic[T]):
    def __init__(self, convert: Callable[[Any], T] = lambda value: value) -> None:
        self._convert = convert

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, view: "View", _owner: type) -> T:
        return cast(T, self) if view is None else self._convert(view._fields[self._name])


class View:
    _part: Part
    _fields: _Partial
    tags: Mapping[str, str]

    status = _Field[str]()

    def __init__(self, part: Part, doubts: list[str]) -> None:
        vars(self).update(_part=part, _fields=_Partial(part.fields, doubts), tags=_Partial(part.tags, doubts))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a rule only reports, so it cannot set `{name}`")

    def __repr__(self) -> str:
        return self._part.id if self._part.kind == "node" else self._part.label


class Queue(View):
    name = _Field[str]()
    groups = _Field[tuple[str, ...]](tuple)


class Group(View):
    name = _Field[str]()
    minimum = _Field[int]()
    maximum = _Field[int | None]()
    instance_types = _Field[tuple[str, ...]](tuple)
    images = _Field[tuple[str, ...]](tuple)


class Node(View):
    id = _Field[str]()
    group = _Field[str]()
    instance_type = _Field[str]()
    image = _Field[str]()
    age = _Field(lambda seconds: timedelta(seconds=seconds))


class Cluster(View):
    name = _Field[str]()
    platform = _Field[str]()
    account = _Field[str]()
    region = _Field[str]()
    version = _Field[str]()
    is_whole = _Field[bool]()
    queues = _Field[tuple[Queue, ...]]()
    groups = _Field[tuple[Group, ...]]()
    nodes = _Field[tuple[Node, ...]]()


_VIEWS = {"cluster": Cluster, "queue": Queue, "group": Group, "node": Node}


def views_of(parts: list[Part], doubts: list[str]) -> list[View]:
    """In the same order. Whatever unknown thing a rule asks for is added to `doubts`."""
    views = [_VIEWS[part.kind](part, doubts) for part in parts]
    own = parts[0].fields
    for name, kind in (("queues", Queue), ("groups", Group), ("nodes", Node)):
        if name not in own.unknown:
            own.known[name] = tuple(view for view in views if isinstance(view, kind))
    return views
