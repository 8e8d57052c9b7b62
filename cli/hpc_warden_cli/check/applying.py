"""Which parts of the policy apply to a cluster whose name, account, region or tags may not be known yet."""

from fnmatch import fnmatchcase

from msgspec import Struct, structs

from hpc_warden.policy import ClusterPolicy, Exemption, Match, Policy
from hpc_warden_cli.check.drafts import WrittenTags
from hpc_warden_cli.check.values import STACK_TAGS


class Place(Struct, frozen=True, kw_only=True):
    """A part is None if it is not known."""

    platform: str
    name: str | None
    account: str | None
    region: str | None
    tags: WrittenTags

    def depends_on(self, match: Match, policy: Policy) -> list[str] | None:
        """The unknown parts on which a match depends: empty if it surely matches, and None if it surely does not."""
        if match.platform not in (None, self.platform):
            return None
        parts = [
            ("name", self.name, match.name),
            ("account", self.account, match.account),
            ("region", self.region, match.region),
        ]
        unknown, known = [], policy.as_matched(self.tags.known)
        for key, glob in match.tags.items():
            if doubt := self.tags.doubt_about(key, policy):
                unknown.append(STACK_TAGS if doubt.unknown == STACK_TAGS else "tags")
            elif key in known:
                parts.append(("tags", known[key], glob))
            else:
                return None
        if any(value is not None and not fnmatchcase(value, glob) for _, value, glob in parts):
            return None
        return unknown + [part for part, value, glob in parts if value is None and glob != "*"]


class Applying(Struct, kw_only=True):
    declared: ClusterPolicy
    """From the entries that surely match."""
    exemptions: tuple[Exemption, ...]
    maybe_entries: dict[int, ClusterPolicy] = {}
    """By number."""
    maybe_exemptions: tuple[Exemption, ...] = ()
    unknown: list[str] = []
    """The unknown parts that decide whether those entries and exemptions apply."""

    def may_replace(self, key: str) -> bool:
        """An entry that may match sets the key, or would hide the entry that does."""
        entries = self.maybe_entries.values()
        is_set = any(each.partition(".")[0] == key for entry in entries for each in entry.settings)
        is_from_an_entry = any(each.partition(".")[0] == key for each in self.declared.given)
        return is_set or (is_from_an_entry and any(not entry.continue_ for entry in entries))


def applying(policy: Policy, place: Place) -> Applying:
    sure, maybe, unknown = [], {}, []
    for number, entry in enumerate(policy.clusters, 1):
        depends_on = place.depends_on(entry.match, policy)
        if depends_on:
            maybe[number] = entry
            unknown += depends_on
        elif depends_on is not None:
            sure.append(entry)
            if not entry.continue_:
                break
    declared = ClusterPolicy(versions=policy.versions)
    for entry in reversed(sure):
        declared = entry.laid_over(declared)
    exemptions, maybe_exemptions = [], []
    for exemption in policy.exemptions:
        depends_on = place.depends_on(exemption.match, policy)
        matching_all = structs.replace(exemption, match=Match())
        if depends_on:
            maybe_exemptions.append(matching_all)
            unknown += depends_on
        elif depends_on is not None:
            exemptions.append(matching_all)
    return Applying(
        declared=structs.replace(declared, given=tuple(key for entry in sure for key in entry.settings)),
        exemptions=tuple(exemptions),
        maybe_entries=maybe,
        maybe_exemptions=tuple(maybe_exemptions),
        unknown=list(dict.fromkeys(unknown)),
    )
