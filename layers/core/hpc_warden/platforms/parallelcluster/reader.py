"""Reads a ParallelCluster."""

from functools import partial

from msgspec import structs

from hpc_warden import releases
from hpc_warden.aws import ec2, stacks
from hpc_warden.aws.operations import seconds, tags_of
from hpc_warden.aws.stacks import Stack
from hpc_warden.kinds.base import find_taggables
from hpc_warden.kinds.nodes import INSTANCES, Placed, read_nodes
from hpc_warden.model import facts
from hpc_warden.model.resources import Group, Node, Release, Resource, Slurm, State
from hpc_warden.model.tags import Taggable
from hpc_warden.platforms import assets
from hpc_warden.platforms.parallelcluster import deaths, dependencies, fleet, idle, images, monitoring
from hpc_warden.platforms.parallelcluster.assets import evidence, no_evidence
from hpc_warden.platforms.parallelcluster.config import Config, template_name
from hpc_warden.platforms.parallelcluster.facts import (
    ALARMS,
    CONFIG,
    FLEET,
    FLEET_ITEM,
    HEAD,
    LAUNCH_HISTORY,
    SCHEDULER,
    STACK,
)
from hpc_warden.platforms.parallelcluster.lineage import declared_tags, is_of_an_earlier_cluster, place
from hpc_warden.platforms.parallelcluster.names import CLUSTER_TAG, NODE_TYPE_TAG, VERSION_TAG
from hpc_warden.platforms.parallelcluster.stack import TORN_DOWN, config_object, read_config
from hpc_warden.reading import Reading
from hpc_warden.resuming import resumable
from hpc_warden.text import quoted


def read(reading: Reading) -> None:
    target = reading.target
    if (stack := stacks.describe(reading.aws, target.id)) is None:
        reading.mark_gone()
        return
    tags, scheduler = tags_of(stack.tags), stack.parameter_values.get("Scheduler", "")
    version = tags.get(VERSION_TAG, tags.get("Version", ""))
    reading.set(STACK, stack)
    reading.set(facts.TAGS, tags)
    reading.set(facts.RELEASE, Release("parallelcluster", version))
    reading.set(SCHEDULER, scheduler)
    if scheduler != "awsbatch":
        reading.set(facts.SLURM, bundled_slurm(version))
    _read_status(reading, stack)
    if VERSION_TAG not in tags or stack.stack_status.startswith(TORN_DOWN):
        # A 2.x cluster keeps none of the rest where 3.x does, and a cluster that is being torn down has lost it.
        reading.set(facts.TAGGABLES, tuple(declared_tags(target, tags, Config())))
        assets.read(reading, no_evidence)
    else:
        _read_contents(reading, stack)


def _read_contents(reading: Reading, stack: Stack) -> None:
    creating = stack.stack_status == "CREATE_IN_PROGRESS"
    reading.read(CONFIG, partial(_config, stack=stack))
    reading.read(facts.QUEUES, lambda r: r.need(CONFIG).queues)
    reading.read(facts.GROUPS, _groups)
    reading.read(facts.DECLARED_TAGS, _declared_pairs)
    reading.read(facts.TAGGABLES, _taggables)
    read_nodes(reading, partial(_instances, stack=stack))
    if not creating:
        reading.read(HEAD, partial(_head, stack=stack))
    if not creating and reading.peek(SCHEDULER) != "awsbatch":
        reading.read(FLEET_ITEM, lambda r: fleet.read_item(r.aws, r.target))
        reading.read(FLEET, lambda r: r.need(FLEET_ITEM).status)
    reading.read(ALARMS, monitoring.alarms)
    images.read(reading, stack)
    dependencies.read(reading)
    assets.read(reading, partial(evidence, stack=stack))
    reading.read(facts.NODE_FAILURES, deaths.read)
    reading.read(facts.LAUNCH_FAILURES, monitoring.launch_failures, section="metrics")
    reading.read(LAUNCH_HISTORY, idle.launch_history)


def _config(reading: Reading, stack: Stack) -> Config:
    version = " ".join(config_object(stack.parameter_values))
    return reading.recall("config", Config, lambda: read_config(reading.aws, stack), version)


def bundled_slurm(version: str) -> Slurm:
    parsed = releases.parse(version)
    line = releases.line("parallelcluster", parsed) if parsed else None
    return Slurm(line.slurm if line else "", bundled=True)


def _state(status: str) -> State:
    if status.startswith("ROLLBACK_") or status.endswith("_FAILED"):
        return "failed"
    if "_ROLLBACK_" in status:
        return "rolled-back"
    if status.endswith("_IN_PROGRESS"):
        return "deleting" if status.startswith("DELETE") else "changing"
    return "ready" if status in ("CREATE_COMPLETE", "UPDATE_COMPLETE", "IMPORT_COMPLETE") else "unknown"


def _read_status(reading: Reading, stack: Stack) -> None:
    status, state = stack.stack_status, _state(stack.stack_status)
    if state in ("failed", "rolled-back"):
        reading.read(
            facts.CAUSE, lambda r: stacks.root_cause(r.aws, stack.stack_id) or quoted(stack.stack_status_reason)
        )
    cluster = Resource(
        id=reading.target.id,
        name=reading.target.name,
        status=status,
        state=state,
        cause=reading.peek(facts.CAUSE),
        rolling_back=state == "rolled-back" and status.endswith("_IN_PROGRESS"),
        created_at=seconds(stack.creation_time),
        modified_at=seconds(stack.deletion_time or stack.last_updated_time),
    )
    reading.set(facts.CLUSTER, cluster)


def _groups(reading: Reading) -> tuple[Group, ...]:
    """A failed launch names the compute resource's launch template."""
    cluster, groups = reading.target.name, reading.need(CONFIG).groups
    return tuple(structs.replace(group, aliases=(template_name(cluster, group),)) for group in groups)


def _declared_pairs(reading: Reading) -> tuple[tuple[str, str], ...]:
    return tuple(reading.need(CONFIG).cluster_tags.items())


def _taggables(reading: Reading) -> tuple[Taggable, ...]:
    return (*declared_tags(reading.target, reading.use(facts.TAGS), reading.use(CONFIG)), *find_taggables(reading))


def _instances(reading: Reading, stack: Stack) -> tuple[Placed, ...]:
    """Without the config, nodes still know their group. Only what they inherit from is in doubt."""
    found = ec2.instances(resumable(reading), f"tag:{CLUSTER_TAG}", [reading.target.name])
    own = (instance for instance in found if not is_of_an_earlier_cluster(instance, stack))
    return tuple(place(instance, reading.target, stack, reading.peek(CONFIG)) for instance in own)


def _heads(reading: Reading) -> list[ec2.Instance]:
    instances = (placed.instance for placed in reading.use(INSTANCES))
    return [instance for instance in instances if instance.tags.get(NODE_TYPE_TAG) == "HeadNode"]


def _head(reading: Reading, stack: Stack) -> Node | None:
    """By the stack's own record of it, since an earlier cluster of this name may have left a terminated one."""
    reading.need(INSTANCES)
    found = _heads(reading)
    if id_ := stack.output_values.get("HeadNodeInstanceID"):
        # Someone may have taken its tags off.
        found = [head for head in found if head.id == id_] or ec2.instances(reading.aws, "instance-id", [id_])
    newest = max(found, key=lambda head: (head.alive, head.launched_at), default=None)
    return newest.node("") if newest else None
