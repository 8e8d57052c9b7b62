"""The top level of the policy, and how its entries and exemptions apply to one cluster."""

# ruff: noqa: RUF012 (msgspec gives each instance its own copy of an empty default)

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated

from msgspec import structs

from hpc_warden.model import Tags, Target
from hpc_warden.policy import constraints as must
from hpc_warden.policy.clusters import ClusterPolicy, Match, Versions, Window
from hpc_warden.policy.constraints import Between, Like, is_glob, matches_any
from hpc_warden.policy.keys import Key, Section
from hpc_warden.policy.notifications import Notifications
from hpc_warden.policy.tags import TagPolicy

_EXEMPTS_MORE = "it would exempt more"


def day_of(at: float) -> date:
    return datetime.fromtimestamp(at, UTC).date()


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
    def required_tags(self) -> dict[str, TagPolicy]:
        return {key: rule for key, rule in self.tags.items() if rule.required}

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
        """The tags as `match` sees them: a key's value is under all its spellings, or under none if they disagree."""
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
            candidates = ((name, value) for name, values in disputed.items() for value in values)
            fitting = {name: value for name, value in candidates if fnmatchcase(value, match.tags[name])}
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
        """An index of `clusters` by name, with globs under `*`. `init` writes an entry per cluster, so it is long."""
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
