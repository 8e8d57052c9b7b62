"""FSx file systems, their volumes, and file caches."""

from collections.abc import Mapping, Sequence

from hpc_warden.aws import storage
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.operations import Nothing, Operation
from hpc_warden.kinds.assets import AssetKind, Options, V
from hpc_warden.model.spend import Asset
from hpc_warden.model.tags import TagLimits, Tags, tag_pairs
from hpc_warden.tag_limits import PORTABLE

_TAG = Operation("fsx", "TagResource", Nothing)
_UNTAG = Operation("fsx", "UntagResource", Nothing)


class Fsx(AssetKind):
    name, noun = "fsx", "FSx storage"
    limits = TagLimits(values=PORTABLE.pattern)
    prefixes, may_be_elsewhere = ("fs-", "fsvol-", "fc-"), True

    def owns(self, id_: str) -> bool:
        return ":fsx:" in id_

    def look_up(self, aws: Aws, names: Sequence[str]) -> dict[str, Asset]:
        found, systems = [], {name for name in names if name.startswith("fs-")}
        if volumes := {name for name in names if name.startswith("fsvol-")}:
            for volume, system in storage.fsx_volumes(aws, volumes):
                found.append(volume)
                systems.add(system)
        if caches := {name for name in names if name.startswith("fc-")}:
            found += storage.file_caches(aws, caches)
        if systems:
            found += (each for each in storage.fsx_file_systems(aws) if each.id in systems)
        return {each.id: each for each in found}

    def add_tags(self, aws: Aws, id_: str, tags: Tags) -> None:
        aws.call(_TAG, ResourceARN=id_, Tags=tag_pairs(tags))

    def remove_tags(self, aws: Aws, id_: str, keys: Sequence[str]) -> None:
        aws.call(_UNTAG, ResourceARN=id_, TagKeys=keys)

    def command(self, arn: str, tags: Mapping[str, V]) -> tuple[str, Options[V]]:
        return "aws fsx tag-resource", {"resource_arn": arn, "tags": tag_pairs(tags)}


KIND = Fsx()
