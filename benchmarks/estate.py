"""The clusters that are measured, and the check that their nodes were really tagged."""

from collections.abc import Iterable, Sequence

from hpc_warden.model import MARKER
from hpc_warden_standin import Node, Site
from hpc_warden_standin.builders.parallelcluster import ParallelCluster
from hpc_warden_standin.builders.pcs import PcsCluster, PcsGroup

BURST = 2048
TAGS = {"Owner": "lab", "CostCenter": "12345", "Project": "climate"}
EVERYTHING = ("id", "volume", "interface")


def parallelcluster(site: Site, name: str) -> ParallelCluster:
    """Its stack has the tags, and its nodes start without them."""
    cluster = site.parallelcluster(name)
    cluster.stack.tags.update(TAGS)
    return cluster


def pcs(site: Site, name: str, size: int, nodes: int) -> tuple[PcsCluster, list[PcsGroup], list[Node]]:
    """With `size` groups, as many queues, and `nodes` in each group. Only the cluster has the tags."""
    cluster = site.pcs(name, tags=dict(TAGS))
    groups = [cluster.group(f"group{n}", maximum=2 * nodes) for n in range(size)]
    for n, group in enumerate(groups):
        cluster.queue(f"queue{n}", [group])
    return cluster, groups, [node for group in groups for node in group.launch(nodes, age=3600)]


def require_tagged(site: Site, nodes: Iterable[Node], parts: Sequence[str] = EVERYTHING) -> None:
    for id_ in (getattr(node, part) for node in nodes for part in parts):
        if not site.tags(id_).items() >= TAGS.items():
            raise RuntimeError(f"The work was not done: {id_} has {site.tags(id_)}.")


def tag(site: Site, nodes: Iterable[Node]) -> None:
    for id_ in (getattr(node, part) for node in nodes for part in EVERYTHING):
        site.services.ec2.tags[id_].update(TAGS)


def untag(site: Site, nodes: Iterable[Node]) -> None:
    for id_ in (getattr(node, part) for node in nodes for part in EVERYTHING):
        for key in (*TAGS, MARKER):
            site.services.ec2.tags[id_].pop(key, None)
