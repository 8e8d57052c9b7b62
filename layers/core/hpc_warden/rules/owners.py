"""Whose a resource is. The nearest one that has the owner tag says."""

from hpc_warden.model.facts import ASSETS, OWNERS, TAGGABLES, TAGS, resources_in
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.model.tags import Tags, written_by_us
from hpc_warden.model.verdicts import Subject
from hpc_warden.policy import Policy
from hpc_warden.rules.inheritance import plain_key, value_of

COST_CENTER = "CostCenter"


def _key_for(named: str, policy: Policy) -> str:
    """As the policy's `tags` spell it, if they have it."""
    alike = (key for key in policy.tags if named.lower() in map(str.lower, policy.spellings_of(key)))
    return named if named in policy.tags else next(alike, named)


def owner_in(tags: Tags, owner_tag: str, policy: Policy, *, chosen_only: bool = False) -> str:
    """`chosen_only` leaves out a value that we copied from a parent, which may have changed hands since."""
    own_key = _key_for(owner_tag, policy) if policy.aliased else owner_tag
    rule = policy.aliased.get(own_key)
    if rule and rule.has_alias_in(tags):
        return value_of(tags, own_key, rule) or ""
    spellings = owner_tag.lower(), own_key.lower()
    # A cost center is known in any spelling, and an owner only in any case.
    wants_cost_center = is_cost_center(owner_tag) or (rule is not None and any(map(is_cost_center, rule.aliases)))
    keys = [key for key in tags if key.lower() in spellings or (wants_cost_center and is_cost_center(key))]
    keys.sort(key=lambda key: key != owner_tag)
    copied = written_by_us(tags, keys) if chosen_only else set()
    return next((tags[key] for key in keys if key not in copied and tags[key].strip()), "")


def is_cost_center(key: str) -> bool:
    return plain_key(key) == plain_key(COST_CENTER)


def is_ownership_key(key: str, policy: Policy) -> bool:
    """It is a spelling of the owner's key or the cost center's."""
    owner_tag = policy.notifications.owner_tag.lower()
    return any(each.lower() == owner_tag or is_cost_center(each) for each in policy.spellings_of(key))


def ownership_tags(tags: Tags, policy: Policy) -> Tags:
    """The owner and cost center that somebody chose for this resource."""
    keys = [key for key in tags if is_ownership_key(key, policy)]
    copied = written_by_us(tags, keys)
    return {key: tags[key] for key in keys if key not in copied}


def _owner_of_cluster(snapshot: Snapshot, owner_tag: str, policy: Policy) -> str:
    """Its entry says, until it has the tag. On some platforms it never will."""
    tags, key = snapshot.value(TAGS), _key_for(owner_tag, policy)
    if snapshot.lacks(TAGS) or key not in policy.tags or policy.tags[key].has_alias_in(tags):
        return owner_in(tags, owner_tag, policy)
    return owner_in(tags, owner_tag, policy) or policy.declared(snapshot.target, tags).tags.get(key, "")


class Owners:
    def __init__(self, snapshot: Snapshot, owner_tag: str, policy: Policy) -> None:
        """It works for the cost center's key too."""
        self._cluster = snapshot.target.name
        self.of_cluster = _owner_of_cluster(snapshot, owner_tag, policy)
        self._by_id: dict[str, str] = {}
        self._by_name: dict[str, dict[str, str]] = {}
        """For each name, by kind."""
        for each in snapshot.value(TAGGABLES):
            own = owner_in(each.tags, owner_tag, policy, chosen_only=bool(each.parent))
            self._add(each.id, each.name, each.kind.name, own or self._by_id.get(each.parent, self.of_cluster))
        for resource in resources_in(snapshot):
            if resource.id not in self._by_id:
                own = owner_in(snapshot.value(OWNERS).get(resource.id, {}), owner_tag, policy)
                self._add(resource.id, resource.label, resource.kind, own or self.of_cluster)
        for asset in snapshot.value(ASSETS):
            own = owner_in(asset.tags, owner_tag, policy, chosen_only=asset.is_own)
            self._add(asset.arn, asset.id, "", own or self.of_cluster)

    def _add(self, id_: str, name: str, kind: str, owner: str) -> None:
        self._by_id[id_] = owner
        self._by_name.setdefault(name, {}).setdefault(kind, owner)

    @property
    def names(self) -> list[str]:
        return sorted(self._by_name)

    def of(self, subject: Subject, likely: str = "group") -> str:
        """A queue and a group often share a name. `likely` says which is meant, where the subject does not."""
        if subject.name == self._cluster and subject.kind in ("", "cluster"):
            return self.of_cluster
        by_kind = self._by_name.get(subject.name, {})
        return by_kind.get(subject.kind or likely, next(iter(by_kind.values()), self.of_cluster))

    def of_id(self, id_: str, name: str) -> str:
        return self._by_id[id_] if id_ in self._by_id else self.of(Subject(name))
