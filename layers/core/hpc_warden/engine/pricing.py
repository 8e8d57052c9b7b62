"""Puts prices on what a pass has found. A price that cannot be had leaves everything else as it is."""

import math
import time

from msgspec import structs

from hpc_warden.engine.plan import Plan
from hpc_warden.engine.price_book import PriceBook, Product
from hpc_warden.engine.run_rate import paid_for, run_rate
from hpc_warden.engine.warden import Warden
from hpc_warden.model.findings import Finding
from hpc_warden.model.spend import RunRate

# What is left is asked for by the next pass.
_ASKING_SECONDS = 5


def price(warden: Warden, plan: Plan) -> RunRate | None:
    """Prices the plan's findings, and returns its cluster's run rate."""
    if (book := warden.prices) is None:
        return None
    target = plan.snapshot.target
    paid = {} if target.is_account else paid_for(plan.evidence)
    costly = [finding for finding in plan.findings.values() if finding.usage]
    products = [Product.of(usage, finding.region) for finding in costly for usage in finding.usage]
    products += [Product.of(usage, target.region) for _, usage in paid]
    deadline = time.monotonic() + _ASKING_SECONDS if warden.depth.timed else math.inf
    book.update(warden.access, dict.fromkeys(products), plan.evidence.now, deadline)
    for finding in costly:
        plan.findings[finding.id] = structs.replace(finding, monthly_usd=_monthly_usd(finding, book))
    return None if target.is_account else run_rate(plan.snapshot, paid, book)


def _monthly_usd(finding: Finding, book: PriceBook) -> float | None:
    """None unless every part has a price."""
    total = 0.0
    for usage in finding.usage:
        if (each := book.monthly_usd(Product.of(usage, finding.region))) is None:
            return None
        total += each * usage.quantity
    return round(total, 2)
