"""Random clusters, and the truth about them, taken straight from the stand-in's state."""

import time
from dataclasses import dataclass
from datetime import timedelta

import hpc_warden_standin as standin
from hpc_warden_standin import events
from hpc_warden_standin.services.pcs import GROUPS
from hpc_warden_standin.services.pcs_resource import GROUP, QUEUE

VALUES = {"CostCenter": ["10001", "10002", "10003", "unset"], "Environment": ["prod", "dev"], "Owner": ["ana", "bo"]}
GROUP_NAMES, QUEUE_NAMES = ("cpu-a", "cpu-b", "gpu-a"), ("main", "debug", "spare")
FAILED, HEAD_NODE = "health.failed", "health.head-node"
# The policy may give CostCenter this default, which no person ever chooses for it.
DEFAULT = "99999"
LOOK_ALIKES = {"cost-center": ["10002", DEFAULT], "COSTCENTER": ["10003"]}
PROOF_SECONDS = 40 * 60


@dataclass
class Part:
    """Something that has tags. `label` is its name in findings and exemptions."""

    cluster: "Cluster"
    id: str
    label: str
    tags: dict
    parent: "Part | None" = None
    writable: bool = True
    node: standin.Node | None = None


@dataclass
class Asset:
    arn: str
    name: str
    tags: dict
    # By the cluster's own stack.
    made: bool


def _ailing(status, healthy, cause=""):
    """A failure's cause, False for health, and None for anything between."""
    failed = "FAILED" in status.upper() or status == "INVALID"
    return f"{status} {cause}" if failed else False if status in healthy else None


class Cluster:
    platform = ""

    def __init__(self, site, name, random):
        self.site, self.name, self.random = site, name, random
        self.deleted_at, self.stack_owned, self.launched = None, set(), []
        # Its entry under `clusters` in the policy, but for `match`. It has none while this is empty.
        self.entry = {"override_stacks": random.random() < 0.2}
        self.assets = []
        self.frozen = self.platform != "batch" and random.random() < 0.3
        self.build()

    @property
    def deleted(self):
        return self.deleted_at is not None

    def some_tags(self, chance, top=False):
        tags = {key: self.random.choice(values) for key, values in VALUES.items() if self.random.random() < chance}
        tags |= {key: self.random.choice(values) for key, values in LOOK_ALIKES.items() if self.random.random() < 0.1}
        tags |= {"Tier": "frozen"} if top and self.frozen else {}
        if self.random.random() < 0.06:
            tags |= {f"extra-{number}": "x" for number in range(self.random.randint(47, 50) - len(tags))}
        return tags

    def owned(self, make, *arguments, **options):
        stack = "infrastructure" if self.random.random() < 0.15 else None
        made = make(*arguments, stack=stack, **options)
        self.stack_owned |= {made.arn} if stack else set()
        return made

    def some(self, items):
        return self.random.sample(list(items), self.random.randint(1, min(2, len(items))))

    def declare_queues(self):
        shapes = (
            ["cpu-*"],
            ["gpu-*", "cpu-a"],
            ["none-*"],
            ["cpu-a", "absent"],
            *(self.some(GROUP_NAMES) for _ in "1234"),
        )
        self.entry["queues"] = {name: self.random.choice(shapes) for name in self.some(QUEUE_NAMES)}

    def usable(self, group):
        """Whether it can start a node: it is not disabled, and its maximum is not 0."""
        return True

    def launch(self, group, **options):
        nodes = self.start(group, self.random.randint(1, 2), **options)
        for node in nodes:
            # A launch that passes on a full set of tags leaves no more than EC2 allows.
            extra = [key for key in node.tags if key.startswith("extra")]
            for key in extra[: max(0, sum(not key.startswith("aws:") for key in node.tags) - 50)]:
                del node.tags[key]
        self.launched += [(group, node) for node in nodes]
        return nodes

    def nodes(self, group=None):
        return [node for home, node in self.launched if node.state != "terminated" and group in (None, home)]

    def owns(self, asset):
        return asset.made or asset.name in self.entry.get("storage", ())

    def asset_parts(self, top=None):
        """What is not its own inherits nothing, and people leave it as it is."""
        for asset in self.assets:
            own = self.owns(asset)
            yield Part(self, asset.arn, asset.name, asset.tags, top if own else None, writable=own)

    def parts(self):
        """Parents first."""
        parents = [] if self.deleted else list(self.parents())
        yield from parents
        homes, tags = {part.label: part for part in reversed(parents)}, self.site.services.ec2.tags
        for group, node in self.launched:
            if node.state != "terminated" and not self.deleted:
                yield (part := Part(self, node.id, group, node.tags, homes[group], node=node))
                yield from (Part(self, id_, group, tags[id_], part, node=node) for id_ in (node.volume, node.interface))

    def mappings(self):
        """For queues that hpc-warden may change: the ARN and the groups, by name."""
        return {}

    def queued(self):
        return {name for _, groups in self.mappings().values() for name in groups}

    def names(self):
        """Of all that exists, as findings name it."""
        return set() if self.deleted else {self.name, *(part.label for part in self.parents())}


class Pcs(Cluster):
    platform = "pcs"

    def build(self):
        site, random = self.site, self.random
        self.built = self.owned(site.pcs, self.name, tags=self.some_tags(0.8, top=True))
        # A roll has most to get wrong with three groups in use.
        rolling = random.random() < 0.3
        names = GROUP_NAMES[: 3 if rolling else random.randint(2, 3)]
        self.every_group = [self._group(name) for name in names]
        for name in QUEUE_NAMES[: random.randint(1, 2)]:
            settings = random.choice((None, {"MaxTime": "60"}))
            self.owned(self.built.queue, name, self.some(self.groups.values()), settings=settings)
        if rolling:
            self.built.queue("all", self.every_group)
            self.entry["override_stacks"] = True
        self.declare_queues()
        # Each is an AMI and a group whose nodes cannot boot on it.
        self.unbootable = set()
        if rolling or random.random() < 0.3:
            self.approve_image()

    def _group(self, name):
        options = {"image_in_template": self.random.random() < 0.3, "maximum": 0 if self.random.random() < 0.08 else 10}
        return self.owned(self.built.group, name, tags=self.some_tags(0.15), **options)

    def approve_image(self):
        image = self.site.pcs_image()
        self.entry["images"] = {self.random.choice(("*", "*", "cpu-*")): image}
        if self.random.random() < 0.3:
            self.unbootable |= {(image, group) for group in self.random.choice((GROUP_NAMES, self.some(GROUP_NAMES)))}

    @property
    def groups(self):
        return {group.name: group for group in self.every_group if group.arn in self.site.services.pcs.resources}

    def usable(self, group):
        return self.groups[group].record["scalingConfiguration"]["maxInstanceCount"] > 0

    def survived(self, group, image):
        """Whether a node of the group has ever lived long enough on this AMI to prove it."""
        nodes = (node for home, node in self.launched if home == group and node.launch.image == image)
        return any(min(node.left_at, time.time()) - node.launch.time.timestamp() > PROOF_SECONDS for node in nodes)

    def start(self, group, count, **options):
        return self.groups[group].launch(count, **options)

    def resources(self, *kinds):
        return self.site.services.pcs.children(self.built.resource, *kinds)

    def parents(self):
        yield (top := Part(self, self.built.arn, self.name, self.built.tags))
        for each in self.resources(GROUP, QUEUE):
            yield Part(self, each.record["arn"], each.record["name"], each.tags, top, each.status != "DELETING")
        yield from self.asset_parts(top)

    def mappings(self):
        names = {group.id: name for name, group in self.groups.items()}
        return {
            queue.record["name"]: (queue.record["arn"], [names[e["computeNodeGroupId"]] for e in queue.record[GROUPS]])
            for queue in self.resources(QUEUE)
        }

    def health(self):
        for each in (self.built.resource, *self.resources(GROUP, QUEUE)):
            yield each.record["name"], FAILED, _ailing(each.status, ["ACTIVE"], each.record.get("errorInfo"))

    def event(self):
        return events.pcs_call(self.built, "UpdateCluster")


class Batch(Cluster):
    platform = "batch"

    def build(self):
        batch = self.site.batch
        names = GROUP_NAMES[: self.random.randint(2, 3)]
        self.groups = {name: self.owned(batch.environment, name, tags=self.some_tags(0.7)) for name in names}
        self.every_group = list(self.groups.values())
        self.queues = {
            name: self.owned(batch.queue, name, self.some(self.groups.values()), tags=self.some_tags(0.7))
            for name in QUEUE_NAMES[: self.random.randint(1, 2)]
        }
        self.declare_queues()

    def start(self, group, count, **options):
        return self.groups[group].launch(count, **options)

    def usable(self, group):
        return self.groups[group].record["state"] == "ENABLED"

    def parents(self):
        for name, queue in self.queues.items():
            yield Part(self, queue.arn, name, queue.tags)
        for name, group in self.groups.items():
            yield (top := Part(self, group.arn, name, group.tags))
            yield Part(
                self, group.ecs_cluster, name, self.site.services.ecs.tags[group.ecs_cluster], top, writable=False
            )
        yield from self.asset_parts()

    def mappings(self):
        return {name: (queue.arn, queue.environments) for name, queue in self.queues.items()}

    def health(self):
        for name, each in (self.groups | self.queues).items():
            yield name, FAILED, _ailing(each.status, ["VALID"], each.record["statusReason"])

    def event(self):
        return events.job_state(self.queues["main"].job("FAILED", isCancelled=True))


class ParallelCluster(Cluster):
    platform = "parallelcluster"
    versions, static_share = ("3.1.4", "3.11.1", "3.11.1", "3.16.1"), 0.3

    def build(self):
        version = self.random.choice(self.versions)
        tags = {key: value for key, value in self.some_tags(0.8, top=True).items() if not key.startswith("extra")}
        self.static = self.random.random() < self.static_share
        queues = {"main": {"cpu-a": {"MinCount": int(self.static)}}}
        self.built = self.site.parallelcluster(self.name, version=version, tags=tags, queues=queues)
        self.head, self.groups = self.built.head, ["main/cpu-a"]
        self.launched.append((self.name, self.head))
        self.head.launch.time -= timedelta(days=1)
        # Whether jobs are waiting for nodes that EC2 cannot supply, and when each launch failed for that.
        self.starved, self.failed_launches = self.random.random() < 0.25, []
        if self.starved:
            self.fail_launch(ago=600)
        elif self.random.random() < 0.25:
            self.use_lately()
        elif self.random.random() < 0.3:
            self.built.set_fleet(self.random.choice(("RUNNING", "STOPPED")))
            self.head.stop(ago=600)
        self.declare_queues()

    def use_lately(self):
        ended = self.random.uniform(0, 4 * 3600)
        for node in self.launch(self.groups[0], age=ended + 7200):
            node.terminate(ago=ended)

    def fail_launch(self, ago=0):
        self.built.fail_launch(ago, self.random.choice(("RunInstances", "CreateFleet")))
        self.failed_launches.append(time.time() - ago)

    def usable(self, group):
        return (self.fleet, self.head.state) == ("RUNNING", "running")

    def start(self, group, count, **options):
        return self.built.launch(count, **options)

    @property
    def fleet(self):
        [item] = self.site.services.dynamodb.tables[self.built.table].items.values()
        return (item["Data"]["M"]["status"] if "Data" in item else item["Status"])["S"]

    def parents(self):
        yield (top := Part(self, self.built.id, self.name, self.built.stack.tags, writable=False))
        yield Part(self, f"{self.name}/main/cpu-a", "main/cpu-a", {}, top, writable=False)
        yield from self.asset_parts(top)

    def names(self):
        return set() if self.deleted else {*super().names(), "main", "HeadNode"}

    def alarm_states(self):
        return {"INSUFFICIENT_DATA" if self.is_silent(name) else self._alarm(name) for name in self.built.alarms}

    def is_silent(self, alarm):
        """In a history, only a head node that is down makes the heartbeat's alarm fire."""
        return self._alarm(alarm) == ("ALARM" if alarm.endswith("Heartbeat") else "INSUFFICIENT_DATA")

    def _alarm(self, name):
        return self.site.services.cloudwatch.alarms[name]["StateValue"]

    def _head_ailing(self):
        if self.head.state == "running":
            return False
        # A head node that is stopped just after the request never gets to acknowledge it.
        fleet_off = self.fleet in ("STOPPED", "STOP_REQUESTED") and not self.nodes(self.groups[0])
        parked = self.head.state == "stopped" and fleet_off
        return None if parked else self.head.state

    def health(self):
        alarms = self.alarm_states()
        fleet = {"PROTECTED": "PROTECTED", "RUNNING": False, "STOPPED": False}.get(self.fleet)
        yield self.name, FAILED, _ailing(self.built.stack.status, ["CREATE_COMPLETE", "UPDATE_COMPLETE"])
        yield self.name, "health.protected", fleet
        yield self.name, "health.alarm", "ALARM" in alarms or (None if "INSUFFICIENT_DATA" in alarms else False)
        yield self.name, HEAD_NODE, self._head_ailing()

    def event(self):
        return events.stack_status(self.built.stack)


class Retiring(ParallelCluster):
    versions, static_share = ("3.1.4", "3.11.1"), 0


class HyperPod(Cluster):
    platform = "hyperpod"

    def build(self):
        groups = {"gpu-a": {"count": 7, "partition": "main"}}
        tags = self.some_tags(0.6, top=True)
        self.built = self.site.hyperpod(self.name, groups=groups, tags=tags, legacy=self.random.random() < 0.3)
        self.groups = []
        self.declare_queues()

    def parents(self):
        yield (top := Part(self, self.built.arn, self.name, self.built.tags))
        yield from self.asset_parts(top)

    def names(self):
        return set() if self.deleted else {*super().names(), "main", "gpu-a"}

    def health(self):
        record, nodes = self.built.record, self.site.services.sagemaker.nodes[self.built.arn]
        yield self.name, FAILED, _ailing(record["ClusterStatus"], ["InService"], record.get("FailureMessage"))
        failed = [node["InstanceStatus"] for node in nodes if node["InstanceStatus"]["Status"] == "Failure"]
        yield "gpu-a", "health.nodes", bool(failed) and str(failed)

    def event(self):
        return events.hyperpod_state(self.built)
