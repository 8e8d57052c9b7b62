"""What a terminal calls clusters and their resources."""

from collections.abc import Iterable

from hpc_warden.model.changes import Change
from hpc_warden.model.findings import Finding, Unread
from hpc_warden.model.targets import ACCOUNT
from hpc_warden.report import Report, standings
from hpc_warden.report.naming import Place, labels

Placed = Finding | Change | Unread


def whereabouts(item: Placed) -> str:
    return f"({', '.join(filter(None, (item.platform, item.account, item.region)))})"


def path(item: Finding | Change, cluster: str = "") -> str:
    """`cluster` stands in for the cluster's bare name."""
    cluster = cluster or item.cluster
    if item.resource == "policy" and item.platform == ACCOUNT:
        return item.resource
    return cluster if item.resource == item.cluster else f"{cluster}/{item.resource}"


def count_clusters(items: Iterable[Finding | Change]) -> int:
    return len({standings.place(item) for item in items if item.platform != ACCOUNT})


class Names:
    """Each cluster's name, with as much of its place as tells it from its namesakes."""

    def __init__(self, report: Report) -> None:
        targets = [cluster.target for cluster in report.clusters]
        places = {(target.account, target.region, target.platform, target.name) for target in targets}
        places |= {standings.place(finding) for finding in report.findings}
        self._labels = labels(places)

    def cluster(self, place: Place) -> str:
        return self._labels.get(place, place[-1])

    def resource(self, item: Finding | Change) -> str:
        return path(item, self.cluster(standings.place(item)))

    def resources(self, items: Iterable[Finding | Change]) -> list[str]:
        """Each once."""
        return list(dict.fromkeys(map(self.resource, items)))
