"""The prices that a process knows, and how it comes by more. A price that cannot be had is only left out."""

import threading
import time
from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct

from hpc_warden.aws import prices
from hpc_warden.aws.access import Access
from hpc_warden.aws.errors import READ_ERRORS
from hpc_warden.model import DAY, WEEK
from hpc_warden.model.spend import Meter, Usage
from hpc_warden.store import decode, encode
from hpc_warden.store.rows import Row, Rows

_PARTITION = "prices"
_AFTER_AN_ERROR_SECONDS = 15 * 60


class Product(Struct, frozen=True):
    """Something that has one price, whichever account has it."""

    region: str
    meter: Meter
    variant: str

    @classmethod
    def of(cls, usage: Usage, region: str) -> "Product":
        return cls(region, usage.meter, prices.priced_as(usage.meter, usage.variant))

    @property
    def key(self) -> str:
        return f"price#{self.region} {self.meter} {self.variant}"


class _Price(Struct, frozen=True):
    monthly_usd: float | None
    at: float


class PriceBook:
    """Asks for each price once a day. The last one stands for a week, if no newer one can be had."""

    def __init__(self, rows: Rows | None = None) -> None:
        """`rows` are where the stack's processes share them."""
        self._rows = rows
        self._known: dict[str, _Price] = {}
        self._failed_at = 0.0
        # A command's threads take turns, so that no two ask for the same price.
        self._turn = threading.RLock()

    def monthly_usd(self, product: Product) -> float | None:
        price = self._known.get(product.key)
        return price.monthly_usd if price else None

    def update(self, access: Access, products: Collection[Product], now: float, deadline: float) -> None:
        """With at most one read and one write of the rows. `deadline` is by `time.monotonic`."""
        if access.partition not in prices.REGIONS or not self._due(products, now):
            return
        with self._turn:
            newest_last = sorted([*self._known.items(), *self._stored().items()], key=lambda pair: pair[1].at)
            self._known = {key: price for key, price in newest_last if now - price.at < WEEK}
            self._store(self._ask(access, self._due(products, now), now, deadline))

    def _due(self, products: Collection[Product], now: float) -> list[Product]:
        """None for a while after an error, when nobody else will have stored a newer price either."""
        if now - self._failed_at <= _AFTER_AN_ERROR_SECONDS:
            return []
        ages = ((each, now - self._known.get(each.key, _Price(None, 0)).at) for each in products)
        return [each for each, age in ages if each.meter != "unpriced" and age >= DAY]

    def _stored(self) -> dict[str, _Price]:
        """All of them, which spares the passes that follow a read of their own."""
        try:
            return {row.key[1]: decode(row, _Price) for row in self._rows.query(_PARTITION)} if self._rows else {}
        except READ_ERRORS:
            return {}

    def _ask(self, access: Access, products: list[Product], now: float, deadline: float) -> dict[str, _Price]:
        aws, found = access.in_region(prices.REGIONS[access.partition]).own, {}
        for each in products:
            if time.monotonic() > deadline:
                break
            try:
                found[each.key] = _Price(prices.monthly_price(aws, each.region, each.meter, each.variant), now)
            except READ_ERRORS:
                self._failed_at = now
                break
        self._known |= found
        return found

    def _store(self, found: dict[str, _Price]) -> None:
        rows = [Row((_PARTITION, key), encode(price), expires=price.at + WEEK) for key, price in found.items()]
        if self._rows and rows:
            with suppress(*READ_ERRORS):
                self._rows.write(rows)
