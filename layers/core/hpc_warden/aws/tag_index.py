"""The Resource Groups Tagging API. It is an index, so it may lag, and it leaves out what was never tagged."""

from collections.abc import Sequence

from msgspec import field

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import Unreadable
from hpc_warden.aws.operations import Operation, Pascal, Tag, chunks, tags_of
from hpc_warden.model import Tags


class _Mapping(Pascal):
    arn: str = field(name="ResourceARN")
    tags: tuple[Tag, ...] = ()


class _Resources(Pascal):
    resource_tag_mapping_list: tuple[_Mapping, ...] = ()
    pagination_token: str = ""


_GET_RESOURCES = Operation("resourcegroupstaggingapi", "GetResources", _Resources)


def indexed_tags(aws: Aws, arns: Sequence[str]) -> dict[str, Tags]:
    found: dict[str, Tags] = {arn: {} for arn in arns}
    for some in chunks(arns, 100):
        reply = aws.call(_GET_RESOURCES, ResourceARNList=some)
        # A request by ARN takes no token.
        if reply.pagination_token:
            raise Unreadable("GetResources gave only part of its answer")
        found |= {each.arn: tags_of(each.tags) for each in reply.resource_tag_mapping_list}
    return found
