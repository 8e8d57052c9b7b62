"""Remedies on HyperPod."""

from collections.abc import Mapping, Sequence

from hpc_warden.model import Target, short_id
from hpc_warden.model.dependencies import Dependency
from hpc_warden.model.facts import NODES, QUEUES
from hpc_warden.model.resources import Resource
from hpc_warden.model.tags import Taggable, tag_pairs
from hpc_warden.platforms.hyperpod.api import DESCRIPTION
from hpc_warden.rules.commands import IF_MANAGED, Chosen, Value, command, for_some, upgrade_command
from hpc_warden.rules.profile import Advice
from hpc_warden.rules.situation import Situation
from hpc_warden.text import listed

_MOST_NODES = 25
CHOSEN_AMI = Chosen("ami")
CHOOSE_AMI = f"Set {CHOSEN_AMI.set_to('an unencrypted AMI that this account owns')}."
SHRINKING = "A lower count terminates nodes at random, with their jobs and volumes."


def sagemaker_command(target: Target, action: str, **options: Value) -> str:
    return command(target, f"aws sagemaker {action}", cluster_name=target.id, **options)


def list_nodes(target: Target, group: str) -> str:
    return sagemaker_command(target, "list-cluster-nodes", instance_group_name_contains=group)


def script_logs(target: Target) -> str:
    group = f"/aws/sagemaker/Clusters/{target.name}/{short_id(target.id)}"
    return command(
        target, "aws logs filter-log-events", log_group_name=group, log_stream_name_prefix="LifecycleConfig/"
    )


def software_update(target: Target, group: str, *, release: str = "", **options: Value) -> str:
    """It always names the group: with none, HyperPod would update them all."""
    groups = [{"InstanceGroupName": group} | ({"ImageReleaseVersion": release} if release else {})]
    return sagemaker_command(target, "update-cluster-software", instance_groups=groups, **options)


def harm_of_update(situation: Situation, group: str) -> str:
    text = f"The update ends running jobs, erases the root volume of each node of {group} and runs its scripts again."
    if may_be_controller(situation, group):
        text += " On a Slurm controller, that loses the queue and a local accounting database."
    return text


def see_guide(situation: Situation, group: str) -> str:
    return f"{upgrade_command(situation.target)} gives the steps. {harm_of_update(situation, group)}"


def update_groups(target: Target, edit: str) -> str:
    file = f"{target.name}-{short_id(target.id)}.json"
    update = sagemaker_command(target, "update-cluster", instance_groups=f"file://{file}")
    return (
        f"Write every instance group that {sagemaker_command(target, 'describe-cluster')} shows to {file}, as "
        f"UpdateCluster takes them, {edit}. Then run {update}. "
        f"Send each group's TargetCount as InstanceCount. {SHRINKING} "
        "Send its CurrentImageReleaseVersion as ImageReleaseVersion, or the group takes the latest; and its "
        f"AutoPatchConfig, or auto-patching is turned off. {IF_MANAGED}"
    )


def may_be_controller(situation: Situation, name: str) -> bool:
    cluster = situation.peek(DESCRIPTION)
    if cluster.orchestrator.eks:
        return False
    for group in cluster.instance_groups:
        if group.instance_group_name == name and group.slurm_config:
            return group.slurm_config.node_type not in ("Compute", "Login")
    # On a legacy cluster, only a partition shows that a group does the work.
    return all(name not in queue.groups for queue in situation.peek(QUEUES))


class HyperPodAdvice(Advice):
    def failed(self, situation: Situation, resource: Resource) -> str:
        correction = self._correction(situation, resource)
        if resource.kind != "cluster" or resource.state != "failed" or not situation.peek(DESCRIPTION).has_no_nodes:
            return correction
        delete = sagemaker_command(situation.target, "delete-cluster")
        return (
            f"{correction} It has no nodes. Once it is Failed, run {delete}, which removes it for good, and create it "
            f"again. {IF_MANAGED}"
        )

    def _correction(self, situation: Situation, resource: Resource) -> str:
        cause = resource.cause.lower()
        if "capacity" in cause or "quota" in cause:
            return (
                "This is a lack of capacity or quota, not a script: ask for fewer nodes, another zone or a "
                "training plan."
            )
        if "script" in cause:
            return (
                f"A lifecycle script failed: read {script_logs(situation.target)}, and correct it. With no log, it "
                "may never have run: check that the execution role may read it and write logs, and that the subnets "
                "reach S3. If they do, the node may have been faulty, so try again."
            )
        return f"Correct the cause. {self.look_at(situation, resource)}"

    def look_at(self, situation: Situation, resource: Resource) -> str:
        return f"See {sagemaker_command(situation.target, 'describe-cluster')}."

    def set_queue_groups(self, situation: Situation, queue: str, groups: Sequence[str], *, exists: bool) -> str:
        target, goal = situation.target, f"so that {queue} has just {listed(groups, len(groups))}"
        if all(group.slurm_config is None for group in situation.peek(DESCRIPTION).instance_groups):
            return (
                f"Set partition_name in provisioning_parameters.json, in the cluster's lifecycle folder in S3, {goal}. "
                "Only a node that is being created reads that file, so change slurm.conf on the controller to match."
            )
        return update_groups(target, f"with SlurmConfig.PartitionNames set {goal}")

    def release_nodes(self, situation: Situation, group: Resource) -> str:
        edit = f"but with a lower InstanceCount for {group.name}"
        first = "First save what is on its nodes' volumes. Capacity that is given up may not be available again."
        return f"{first} {update_groups(situation.target, edit)}"

    def replace_dependency(self, situation: Situation, dependency: Dependency) -> str:
        name, target = dependency.resource, situation.target
        if dependency.kind == "role":
            return f"Create {dependency.label} again, with the same path and policies, and let SageMaker assume it."
        if dependency.kind == "training plan":
            return update_groups(target, f"with the TrainingPlanArn of {name} set to a new plan")
        addition = f"and add one like {name} that does without {dependency.label}"
        update = update_groups(target, addition)
        return f"A group's {dependency.kind} cannot change, so move the work to a new group. {update}"

    def change_image(self, situation: Situation, resource: str, image: str | None) -> str:
        if image:
            return see_guide(situation, resource)
        update = software_update(situation.target, resource, image_id=CHOSEN_AMI)
        return f"{CHOOSE_AMI} Back up, and run {update}. {harm_of_update(situation, resource)}"

    def tag_command(self, situation: Situation, resource: Taggable, tags: Mapping[str, Value]) -> str:
        if resource.id != situation.target.id:
            return super().tag_command(situation, resource, tags)
        return command(situation.target, "aws sagemaker add-tags", resource_arn=resource.id, tags=tag_pairs(tags))

    def add_capacity(self, situation: Situation, resource: str) -> str:
        return "Wait, since HyperPod keeps trying; or add a group of another type or zone, or with a training plan."

    def replace_nodes(self, situation: Situation, nodes: Sequence[str]) -> str:
        groups = {node.id: node.group for node in situation.peek(NODES)}
        # A node that has no instance yet goes by a logical id.
        instances = [node for node in nodes if node.startswith("i-")]
        controllers = [node for node in instances if may_be_controller(situation, groups.get(node, ""))]
        workers = sorted(set(instances) - set(controllers))
        steps = []
        if workers:
            steps.append(_replace(situation, workers))
        if controllers:
            steps.append(_reboot(situation.target, controllers))
        return " ".join(steps) or f"See {sagemaker_command(situation.target, 'list-cluster-nodes')}."


def _replace(situation: Situation, nodes: Sequence[str]) -> str:
    some = nodes[:_MOST_NODES]
    replace = sagemaker_command(situation.target, "batch-replace-cluster-nodes", node_ids=some)
    automatic = situation.peek(DESCRIPTION).node_recovery == "Automatic"
    first = "NodeRecovery is Automatic, so HyperPod should replace them. If it does not, run" if automatic else "Run"
    return (
        f"{first} {replace}.{for_some(len(some), len(nodes))} Replacing nodes ends their jobs and destroys all of "
        "their volumes, root and secondary, so back those up first."
    )


def _reboot(target: Target, nodes: Sequence[str]) -> str:
    some = nodes[:_MOST_NODES]
    reboot = sagemaker_command(target, "batch-reboot-cluster-nodes", node_ids=some)
    return (
        f"A Slurm controller cannot be replaced, and nothing shows {listed(nodes, 3)} to be anything else. Repair it, "
        f"or run {reboot}, which interrupts scheduling and whatever runs there.{for_some(len(some), len(nodes))} "
        "If that does not help, ask AWS Support."
    )
