"""Reads that may not fit in one pass. Each leaves a bookmark where it stops, and the next pass goes on from there."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec import structs

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import READ_ERRORS, OutOfTime, explain
from hpc_warden.aws.operations import Listing
from hpc_warden.model.snapshot import Bookmarks
from hpc_warden.reading import Reading
from hpc_warden.text import digest

T = TypeVar("T")

# They share one row, and a token may be a few kilobytes long.
_MOST_BOOKMARKS = 25


class Resumed(Generic[T]):
    """A listing's items, from its bookmark until the deadline or an error. `key` tells an item that is met twice.

    It may use a `share` of the time left. One that `goes_round` goes on from the start once it has reached the end.
    """

    def __init__(
        self,
        reading: Reading,
        listing: Listing[T],
        key: Callable[[T], Hashable] | None,
        parameters: dict[str, Any],
        *,
        share: float = 1,
        goes_round: bool = True,
    ) -> None:
        self.error: BaseException | None = None
        """What stopped it. The caller decides whether that is a gap."""
        self.began_at_the_start = False
        self._bookmarks, self._mark = reading.bookmarks, reading.bookmark(digest(listing.name, parameters))
        self._key, self._goes_round = key, goes_round
        with reading.sharing_time(share):
            self._pages = partial(reading.aws.paged, listing, **parameters)

    def __iter__(self) -> Iterator[T]:
        met: set[Hashable] = set()
        for start in dict.fromkeys([self._bookmarks.earlier.pop(self._mark, ""), ""]):
            token, self.began_at_the_start = start, not start
            try:
                for page in self._pages(start):
                    yield from self._unmet(page.items, met)
                    token = page.next_token
            except READ_ERRORS as error:
                if start and token == start and not isinstance(error, OutOfTime):
                    # The token may have expired, and services have no common way to say so.
                    continue
                self.error = error
                if token:
                    _keep(self._bookmarks, self._mark, token)
                return
            if not self._goes_round:
                return

    def _unmet(self, items: list[T], met: set[Hashable]) -> Iterable[T]:
        if self._key is None:
            return items
        unmet = {self._key(item): item for item in items if self._key(item) not in met}
        met.update(unmet)
        return unmet.values()


def resumable(reading: Reading) -> Aws:
    """A view whose listings are like `listed`, for a caller that infers nothing from what they lack.

    An item may come twice. An error before the first item is raised as usual.
    """

    def items(listing: Listing[T], parameters: dict[str, Any]) -> Iterator[T]:
        resumed, has_some = Resumed(reading, listing, None, parameters), False
        for item in resumed:
            has_some = True
            yield item
        if resumed.error and not has_some:
            raise resumed.error
        if resumed.error:
            reading.note_gap(explain(resumed.error))

    return structs.replace(reading.aws, pager=items)


def listed(reading: Reading, listing: Listing[T], key: Callable[[T], Hashable], /, **parameters: Any) -> list[T]:
    """The items that were read before the deadline or an error, either of which leaves the fact partly read."""
    resumed = Resumed(reading, listing, None, parameters)
    from_the_bookmark: dict[Hashable, T] = {}
    from_the_start: dict[Hashable, T] = {}
    for item in resumed:
        (from_the_start if resumed.began_at_the_start else from_the_bookmark)[key(item)] = item
    # A token may show items as they were when it was made, so what was read from the start takes their place.
    if not resumed.error:
        return list(from_the_start.values())
    reading.note_gap(explain(resumed.error))
    return list((from_the_bookmark | from_the_start).values())


def in_turn(reading: Reading, items: Sequence[T], key: Callable[[T], str]) -> Iterator[T]:
    """For items that each take calls of their own. Stopping at the deadline leaves the fact partly read.

    The item that the deadline cut short comes first in the next pass, unless it was first in this one.
    """
    mark, ordered = reading.bookmark("turn"), sorted(items, key=key)
    first = sum(key(item) < reading.bookmarks.earlier.get(mark, "") for item in ordered)
    turns = ordered[first:] + ordered[:first]
    done = 0
    while done < len(turns) and time.monotonic() <= reading.aws.deadline:
        yield turns[done]
        done += 1
    if turns and time.monotonic() > reading.aws.deadline:
        # An item that had the whole pass to itself and still did not finish must not starve the others.
        resume_at = done - 1 if done > 1 else done
        reading.bookmarks.new[mark] = key(turns[resume_at % len(turns)])
    if done < len(turns):
        reading.note_gap(f"{OutOfTime()}, after {done:,} of {len(turns):,}")
        # The listings of those whose turn did not come go on when it does.
        for other, token in reading.bookmarks.earlier.items():
            if other.startswith(reading.bookmark("")) and other not in reading.bookmarks.new:
                _keep(reading.bookmarks, other, token)


def _keep(bookmarks: Bookmarks, mark: str, token: str) -> None:
    if len(bookmarks.new) < _MOST_BOOKMARKS:
        bookmarks.new[mark] = token
