"""The load balancers in front of login nodes, which a stack names by their ARNs."""

from collections.abc import Mapping, Sequence

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.operations import Nothing, Operation, Pascal, Tag, chunks, tags_of
from hpc_warden.kinds.assets import AssetKind, Options, V
from hpc_warden.model.spend import Asset, Usage
from hpc_warden.model.tags import TagLimits, Tags, tag_pairs
from hpc_warden.tag_limits import PORTABLE

_MOST_ARNS = 20


class _Description(Pascal):
    resource_arn: str
    tags: tuple[Tag, ...] = ()


class _Descriptions(Pascal):
    tag_descriptions: tuple[_Description, ...] = ()


_DESCRIBE_TAGS = Operation("elbv2", "DescribeTags", _Descriptions)
_ADD_TAGS = Operation("elbv2", "AddTags", Nothing)
_REMOVE_TAGS = Operation("elbv2", "RemoveTags", Nothing)


class LoadBalancer(AssetKind):
    name, noun = "load-balancer", "load balancer"
    limits = TagLimits(values=PORTABLE.pattern)

    def owns(self, id_: str) -> bool:
        return ":loadbalancer/" in id_

    def look_up(self, aws: Aws, names: Sequence[str]) -> dict[str, Asset]:
        return {
            each.resource_arn: Asset(
                id=each.resource_arn.split("/")[-2],
                arn=each.resource_arn,
                noun=self.noun,
                tags=tags_of(each.tags),
                usage=(Usage("load-balancer"),),
            )
            for some in chunks(names, _MOST_ARNS)
            for each in _describe(aws, some)
        }

    def add_tags(self, aws: Aws, id_: str, tags: Tags) -> None:
        aws.call(_ADD_TAGS, ResourceArns=[id_], Tags=tag_pairs(tags))

    def remove_tags(self, aws: Aws, id_: str, keys: Sequence[str]) -> None:
        aws.call(_REMOVE_TAGS, ResourceArns=[id_], TagKeys=keys)

    def command(self, arn: str, tags: Mapping[str, V]) -> tuple[str, Options[V]]:
        return "aws elbv2 add-tags", {"resource_arns": arn, "tags": tag_pairs(tags)}


def _describe(aws: Aws, arns: Sequence[str]) -> list[_Description]:
    """One that is gone fails the whole call. Then each is asked for by itself."""
    if reply := aws.if_exists(_DESCRIBE_TAGS, ResourceArns=list(arns)):
        return list(reply.tag_descriptions)
    return [each for arn in arns for each in _describe(aws, [arn])] if len(arns) > 1 else []


KIND = LoadBalancer()
