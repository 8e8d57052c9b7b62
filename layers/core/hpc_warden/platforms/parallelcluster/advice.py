"""Remedies on ParallelCluster."""

from collections.abc import Sequence

from packaging.version import Version

from hpc_warden import releases
from hpc_warden.kinds.assets import AssetKind
from hpc_warden.model import Tags
from hpc_warden.model.dependencies import Dependency
from hpc_warden.model.facts import IMAGE_USES, QUEUES
from hpc_warden.model.resources import Resource
from hpc_warden.model.tags import Taggable
from hpc_warden.platforms.parallelcluster import commands
from hpc_warden.platforms.parallelcluster.commands import change_config, pcluster_command, stack_command
from hpc_warden.platforms.parallelcluster.facts import CONFIG
from hpc_warden.platforms.parallelcluster.names import LOGIN_POOL
from hpc_warden.rules.commands import Chosen, argument, upgrade_command
from hpc_warden.rules.profile import Advice
from hpc_warden.rules.situation import Situation
from hpc_warden.text import listed

_TAGS_CAN_CHANGE = Version("3.15")
_NEVER_WORKED = ("CREATE_FAILED", "ROLLBACK_")
_REPLACES_NODES = (
    "Unless the fleet is stopped, that needs Scheduling/SlurmSettings/QueueUpdateStrategy: DRAIN replaces nodes when "
    "their jobs have ended, and TERMINATE ends the jobs."
)
_NEEDS_A_STOP = "The fleet must be stopped first, which terminates every compute node and its jobs."
_STOPS_THE_POOL = "That takes an earlier update to Count: 0, which terminates its nodes and ends their sessions."
_TIED_TO_ITS_SUBNET = (
    "ParallelCluster refuses to change a queue's subnets while it manages a Lustre file system, and a forced update "
    "destroys that. First set its DeletionPolicy to Retain in an update of its own, and convert it to external "
    "storage; or build a new cluster."
)
MOVING_OUT = f"Deleting the old cluster {commands.DELETION_DESTROYS}."


def move_to_a_new_cluster(situation: Situation) -> str:
    return (
        f"There is no upgrade in place: {upgrade_command(situation.target)} writes the steps to a new cluster. "
        f"{MOVING_OUT}"
    )


def _way_round_a_lost_part(dependency: Dependency) -> str:
    """ParallelCluster made it, and an update does not make it again."""
    name = dependency.resource
    if dependency.kind == "launch template":
        return f"rename {name}, so that it gets a new launch template"
    owner = name if name.startswith(LOGIN_POOL) else f"queue {name.partition('/')[0]}"
    if dependency.kind == "instance profile":
        return f"set Iam/InstanceProfile of {owner} to a profile of your own, in place of its other Iam settings"
    return f"set Networking/SecurityGroups of {owner} to groups that admit all traffic with the cluster's other nodes"


def _effect_of_replacing(dependency: Dependency) -> str:
    """By the setting's update policy in `pcluster`."""
    if dependency.resource.startswith(LOGIN_POOL):
        is_renamed = dependency.kind == "launch template"
        return f"{_STOPS_THE_POOL} For a rename, the same goes for every other pool." if is_renamed else _STOPS_THE_POOL
    match dependency.kind:
        case "secret":
            return f"{_NEEDS_A_STOP} Login pools may have to be at Count: 0 too, which ends their sessions."
        case "instance profile" | "launch template":
            return _NEEDS_A_STOP
        case "security group" | "role":
            return "Running jobs go on."
        case _:
            return _REPLACES_NODES


def _tried_to_replace_the_head_node(resource: Resource) -> bool:
    """CloudFormation starts the new instance first, and the old one still has the network interface."""
    is_update = resource.status.startswith("UPDATE")
    return is_update and resource.cause.startswith("HeadNode: ") and "InvalidNetworkInterface.InUse" in resource.cause


class ParallelClusterAdvice(Advice):
    launcher = "the head node's role (for login nodes, that of Auto Scaling)"

    def failed(self, situation: Situation, resource: Resource) -> str:
        target, status = situation.target, resource.status
        steps = [f"Correct the cause. {self.look_at(situation, resource)}"]
        if not commands.is_version_2(situation):
            steps.append(f"{pcluster_command(target, 'list-cluster-log-streams')} leads to the head node's logs.")
        if resource.cause.startswith("HeadNodeWaitCondition"):
            steps.append("The head node did not finish its setup, and its chef-client or cfn-init log says why.")
        if status.endswith("_IN_PROGRESS"):
            steps.append("Let the rollback end.")
        if status == "UPDATE_ROLLBACK_FAILED":
            steps.append(
                f"Once what failed the rollback is corrected, run {stack_command(target, 'continue-update-rollback')}. "
                "If it cannot be, add --resources-to-skip and that resource's logical id, which leaves it out of step "
                "with the stack. For one in a nested stack, put that stack's name and a dot before the id."
            )
        elif status == "DELETE_FAILED":
            steps.append(commands.delete_cluster(situation))
        elif status.startswith(_NEVER_WORKED):
            steps.append(f"It must be deleted before it can be created again. {commands.delete_cluster(situation)}")
        elif not _tried_to_replace_the_head_node(resource):
            steps.append("Then make the change again.")
        if _tried_to_replace_the_head_node(resource):
            steps.append(
                "The update tried to replace the head node, which would lose its disk. Do not repeat it, or free the "
                "interface: put the config's HeadNode and Image settings back as they were. Only a new cluster can "
                "change them."
            )
        return " ".join(steps)

    def look_at(self, situation: Situation, resource: Resource) -> str:
        return f"See {stack_command(situation.target, 'describe-stack-events')}."

    def set_queue_groups(self, situation: Situation, queue: str, groups: Sequence[str], *, exists: bool) -> str:
        resources = listed(groups, len(groups)) if groups else "compute resources that the policy's globs match"
        if not exists:
            edit = f"add queue {queue} to Scheduling/SlurmQueues, with {resources}"
            return change_config(situation, edit, "Running jobs go on.")
        effect = (
            "Adding is safe. Removing a compute resource needs a stopped fleet or QueueUpdateStrategy: TERMINATE, and "
            "terminates its nodes and their jobs; stopping the fleet terminates every compute node and its jobs."
        )
        return change_config(situation, f"give queue {queue} just {resources}, under Scheduling/SlurmQueues", effect)

    def change_image(self, situation: Situation, resource: str, image: str | None) -> str:
        ami = image or f"a working AMI for ParallelCluster {commands.version_of(situation)}"
        if any(queue.name == resource for queue in situation.peek(QUEUES)):
            edit = change_config(situation, f"set Image/CustomAmi of queue {resource} to {ami}", _REPLACES_NODES)
            sources = [use.source for use in situation.peek(IMAGE_USES) if use.resource == resource and use.overriding]
            if not sources:
                return edit
            return (
                f"The ImageId of {listed(sources)} outranks the config's. Take it out of the template that the compute "
                f"resource's LaunchTemplateOverrides name, or delete that version if it was made by hand. {edit}"
            )
        if resource.startswith(LOGIN_POOL):
            return change_config(situation, f"set Image/CustomAmi of {resource} to {ami}", _STOPS_THE_POOL)
        fixed = "The cluster's and the head node's AMI cannot change, and a forced update can replace the head node."
        if any(use.resource == resource and use.launches for use in situation.peek(IMAGE_USES)):
            edit = f"set Image/CustomAmi to {ami} in each queue that has none"
            return f"{fixed} {change_config(situation, edit, _REPLACES_NODES)} Only a new cluster changes the rest."
        return f"{fixed} Build a new cluster on {ami}. {MOVING_OUT}"

    def replace_dependency(self, situation: Situation, dependency: Dependency) -> str:
        if dependency.harm == "storage":
            return "Nothing that the key encrypted can be read without it. Restore that storage from a backup."
        edit = f"in {dependency.setting}, put another in place of {dependency.label}"
        if not dependency.setting:
            edit = _way_round_a_lost_part(dependency)
        is_of_a_queue = not dependency.resource.startswith(LOGIN_POOL)
        if dependency.kind == "subnet" and is_of_a_queue and situation.peek(CONFIG).storage.makes_lustre:
            return _TIED_TO_ITS_SUBNET
        again = f"Create a {dependency.kind} of the same name, which ends no job. Or replace it. "
        first = again if dependency.kind in ("key pair", "placement group") else ""
        return first + change_config(situation, edit, _effect_of_replacing(dependency))

    def renew_nodes(self, situation: Situation, resource: str) -> str:
        nodes = Chosen("nodes")
        return (
            f"Dynamic nodes end once idle. For the others, as root on the head node, set "
            f"{nodes.set_to('their Slurm names')} and run `scontrol update NodeName={argument(nodes)} "
            "State=POWER_DOWN_ASAP`, which replaces each when its jobs have ended."
        )

    def set_tags(self, situation: Situation, resources: Sequence[Taggable], tags: Tags) -> str:
        resource = resources[0]
        if resource.writable or isinstance(resource.kind, AssetKind):
            return super().set_tags(situation, resources, tags)
        wanted = listed([f"{key} to {value!r}" if value else key for key, value in tags.items()], len(tags))
        if resource.parent:
            edit = f"set {wanted} under the Tags of {resource.kind.noun} {resource.name}"
            return change_config(situation, edit, _REPLACES_NODES)
        never = "Never update the stack directly: that can replace running instances."
        version = releases.parse(commands.version_of(situation))
        if version is None or version < _TAGS_CAN_CHANGE:
            return (
                f"The tags of {resource.name} cannot change, as its release is older than {_TAGS_CAN_CHANGE}. Set "
                f"{wanted} under Tags in the cluster that replaces it, and exempt this one until then. {never}"
            )
        return change_config(situation, f"set {wanted} under Tags", f"Running jobs go on. {never}")

    def upgrade(self, situation: Situation) -> str:
        return f"Move to a supported release. {move_to_a_new_cluster(situation)}"

    def upgrade_slurm(self, situation: Situation) -> str:
        return (
            "Move to a ParallelCluster release that ships it, unless Slurm was upgraded by hand. "
            f"{move_to_a_new_cluster(situation)}"
        )

    def add_capacity(self, situation: Situation, resource: str) -> str:
        edit = "add a compute resource of another instance type to the queue"
        if not situation.peek(CONFIG).storage.makes_lustre:
            edit += ", or a queue in another zone"
        return f"Reserve capacity, or offer more. {change_config(situation, edit, 'Running jobs go on.')}"

    def boot_loop(self, situation: Situation, node: str) -> str:
        logs = pcluster_command(situation.target, "list-cluster-log-streams")
        return (
            f"{super().boot_loop(situation, node)} {logs} leads to its other logs. "
            "Check the AMI's cookbook version and any custom actions; and that the queue's subnets reach the head "
            "node, DynamoDB, S3 and CloudWatch Logs, through a NAT gateway or VPC endpoints."
        )
