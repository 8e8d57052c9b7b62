"""When each version's support ends, and the axis that it is drawn on."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from math import ceil
from typing import Literal

from msgspec import Struct

from hpc_warden.platforms.registry import platform
from hpc_warden.report.standings import Cluster, Standing
from hpc_warden.rules import versions

_NEAREST, _FARTHEST = timedelta(days=180), timedelta(days=4 * 365)
# As many labels as fit a phone.
_MOST_YEARS = 5

Support = Standing | Literal["supported"]


class Release(Struct, frozen=True):
    name: str
    ends: date | None
    standing: Support

    @property
    def word(self) -> str:
        return {"critical": "Ended", "warning": "Ending"}.get(self.standing, self.standing.capitalize())

    @property
    def support(self) -> str:
        """Tells it from the same version under another entry of the policy."""
        return f"{self.word} {self.ends or ''}".strip()


def release_of(cluster: Cluster, today: date) -> Release | None:
    target, software = cluster.overview.target, cluster.overview.software
    if software is None:
        return Release("Version not read", None, "unread") if platform(target.platform).has_release else None
    name, ends = f"{software.product} {software.version}", software.end_of_life
    if ends is None:
        return Release(name, None, "unverified")
    warned = cluster.finding(target.name, versions.END_OF_LIFE)
    if warned and warned.exempt:
        return Release(name, ends, "exempt")
    return Release(name, ends, "critical" if ends < today else "warning" if warned else "supported")


def releases(estate: list[Cluster], today: date) -> dict[Release, list[Cluster]]:
    """Soonest to end first, then those with no known date."""
    groups = defaultdict(list)
    for cluster in sorted(estate, key=lambda cluster: cluster.overview.target.name):
        if release := release_of(cluster, today):
            groups[release].append(cluster)
    in_order = sorted(groups, key=lambda release: (release.ends or date.max, release.name))
    return {release: groups[release] for release in in_order}


class Axis(Struct, frozen=True):
    start: date
    end: date

    @classmethod
    def around(cls, today: date, days: Iterable[date]) -> "Axis":
        days = [today, *days]
        return cls(max(min(days), today - _FARTHEST) - _NEAREST, min(max(days), today + _FARTHEST) + _NEAREST)

    def percent(self, day: date) -> float:
        """A day beyond the axis sits at its edge."""
        return round(min(max(100 * ((day - self.start) / (self.end - self.start)), 2), 98), 2)

    @property
    def years(self) -> list[date]:
        years = [date(year, 1, 1) for year in range(self.start.year + 1, self.end.year + 1)]
        return years[:: ceil(len(years) / _MOST_YEARS) or 1]
