"""Every key of the policy, each defined once, and the questions that the rules ask of them."""

# ruff: noqa: RUF012 (msgspec gives each instance its own copy of an empty default)

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal, get_args

from msgspec import structs

from hpc_warden.model import Tags, Target
from hpc_warden.model.tags import written_by_us
from hpc_warden.policy import constraints as must
from hpc_warden.policy import patterns
from hpc_warden.policy.constraints import Between, Like
from hpc_warden.policy.constraints import is_glob as is_glob
from hpc_warden.policy.constraints import matches_any as matches_any
from hpc_warden.policy.keys import Given, Key, Section
from hpc_warden.policy.notifications import Notifications

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = get_args(Day)
Product = Literal["slurm", "parallelcluster"]

_MATCHES_ALL = "it would match every cluster"
_EXEMPTS_MORE = "it would exempt more"


def day_of(at: float) -> date:
    return datetime.fromtimestamp(at, UTC).date()


class TagPolicy(Section, frozen=True):
    """A tag that clusters carry and pass down."""

    required: Annotated[bool, Key("Whether a cluster that lacks the key is reported")] = True
    pattern: Annotated[
        str | None, Key("A regular expression that the whole value must match", must.regular_expression, text="tag")
    ] = None
    allowed: Annotated[
        tuple[str, ...],
        Key(
            "The values allowed. With neither this nor `pattern`, any value that is not blank is allowed",
            Like(r"(?s)[^,]*", "one value; write several as a list, like [a, b]", fold=False),
            if_empty="list the values, or leave it out to allow any",
            text="tag",
        ),
    ] = ()
    default: Annotated[
        str | None,
        Key(
            "The value for a cluster that lacks the key. It never replaces someone's value, even with `overwrite`",
            must.tag_value,
        ),
    ] = None
    aliases: Annotated[
        tuple[str, ...],
        Key(
            "Other spellings of the key. A value under one of them counts as this key's, and is copied to it",
            must.tag_key,
        ),
    ] = ()
    overwrite: Annotated[bool, Key("Whether the parent's value replaces one that someone else wrote")] = False

    def accepts(self, value: str) -> bool:
        if self.allowed and value not in self.allowed:
            return False
        if self.pattern is not None:
            return patterns.fullmatch(self.pattern, value)
        return bool(self.allowed or value.strip())

    def _aliases_in(self, tags: Tags) -> Tags:
        """Without those that we wrote while they were keys themselves, which nobody chose."""
        found = {alias: tags[alias] for alias in self.aliases if tags.get(alias, "").strip()}
        copied = written_by_us(tags, found) if found else ()
        return {alias: value for alias, value in found.items() if alias not in copied}

    def has_alias_in(self, tags: Tags) -> bool:
        return bool(self._aliases_in(tags))

    def spellings_in(self, tags: Tags, key: str) -> Tags:
        """The tags that give this key a value, aliases first. Beside an alias, what we wrote is only a copy."""
        found = self._aliases_in(tags)
        if key in tags and not (found and written_by_us(tags, [key])):
            found[key] = tags[key]
        return found

    @property
    def expectation(self) -> str:
        wants = [f"one of {', '.join(self.allowed)}"] if self.allowed else []
        wants += [f"a value matching {self.pattern}"] if self.pattern is not None else []
        return " and ".join(wants) or "a value that is not blank"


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


class Limits(Section, frozen=True):
    """Caps on the whole estate. Tags are not counted."""

    changes_per_hour: Annotated[
        int, Key("The most changes in any 60 minutes, over all clusters. Tags are not counted")
    ] = 20


class Exemption(Section, frozen=True):
    """Silences rules, and holds their changes, through the day `until`."""

    reason: Annotated[
        str, Key("Shown wherever the exemption applies", Like(r"(?s)\s*\S.*", "a reason", fold=False), text="prose")
    ]
    match: Annotated[Match, Key("The clusters that are exempt", unset="every cluster", if_blank=_EXEMPTS_MORE)] = (
        Match()
    )
    rules: Annotated[
        tuple[str, ...],
        Key("Rule names or globs, like `versions.*`", must.rule_glob, unset="all", if_blank=_EXEMPTS_MORE),
    ] = ("*",)
    resources: Annotated[
        tuple[str, ...],
        Key("Globs for the finding's resource, such as one queue", must.NAME, unset="all", if_blank=_EXEMPTS_MORE),
    ] = ("*",)
    until: Annotated[
        date | None, Key("The last day on which the exemption applies, in UTC", if_blank=_EXEMPTS_MORE)
    ] = None


class Policy(Section, frozen=True, dict=True):
    """An hpc-warden policy. Every section is optional."""

    version: Annotated[int, Key("The policy's format", Between(1, 1))] = 1
    regions: Annotated[
        tuple[str, ...], Key("The regions watched in every account", must.REGION, unset="the stack's or the profile's")
    ] = ()
    accounts: Annotated[
        tuple[str, ...],
        Key(
            "Further accounts to watch: account ids, organisational units (`ou-...`) or a root (`r-...`)",
            Like(
                r"[0-9]{12}|ou-[0-9a-z]{4,32}-[0-9a-z]{8,32}|r-[0-9a-z]{4,32}",
                "a 12-digit account id, an organisational unit (ou-...) or a root (r-...)",
            ),
        ),
    ] = ()
    tags: Annotated[
        dict[str, TagPolicy],
        Key(
            "Tag keys that clusters carry and pass down to their groups, nodes, volumes and interfaces",
            keys=must.tag_key,
        ),
    ] = {}
    clusters: Annotated[
        tuple[ClusterPolicy, ...],
        Key("Settings for particular clusters. Only the first entry that matches applies, unless it says `continue`"),
    ] = ()
    versions: Annotated[Versions, Key("Which software and hardware is approved")] = Versions()
    window: Annotated[Window | None, Key("When AMI rolls and fleet stops may start", unset="any time")] = None
    limits: Annotated[Limits, Key("Caps on changes")] = Limits()
    notifications: Annotated[Notifications, Key("Who is told, how often, and of which failed jobs")] = Notifications()
    exemptions: Annotated[
        tuple[Exemption, ...], Key("Rules to turn off for some clusters or resources, each with a reason")
    ] = ()

    @property
    def account_ids(self) -> tuple[str, ...]:
        return tuple(account for account in self.accounts if account.isdigit())

    @property
    def units(self) -> tuple[str, ...]:
        return tuple(account for account in self.accounts if not account.isdigit())

    @property
    def matches_on_tags(self) -> bool:
        return any(entry.match.tags for entry in self.clusters) or any(e.match.tags for e in self.exemptions)

    @cached_property
    def approves_images(self) -> bool:
        return any(entry.images for entry in self.clusters)

    @cached_property
    def aliased(self) -> dict[str, TagPolicy]:
        return {key: rule for key, rule in self.tags.items() if rule.aliases}

    def key_spelt(self, spelling: str) -> str:
        """The key that this is an alias of, or else itself."""
        return next((key for key, rule in self.aliased.items() if spelling in rule.aliases), spelling)

    def spellings_of(self, spelling: str) -> tuple[str, ...]:
        key = self.key_spelt(spelling)
        return (key, *self.tags[key].aliases) if key in self.tags else (key,)

    def as_matched(self, tags: Tags) -> Tags:
        """With a key's value under every one of its spellings, or under none if they disagree."""
        for key, rule in self.aliased.items():
            values, names = set(rule.spellings_in(tags, key).values()), (key, *rule.aliases)
            tags = {name: value for name, value in tags.items() if name not in names}
            if len(values) == 1:
                tags |= dict.fromkeys(names, values.pop())
        return tags

    def undecided_by(self, target: Target, tags: Tags) -> str:
        """A key whose spellings disagree, so that nobody knows whether some entry or exemption applies."""
        found = {key: set(rule.spellings_in(tags, key).values()) for key, rule in self.aliased.items()}
        if all(len(values) < 2 for values in found.values()):
            return ""
        for match in (*(entry.match for entry in self.clusters), *(each.match for each in self.exemptions)):
            keys = {name: self.key_spelt(name) for name in match.tags}
            disputed = {name: found[key] for name, key in keys.items() if len(found.get(key, ())) > 1}
            fitting = {name: v for name in disputed for v in disputed[name] if fnmatchcase(v, match.tags[name])}
            if fitting and match.covers(target, self.as_matched(tags) | fitting):
                return keys[next(iter(fitting))]
        return ""

    def tags_under(self, declared: ClusterPolicy) -> dict[str, TagPolicy]:
        """`tags`, with one cluster's own values as the defaults."""
        return {
            key: structs.replace(rule, default=declared.tags[key]) if key in declared.tags else rule
            for key, rule in self.tags.items()
        }

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        """Of the entries, by the cluster that each names, or under `*`. `init` writes one for every cluster."""
        positions = defaultdict(list)
        for position, entry in enumerate(self.clusters):
            positions["*" if is_glob(entry.match.name) else entry.match.name].append(position)
        return dict(positions)

    def matching(self, target: Target, tags: Tags) -> list[tuple[int, ClusterPolicy]]:
        """Every entry that matches, in order, with its number."""
        if target.is_account:
            return []
        candidates = {*self._positions.get(target.name, ()), *self._positions.get("*", ())}
        entries = ((position + 1, self.clusters[position]) for position in sorted(candidates))
        tags = self.as_matched(tags)
        return [(number, entry) for number, entry in entries if entry.match.covers(target, tags)]

    def entries_for(self, target: Target, tags: Tags) -> Iterator[ClusterPolicy]:
        """Those that apply: each that matches, up to the first that does not say `continue`."""
        for _, entry in self.matching(target, tags):
            yield entry
            if not entry.continue_:
                return

    def entry_giving(self, key: str, target: Target, tags: Tags) -> ClusterPolicy | None:
        return next((entry for entry in self.entries_for(target, tags) if key in entry.settings), None)

    def declared(self, target: Target, tags: Tags) -> ClusterPolicy:
        """Every key as it holds for this cluster, whichever entry or level gives it."""
        declared = ClusterPolicy(window=self.window, versions=self.versions)
        for entry in reversed(list(self.entries_for(target, tags))):
            declared = entry.laid_over(declared)
        return declared

    def exemption(self, target: Target, tags: Tags, rule: str, resource: str, now: float) -> str:
        """The reason why this rule does not apply here today, or nothing."""
        for entry in self.exemptions:
            current = entry.until is None or day_of(now) <= entry.until
            named = matches_any(rule, entry.rules) and matches_any(resource, entry.resources)
            if current and named and entry.match.covers(target, self.as_matched(tags)):
                return entry.reason + (f" (until {entry.until})" if entry.until else "")
        return ""
