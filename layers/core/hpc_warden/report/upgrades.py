"""The estate by version: the table that `upgrade`, the page and the JSON all show."""

from collections.abc import Collection
from datetime import date
from typing import Any

import msgspec
from msgspec import Struct

from hpc_warden.model import Target
from hpc_warden.model.upgrades import Upgrade
from hpc_warden.report.naming import labels, place_of
from hpc_warden.store.records import Overview

STANDINGS = ("behind", "unknown", "exempt", "current")
"""Most pressing first."""
COLUMNS = ("Cluster", "Version", "Target", "Support ends", "Deadline", "Owner", "Next step")


class Row(Struct, frozen=True):
    target: Target
    label: str
    """Its name, with as much of its place as tells it from its namesakes."""
    owner: str
    upgrade: Upgrade

    @property
    def standing(self) -> str:
        return "exempt" if self.upgrade.exempt else self.upgrade.state

    @property
    def rank(self) -> tuple[int, date, date, Target]:
        upgrade = self.upgrade
        return (
            STANDINGS.index(self.standing),
            upgrade.deadline or date.max,
            upgrade.end_of_life or date.max,
            self.target,
        )

    @property
    def cells(self) -> tuple[str, ...]:
        """One for each of COLUMNS."""
        upgrade = self.upgrade
        dates = (str(day or "") for day in (upgrade.end_of_life, upgrade.deadline))
        return self.label, upgrade.version or "unknown", upgrade.target, *dates, self.owner, upgrade.next_step

    def public(self) -> dict[str, Any]:
        target = self.target
        place = {"account": target.account, "region": target.region, "platform": target.platform}
        return {**place, "cluster": target.name, "owner": self.owner, **msgspec.to_builtins(self.upgrade)}


def rows(clusters: Collection[Overview]) -> list[Row]:
    """Most pressing first."""
    named = labels(place_of(cluster.target) for cluster in clusters)
    found = [Row(each.target, named[place_of(each.target)], each.owner, _upgrade(each)) for each in clusters]
    return sorted(found, key=lambda row: row.rank)


def _upgrade(cluster: Overview) -> Upgrade:
    upgrade = cluster.upgrade or Upgrade(state="unknown", version="")
    if upgrade.state == "unknown" and cluster.unread and not upgrade.next_step:
        return msgspec.structs.replace(upgrade, next_step="Find out why it could not be read")
    return upgrade
