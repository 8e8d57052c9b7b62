"""A swap: a copy on the new image takes the old environment's place in each queue."""

from collections.abc import Collection
from typing import Any

from botocore import xform_name
from botocore.model import ListShape, Shape, StructureShape
from botocore.session import get_session

from hpc_warden.aws.errors import READ_ERRORS, explain
from hpc_warden.aws.operations import Listing
from hpc_warden.platforms.batch import updates
from hpc_warden.platforms.batch.api import ENVIRONMENTS, Environment
from hpc_warden.platforms.batch.upgrading import ImageLag
from hpc_warden.rules.commands import command
from hpc_warden.rules.situation import Situation
from hpc_warden_cli.upgrade.batch import change, load
from hpc_warden_cli.upgrade.groups import GuideBuilder
from hpc_warden_cli.upgrade.guide import Request

_DESCRIBE_WHOLE = Listing("batch", "DescribeComputeEnvironments", "computeEnvironments", dict[str, Any])
# A request may hold these, but they tell of the old environment's instances and its access entry on EKS.
_LIVE = ("desiredvCpus", "batchImageStatus", "status")
_SUFFIX = "-upgraded"
_LONGEST_NAME = 128


def add_steps(builder: GuideBuilder, request: Request, lag: ImageLag, behind: Collection[str]) -> None:
    """`behind` names the environments whose image is out of date. A later run finds the copy by its name."""
    context, old = request.context, lag.environment
    name = lag.resource[: _LONGEST_NAME - len(_SUFFIX)] + _SUFFIX
    new = next((each for each in context.need(ENVIRONMENTS) if each.compute_environment_name == name), None)
    if stack := change.stack_of(builder, request, old.compute_environment_arn):
        change.settings(builder, request, lag)
        _through_a_stack(builder, request, lag, stack)
        return
    if new is None:
        _create(builder, request, lag, name)
    else:
        builder.done(f"Create {name}")
        _judge_the_copy(builder, context, new, behind)
    if new is None or new.status in ("CREATING", "UPDATING"):
        builder.wait(f"Wait for {name} to be VALID")
    _swap(builder, request, old, name)
    _retire(builder, request, old, name)


def _through_a_stack(builder: GuideBuilder, request: Request, lag: ImageLag, stack: str) -> None:
    now = load.of(builder, request, lag.environment)
    text = f"Give it the same settings and the new image ({lag.target}), and the old one's place in each queue."
    builder.do(f"Add a new environment to stack {stack}, which owns {lag.resource}", text, "", change.to_confirm(lag))
    builder.wait("Wait for the old one's jobs to end", now.words)
    builder.do(
        f"Remove {lag.resource} in a second update of the stack", "That terminates its instances, and any job on them."
    )


def _create(builder: GuideBuilder, request: Request, lag: ImageLag, name: str) -> None:
    context, arn = request.context, lag.environment.compute_environment_arn
    settings = change.settings(builder, request, lag)
    try:
        described = list(request.aws.pages(_DESCRIBE_WHOLE, computeEnvironments=[arn]))
    except READ_ERRORS as error:
        described = []
        builder.unread.append(f"the settings of {lag.resource}: {explain(error)}")
    run = "".join(_copy(context, each, name, settings) for each in described)
    text = [f"It is a copy of {lag.resource} on the new image, and takes no job yet.", *change.notes(lag)]
    if minimum := lag.environment.compute_resources.minv_cpus:
        text.append(f"Until the old one is deleted, each keeps {minimum:,} vCPUs running, and is paid for.")
    if not updates.queues_of(context, lag.resource):
        text.append(f"No queue uses {lag.resource}: if nothing needs it, delete it instead.")
    builder.do(f"Create {name}", " ".join(text), run, [*change.to_confirm(lag), change.NO_TERRAFORM])


def _copy(situation: Situation, described: dict[str, Any], name: str, settings: dict[str, Any]) -> str:
    model = get_session().get_service_model("batch").operation_model("CreateComputeEnvironment")
    resources = described["computeResources"] | settings
    # Only AWS may write these.
    tags = {key: value for key, value in described.get("tags", {}).items() if not key.startswith("aws:")}
    wanted = {"computeEnvironmentName": name, "state": "ENABLED", "computeResources": resources, "tags": tags}
    options = {xform_name(key): value for key, value in _as_request(model.input_shape, described | wanted).items()}
    return command(situation.target, "aws batch create-compute-environment", **options)


def _as_request(shape: Shape | None, value: Any) -> Any:
    """Without what Batch only reports, and without empty members, which the AWS CLI's shorthand cannot write."""
    if isinstance(shape, StructureShape):
        members = {key: _as_request(member, value[key]) for key, member in shape.members.items() if key in value}
        if members.get("launchTemplateId"):
            # A request may not name a template in both ways.
            members.pop("launchTemplateName", None)
        return {key: member for key, member in members.items() if member not in ("", [], {}) and key not in _LIVE}
    return [_as_request(shape.member, each) for each in value] if isinstance(shape, ListShape) else value


def _judge_the_copy(builder: GuideBuilder, situation: Situation, new: Environment, behind: Collection[str]) -> None:
    name = new.compute_environment_name
    if name in behind:
        builder.blockers.append(f"{name} is behind too. Delete it if it is not needed, or else upgrade it first.")
    if new.status not in ("VALID", "CREATING", "UPDATING") or new.state != "ENABLED":
        look = updates.describe(situation.target, new.compute_environment_arn)
        builder.blockers.append(f"{name} is {new.state} and {new.status}, so it can take no job. See {look}.")


def _swap(builder: GuideBuilder, request: Request, old: Environment, name: str) -> None:
    context, old_name = request.context, old.compute_environment_name
    arn = f"{old.compute_environment_arn.rpartition('/')[0]}/{name}"
    for queue in updates.queues_of(context, name):
        if old_name not in queue.groups:
            builder.done(f"Swap them in queue {queue.name}")
    for queue in updates.queues_of(context, old_name):
        text = f"Running jobs go on, and new ones start on {name}."
        confirm = [f"{name} is the copy that was made for this upgrade."]
        if queue.name in context.declared.queues:
            confirm.append(f"The policy declares {name} for {queue.name}, or an enforcing stack will swap them back.")
        if queue.state == "changing":
            builder.wait(f"Wait for queue {queue.name}, which is {queue.status}")
        if stack := change.stack_of(builder, request, queue.id):
            builder.do(f"Swap them in queue {queue.name}, in stack {stack}, which owns it", text, "", confirm)
        else:
            builder.do(f"Swap them in queue {queue.name}", text, updates.swap(context, queue, old_name, arn), confirm)


def _retire(builder: GuideBuilder, request: Request, old: Environment, new_name: str) -> None:
    target, name, arn = request.context.target, old.compute_environment_name, old.compute_environment_arn
    now = load.of(builder, request, old)
    if old.state == "DISABLED":
        builder.done(f"Disable {name}")
    else:
        builder.do(f"Disable {name}", "Running jobs go on.", updates.update(target, arn, state="DISABLED"))
    if not now.is_idle:
        builder.wait("Wait for its jobs to end", now.words)
    builder.do(
        f"Delete {name}",
        "That terminates its instances, with their disks and any job on them. Until then, the swap can be reversed.",
        command(target, "aws batch delete-compute-environment", compute_environment=arn),
        [*now.confirm, f"Jobs run well on {new_name}."],
    )
