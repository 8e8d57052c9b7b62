"""A node's place in its ParallelCluster."""

from functools import cache

from botocore.exceptions import ClientError
from msgspec import structs

from hpc_warden.aws import stacks
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.ec2 import Instance
from hpc_warden.aws.errors import Unreadable, code_of, explain
from hpc_warden.aws.operations import tags_of
from hpc_warden.aws.stacks import STACK_ID_TAG, STACK_NAME_TAG, Stack
from hpc_warden.kinds.nodes import Constants, Lineage, Placed, Tracer
from hpc_warden.model import Tags, Target
from hpc_warden.model.tags import Kind, Taggable
from hpc_warden.platforms.parallelcluster.config import Config
from hpc_warden.platforms.parallelcluster.names import NODE_TYPE_TAG
from hpc_warden.platforms.parallelcluster.stack import config_object, output_ids, predates, read_config, target_of


class _Declared(Kind):
    """Its tags change only by a stack update, which can replace running instances, so we never write them."""

    def __init__(self, name: str, noun: str) -> None:
        self.name, self.noun = name, noun


_CLUSTER, _QUEUE = _Declared("cluster", "cluster"), _Declared("queue", "queue")
_COMPUTE_RESOURCE = _Declared("group", "compute resource")


def declared_tags(target: Target, tags: Tags, config: Config) -> list[Taggable]:
    tree = [Taggable(_CLUSTER, target.id, target.name, tags, writable=False)]
    for queue in config.queues:
        tree.append(Taggable(_QUEUE, queue.id, queue.name, config.tags[queue.id], target.id, writable=False))
    for group in config.groups:
        tree.append(
            Taggable(_COMPUTE_RESOURCE, group.id, group.label, config.tags[group.id], group.home, writable=False)
        )
    return tree


def group_of(tags: Tags) -> str:
    if tags.get(NODE_TYPE_TAG) in ("HeadNode", "LoginNode"):
        return ""
    return f"{tags.get('parallelcluster:queue-name', '')}/{tags.get('parallelcluster:compute-resource-name', '')}"


def place(instance: Instance, target: Target, stack: Stack, config: Config) -> Placed:
    group = group_of(instance.tags)
    # 3.0 tags a node with its queue alone.
    parent = next((id_ for id_ in (group, group.partition("/")[0]) if id_ in config.tags), None)
    return Placed(_without_shared_volumes(instance, stack), group, parent or target.id, parent or target.name)


def _without_shared_volumes(instance: Instance, stack: Stack) -> Instance:
    """The head node holds them, but they are the whole cluster's, or not the cluster's at all."""
    shared = [id_ for id_ in output_ids(stack, "EBSIds", "RAIDIds") if id_ in instance.attachments]
    if not shared:
        return instance
    own = tuple(id_ for id_ in instance.attachments if id_ not in shared)
    return structs.replace(instance, attachments=own, borrowed=(*instance.borrowed, *shared))


def is_of_an_earlier_cluster(instance: Instance, stack: Stack) -> bool:
    """Nodes carry only their cluster's name, and may outlive it. Only a head node names the stack that made it."""
    if instance.tags.get(STACK_NAME_TAG) == stack.stack_name and STACK_ID_TAG in instance.tags:
        return instance.tags[STACK_ID_TAG] != stack.stack_id
    return predates(instance.launched_at, stack)


def trace(aws: Aws, name: str, constants: Constants) -> Tracer:
    stack = stacks.describe(aws, name)
    if stack is None or (target := target_of(aws, stack)) is None:
        return lambda _: None
    tags = tags_of(stack.tags)

    @cache
    def declared(*, is_compute: bool) -> tuple[Config, list[Taggable]]:
        config = _config(aws, stack, constants) if is_compute else Config()
        return config, declared_tags(target, tags, config)

    def lineage(instance: Instance) -> Lineage | None:
        if is_of_an_earlier_cluster(instance, stack):
            return None
        config, parents = declared(is_compute=bool(group_of(instance.tags)))
        return Lineage(target, tags, parents, place(instance, target, stack, config))

    return lineage


def _config(aws: Aws, stack: Stack, constants: Constants) -> Config:
    bucket, key, version = config_object(stack.parameter_values)
    # S3 never changes a version of an object, except the one that it keeps while versioning is off.
    if version == "null" or (bucket, key, version) not in constants:
        try:
            constants[bucket, key, version] = read_config(aws, stack)
        except ClientError as error:
            # No retry will help, and the cluster's pass reports it.
            if code_of(error) == "AccessDenied" or code_of(error).startswith("NoSuch"):
                raise Unreadable(explain(error)) from error
            raise
    config: Config = constants[bucket, key, version]
    return config
