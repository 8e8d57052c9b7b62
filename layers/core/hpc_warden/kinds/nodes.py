"""Nodes, with their volumes and interfaces. They are read and tagged in bulk."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct

from hpc_warden.aws import ec2
from hpc_warden.aws.calls import Aws
from hpc_warden.model import Target
from hpc_warden.model.facts import NODE_TAGGABLES, NODES
from hpc_warden.model.snapshot import Fact
from hpc_warden.model.tags import Kind, Taggable, TagLimits, Tags
from hpc_warden.reading import Reading
from hpc_warden.tag_limits import METADATA_KEY
from hpc_warden.text import digest


class _OnNode(Kind):
    name, on_node = "ec2", True

    def __init__(self, noun: str, key_pattern: str = "") -> None:
        self.noun, self.limits = noun, TagLimits(keys=key_pattern)


NODE, VOLUME, INTERFACE = _OnNode("node"), _OnNode("volume"), _OnNode("interface")
NODE_WITH_METADATA_TAGS = _OnNode("node", METADATA_KEY.pattern)


class Placed(Struct, frozen=True):
    """An instance in its cluster."""

    instance: ec2.Instance
    group: str
    """The id of its group, if it has one."""
    parent: str
    """The id of what it inherits from."""
    label: str
    """The name that it is reported under."""


class Lineage(Struct, frozen=True):
    """All that tagging one new node takes."""

    target: Target
    cluster_tags: Tags
    parents: list[Taggable]
    placed: Placed


Tracer = Callable[[ec2.Instance], Lineage | None]
"""For the nodes of one cluster. Gives None for one that is not the cluster's, and raises if that cannot be told."""
Constants = dict[tuple[str, ...], Any]
"""Kept from one burst to the next, so only for what can never change, such as the name that goes with an id."""
Trace = Callable[[Aws, str, Constants], Tracer]
"""Takes the value of the platform's tag on the nodes."""

_SHARE_OF_THE_TIME = 0.8

INSTANCES: Fact[tuple[Placed, ...]] = Fact("nodes", (), bulky=True)


def read_nodes(reading: Reading, find: Callable[[Reading], tuple[Placed, ...]], *, with_fee: bool = False) -> None:
    """`with_fee` says that the scheduler charges for each node."""
    with reading.sharing_time(_SHARE_OF_THE_TIME):
        reading.read(INSTANCES, find)
    reading.read(
        NODES, lambda r: tuple(place.instance.node(place.group, with_fee=with_fee) for place in r.use(INSTANCES))
    )
    if reading.policy.tags:
        reading.read(NODE_TAGGABLES, _read_taggables)


def _read_taggables(reading: Reading) -> tuple[Taggable, ...]:
    placed = reading.need(INSTANCES)
    instances = [place.instance for place in placed]
    ids = sorted({id_ for instance in instances if instance.alive for id_ in instance.attachments})

    def in_order() -> list[Tags]:
        tags = ec2.attachment_tags(reading.aws, instances)
        return [tags[id_] for id_ in ids]

    # Kept without their ids, which would be nearly all of the row.
    tags = reading.recall("attachments", list[Tags], in_order, digest(*ids))
    return taggables(placed, dict(zip(ids, tags, strict=True)))


def taggables(placed: Iterable[Placed], attachments: Mapping[str, Tags]) -> tuple[Taggable, ...]:
    tree: dict[str, Taggable] = {}
    for place in placed:
        node = place.instance
        if not node.alive:
            continue
        kind = NODE_WITH_METADATA_TAGS if node.metadata_tags else NODE
        tree[node.id] = Taggable(kind, node.id, place.label, node.tags, place.parent)
        for id_ in node.attachments:
            # A volume attached to several nodes follows the first.
            if id_ not in tree:
                kind = VOLUME if id_.startswith("vol-") else INTERFACE
                tree[id_] = Taggable(kind, id_, place.label, attachments[id_], node.id)
    return tuple(tree.values())
