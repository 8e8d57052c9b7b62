"""PCS's clusters, queues and node groups, as things that carry tags."""

from collections.abc import Sequence
from typing import TypeVar

from hpc_warden.aws.calls import Aws
from hpc_warden.kinds.base import ResourceKind
from hpc_warden.model import short_id
from hpc_warden.model.facts import CLUSTER, GROUPS, QUEUES, TAGS
from hpc_warden.model.resources import Resource
from hpc_warden.model.snapshot import Fact
from hpc_warden.model.tags import Taggable, Tags
from hpc_warden.platforms.pcs import api
from hpc_warden.reading import Reading

R = TypeVar("R", bound=Resource)


def tags_of(reading: Reading, arn: str) -> Tags:
    return reading.recall(f"tags of {short_id(arn)}", Tags, lambda: api.tags(reading.aws, arn))


class _PcsKind(ResourceKind):
    def add_tags(self, aws: Aws, id_: str, tags: Tags) -> None:
        aws.call(api.TAG, resourceArn=id_, tags=tags)

    def remove_tags(self, aws: Aws, id_: str, keys: Sequence[str]) -> None:
        aws.call(api.UNTAG, resourceArn=id_, tagKeys=keys)

    def _taggable(self, resource: Resource, tags: Tags, parent: str = "") -> Taggable:
        # Nothing says that PCS takes tags in any state but ACTIVE.
        busy = "" if resource.state == "ready" else f"it is {resource.status}"
        return Taggable(
            self, resource.id, resource.name, tags, parent, deleting=resource.state == "deleting", busy=busy
        )

    def _children(self, reading: Reading, fact: Fact[tuple[R, ...]]) -> list[Taggable]:
        # It takes a call for each of them.
        resources = reading.use(fact) if reading.policy.tags or reading.depth.owners else ()
        found = [(resource, api.unless_deleted(tags_of, reading, resource.id)) for resource in resources]
        return [self._taggable(resource, tags, reading.target.id) for resource, tags in found if tags is not None]


class _Cluster(_PcsKind):
    name = noun = "cluster"

    def owns(self, id_: str) -> bool:
        return ":pcs:" in id_ and id_.count("/") == 1

    def find(self, reading: Reading) -> list[Taggable]:
        cluster, tags = reading.need(CLUSTER), reading.use(TAGS)
        return [self._taggable(cluster, tags)] if cluster and reading.was_read(TAGS) else []


class _Queue(_PcsKind):
    name = noun = "queue"

    def owns(self, id_: str) -> bool:
        return ":pcs:" in id_ and "/queue/" in id_

    def find(self, reading: Reading) -> list[Taggable]:
        return self._children(reading, QUEUES)


class _NodeGroup(_PcsKind):
    name, noun = "group", "node group"

    def owns(self, id_: str) -> bool:
        return ":pcs:" in id_ and "/computenodegroup/" in id_

    def find(self, reading: Reading) -> list[Taggable]:
        return self._children(reading, GROUPS)


CLUSTER_KIND, GROUP_KIND = _Cluster(), _NodeGroup()
KINDS = (CLUSTER_KIND, _Queue(), GROUP_KIND)
