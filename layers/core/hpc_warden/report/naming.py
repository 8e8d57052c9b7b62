"""What the report calls things: one name for each, and no name for two."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from hpc_warden.model import Target

Place = tuple[str, str, str, str]
"""A cluster's account, region, platform and name."""

_PLATFORM_ACCOUNT_REGION = 2, 0, 1


def place_of(target: Target) -> Place:
    return target.account, target.region, target.platform, target.name


def labels(places: Iterable[Place]) -> dict[Place, str]:
    """Each cluster's name, with as much of its place as tells it from its namesakes."""
    by_name = defaultdict(set)
    for place in places:
        by_name[place[-1]].add(place)
    found = {}
    for name, namesakes in by_name.items():
        differing = [part for part in _PLATFORM_ACCOUNT_REGION if len({place[part] for place in namesakes}) > 1]
        for place in namesakes:
            where = ", ".join(place[part] for part in differing if place[part])
            found[place] = f"{name} ({where})" if where else name
    return found


def folded(name: str) -> str:
    """The same for owners, or cost centers, that differ only in case or in the spaces around them."""
    return name.strip().casefold()


class Spellings:
    """Gives a name its commonest spelling."""

    def __init__(self, names: Iterable[str]) -> None:
        counts = Counter(names)
        commonest_last = sorted(counts, key=lambda name: (counts[name], name))
        self._by_folded = {folded(name): name for name in commonest_last}

    def of(self, name: str) -> str:
        return self._by_folded.get(folded(name), name)
