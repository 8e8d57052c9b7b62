"""The policy's keys for messages: who is told, how often, and of which failed jobs."""

# ruff: noqa: RUF012 (msgspec gives each instance its own copy of an empty default)

from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Struct

from hpc_warden.model.findings import SEVERITIES, Finding, Severity
from hpc_warden.policy import constraints as must
from hpc_warden.policy.constraints import Like, matches_any
from hpc_warden.policy.keys import Key, Section

_SENDS_MORE = "the route would get more"
_EMPTY = "list some, or leave it out to match any"
_Globs = tuple[str, ...]


def is_topic(destination: str) -> bool:
    return destination.startswith("arn:")


def _part(description: str, constraint: must.Constraint) -> Key:
    return Key(description, constraint, unset="any", if_blank=_SENDS_MORE, if_empty=_EMPTY)


class FailedJobs(Section, frozen=True):
    """Which queues' failed jobs are reported, and how many with one cause it takes."""

    queues: Annotated[
        tuple[str, ...], Key("The queues whose failed jobs are reported, by name or glob", must.NAME, unset="all")
    ] = ("*",)
    except_queues: Annotated[tuple[str, ...], Key("Queues to leave out, by name or glob", must.NAME)] = ()
    at_least: Annotated[int, Key("How many failures with one cause, in six hours, make a finding", must.COUNT)] = 5
    at_least_by_queue: Annotated[
        dict[str, int], Key("Another `at_least` for particular queues, by name or glob", must.COUNT, keys=must.NAME)
    ] = {}

    def threshold(self, queue: str) -> int | None:
        if not matches_any(queue, self.queues) or matches_any(queue, self.except_queues):
            return None
        return next((n for glob, n in self.at_least_by_queue.items() if fnmatchcase(queue, glob)), self.at_least)


class Label(Struct, frozen=True, kw_only=True):
    """What routes go by, for a finding or a change."""

    owner: str
    platform: str
    account: str
    region: str
    cluster: str
    rules: tuple[str, ...]
    severity: Severity

    @classmethod
    def of(cls, finding: Finding) -> "Label":
        place = {name: getattr(finding, name) for name in ("platform", "account", "region", "cluster")}
        return cls(owner=finding.owner, rules=(finding.rule,), severity=finding.severity, **place)


class RouteMatch(Section, frozen=True):
    """Selects messages. Every part that is given must match, and each but `severity` may be a list."""

    owner: Annotated[
        _Globs,
        Key(
            "Owners or globs, ignoring case. `none` matches resources that have no owner",
            Like(r"[^,]*[^,\s][^,]*", "one owner; write several as a list, like [a, b]", fold=False),
            unset="all",
            if_blank=_SENDS_MORE,
            if_empty=_EMPTY,
            text="tag",
        ),
    ] = ()
    severity: Annotated[Severity | None, Key("The lowest severity that matches", unset="any", if_blank=_SENDS_MORE)] = (
        None
    )
    platform: Annotated[_Globs, _part("Platforms", must.PLATFORM)] = ()
    account: Annotated[_Globs, _part("Account ids or globs", must.ACCOUNT_OR_GLOB)] = ()
    region: Annotated[_Globs, _part("Regions or globs", must.region_or_glob)] = ()
    cluster: Annotated[_Globs, _part("Clusters' names or globs", must.NAME)] = ()
    rule: Annotated[_Globs, _part("Rule names or globs, like `health.*`", must.rule_glob)] = ()

    def covers(self, label: Label) -> bool:
        is_severe = SEVERITIES.index(label.severity) >= SEVERITIES.index(self.severity or "info")
        has_rule = not self.rule or any(matches_any(rule, self.rule) for rule in label.rules)
        is_there = self.has_place(label.platform, label.account, label.region, label.cluster)
        return is_severe and has_rule and is_there and self.has_owner(label.owner)

    def has_place(self, platform: str, account: str, region: str, cluster: str) -> bool:
        parts = (platform, self.platform), (account, self.account), (region, self.region), (cluster, self.cluster)
        return all(not globs or matches_any(name, globs) for name, globs in parts)

    def has_owner(self, owner: str) -> bool:
        owner, globs = owner.strip().casefold(), [glob.strip().casefold() for glob in self.owner]
        return not globs or (any(fnmatchcase(owner, glob) for glob in globs) if owner else "none" in globs)


class Route(Section, frozen=True):
    """Sends the messages that it matches to a team."""

    to: Annotated[
        tuple[str, ...],
        Key("Email addresses and SNS topic ARNs", must.address_or_topic, if_empty="give an address or a topic"),
    ]
    match: Annotated[RouteMatch, Key("Which messages the route gets", unset="all", if_blank=_SENDS_MORE)] = RouteMatch()
    pager: Annotated[
        bool, Key("Whether it leads to a pager, which gets no digests or changes, and is told of every ending")
    ] = False


class Notifications(Section, frozen=True):
    """Who is told, how often a lasting failure is repeated, and which failed jobs count."""

    owner_tag: Annotated[
        str,
        Key(
            "The tag key that names the owner, ignoring case. A resource without it has its parent's owner",
            Like(r".{1,128}", "a tag key", fold=False),
        ),
    ] = "Owner"
    routes: Annotated[
        tuple[Route, ...],
        Key("Further destinations. Every route that matches gets the message, as do the stack's topics"),
    ] = ()
    remind_after_hours: Annotated[int, Key("Hours between reminders of a lasting failure; 0 for none")] = 24
    failed_jobs: Annotated[FailedJobs, Key("Which failed jobs are reported")] = FailedJobs()

    @property
    def destinations(self) -> list[str]:
        return sorted({destination for route in self.routes for destination in route.to})

    @property
    def addresses(self) -> list[str]:
        return [destination for destination in self.destinations if not is_topic(destination)]

    def routes_for(self, label: Label) -> dict[str, bool]:
        """Each destination that it goes to, and whether that is a pager."""
        found: dict[str, bool] = {}
        for route in self.routes:
            if route.match.covers(label):
                found |= {destination: route.pager or found.get(destination, False) for destination in route.to}
        return found
