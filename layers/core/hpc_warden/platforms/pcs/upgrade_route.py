"""The Slurm version that a PCS cluster should reach, and the updates that lead there."""

from datetime import date

from msgspec import Struct
from packaging.version import Version

from hpc_warden import releases
from hpc_warden.policy import day_of
from hpc_warden.rules.situation import Situation


class Route(Struct, frozen=True):
    start: str
    target: str
    hops: tuple[str, ...] = ()
    """The version after each update of the controller."""
    obstacle: str = ""
    """Why the cluster must move and cannot."""

    @property
    def needs(self) -> tuple[str, ...]:
        """The versions that every AMI must have now."""
        return (self.start, *self.hops[:1])


def end_of(situation: Situation, name: str) -> date | None:
    version = releases.parse(name)
    return releases.end_of_life("slurm", version, situation.declared.versions) if version else None


def is_near_its_end(situation: Situation, name: str) -> bool:
    """Also true once its support has ended."""
    ends = end_of(situation, name)
    return ends is not None and (ends - day_of(situation.now)).days <= situation.declared.versions.warn_days


def supported(situation: Situation) -> list[str]:
    """Oldest first. PCS updates to no other."""
    today = day_of(situation.now)
    return [name for name in releases.table().slurm if (ends := end_of(situation, name)) and ends >= today]


def is_allowed(situation: Situation, name: str) -> bool:
    return releases.satisfies(Version(name), situation.declared.versions.slurm)


def next_versions(situation: Situation, start: str) -> list[str]:
    """Those that one update can reach, oldest first."""
    line = releases.table().slurm.get(start)
    return [name for name in supported(situation) if line and name in line.upgrades]


def route_to(situation: Situation, start: str, target: str) -> Route:
    hops, at = [], start
    while at != target:
        within = [name for name in next_versions(situation, at) if Version(name) <= Version(target)]
        if not within:
            obstacle = (
                f"As of {releases.table().as_of}, PCS offers no update from Slurm {at} to a supported version. "
                "Create a new cluster and move the work, or ask AWS Support for a path."
            )
            return Route(start, target, obstacle=obstacle)
        at = within[-1]
        hops.append(at)
    return Route(start, target, tuple(hops))


def default_route(situation: Situation, start: str) -> Route:
    """To what the policy asks for; or, from a version at or near its end, to the newest that it allows."""
    is_compliant = is_allowed(situation, start)
    if is_compliant and not is_near_its_end(situation, start):
        return Route(start, start)
    newer = [name for name in supported(situation) if Version(name) > Version(start)]
    allowed = [name for name in newer if is_allowed(situation, name)]
    if not allowed and is_compliant and start in supported(situation):
        return Route(start, start)
    if not allowed:
        return Route(start, "", obstacle=_nowhere_to_go(situation, start, newer))
    asked_for = allowed[0]
    is_enough = not is_compliant and not is_near_its_end(situation, asked_for)
    return route_to(situation, start, asked_for if is_enough else allowed[-1])


def _nowhere_to_go(situation: Situation, start: str, newer: list[str]) -> str:
    policy, as_of = situation.declared.versions.slurm, releases.table().as_of
    wanted, wants = releases.wanted(policy), f"The policy wants {releases.demand(policy)}"
    if wanted and policy.exact and wanted < Version(start):
        return f"{wants}, and PCS never downgrades. Change `versions.slurm`, or create a new cluster."
    if newer:
        return (
            f"{wants}, which allows no supported version newer than {start}. Change `versions.slurm`, or pass "
            f"`--to {newer[-1]}`."
        )
    unknown = f"The table of {as_of} has no supported version newer than {start}; a later hpc-warden may."
    return unknown if is_allowed(situation, start) else f"{wants}. {unknown}"
