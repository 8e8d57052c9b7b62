"""The settings that bring a compute environment up to date, and what stands in the way of making them."""

from hpc_warden.aws import stacks
from hpc_warden.aws.errors import READ_ERRORS, explain
from hpc_warden.model.instance_types import family, has_nvidia_gpu
from hpc_warden.platforms.batch import updates
from hpc_warden.platforms.batch.api import Environment, ImageChoice
from hpc_warden.platforms.batch.upgrading import ImageLag
from hpc_warden.rules.commands import Value
from hpc_warden.text import listed
from hpc_warden_cli.upgrade import groups
from hpc_warden_cli.upgrade.groups import GuideBuilder
from hpc_warden_cli.upgrade.guide import Request

LATEST = "updateToLatestImageVersion"
NO_TERRAFORM = "Terraform does not manage it. If it does, make the change there."

_NOT_ON_AL2023 = ("a1", "p3", "g3")


def settings(builder: GuideBuilder, request: Request, lag: ImageLag) -> dict[str, Value]:
    """Members of computeResources. What they cannot do is added to the guide's blockers."""
    context, environment = request.context, lag.environment
    if lag.goal in ("latest image", "new instances"):
        return {LATEST: True}
    if lag.goal == "AL2023":
        if unfit := [each for each in environment.compute_resources.instance_types if family(each) in _NOT_ON_AL2023]:
            builder.blockers.append(f"Replace {listed(unfit)} first, which AL2023 does not support.")
        return {"ec2Configuration": _on_al2023(environment), LATEST: True}
    is_approved = lag.goal == "approved AMI"
    by_hand, found = updates.ami_settings(context, environment, lag.target if is_approved else updates.CHOSEN_AMI)
    if by_hand:
        builder.blockers.append(f"{by_hand} {updates.what_a_change_takes(environment)}")
    if is_approved:
        groups.vet(builder, request, lag.resource, lag.target)
    return found


def _on_al2023(environment: Environment) -> list[Value]:
    choices: dict[str, Value] = {}
    for choice in environment.compute_resources.ec2_configuration or _default_choices(environment):
        kind = choice.image_type
        if not choice.image_id_override:
            kind = f"{kind[:3]}_AL2023{'_NVIDIA' if kind.endswith('_NVIDIA') else ''}"
        choices[kind] = updates.choice(choice, kind, choice.image_id_override)
    return list(choices.values())


def _default_choices(environment: Environment) -> list[ImageChoice]:
    kind, types = environment.container_orchestration_type, environment.compute_resources.instance_types
    for_gpus = [ImageChoice(f"{kind}_AL2_NVIDIA")] if any(map(has_nvidia_gpu, types)) else []
    return [ImageChoice(f"{kind}_AL2"), *for_gpus]


def notes(lag: ImageLag) -> list[str]:
    """For the step that makes the change."""
    found = [updates.MOVING_TEMPLATE] if lag.environment.compute_resources.launch_template else []
    if lag.goal == "another AMI":
        choose = updates.CHOSEN_AMI.set_to("the id of a newer AMI")
        found.append(f"Batch ignores {LATEST} where an AMI is named, so set {choose}.")
    return found


def to_confirm(lag: ImageLag) -> list[str]:
    has_user_data = lag.goal == "AL2023" and lag.environment.compute_resources.launch_template
    return ["Its launch template's user data works on AL2023, with dnf and IMDSv2."] if has_user_data else []


def stack_of(builder: GuideBuilder, request: Request, arn: str) -> str:
    """The stack that owns it, and would undo a change made by hand. A failed read is noted in the guide."""
    if request.context.declared.override_stacks:
        return ""
    try:
        return stacks.owner(request.aws, arn)
    except READ_ERRORS as error:
        builder.unread.append(f"whether a stack owns {arn}: {explain(error)}")
        return ""
