"""How a person changes a compute environment's image: in place where Batch allows that, and otherwise blue/green."""

from collections.abc import Mapping, Sequence

from hpc_warden.model import Target
from hpc_warden.model.facts import GROUPS, IMAGE_USES, QUEUES
from hpc_warden.model.resources import ImageUse, Queue
from hpc_warden.platforms.batch.api import ENVIRONMENTS, Environment, ImageChoice
from hpc_warden.rules.commands import Chosen, Value, command, for_some, upgrade_command
from hpc_warden.rules.situation import Situation
from hpc_warden.text import counted, listed

_LINKED_ROLE = "/AWSServiceRoleForBatch"
_MOST_QUEUES = 3
CHOSEN_AMI = Chosen("ami")
MOVING_TEMPLATE = "If it names its launch template's $Latest or $Default, it also takes up any new version."


def environment_named(situation: Situation, name: str) -> Environment:
    return next(each for each in situation.peek(ENVIRONMENTS) if each.compute_environment_name == name)


def describe(target: Target, arn: str) -> str:
    return command(target, "aws batch describe-compute-environments", compute_environments=arn)


def update(target: Target, arn: str, **options: Value) -> str:
    return command(target, "aws batch update-compute-environment", compute_environment=arn, **options)


def in_order(environments: Sequence[str | Chosen]) -> list[Value]:
    return [{"order": number, "computeEnvironment": arn} for number, arn in enumerate(environments, 1)]


def attach(target: Target, queue: str, environments: Sequence[str | Chosen]) -> str:
    order = in_order(environments)
    return command(target, "aws batch update-job-queue", job_queue=queue, compute_environment_order=order)


def what_a_change_takes(environment: Environment) -> str:
    """A sentence on what changing any setting of its instances does to its jobs. Empty if it has no instances."""
    if not environment.compute_resources.has_instances:
        return ""
    if why := obstacle(environment):
        return f"Its instances' settings cannot change, because {why}: that takes a new environment."
    return f"A change to its instances' settings {_harm(environment)}."


def to_settings(
    situation: Situation, environment: Environment, goal: str, choose: str, settings: Mapping[str, Value]
) -> str:
    """`choose` sets the shell variables in `settings`. A new environment has no use for them."""
    if obstacle(environment):
        return _blue_green(situation, environment, goal)
    return f"{choose} {_in_place(situation, environment, settings)}"


def see_guide(situation: Situation, environment: Environment, goal: str) -> str:
    """`goal` follows "Move it"."""
    guide = upgrade_command(situation.target, environment.compute_environment_name)
    return f"Move it {goal}: {guide} gives the steps. {what_a_change_takes(environment)}"


def uses_of(situation: Situation, environment: Environment) -> list[ImageUse]:
    return [use for use in situation.peek(IMAGE_USES) if use.resource == environment.compute_environment_name]


def renew(situation: Situation, environment: Environment) -> str:
    """For instances on an AMI that no setting names."""
    if not environment.compute_resources.has_instances:
        return "Batch does not manage its instances: replace them once their jobs have ended."
    return see_guide(situation, environment, "to new instances")


def to_working_ami(situation: Situation, environment: Environment) -> str:
    by_hand, settings = ami_settings(situation, environment, CHOSEN_AMI)
    if not settings:
        return f"{by_hand} {what_a_change_takes(environment)}"
    choose = f"Set {CHOSEN_AMI.set_to('the id of a working AMI')}."
    change = to_settings(situation, environment, "on a working AMI", choose, settings)
    return f"{by_hand} For the other types: {change}" if by_hand else change


def ami_settings(situation: Situation, environment: Environment, image: str | Chosen) -> tuple[str, dict[str, Value]]:
    """What a person must edit to give it that AMI, and what one command can set. Either may be empty."""
    uses, resources, by_hand = uses_of(situation, environment), environment.compute_resources, ""
    if overriding := [use for use in uses if use.overriding and use.image != image]:
        types = listed([each for use in overriding for each in use.needs.instance_types])
        sources = listed([use.source for use in overriding])
        wanted = image if isinstance(image, str) else "a working AMI"
        by_hand = (
            f"For {types}, the AMI of {sources} outranks every other setting. To change it, make a version with "
            f"{wanted}, and name that under launchTemplate.overrides."
        )
        if all(use.overriding or use.image == image for use in uses):
            return by_hand, {}
    overrides = {each.image_id_override for each in resources.ec2_configuration}
    if len(overrides) > 1:
        return f"{by_hand} Change the imageIdOverride of the image type that uses it.".strip(), {}
    # AWS's pages differ on whether imageId or an override wins, so the AMI is changed wherever it is set.
    overridden = [choice(each, each.image_type, image) for each in resources.ec2_configuration]
    settings: dict[str, Value] = {"ec2Configuration": overridden} if any(overrides) else {}
    if resources.image_id or not settings:
        settings["imageId"] = image
    return by_hand, settings


def choice(old: ImageChoice, image_type: str, image: str | Chosen) -> Value:
    """Left out, the Kubernetes version would move to the newest."""
    members = {
        "imageType": image_type,
        "imageIdOverride": image,
        "imageKubernetesVersion": old.image_kubernetes_version,
    }
    return {name: value for name, value in members.items() if value}


def obstacle(environment: Environment) -> str:
    """Why Batch refuses to replace its instances in place."""
    if environment.compute_resources.allocation_strategy == "BEST_FIT":
        return "it uses BEST_FIT"
    own_role = environment.service_role and not environment.service_role.endswith(_LINKED_ROLE)
    return "it has a service role of its own" if own_role else ""


def _harm(environment: Environment) -> str:
    policy = environment.update_policy
    if policy.terminate_jobs_on_update:
        return "replaces its instances and ends their jobs at once, because terminateJobsOnUpdate is set"
    grace = counted(policy.job_execution_timeout_minutes, "minute")
    return f"replaces its instances and ends the jobs still running after {grace}"


def _in_place(situation: Situation, environment: Environment, settings: Mapping[str, Value]) -> str:
    change = update(situation.target, environment.compute_environment_arn, compute_resources=settings)
    steps = [f"When it is idle, run {change}. That {_harm(environment)}."]
    if environment.compute_resources.launch_template:
        steps.append(MOVING_TEMPLATE)
    steps.append("If a stack manages it, make the change there, with ReplaceComputeEnvironment set to false.")
    return " ".join(steps)


def queues_of(situation: Situation, name: str) -> list[Queue]:
    return [queue for queue in situation.peek(QUEUES) if name in queue.groups]


def swap(situation: Situation, queue: Queue, name: str, new: str | Chosen) -> str:
    """Puts the new environment in the named one's place. A queue may list each only once."""
    arns: dict[str, str | Chosen] = {group.name: group.id for group in situation.peek(GROUPS)}
    arns[name] = new
    return attach(situation.target, queue.id, list(dict.fromkeys(arns.get(each, each) for each in queue.groups)))


def _blue_green(situation: Situation, environment: Environment, goal: str) -> str:
    target, name, arn = situation.target, environment.compute_environment_name, environment.compute_environment_arn
    new = Chosen("environment")
    queues = queues_of(situation, name)
    swaps = [swap(situation, queue, name, new) for queue in queues[:_MOST_QUEUES]]
    steps = [
        f"Batch cannot update it in place, because {obstacle(environment)}, so go blue/green.",
        f"Create an environment like it ({describe(target, arn)}), but {goal}.",
    ]
    if swaps:
        steps.append(f"Once that is VALID, set {new.set_to('its ARN')} and run {listed(swaps)}.")
        steps[-1] += for_some(len(swaps), len(queues))
        steps.append("Where the policy declares those queues, put it in this one's place there too.")
    steps.append(
        f"Then run {update(target, arn, state='DISABLED')}. Running jobs go on; delete it when they have ended."
    )
    return " ".join(steps)
