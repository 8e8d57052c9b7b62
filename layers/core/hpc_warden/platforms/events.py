"""What a platform makes of an event, which says where to look, and at most adds a failure that no read would show."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.envelope import Event
from hpc_warden.model import Target, short_id
from hpc_warden.model.memory import Occurrence

# With no space and no domain, neither can be a link. A Batch job's id may end in its task or node.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}(?:[:#][0-9]{1,10})?")
_CODE = re.compile(r"[A-Z][A-Za-z0-9_]{0,63}(?:\.[A-Z][A-Za-z0-9]{0,63}){0,2}")


class LookUp(Struct, frozen=True):
    """Finds one cluster in one call, where the whole search may take many."""

    find: Callable[[Aws, str], Iterable[Target]]
    reference: str


class Signal(Struct, frozen=True, kw_only=True):
    concerns: Callable[[Target], bool]
    """Picks its clusters from the platform's."""
    occurrence: Occurrence | None = None
    counts: Callable[[Aws, Target], bool] | None = None
    """Whether the occurrence is really this cluster's, where that takes a read. If not, it only prompts a pass."""
    search: Callable[[Aws], Iterable[Target]] | None = None
    """Where else to pick from, if no cluster that is known fits. A delivery calls each function once."""
    look_up: LookUp | None = None
    """Instead of the search, while a delivery calls for only a few."""
    target: Target | None = None
    """For an event that can only be about one cluster, known or not."""
    or_the_account: bool = False
    """If there is no such cluster, the occurrence is the account's."""


EventReader = Callable[[Event], Iterable[Signal]]


def named(reference: object) -> Callable[[Target], bool]:
    """By name, id or ARN."""
    if not isinstance(reference, str):
        raise TypeError
    return lambda target: reference in (target.id, target.name, short_id(target.id))


def well_formed_name(text: str) -> str:
    """Empty unless it is a name or an id. What an event says may have been typed by anyone in the account."""
    return text if _NAME.fullmatch(text) else ""


def well_formed_code(text: str) -> str:
    """Empty unless it is an operation, a status or an error code."""
    return text if _CODE.fullmatch(text) else ""


def objects(tree: Any) -> Iterator[dict[str, Any]]:
    """Every object at any depth, with its keys in lower case. CloudTrail's shapes vary from call to call."""
    children: Iterable[Any] = ()
    if isinstance(tree, dict):
        yield {key.lower(): value for key, value in tree.items()}
        children = tree.values()
    elif isinstance(tree, list):
        children = tree
    for child in children:
        yield from objects(child)


def values(tree: Any, name: str) -> Iterator[Any]:
    return (found[name.lower()] for found in objects(tree) if name.lower() in found)
