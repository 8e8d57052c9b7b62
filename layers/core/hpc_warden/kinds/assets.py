"""What a kind of asset must supply. An asset is paid for beside the nodes, and is not always one cluster's."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TypeVar

from hpc_warden.aws import ec2
from hpc_warden.aws.calls import Aws
from hpc_warden.kinds.base import ResourceKind, shared_kinds
from hpc_warden.model import short_id
from hpc_warden.model.spend import Asset
from hpc_warden.model.tags import Taggable, Tags, tag_pairs
from hpc_warden.reading import Reading

V = TypeVar("V")
Options = Mapping[str, str | Mapping[str, V] | Sequence[Mapping[str, str | V]]]


class AssetKind(ResourceKind):
    """The journal knows its resources by their ARNs."""

    prefixes: tuple[str, ...] = ()
    """How the ids start that may be its own."""
    is_for_tags_only = False
    """It adds nothing to the run rate, so is only looked up under a tag policy."""
    may_be_elsewhere = False
    """One that is not found may be in use all the same, from another account or region."""

    @abstractmethod
    def look_up(self, aws: Aws, names: Sequence[str]) -> dict[str, Asset]:
        """By name. It leaves out those that are gone, and adds any that they are billed under."""

    @abstractmethod
    def command(self, arn: str, tags: Mapping[str, V]) -> tuple[str, Options[V]]:
        """The start and the options of the command that sets the tags."""

    def find(self, reading: Reading) -> list[Taggable]:
        """Assets are a fact of their own, so that a denied read of one does not stop the tagging of nodes."""
        return []


class Ec2AssetKind(AssetKind):
    resource_type: str
    """As in its ARNs."""

    def owns(self, id_: str) -> bool:
        return ":ec2:" in id_ and f":{self.resource_type}/" in id_

    def add_tags(self, aws: Aws, id_: str, tags: Tags) -> None:
        aws.call(ec2.CREATE_TAGS, Resources=[short_id(id_)], Tags=tag_pairs(tags))

    def remove_tags(self, aws: Aws, id_: str, keys: Sequence[str]) -> None:
        aws.call(ec2.DELETE_TAGS, Resources=[short_id(id_)], Tags=[{"Key": key} for key in keys])

    def command(self, arn: str, tags: Mapping[str, V]) -> tuple[str, Options[V]]:
        return "aws ec2 create-tags", {"resources": short_id(arn), "tags": tag_pairs(tags)}


def asset_kinds() -> list[AssetKind]:
    return [kind for kind in shared_kinds() if isinstance(kind, AssetKind)]


def kind_of(asset: Asset) -> AssetKind:
    return next(kind for kind in asset_kinds() if kind.owns(asset.arn))
