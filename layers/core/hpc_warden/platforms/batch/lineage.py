"""Which compute environment an instance belongs to."""

import re
from collections.abc import Sequence
from functools import cache

from hpc_warden.aws import ec2
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import Unreadable
from hpc_warden.kinds.nodes import Constants, Lineage, Placed, Tracer
from hpc_warden.model import Tags
from hpc_warden.platforms.batch import api, hosts
from hpc_warden.platforms.batch.api import Environment
from hpc_warden.platforms.batch.kinds import ENVIRONMENT_KIND
from hpc_warden.platforms.batch.names import SERVICE_TAG


def instances(aws: Aws, environments: Sequence[Environment], joined: hosts.Hosts) -> tuple[Placed, ...]:
    if not environments:
        return ()
    members, named = _members(environments, joined), _by_name(environments)
    found = ec2.instances(aws, "tag-key", [SERVICE_TAG])
    # Under a custom service role the tag may be missing.
    found += ec2.instances(aws, "instance-id", sorted(members.keys() - {instance.id for instance in found}))
    homes = ((each, members.get(each.id) or named.get(environment_in(each.tags))) for each in found)
    return tuple(_place(instance, home) for instance, home in homes if home)


def trace(aws: Aws, _tag_value: str, _constants: Constants) -> Tracer:
    environments, target = api.environments(aws), api.target_in(aws.account, aws.region)
    named = _by_name(environments)

    @cache
    def members() -> dict[str, Environment]:
        return _members(environments, hosts.read(aws, environments))

    def lineage(instance: ec2.Instance) -> Lineage:
        home = named.get(environment_in(instance.tags)) or members().get(instance.id)
        if home is None:
            raise Unreadable("the instance has not joined a compute environment yet")
        return Lineage(target, {}, [ENVIRONMENT_KIND.of(home)], _place(instance, home))

    return lineage


def _members(environments: Sequence[Environment], joined: hosts.Hosts) -> dict[str, Environment]:
    return {id_: each for each in environments for id_ in joined[each.compute_environment_name]}


def environment_in(tags: Tags) -> str:
    """The name or ARN that an instance's tags give, if any."""
    scaling = re.fullmatch(r"(?:AWSBatch-)?(.+)-asg-[-0-9a-f]+", tags.get("aws:autoscaling:groupName", ""))
    return tags.get("aws:batch:compute-environment") or (scaling[1] if scaling else "")


def _by_name(environments: Sequence[Environment]) -> dict[str, Environment]:
    """By name and by ARN, to place an instance that has not joined ECS yet, or never will."""
    return {key: each for each in environments for key in (each.compute_environment_name, each.compute_environment_arn)}


def _place(instance: ec2.Instance, environment: Environment) -> Placed:
    arn = environment.compute_environment_arn
    return Placed(instance, arn, arn, environment.compute_environment_name)
