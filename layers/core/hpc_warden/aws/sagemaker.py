"""What SageMaker's clusters and training plans have in common."""

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.operations import Listing, Tag, tags_of
from hpc_warden.model import Tags

_LIST_TAGS = Listing("sagemaker", "ListTags", "Tags", Tag)


def tags(aws: Aws, arn: str) -> Tags:
    return tags_of(list(aws.pages(_LIST_TAGS, ResourceArn=arn)))
