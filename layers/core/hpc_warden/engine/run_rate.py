"""What a cluster costs a month as it now stands, and whose that is."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache

from msgspec import Struct, structs

from hpc_warden.engine.price_book import PriceBook, Product
from hpc_warden.model import MARKER, Tags, facts
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.model.spend import Charge, RunRate, Unpriced, Usage
from hpc_warden.model.verdicts import Subject
from hpc_warden.policy import Policy
from hpc_warden.rules.inheritance import value_of
from hpc_warden.rules.owners import COST_CENTER, Owners, is_cost_center, is_ownership_key, owner_in
from hpc_warden.rules.situation import Evidence


class _Payer(Struct, frozen=True):
    owner: str
    cost_center: str
    is_tagged: bool
    asset: str = ""
    is_own: bool = True


Paid = Mapping[tuple[_Payer, Usage], int]
"""How many of each thing each payer has."""


def run_rate(snapshot: Snapshot, paid: Paid, book: PriceBook) -> RunRate:
    totals: dict[_Payer, float] = {}
    unpriced: Counter[tuple[str, str, str]] = Counter()
    for (payer, usage), count in paid.items():
        if (price := book.monthly_usd(Product.of(usage, snapshot.target.region))) is not None:
            totals[payer] = totals.get(payer, 0) + price * usage.quantity * count
        else:
            why = usage.variant if usage.meter == "unpriced" else "no clear price"
            unpriced[why, payer.owner, payer.asset] += count
    return RunRate(
        charges=tuple(
            Charge(p.owner, p.cost_center, round(usd, 2), p.is_tagged, p.asset, p.is_own) for p, usd in totals.items()
        ),
        unpriced=tuple(Unpriced(*which, count) for which, count in sorted(unpriced.items())),
        is_partial=snapshot.lacks(facts.TAGS, facts.GROUPS, facts.NODES, facts.ASSETS),
        unexamined=snapshot.value(facts.UNEXAMINED),
    )


def paid_for(evidence: Evidence) -> Paid:
    return Counter(_each_paid_for(evidence))


def _each_paid_for(evidence: Evidence) -> Iterator[tuple[_Payer, Usage]]:
    """Each thing is its nearest owner's, whether or not it carries the tags yet. What is shared has only its own."""
    snapshot, policy = evidence.snapshot, evidence.policy
    cluster_tags = snapshot.value(facts.TAGS)
    key = _cost_center_key(policy)
    owners, cost_centers = evidence.owners, Owners(snapshot, key, policy)
    required = policy.required_tags
    owner_tag = policy.notifications.owner_tag

    @cache
    def matters(name: str) -> bool:
        return name == MARKER or policy.key_spelt(name) in required or is_ownership_key(name, policy)

    @lru_cache(maxsize=1024)
    def payer(pairs: tuple[tuple[str, str], ...], owner: str, cost_center: str) -> _Payer:
        tags = dict(pairs)
        values = ((value_of(tags, name, rule), rule) for name, rule in required.items())
        is_tagged = all(value is not None and rule.accepts(value) for value, rule in values)
        cost_center = owner_in(tags, key, policy) or cost_center
        return _Payer(owner_in(tags, owner_tag, policy) or owner, cost_center.strip(), is_tagged)

    def paying(tags: Tags, owner: str = "", cost_center: str = "") -> _Payer:
        return payer(tuple(pair for pair in tags.items() if matters(pair[0])), owner, cost_center)

    of_cluster = owners.of_cluster, cost_centers.of_cluster
    yield from ((paying(cluster_tags, *of_cluster), usage) for usage in snapshot.value(facts.FEES))
    subjects = {group.id: Subject(group.label, group.kind) for group in snapshot.value(facts.GROUPS)}
    of_group = {id_: (owners.of(subject), cost_centers.of(subject)) for id_, subject in subjects.items()}
    for node in snapshot.value(facts.NODES):
        if node.running:
            who = paying(cluster_tags if node.tags is None else node.tags, *of_group.get(node.group, of_cluster))
            yield from ((who, usage) for usage in node.usage)
    for asset in snapshot.value(facts.ASSETS):
        who = paying(asset.tags, *of_cluster) if asset.is_own else paying(asset.tags)
        who = structs.replace(who, asset=asset.id, is_own=asset.is_own)
        yield from ((who, usage) for usage in asset.usage)


def _cost_center_key(policy: Policy) -> str:
    """However the policy spells it."""
    spellings = (*policy.tags, *(alias for rule in policy.tags.values() for alias in rule.aliases))
    return policy.key_spelt(next(filter(is_cost_center, spellings), COST_CENTER))
