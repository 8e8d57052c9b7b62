"""A HyperPod cluster, as a thing that carries tags."""

from collections.abc import Sequence

from hpc_warden.aws.calls import Aws
from hpc_warden.kinds.base import ResourceKind
from hpc_warden.model.facts import CLUSTER, TAGS
from hpc_warden.model.tags import Taggable, Tags, tag_pairs
from hpc_warden.platforms.hyperpod import api
from hpc_warden.reading import Reading


class _Cluster(ResourceKind):
    name = noun = "cluster"

    def owns(self, id_: str) -> bool:
        return ":sagemaker:" in id_

    def find(self, reading: Reading) -> list[Taggable]:
        if (cluster := reading.need(CLUSTER)) is None:
            return []
        return [Taggable(self, cluster.id, cluster.name, reading.need(TAGS), deleting=cluster.state == "deleting")]

    def add_tags(self, aws: Aws, id_: str, tags: Tags) -> None:
        aws.call(api.ADD_TAGS, ResourceArn=id_, Tags=tag_pairs(tags))

    def remove_tags(self, aws: Aws, id_: str, keys: Sequence[str]) -> None:
        aws.call(api.DELETE_TAGS, ResourceArn=id_, TagKeys=keys)


KINDS = (_Cluster(),)
