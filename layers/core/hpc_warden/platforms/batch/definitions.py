"""Reads the active revisions of job definitions. Batch cannot list only the newest, and pipelines leave thousands."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from hpc_warden.aws.errors import OutOfTime, explain
from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms.batch import api
from hpc_warden.platforms.batch.api import Definition
from hpc_warden.reading import Reading
from hpc_warden.resuming import Resumed, in_turn

# Past this many active revisions, a round through them is followed by an hour's rest.
_MANY_REVISIONS, _REST_SECONDS = 500, 3600
# The cursors that say when the present round began, and when the last one ended.
_BEGAN, _ENDED = "definitions began", "definitions ended"
_ROUND_SECONDS = 3 * 3600
# The cursors "multinode NAME" hold the newest revision that an unfinished look at that name has met, or 0.
_WATCHED, _MOST_WATCHED = "multinode ", 200
_IDENTITY = attrgetter("job_definition_name", "revision")


class Revisions(Struct, frozen=True):
    """What one pass has read of a round, which may take several."""

    items: tuple[Definition, ...] = ()
    are_all: bool = False
    round_began_at: float | None = None
    """Only once the round has ended."""


REVISIONS: Fact[Revisions] = Fact("definitions", Revisions())
LOOKED_UP: Fact[dict[str, Definition | None]] = Fact("definitions", {}, bulky=True)
"""Where one pass cannot list them all: the newest revision, if any, of each name that has had a multi-node one."""


def read_revisions(reading: Reading) -> Revisions:
    reading.wait_until_due()
    listing = Resumed(reading, api.DESCRIBE_DEFINITIONS, _IDENTITY, {"status": "ACTIVE"}, goes_round=False)
    items, cursors = tuple(listing), reading.cursors
    began_at = reading.now if listing.began_at_the_start else cursors.get(_BEGAN, 0)
    if listing.error:
        cursors[_BEGAN] = began_at
        _note_gap(reading, listing.error)
        return Revisions(items)
    cursors.pop(_BEGAN, None)
    if len(items) > _MANY_REVISIONS or not listing.began_at_the_start:
        cursors[_ENDED] = reading.now
        reading.put_off(_REST_SECONDS)
    if listing.began_at_the_start:
        _watch_only(reading, [name for name, each in newest(items).items() if each.node_properties])
    return Revisions(items, listing.began_at_the_start, began_at)


def _note_gap(reading: Reading, error: BaseException) -> None:
    """A round that is under way is no gap, so long as the last one ended lately."""
    if not isinstance(error, OutOfTime) or reading.now - reading.cursors.get(_ENDED, 0) > _ROUND_SECONDS:
        reading.note_gap(explain(error))


def newest(revisions: Iterable[Definition]) -> dict[str, Definition]:
    return {each.job_definition_name: each for each in sorted(revisions, key=attrgetter("revision"))}


def _watched(reading: Reading) -> dict[str, int]:
    return {key.removeprefix(_WATCHED): int(at) for key, at in reading.cursors.items() if key.startswith(_WATCHED)}


def _watch_only(reading: Reading, names: list[str]) -> None:
    for name in _watched(reading):
        del reading.cursors[_WATCHED + name]
    reading.cursors |= {_WATCHED + name: 0 for name in sorted(names)[:_MOST_WATCHED]}


def to_look_up(reading: Reading) -> list[str] | None:
    """None where the listing shows the newest revisions itself, or nothing is due."""
    revisions, watched = reading.peek(REVISIONS), _watched(reading)
    if reading.is_put_off(REVISIONS):
        return [name for name, unfinished in watched.items() if unfinished] or None
    has_failed = not (revisions.items or reading.was_read(REVISIONS))
    if revisions.are_all or has_failed:
        return None
    return list({*watched, *(each.job_definition_name for each in revisions.items if each.node_properties)})


def look_up(reading: Reading, names: list[str]) -> dict[str, Definition | None]:
    cursors, room = reading.cursors, _MOST_WATCHED - len(_watched(reading))
    for name in sorted(name for name in names if _WATCHED + name not in cursors)[: max(0, room)]:
        cursors[_WATCHED + name] = 0
    found: dict[str, Definition | None] = {}
    for name in in_turn(reading, names, str):
        found |= reading.attempt(_look_up, reading, name) or {}
    for name, definition in found.items():
        if definition is None or definition.node_properties is None:
            cursors.pop(_WATCHED + name, None)
    return found


def _look_up(reading: Reading, name: str) -> dict[str, Definition | None]:
    """Empty until its listing has reached the end, since one name alone may have too many revisions for a pass."""
    request, key = {"status": "ACTIVE", "jobDefinitionName": name}, _WATCHED + name
    is_watched = key in reading.cursors
    listing = Resumed(reading, api.DESCRIBE_DEFINITIONS, _IDENTITY, request, goes_round=not is_watched)
    latest = newest(listing).get(name)
    earlier = 0 if listing.began_at_the_start else int(reading.cursors.get(key, 0))
    highest = max(earlier, latest.revision if latest else 0)
    if is_watched:
        reading.cursors[key] = highest if listing.error else 0
    if listing.error:
        _note_gap(reading, listing.error)
        return {}
    if not (earlier or listing.began_at_the_start):
        # What the earlier pages held is not known.
        return {}
    if highest == 0 or (latest and latest.revision == highest):
        return {name: latest}
    found = api.active_revision(reading.aws, name, highest)
    return {name: found} if found else {}
