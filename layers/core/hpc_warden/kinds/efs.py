"""EFS file systems."""

from collections.abc import Mapping, Sequence

from hpc_warden.aws import storage
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.operations import Nothing, Operation
from hpc_warden.kinds.assets import AssetKind, Options, V
from hpc_warden.model import short_id
from hpc_warden.model.spend import Asset
from hpc_warden.model.tags import TagLimits, Tags, tag_pairs
from hpc_warden.tag_limits import PORTABLE

_TAG = Operation("efs", "TagResource", Nothing)
_UNTAG = Operation("efs", "UntagResource", Nothing)


class Efs(AssetKind):
    name, noun = "efs", "EFS file system"
    limits = TagLimits(values=PORTABLE.pattern)
    prefixes, may_be_elsewhere = ("fs-",), True

    def owns(self, id_: str) -> bool:
        return ":elasticfilesystem:" in id_

    def look_up(self, aws: Aws, names: Sequence[str]) -> dict[str, Asset]:
        return {each.id: each for each in storage.efs_file_systems(aws) if each.id in names}

    def add_tags(self, aws: Aws, id_: str, tags: Tags) -> None:
        aws.call(_TAG, ResourceId=short_id(id_), Tags=tag_pairs(tags))

    def remove_tags(self, aws: Aws, id_: str, keys: Sequence[str]) -> None:
        aws.call(_UNTAG, ResourceId=short_id(id_), TagKeys=keys)

    def command(self, arn: str, tags: Mapping[str, V]) -> tuple[str, Options[V]]:
        return "aws efs tag-resource", {"resource_id": short_id(arn), "tags": tag_pairs(tags)}


KIND = Efs()
