"""CloudFormation: stacks, who owns a resource, and why a stack failed."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from botocore.exceptions import ClientError

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import Unreadable, code_of
from hpc_warden.aws.operations import Listing, Operation, Pascal, Tag
from hpc_warden.text import quoted

STACK_ID_TAG, STACK_NAME_TAG = "aws:cloudformation:stack-id", "aws:cloudformation:stack-name"
_STACK = "AWS::CloudFormation::Stack"
_STARTS = ("CREATE_IN_PROGRESS", "UPDATE_IN_PROGRESS", "DELETE_IN_PROGRESS", "IMPORT_IN_PROGRESS")
_RELEASED = ("DELETE_COMPLETE", "DELETE_SKIPPED")
_REPAIRS = ("UPDATE_COMPLETE", "IMPORT_COMPLETE")


class _Parameter(Pascal):
    parameter_key: str
    parameter_value: str = ""


class _Output(Pascal):
    output_key: str
    output_value: str = ""


class Stack(Pascal):
    stack_id: str
    stack_name: str
    stack_status: str
    stack_status_reason: str = ""
    parent_id: str = ""
    creation_time: datetime | None = None
    last_updated_time: datetime | None = None
    deletion_time: datetime | None = None
    parameters: tuple[_Parameter, ...] = ()
    outputs: tuple[_Output, ...] = ()
    tags: tuple[Tag, ...] = ()

    @property
    def parameter_values(self) -> dict[str, str]:
        return {each.parameter_key: each.parameter_value for each in self.parameters}

    @property
    def output_values(self) -> dict[str, str]:
        return {each.output_key: each.output_value for each in self.outputs}


class _Resource(Pascal):
    stack_name: str
    resource_status: str
    physical_resource_id: str = ""


class _Resources(Pascal):
    stack_resources: tuple[_Resource, ...]


class Member(Pascal):
    """One resource of a stack."""

    logical_resource_id: str
    resource_type: str
    resource_status: str
    physical_resource_id: str = ""

    @property
    def is_a_stack(self) -> bool:
        return self.resource_type == _STACK


class _Event(Pascal):
    stack_id: str
    timestamp: datetime
    logical_resource_id: str = ""
    physical_resource_id: str = ""
    resource_type: str = ""
    resource_status: str = ""
    resource_status_reason: str = ""

    @property
    def is_a_cause(self) -> bool:
        reason = self.resource_status_reason
        cancelled = reason.rstrip(". ").endswith(("cancelled", "canceled"))
        return self.resource_status.endswith("_FAILED") and bool(reason) and not cancelled


_DESCRIBE_STACKS = Listing("cloudformation", "DescribeStacks", "Stacks", Stack)
_DESCRIBE_RESOURCES = Operation("cloudformation", "DescribeStackResources", _Resources)
_LIST_RESOURCES = Listing("cloudformation", "ListStackResources", "StackResourceSummaries", Member)
_DESCRIBE_EVENTS = Listing("cloudformation", "DescribeStackEvents", "StackEvents", _Event)


def _is_absent(error: ClientError) -> bool:
    return code_of(error) == "ValidationError" and "does not exist" in str(error)


def every(aws: Aws) -> Iterator[Stack]:
    return (stack for stack in aws.pages(_DESCRIBE_STACKS) if stack.stack_status != "DELETE_COMPLETE")


def describe(aws: Aws, stack: str) -> Stack | None:
    try:
        found = next(aws.pages(_DESCRIBE_STACKS, StackName=stack), None)
    except ClientError as error:
        if _is_absent(error):
            return None
        raise
    if found is None:
        raise Unreadable("DescribeStacks neither gave the stack nor said that it is gone")
    return None if found.stack_status == "DELETE_COMPLETE" else found


def resources(aws: Aws, stack: str) -> list[Member]:
    """Those that it has made and still holds."""
    members = aws.pages(_LIST_RESOURCES, StackName=stack)
    return [each for each in members if each.physical_resource_id and each.resource_status not in _RELEASED]


def owner(aws: Aws, arn: str) -> str:
    """The stack that manages a resource. Asked for, since some resources get no aws:cloudformation tags."""
    try:
        resources = aws.call(_DESCRIBE_RESOURCES, PhysicalResourceId=arn).stack_resources
    except ClientError as error:
        if _is_absent(error):
            return ""
        raise
    # The reply is the stack's first 100 resources, which need not include the one that was asked for.
    own = [resource for resource in resources if resource.physical_resource_id == arn] or resources
    return next((resource.stack_name for resource in own if resource.resource_status not in _RELEASED), "")


def owners(aws: Aws, stacks: Iterable[Stack]) -> dict[str, str]:
    """Like `owner`, for everything that these stacks manage."""
    return {each.physical_resource_id: stack.stack_name for stack in stacks for each in resources(aws, stack.stack_id)}


def root_cause(aws: Aws, stack: str, since: datetime | None = None) -> str:
    """The earliest failure of the latest operation that is not a cancellation, followed into nested stacks.

    A nested stack is read back to `since`, its parent's start, because the rollback is its own latest operation.
    If the rollback failed too, why it did follows, since that is what must be corrected first.
    """
    is_outermost = since is None
    earliest: _Event | None = None
    in_rollback: _Event | None = None
    rollback_began: datetime | None = None
    has_seen_a_status = in_failed_rollback = False
    # Events come newest first.
    for event in aws.pages(_DESCRIBE_EVENTS, StackName=stack):
        if since and event.timestamp < since:
            break
        is_about_the_stack = event.physical_resource_id == event.stack_id
        if is_outermost and is_about_the_stack:
            status = event.resource_status
            if not has_seen_a_status:
                _require_a_failure(status)
                has_seen_a_status, in_failed_rollback = True, status.endswith("ROLLBACK_FAILED")
            elif status in _STARTS:
                since = event.timestamp
                break
            elif in_failed_rollback and status.endswith("ROLLBACK_IN_PROGRESS"):
                # Only its latest attempt counts.
                in_failed_rollback, in_rollback, rollback_began = False, earliest, event.timestamp
        if event.is_a_cause:
            earliest = event
    if earliest is None:
        return ""
    cause = _explained(aws, earliest, since)
    if in_rollback and in_rollback is not earliest and in_rollback.physical_resource_id != in_rollback.stack_id:
        return f"{cause}. Then the rollback failed at {_explained(aws, in_rollback, rollback_began)}"
    return cause


def _require_a_failure(latest_status: str) -> None:
    """The stack may have moved on between the read of its status and that of its events."""
    if latest_status in _REPAIRS:
        raise Unreadable("the stack has been repaired since its status was read")
    if latest_status in _STARTS:
        raise Unreadable("the stack has begun another operation")


def _explained(aws: Aws, failure: _Event, since: datetime | None) -> str:
    cause, nested = quoted(failure.resource_status_reason), failure.physical_resource_id
    if failure.resource_type == _STACK and nested and nested != failure.stack_id:
        try:
            cause = root_cause(aws, nested, since) or cause
        except ClientError as error:
            # The rollback deleted it, and CloudFormation forgets a deleted stack after 90 days.
            if not _is_absent(error):
                raise
    return f"{failure.logical_resource_id}: {cause}"
