"""Looks up what a cluster pays for beside its nodes. A platform only says what its evidence names."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct, structs

from hpc_warden.aws.errors import READ_ERRORS, explain
from hpc_warden.aws.launch_templates import TemplateData
from hpc_warden.kinds.assets import AssetKind, asset_kinds
from hpc_warden.kinds.nodes import INSTANCES
from hpc_warden.model.facts import ASSETS, UNEXAMINED
from hpc_warden.model.snapshot import Fact
from hpc_warden.model.spend import Asset
from hpc_warden.reading import Reading
from hpc_warden.text import digest


class Mention(Struct, frozen=True):
    """Something that the cluster uses, by the id or name that the evidence has."""

    name: str
    kind: AssetKind | None = None
    """None if the evidence does not say. The name must then be an id, whose prefix tells the kind."""
    made: bool = False
    """The cluster's own stack made it."""

    def may_be(self, kind: AssetKind) -> bool:
        return self.kind is kind if self.kind else self.name.startswith(kind.prefixes)


class Unexamined(Struct, frozen=True):
    """Storage that the cluster may use, and that no API shows."""

    what: str


Clue = Mention | Unexamined

SCRIPT_MOUNTS = Unexamined("file systems that an AMI or a script mounts")
KUBERNETES_MOUNTS = Unexamined("storage that Kubernetes mounts")

_CLUES: Fact[tuple[Clue, ...]] = Fact("storage", ())
_FOUND: Fact[dict[str, Asset]] = Fact("storage", {})
"""By the name that each is mentioned under."""


def read(reading: Reading, evidence: Callable[[Reading], Iterable[Clue]]) -> None:
    reading.read(_CLUES, lambda r: (*evidence(r), *_of_nodes(r), *map(Mention, r.declared.storage)))
    reading.read(_FOUND, _look_up)
    reading.read(ASSETS, _assets)
    reading.read(UNEXAMINED, _unexamined)


def of_template(data: TemplateData) -> Iterator[Mention]:
    return map(Mention, filter(None, [*data.storage, data.reservation]))


def _of_nodes(reading: Reading) -> Iterator[Mention]:
    # A brief read leaves out the nodes. That is safe: storage that only they show is never the cluster's own to tag.
    for placed in () if reading.depth.brief else reading.use(INSTANCES):
        if placed.instance.alive:
            yield from map(Mention, filter(None, [*placed.instance.borrowed, placed.instance.reservation]))


def _mentions(reading: Reading) -> list[Mention]:
    return [clue for clue in reading.use(_CLUES) if isinstance(clue, Mention)]


def _look_up(reading: Reading) -> dict[str, Asset]:
    mentions, listed = _mentions(reading), reading.declared.storage
    found: dict[str, Asset] = {}
    failures: dict[str, str] = {}
    for kind in asset_kinds():
        names = {each.name for each in mentions if each.may_be(kind)} - found.keys()
        if kind.is_for_tags_only and not reading.policy.tags:
            names &= set(listed)
        try:
            found |= _recalled(reading, kind, sorted(names)) if names else {}
        except READ_ERRORS as error:
            failures |= dict.fromkeys(sorted(names), explain(error))
    # EFS and FSx ids look alike, so one service may fail on an id that the other has.
    for name, reason in failures.items():
        if name not in found:
            reading.note_gap(reason)
    return found


def _recalled(reading: Reading, kind: AssetKind, names: list[str]) -> dict[str, Asset]:
    return reading.recall(kind.name, dict[str, Asset], lambda: kind.look_up(reading.aws, names), digest(*names))


def _assets(reading: Reading) -> tuple[Asset, ...]:
    made, listed = {each.name for each in _mentions(reading) if each.made}, reading.declared.storage
    instances = (placed.instance for placed in reading.peek(INSTANCES))
    of_nodes = {id_ for instance in instances if instance.alive for id_ in instance.attachments}
    return tuple(
        structs.replace(
            asset,
            is_own=name in made or name in listed,
            made_by_stack=name in made,
            part_of_node=asset.id in of_nodes,
        )
        for name, asset in sorted(reading.use(_FOUND).items())
    )


def _unexamined(reading: Reading) -> tuple[str, ...]:
    unseen = [clue.what for clue in reading.use(_CLUES) if isinstance(clue, Unexamined)]
    found = reading.use(_FOUND)
    why = "is not in this account and region" if reading.complete else "could not be looked up"
    far = [kind for kind in asset_kinds() if kind.may_be_elsewhere]
    absent = {each.name for each in _mentions(reading) if each.name not in found and any(map(each.may_be, far))}
    return tuple(dict.fromkeys([*(f"{name}, which {why}" for name in sorted(absent)), *unseen]))
