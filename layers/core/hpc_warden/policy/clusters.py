"""The policy's keys for an entry of `clusters`, with the sections that an entry can override."""

# ruff: noqa: RUF012 (msgspec gives each instance its own copy of an empty default)

from datetime import date, datetime, time, timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Literal, get_args

from msgspec import structs

from hpc_warden.model import Tags, Target
from hpc_warden.policy import constraints as must
from hpc_warden.policy.constraints import Between, Like, is_glob
from hpc_warden.policy.keys import Given, Key, Section

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = get_args(Day)
Product = Literal["slurm", "parallelcluster"]

_MATCHES_ALL = "it would match every cluster"


class Match(Section, frozen=True):
    """Selects clusters. Every part that is given must match; all but `platform` are globs."""

    platform: Annotated[
        str | None, Key("The cluster's platform", must.PLATFORM, unset="any", if_blank=_MATCHES_ALL)
    ] = None
    name: Annotated[
        str,
        Key(
            "The cluster's name, or a glob",
            Like(r"[^\s,]+", "one name or glob; give each cluster an entry of its own", fold=False),
            if_blank=_MATCHES_ALL,
        ),
    ] = "*"
    account: Annotated[
        str,
        Key("An account id, or a glob", must.ACCOUNT_OR_GLOB, if_blank=_MATCHES_ALL),
    ] = "*"
    region: Annotated[str, Key("A region, or a glob", must.region_or_glob, if_blank=_MATCHES_ALL)] = "*"
    tags: Annotated[
        dict[str, str], Key("Tags that the cluster must carry. Values are globs", if_blank=_MATCHES_ALL, text="tag")
    ] = {}

    @property
    def globs(self) -> dict[str, str]:
        return {"platform": self.platform or "*", "name": self.name, "account": self.account, "region": self.region}

    @property
    def description(self) -> str:
        return ", ".join(f"{part} {glob}" for part, glob in self.globs.items() if glob != "*")

    def includes(self, other: "Match") -> bool:
        """True only when it surely matches every cluster that `other` does."""
        ours, theirs = self.globs, other.globs
        return self.tags.items() <= other.tags.items() and all(
            ours[part] in ("*", glob) or (not is_glob(glob) and fnmatchcase(glob, ours[part]))
            for part, glob in theirs.items()
        )

    def covers(self, target: Target, tags: Tags) -> bool:
        return (
            self.platform in (None, target.platform)
            and fnmatchcase(target.name, self.name)
            and fnmatchcase(target.account, self.account)
            and fnmatchcase(target.region, self.region)
            and all(key in tags and fnmatchcase(tags[key], glob) for key, glob in self.tags.items())
        )


class VersionPolicy(Section, frozen=True):
    """The lowest version allowed, or the only one."""

    minimum: Annotated[str | None, Key("The lowest version allowed", must.VERSION)] = None
    exact: Annotated[str | None, Key("The only version allowed", must.VERSION)] = None


class Versions(Section, frozen=True):
    """Which software and hardware is approved."""

    parallelcluster: Annotated[VersionPolicy, Key("The approved version of a cluster and its cookbook")] = (
        VersionPolicy(minimum="3.16.1")
    )
    slurm: Annotated[VersionPolicy, Key("The approved major version of Slurm, such as `25.11`")] = VersionPolicy()
    warn_days: Annotated[int, Key("Days of warning before the end of support, or of an AMI, reservation or key")] = 90
    end_of_life: Annotated[
        dict[Product, dict[str, date]],
        Key(
            "End-of-support dates, by product and release line. They add to or correct the built-in ones",
            keys=Like(r"[0-9]{1,4}\.[0-9]{1,4}", "a release line, like 26.11"),
        ),
    ] = {}
    banned_instance_families: Annotated[
        tuple[str, ...],
        Key(
            "Whole families that no group may use: `i3` does not ban `i3en`",
            Like(r"[a-z][a-z0-9-]*", "an instance family, like m4 (no size)"),
        ),
    ] = ()
    stop_idle_fleets_after: Annotated[
        date | None,
        Key("After this day, stop the idle fleet of a cluster below the `parallelcluster` version", unset="never"),
    ] = None


class Window(Section, frozen=True):
    """When AMI rolls and fleet stops may start. It opens on each of `days` and may run past midnight."""

    days: Annotated[tuple[Day, ...], Key("The days on which it opens", must.DAY, unset="all")] = DAYS
    start: Annotated[str, Key("The local time at which it opens", must.clock_time)] = "00:00"
    hours: Annotated[
        int, Key("How long it stays open by the local clock, which may be past midnight", Between(1, 168))
    ] = 24
    timezone: Annotated[str, Key("The zone of `days` and `start`, like `Europe/Berlin`", must.time_zone)] = "UTC"

    def is_open(self, at: float) -> bool:
        from zoneinfo import ZoneInfo  # kept out of the tagger's cold start

        # With no zone, a day has 24 hours even when the clocks change.
        clock = datetime.fromtimestamp(at, ZoneInfo(self.timezone)).replace(tzinfo=None)
        days = (clock.date() - timedelta(back) for back in range(8))
        start = time.fromisoformat(self.start)
        openings = (datetime.combine(day, start) for day in days if DAYS[day.weekday()] in self.days)
        return any(opening <= clock < opening + timedelta(hours=self.hours) for opening in openings)


class ClusterPolicy(Section, frozen=True):
    """What is declared for the clusters that it matches."""

    match: Annotated[
        Match, Key("The clusters that this entry is for", unset="every cluster", if_blank=_MATCHES_ALL)
    ] = Match()
    queues: Annotated[
        dict[str, tuple[str, ...]],
        Key(
            "The groups that each queue must have, by name or glob, in the order in which to try them",
            must.NAME,
            keys=Like(r"[^\s,*?\[]+", "a queue's name (queues cannot be globs)", fold=False),
        ),
    ] = {}
    images: Annotated[
        dict[str, str],
        Key(
            "The approved AMI, by group name or glob. A name wins over a glob",
            Like(r"ami-([0-9a-f]{8}|[0-9a-f]{17})", "an AMI id, like ami-0123456789abcdef0"),
            keys=must.NAME,
        ),
    ] = {}
    tags: Annotated[
        dict[str, str],
        Key(
            "This cluster's own `default` for keys of the top-level `tags`",
            must.tag_value,
            keys=must.tag_key,
        ),
    ] = {}
    storage: Annotated[
        tuple[str, ...],
        Key(
            "Ids of storage outside the cluster's stack that it alone pays for. They get its tags",
            Like(r"(fs|fc|fsvol|vol|cr)-[0-9a-f]{8,21}", "the id of a file system, cache, volume or reservation"),
        ),
    ] = ()
    stage: Annotated[int | None, Key("AMI rolls take lower stages first", unset="last")] = None
    window: Annotated[Window | None, Key("Overrides the top-level `window`, key by key")] = None
    versions: Annotated[Versions, Key("Overrides the top-level `versions`, key by key")] = Versions()
    override_stacks: Annotated[bool, Key("Whether to change resources that CloudFormation owns")] = False
    continue_: Annotated[bool, Key("Whether later entries that match supply the keys that this one leaves out")] = False
    given: Given = ()

    def image_for(self, group: str) -> str | None:
        by_glob = (image for glob, image in self.images.items() if fnmatchcase(group, glob))
        return self.images.get(group) or next(by_glob, None)

    @property
    def settings(self) -> list[str]:
        """The keys that it gives, without those that only say where it applies."""
        whole = [key for key in self.given if key.partition(".")[0] not in ("match", "continue_", "tags")]
        return [*whole, *(f"tags.{key}" for key in self.tags)]

    def laid_over(self, base: "ClusterPolicy") -> "ClusterPolicy":
        for key in self.settings:
            name, _, inner = key.partition(".")
            value = getattr(self, name)
            if name == "tags":
                value = base.tags | {inner: self.tags[inner]}
            elif inner:
                value = structs.replace(getattr(base, name) or Window(), **{inner: getattr(value, inner)})
            base = structs.replace(base, **{name: value})
        return base
