"""A node's place in its PCS cluster."""

from collections.abc import Mapping
from functools import cache

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.ec2 import Instance
from hpc_warden.aws.errors import Unreadable
from hpc_warden.kinds.nodes import Constants, Lineage, Placed, Tracer
from hpc_warden.model import Target
from hpc_warden.model.tags import Taggable
from hpc_warden.platforms.pcs import api
from hpc_warden.platforms.pcs.kinds import CLUSTER_KIND, GROUP_KIND
from hpc_warden.platforms.pcs.names import GROUP_TAG


def place(instance: Instance, target: Target, group_names: Mapping[str, str]) -> Placed:
    group = instance.tags.get(GROUP_TAG, "")
    if group not in group_names:
        return Placed(instance, "", target.id, target.name)
    arn = f"{target.id}/computenodegroup/{group}"
    return Placed(instance, arn, arn, group_names[group])


def trace(aws: Aws, cluster_id: str, constants: Constants) -> Tracer:
    """PCS never renames a cluster or a group, so only their tags have to be read afresh."""
    key = aws.account, aws.region, cluster_id
    if key not in constants:
        if (cluster := api.get_cluster(aws, cluster_id)) is None:
            return lambda _: None
        constants[key] = api.target_of(aws, cluster), {}
    target: Target = constants[key][0]
    group_names: dict[str, str] = constants[key][1]
    tags = api.tags(aws, target.id)
    top = Taggable(CLUSTER_KIND, target.id, target.name, tags)

    @cache
    def parents(group_arn: str, name: str) -> list[Taggable]:
        return [top, Taggable(GROUP_KIND, group_arn, name, api.tags(aws, group_arn), target.id)]

    def lineage(instance: Instance) -> Lineage:
        group = instance.tags.get(GROUP_TAG)
        if group is not None and group not in group_names:
            group_names.update({each.id: each.name for each in api.list_groups(aws, cluster_id)})
            if group not in group_names:
                raise Unreadable(f"node group {group} is not listed yet")
        placed = place(instance, target, group_names)
        return Lineage(target, tags, parents(placed.group, placed.label) if placed.group else [top], placed)

    return lineage
