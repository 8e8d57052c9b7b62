"""A cluster's CloudFormation stack, and the config that it points to."""

from collections.abc import Mapping

from hpc_warden.aws import s3, stacks
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.operations import seconds, tags_of
from hpc_warden.aws.stacks import Stack
from hpc_warden.model import Target
from hpc_warden.model.spend import storage_ids
from hpc_warden.platforms.parallelcluster import config
from hpc_warden.platforms.parallelcluster.names import NAME, VERSION_TAG

# The statuses in which a stack works and nothing is changing it.
SETTLED = ("CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE")
TORN_DOWN = ("ROLLBACK_", "DELETE_", "CREATE_FAILED", "REVIEW_")
_V2_PREFIX = "parallelcluster-"
# Two services' clocks, each read to the second.
_SKEW_SECONDS = 60


def discover(aws: Aws) -> list[Target]:
    return [target for stack in stacks.every(aws) if (target := target_of(aws, stack))]


def find(aws: Aws, stack_id: str) -> list[Target]:
    stack = stacks.describe(aws, stack_id)
    target = target_of(aws, stack) if stack else None
    return [target] if target else []


def target_of(aws: Aws, stack: Stack) -> Target | None:
    """Nested stacks and image builds carry the version tag too."""
    tags, name = tags_of(stack.tags), stack.stack_name
    if stack.parent_id or "parallelcluster:image_id" in tags:
        return None
    if VERSION_TAG not in tags:
        is_version_2 = name.startswith(_V2_PREFIX) and tags.get("Version", "").startswith("2.")
        if not is_version_2:
            return None
        name = name.removeprefix(_V2_PREFIX)
    return Target(aws.account, aws.region, NAME, name, stack.stack_id)


def predates(moment: float | None, stack: Stack) -> bool:
    created_at = seconds(stack.creation_time)
    return bool(created_at and moment and moment < created_at - _SKEW_SECONDS)


def output_ids(stack: Stack, *outputs: str) -> list[str]:
    values = (each.output_value for each in stack.outputs if each.output_key in outputs)
    return [id_ for value in values for id_ in storage_ids(value)]


def config_object(parameters: Mapping[str, str]) -> tuple[str, str, str]:
    """Its bucket, key and version id. The newest version may belong to an update that rolled back."""
    key = f"{parameters['ArtifactS3RootDirectory']}/configs/cluster-config.yaml"
    return parameters["ResourcesS3Bucket"], key, parameters["ConfigVersion"]


def read_config(aws: Aws, stack: Stack) -> config.Config:
    bucket, key, version = config_object(stack.parameter_values)
    return config.parse(aws.call(s3.GET_OBJECT, Bucket=bucket, Key=key, VersionId=version).body)
