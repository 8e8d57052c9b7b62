"""What the shared rules need to know of a platform: its words, its abilities and its advice."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from msgspec import Struct

from hpc_warden.actions.base import Action
from hpc_warden.actions.images import SetImage
from hpc_warden.actions.queues import CreateQueue, SetQueueGroups
from hpc_warden.kinds.assets import AssetKind
from hpc_warden.model.dependencies import Dependency
from hpc_warden.model.resources import Resource
from hpc_warden.model.tags import Taggable, Tags, tag_pairs
from hpc_warden.policy.vocabulary import PlatformLimits
from hpc_warden.rules.commands import Chosen, Value, command, for_some
from hpc_warden.rules.situation import Situation
from hpc_warden.text import digest, listed

_MOST_TAGGED = 30


class Words(Struct, frozen=True, kw_only=True):
    title: str
    cluster: str
    queue: str
    group: str

    def noun(self, resource: Resource) -> str:
        return {"cluster": self.cluster, "queue": self.queue, "group": self.group}[resource.kind]


class Abilities(Struct, frozen=True, kw_only=True):
    """An action is None where the platform has no way to make that change that spares running jobs."""

    set_queue_groups: type[SetQueueGroups] | None
    create_queue: type[CreateQueue] | None
    set_image: type[SetImage] | None
    groups_inside_queues: bool
    """A group is defined within its queue, and cannot exist outside it."""
    default_images: bool
    """A group that names no AMI runs one of the platform's own."""
    stuck_seconds: int
    """The longest that a healthy transition takes."""

    @property
    def ordered_queues(self) -> bool:
        return self.set_queue_groups is not None and self.set_queue_groups.ordered


def _chosen_tag(key: str) -> Chosen:
    """Each key has a variable of its own, so that a value left over from another remedy cannot land on it."""
    return Chosen(f"tag_{key if key.isascii() and key.isalnum() else digest(key)[:6]}")


class Advice(ABC):
    """Remedies that differ by platform. The methods with a body are only asked for some facts, or suit most."""

    launcher = "the role that launches them"

    @abstractmethod
    def failed(self, situation: Situation, resource: Resource) -> str: ...

    @abstractmethod
    def set_queue_groups(self, situation: Situation, queue: str, groups: Sequence[str], *, exists: bool) -> str: ...

    @abstractmethod
    def change_image(self, situation: Situation, resource: str, image: str | None) -> str:
        """`image` is the approved AMI to change to, if there is one."""

    def renew_nodes(self, situation: Situation, resource: str) -> str:
        """For nodes on an AMI that no setting names."""
        return self.change_image(situation, resource, situation.declared.image_for(resource))

    def look_at(self, situation: Situation, resource: Resource) -> str:
        return "Look at it in the AWS console."

    def set_tags(self, situation: Situation, resources: Sequence[Taggable], tags: Tags) -> str:
        """A value is empty where a person must choose it. Only nodes and their parts come several at once."""
        first, some = resources[0], [resource.id for resource in resources[:_MOST_TAGGED]]
        meant = {key: situation.policy.key_spelt(key) for key, value in tags.items() if not value}
        chosen = {key: _chosen_tag(meant[key]) for key in meant}
        values: dict[str, Value] = {**tags, **chosen}
        if first.kind.on_node:
            write = command(situation.target, "aws ec2 create-tags", resources=some, tags=tag_pairs(values))
        elif isinstance(first.kind, AssetKind):
            start, options = first.kind.command(first.id, values)
            write = command(situation.target, start, **options)
        else:
            write = self.tag_command(situation, first, values)
        steps = [f"It may take no tags while {first.busy}."] if first.busy else []
        if chosen:
            choices = dict.fromkeys(each.set_to(f"the {meant[key]} of {first.name}") for key, each in chosen.items())
            steps.append(f"Set {listed(choices, len(choices))}.")
        return " ".join([*steps, f"Run {write}.{for_some(len(some), len(resources))}"])

    def tag_command(self, situation: Situation, resource: Taggable, tags: Mapping[str, Value]) -> str:
        """This one suits whatever has an ARN."""
        start = "aws resourcegroupstaggingapi tag-resources"
        return command(situation.target, start, resource_arn_list=resource.id, tags=tags)

    def stack_owned(self, situation: Situation, stack: str, action: Action) -> str:
        """In place of the usual remedy, for a resource that CloudFormation owns."""
        return f"Make this change in stack {stack}, or set `override_stacks` for the cluster in the policy."

    def way_round_a_stack(self, action: Action) -> str:
        """The same in a few words, for the held change."""
        return "change the stack, or set override_stacks"

    def upgrade(self, situation: Situation) -> str:
        """To a release that is supported."""
        return "Move the work to a cluster on a supported release."

    def upgrade_slurm(self, situation: Situation) -> str:
        return self.upgrade(situation)

    def add_capacity(self, situation: Situation, resource: str) -> str:
        return "Add instance types or subnets in other zones, or reserve capacity."

    def boot_loop(self, situation: Situation, node: str) -> str:
        if not node.startswith("i-"):
            return f"Read the console output of the next instance of {node}."
        console = command(situation.target, "aws ec2 get-console-output", instance_id=node, output="text")
        return f"Read {console}, or that of a newer node once EC2 has forgotten this one."

    def aborted_launch(self, situation: Situation, node: str) -> str:
        query = "Reservations[].Instances[].StateReason"
        reason = command(situation.target, "aws ec2 describe-instances", instance_ids=node, query=query)
        return (
            f"They never booted, so they left no logs. For about an hour, {reason} gives EC2's reason. Usually a "
            "volume has a customer managed key, from the AMI, the launch template or the account's EBS default. "
            f"The key must be enabled, and {self.launcher} must be allowed kms:CreateGrant, Decrypt, DescribeKey, "
            "GenerateDataKeyWithoutPlaintext and ReEncrypt* on it. Otherwise check the AMI's snapshots and the EBS "
            "storage quota."
        )

    def read_job(self, situation: Situation, job: str) -> str:
        return f"Read the output of job {job}, the latest of them."

    def replace_nodes(self, situation: Situation, nodes: Sequence[str]) -> str:
        return "Replace them once their jobs have ended."

    def retire(self, situation: Situation, cluster: Resource) -> str:
        return "If it is no longer needed, save what is on it and delete it."

    def release_nodes(self, situation: Situation, group: Resource) -> str:
        """For a group that keeps nodes which have no work."""
        return f"Lower the minimum of {group.label}. Jobs then wait for nodes to start."

    def end_job(self, situation: Situation, job: str) -> str:
        return f"Ask whoever submitted job {job} to end it, and to give such jobs a time limit."

    def replace_dependency(self, situation: Situation, dependency: Dependency) -> str:
        return f"Give {dependency.resource} another {dependency.kind}."


class Profile(Struct, frozen=True, kw_only=True):
    words: Words
    abilities: Abilities
    limits: PlatformLimits
    advice: Advice
