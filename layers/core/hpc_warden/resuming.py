"""Reads that may not fit in one pass. Each leaves a bookmark where it stops, and the next pass goes on from there."""

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

from hpc_warden.aws.errors import READ_ERRORS, OutOfTime, explain
from hpc_warden.aws.operations import Listing
from hpc_warden.reading import Reading
from hpc_warden.text import digest

T = TypeVar("T")


def listed(reading: Reading, listing: Listing[T], key: Callable[[T], Hashable], /, **parameters: Any) -> list[T]:
    """The items that were read before the deadline or an error, either of which leaves the fact partly read.

    It reads from the bookmark to the end, and then from the start. `key` tells an item that was met twice.
    """
    mark = reading.bookmark(digest(listing.name, parameters))
    items: dict[Hashable, T] = {}
    for start in dict.fromkeys([reading.bookmarks.earlier.get(mark, ""), ""]):
        token = start
        try:
            for page in reading.aws.paged(listing, start, **parameters):
                items |= {key(item): item for item in page.items}
                token = page.next_token
        except READ_ERRORS as error:
            if start and token == start and not isinstance(error, OutOfTime):
                # The token may have expired, and services have no common way to say so.
                continue
            reading.note_gap(explain(error))
            if token:
                reading.bookmarks.new[mark] = token
            break
    return list(items.values())


def in_turn(reading: Reading, items: Sequence[T], key: Callable[[T], str]) -> Iterator[T]:
    """For items that each take calls of their own. Stopping at the deadline leaves the fact partly read.

    The item that the deadline cut short comes first in the next pass, unless it was first in this one.
    """
    mark, ordered = reading.bookmark("turn"), sorted(items, key=key)
    first = sum(key(item) < reading.bookmarks.earlier.get(mark, "") for item in ordered)
    turns = ordered[first:] + ordered[:first]
    for number, item in enumerate(turns):
        if time.monotonic() > reading.aws.deadline:
            reading.bookmarks.new[mark] = key(turns[number - 1] if number > 1 else item)
            reading.note_gap(f"{OutOfTime()}, after {number:,} of {len(turns):,}")
            return
        yield item
