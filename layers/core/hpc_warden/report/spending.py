"""The estate's run rate by cost center and owner, and its waste. Every figure is an estimate at list prices."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct, structs

from hpc_warden.model import Target
from hpc_warden.model.findings import Finding
from hpc_warden.model.spend import Charge, Unpriced
from hpc_warden.report.naming import Spellings, folded
from hpc_warden.store.records import Overview
from hpc_warden.text import counted, dollars, listed

BASIS = "An estimate, at On-Demand list prices, of a month of what is running now."
ALWAYS_LEFT_OUT = (
    "discounts, Savings Plans and tax; nodes' own volumes; Fargate; data transfer; logs, backups and accounting; "
    "and whatever is in no cluster, such as most leftovers and unused reservations"
)


class Share(Struct, frozen=True):
    name: str
    """Empty for what has none."""
    monthly_usd: float
    percent: int

    @property
    def percentage(self) -> str:
        return f"{self.percent}%" if self.percent else "<1%"


class Spending(Struct, frozen=True, kw_only=True):
    monthly_usd: float | None
    """None if nothing has a price."""
    by_cost_center: list[Share]
    by_owner: list[Share]
    tagged_usd: float
    charges: list[tuple[Target, Charge]]
    """All that the sums are made of, each with its cluster. The dearest first."""
    without_price: list[tuple[Target, Unpriced]]
    unread: list[str]
    """The clusters that are left out, or partly."""
    unexamined: list[str]
    waste: list[Finding]
    """The dearest first, and the unpriced last."""

    @classmethod
    def of(cls, clusters: Iterable[Overview], findings: Iterable[Finding]) -> "Spending":
        rates = [(cluster.target, cluster.run_rate) for cluster in clusters]
        read = [(target, rate) for target, rate in rates if rate]
        placed = _each_asset_once([(target, charge) for target, rate in read for charge in rate.charges])
        charges = [charge for _, charge in placed]
        waste = (finding for finding in findings if finding.rule.startswith("spend."))
        return cls(
            monthly_usd=_sum(charges) if charges else None,
            by_cost_center=_shares(charges, lambda charge: charge.cost_center),
            by_owner=_shares(charges, lambda charge: charge.owner),
            tagged_usd=_sum(charge for charge in charges if charge.is_tagged),
            charges=sorted(placed, key=lambda pair: -pair[1].monthly_usd),
            without_price=_each_unpriced_once([(target, each) for target, rate in read for each in rate.unpriced]),
            unread=[target.name for target, rate in rates if rate is None or rate.is_partial],
            unexamined=sorted({what for _, rate in read for what in rate.unexamined}),
            waste=sorted(waste, key=lambda finding: (-(finding.monthly_usd or 0), finding.rank)),
        )

    @property
    def unpriced(self) -> dict[str, int]:
        """How many things have no price, by the reason."""
        counts = Counter[str]()
        for _, each in self.without_price:
            counts[each.why] += each.count
        return dict(sorted(counts.items()))

    @property
    def unowned(self) -> Share:
        return next((share for share in self.by_owner if not share.name), Share("", 0, 0))

    @property
    def tagged_percent(self) -> int:
        """Rounded down, so that 100 means all."""
        # The ratio comes first: 100 * x / x can be just under 100.
        return int(100 * (self.tagged_usd / self.monthly_usd)) if self.monthly_usd else 0

    @property
    def waste_usd(self) -> float | None:
        priced = [finding.monthly_usd for finding in self.waste if finding.monthly_usd is not None]
        return round(sum(priced), 2) if priced else None

    @property
    def has_anything(self) -> bool:
        return bool(self.monthly_usd or self.unpriced or self.waste)

    @property
    def headline(self) -> str:
        if self.monthly_usd is None:
            return "Estimated run rate: not known, since nothing could be priced"
        total, unowned = f"Estimated run rate: {dollars(self.monthly_usd)} a month", self.unowned
        if not unowned.monthly_usd:
            return f"{total}, all of it with an owner"
        return f"{total}, of which {dollars(unowned.monthly_usd)} ({unowned.percentage}) has no owner"

    @property
    def waste_headline(self) -> str:
        unpriced = sum(finding.monthly_usd is None for finding in self.waste)
        if self.waste_usd is None:
            return f"Waste: {counted(unpriced, 'finding')}, unpriced"
        more = f", and {unpriced:,} unpriced" if unpriced else ""
        priced = counted(len(self.waste) - unpriced, "finding")
        return f"Estimated waste: {dollars(self.waste_usd)} a month in {priced}{more}"

    @property
    def caveats(self) -> list[str]:
        unpriced = listed([f"{count:,} ({why})" for why, count in self.unpriced.items()])
        sentences = [
            f"{BASIS} It leaves out {ALWAYS_LEFT_OUT}.",
            f"Unpriced, and so not counted: {unpriced}." if self.unpriced else "",
            f"Not read in full: {listed(self.unread)}." if self.unread else "",
            f"Not examined: {'; '.join(self.unexamined)}." if self.unexamined else "",
        ]
        return list(filter(None, sentences))

    def public(self) -> dict[str, Any]:
        def shares(found: list[Share]) -> list[dict[str, Any]]:
            return [{"name": share.name or None, "monthly_usd": share.monthly_usd} for share in found]

        is_priced = self.monthly_usd is not None
        return {
            "basis": BASIS,
            "left_out": ALWAYS_LEFT_OUT,
            "monthly_usd": self.monthly_usd,
            "unowned_usd": self.unowned.monthly_usd if is_priced else None,
            "tagged_usd": self.tagged_usd if is_priced else None,
            "waste_usd": self.waste_usd,
            "by_cost_center": shares(self.by_cost_center),
            "by_owner": shares(self.by_owner),
            "unpriced": self.unpriced,
            "unread": self.unread,
            "unexamined": self.unexamined,
        }


def paid_by(cluster: Overview, is_owner: Callable[[str], bool]) -> Overview:
    """Without what other owners pay for: their charges, and their resources in the tag coverage."""
    if cluster.taggable is not None:
        counts = [each for each in cluster.tag_counts if is_owner(each.owner)]
        cluster = structs.replace(
            cluster,
            taggable=sum(each.taggable for each in counts),
            tagged=sum(each.tagged for each in counts),
            others_tags=tuple(each for each in cluster.others_tags if is_owner(each.owner)),
            untagged=tuple(each for each in cluster.untagged if is_owner(each.owner)),
        )
    if (rate := cluster.run_rate) is None:
        return cluster
    charges = tuple(charge for charge in rate.charges if is_owner(charge.owner))
    unpriced = tuple(each for each in rate.unpriced if is_owner(each.owner))
    return structs.replace(cluster, run_rate=structs.replace(rate, charges=charges, unpriced=unpriced))


def _each_asset_once(charges: list[tuple[Target, Charge]]) -> list[tuple[Target, Charge]]:
    """One that several clusters use goes with the cluster that it belongs to, if there is one."""
    own_last = sorted(charges, key=lambda pair: pair[1].is_own)
    assets = {charge.asset: (target, charge) for target, charge in own_last if charge.asset}
    return [*((target, charge) for target, charge in charges if not charge.asset), *assets.values()]


def _each_unpriced_once(unpriced: list[tuple[Target, Unpriced]]) -> list[tuple[Target, Unpriced]]:
    """An asset counts once, however many clusters use it."""
    assets = {(each.why, each.asset): (at, structs.replace(each, count=1)) for at, each in unpriced if each.asset}
    return [*((at, each) for at, each in unpriced if not each.asset), *assets.values()]


def _percent(part: float, total: float) -> int:
    """Only the whole is 100."""
    return min(round(100 * part / total), 100 if part == total else 99)


def _sum(charges: Iterable[Charge]) -> float:
    return round(sum(charge.monthly_usd for charge in charges), 2)


def _shares(charges: list[Charge], name_of: Callable[[Charge], str]) -> list[Share]:
    """The largest first. Names that differ only in case are one."""
    by_name: dict[str, list[Charge]] = {}
    for charge in charges:
        by_name.setdefault(folded(name_of(charge)), []).append(charge)
    total, spellings = _sum(charges) or 1, Spellings(map(name_of, charges))
    shares = (Share(spellings.of(name), _sum(alike), _percent(_sum(alike), total)) for name, alike in by_name.items())
    return sorted(shares, key=lambda share: (-share.monthly_usd, share.name))
