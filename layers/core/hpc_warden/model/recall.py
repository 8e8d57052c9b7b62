"""Slow-moving values that a quiet pass takes from an earlier one, instead of asking AWS again."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

T = TypeVar("T")

Values = dict[str, tuple[str, Raw]]
"""By key: the stamp under which each was read, and the value as JSON."""


class Recalled(Struct, frozen=True):
    """What is stored. It only ever saves calls, so a release that cannot use it reads afresh."""

    read_at: float
    """When a pass last read everything."""
    calm_since: float
    """There has been no event since, and no pass has changed anything."""
    policy: str
    """A digest of the policy and duties that were in force."""
    values: Values


class Recall:
    """The cache during one pass: it serves the earlier values, and collects those to store for the next pass."""

    def __init__(self, earlier: Values | None = None) -> None:
        self._earlier = earlier or {}
        self.kept: Values = {}
        self.was_used = False

    def value(
        self,
        key: str,
        kind: type[T],
        read: Callable[[], T],
        stamp: str = "",
        is_lasting: Callable[[T], bool] = lambda _: True,
    ) -> T:
        """The earlier value if its stamp is the same, or else what `read` gives, which is kept if it is lasting."""
        if self.has(key, stamp):
            with suppress(msgspec.ValidationError):
                value = msgspec.json.decode(self._earlier[key][1], type=kind)
                self.kept[key], self.was_used = self._earlier[key], True
                return value
        value = read()
        if is_lasting(value):
            self.kept[key] = stamp, Raw(msgspec.json.encode(value))
        return value

    def note(self, key: str, stamp: str = "") -> None:
        """Stores only the stamp, for a later pass to ask about with `has`."""
        self.value(key, bool, lambda: True, stamp)

    def has(self, key: str, stamp: str = "") -> bool:
        return key in self._earlier and self._earlier[key][0] == stamp

    @property
    def is_unchanged(self) -> bool:
        return self.was_used and self.kept == self._earlier
