"""Gives each remedy once, where findings are shown in full."""

from collections import Counter
from collections.abc import Iterable

_BY_HAND = "By hand: "
# Up to this length, a remedy is quicker to read again than to look for.
_SHORT = 60


def parts(remedy: str) -> tuple[str, str]:
    """What hpc-warden can do itself, which many findings share, and the way by hand. Or else the whole, and ""."""
    offer, _, by_hand = remedy.partition(f" {_BY_HAND}")
    return offer, by_hand and _BY_HAND + by_hand


class Fixes:
    """Words that recur get a number, since no name would tell two findings on one resource apart."""

    def __init__(self, remedies: Iterable[str]) -> None:
        self._uses = Counter(parts(remedy)[0] for remedy in remedies)
        self._numbers: dict[str, int] = {}

    def words_for(self, remedy: str) -> str:
        opening, by_hand = parts(remedy)
        if self._uses[opening] < 2 or len(opening) <= _SHORT:
            return remedy and f"Fix: {remedy}"
        if opening in self._numbers:
            return f"Fix [{self._numbers[opening]}], above. {by_hand}"
        self._numbers[opening] = len(self._numbers) + 1
        return f"Fix [{self._numbers[opening]}]: {remedy}"
