"""A ParallelCluster cluster as `pcluster create-cluster` leaves it."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import yaml
from packaging.version import Version

from ..place import Json, Tags, now, tag_list
from ..services.cloudformation import STACK_TYPE, Stack
from ..services.cloudtrail import HeadNode
from ..services.instance import Node
from .parallelcluster_templates import LaunchTemplates, digest

if TYPE_CHECKING:
    from .site import Site

# By queue: the names of its compute resources, or each name with its instance type or its part of the config.
Queues = Mapping[str, Sequence[str] | Mapping[str, str | Json]]

INSTANCE_TYPE = "c7i.xlarge"
WAIT_CONDITION = "AWS::CloudFormation::WaitCondition"
QUEUES_STACK = "ComputeFleetQueuesNestedStackQueuesNestedStackResource4C142E85"
LOGIN_STACK = "LoginNodesNestedStackLoginNodesNestedStackResource9D5EF2FA"
HEARTBEAT = "ClustermgtdHeartbeat"

_DASHBOARD = "CloudwatchDashboard88785441"
_ROLLBACKS = {
    "ROLLBACK_COMPLETE": "ROLLBACK_IN_PROGRESS",
    "ROLLBACK_FAILED": "ROLLBACK_IN_PROGRESS",
    "UPDATE_ROLLBACK_COMPLETE": "UPDATE_ROLLBACK_IN_PROGRESS",
    "UPDATE_ROLLBACK_FAILED": "UPDATE_ROLLBACK_IN_PROGRESS",
}


def _compute_resource(name: str, spec: str | Json) -> Json:
    members = {"InstanceType": spec} if isinstance(spec, str) else spec
    typed = "Instances" in members or "CapacityReservationTarget" in members
    return {"Name": name, **({} if typed else {"InstanceType": INSTANCE_TYPE}), **members}


class ParallelCluster:
    def __init__(
        self,
        site: "Site",
        name: str,
        *,
        version: str = "3.16.1",
        tags: Tags | None = None,
        queues: Queues | None = None,
        image: str | None = None,
        queue_images: Tags | None = None,
        official_image: str | None = None,
        cookbook_url: str | None = None,
        login_nodes: int = 0,
        config: Json | None = None,
        fleet: str = "RUNNING",
    ) -> None:
        """`image` and `queue_images` are custom AMIs. `config` adds or replaces top-level sections."""
        self.site, self.name, self.version, self.user_tags = site, name, version, tags or {}
        self._release = Version(version).release
        official = official_image or site.parallelcluster_image(version)
        self.image, self._queue_images = image or official, queue_images or {}
        self.nodes: list[Node] = []
        self.login_nodes: list[Node] = []
        self.alarms: list[str] = []
        self._nested: dict[str, Stack] = {}
        self.deleted_with_it: list[str] = []
        if self._release < (3,):
            self._build_version_2()
            return
        where = hashlib.sha256(f"{site.account}{site.region}".encode()).hexdigest()[:16]
        self.bucket, self.table = f"parallelcluster-{where}-v1-do-not-delete", f"parallelcluster-{name}"
        root = f"parallelcluster/{version}/clusters/{name}-{site.place.new_id('', 16)}"
        self.config_key = f"{root}/configs/cluster-config.yaml"
        self.config = self._config({"batch": ["cpu"]} if queues is None else queues, image, cookbook_url, login_nodes)
        self.config |= config or {}
        site.bucket(self.bucket)
        parameters = {
            "ClusterUser": "ec2-user",
            "ResourcesS3Bucket": self.bucket,
            "ArtifactS3RootDirectory": root,
            "Scheduler": self.config["Scheduling"]["Scheduler"],
            "ConfigVersion": self.upload_config(self.config),
            "ClusterCWLogGroup": f"/aws/parallelcluster/{name}-{now():%Y%m%d%H%M}",
        }
        stack_tags = self.user_tags | {"parallelcluster:version": version}
        if self._release >= (3, 2):
            parameters["OfficialAmi"] = official
            stack_tags["parallelcluster:cluster-name"] = name
        self.stack = site.services.cloudformation.add(name, stack_tags, parameters, {})
        self._build_resources(login_nodes)
        self._templates = LaunchTemplates(site, name, official)
        self._templates.deploy(self.config)
        self.set_fleet(fleet)
        self.stack.set_status("CREATE_COMPLETE")

    @property
    def id(self) -> str:
        return self.stack.id

    def _config(self, queues: Queues, image: str | None, cookbook_url: str | None, login_nodes: int) -> Json:
        subnet = self.site.services.ec2.subnet
        slurm_queues = []
        for queue, resources in queues.items():
            specs = resources if isinstance(resources, Mapping) else dict.fromkeys(resources, INSTANCE_TYPE)
            entry: Json = {"Name": queue, "Networking": {"SubnetIds": [subnet]}}
            entry["ComputeResources"] = [_compute_resource(name, spec) for name, spec in specs.items()]
            if queue in self._queue_images:
                entry["Image"] = {"CustomAmi": self._queue_images[queue]}
            slurm_queues.append(entry)
        pool = {"Name": "login", "Count": login_nodes, "InstanceType": "m7i.large"}
        pool["Networking"] = {"SubnetIds": [subnet]}
        sections = {
            "Region": self.site.region,
            "Image": {"Os": "alinux2023", **({"CustomAmi": image} if image else {})},
            "HeadNode": {"InstanceType": "m7i.large", "Networking": {"SubnetId": subnet}},
            "Scheduling": {"Scheduler": "slurm", "SlurmQueues": slurm_queues},
            "LoginNodes": login_nodes and {"Pools": [pool]},
            "DevSettings": cookbook_url and {"Cookbook": {"ChefCookbook": cookbook_url}},
            "Tags": tag_list(self.user_tags),
        }
        return {name: section for name, section in sections.items() if section}

    def _build_resources(self, login_nodes: int) -> None:
        key = {"AttributeName": "Id"}
        self.site.client("dynamodb").create_table(
            TableName=self.table,
            KeySchema=[key | {"KeyType": "HASH"}],
            AttributeDefinitions=[key | {"AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        self.stack.resource("DynamoDBTable", "AWS::DynamoDB::Table", self.table)
        if self._release >= (3, 6):
            self.nested(QUEUES_STACK)
        self._build_head_node()
        if login_nodes:
            self._build_login_nodes(login_nodes)
        self._build_alarms()

    def _build_head_node(self) -> None:
        image = self.config["HeadNode"].get("Image", {}).get("CustomAmi", self.image)
        interface_tags = self.stack.tags_for("HeadNodeENI")
        [head] = self._launch(1, "HeadNode", image, "m7i.large", {}, interface_tags=interface_tags)
        self.site.services.ec2.tags[head.volume] |= head.tags
        head.tags |= self.stack.tags_for("HeadNode")
        self.stack.resource("HeadNodeENI", "AWS::EC2::NetworkInterface", head.interface)
        self.stack.resource("HeadNode", "AWS::EC2::Instance", head.id)
        self.stack.outputs["HeadNodeInstanceID"] = head.id
        self.head = head
        self._calls = self.site.services.cloudtrail.head_nodes[head.id] = HeadNode(head)

    def _build_login_nodes(self, count: int) -> None:
        stack, group = self.nested(LOGIN_STACK), f"{self.name}-login-AutoScalingGroup"
        logical_id = f"{self.name}login{self.name}loginAutoScalingGroup1F9E6AD6".replace("-", "")
        stack.resource(logical_id, "AWS::AutoScaling::AutoScalingGroup", group)
        pool = {"parallelcluster:login-nodes-pool-name": "login"}
        self.login_nodes = self._launch(count, "LoginNode", self.image, "m7i.large", pool)
        # Auto Scaling passes on the group's tags, which include its stack's.
        of_group = stack.tags_for(logical_id) | {"parallelcluster:login-nodes-pool": "login"}
        for node in self.login_nodes:
            node.tags |= of_group | {"aws:autoscaling:groupName": group}

    def _build_alarms(self) -> None:
        if self._release >= (3, 8):
            checks = ["Health", "Cpu", "Mem", "Disk", *([HEARTBEAT] if self._release >= (3, 15) else [])]
            self.alarms = [f"{self.name}-HeadNode-{check}" for check in checks]
        elif self._release >= (3, 6):
            self.alarms = [f"{self.name}_{check}Alarm_HeadNode" for check in ("Mem", "Disk")]
        for alarm in self.alarms:
            self.site.services.cloudwatch.add(alarm, self.head.id, breaches_when_silent=alarm.endswith(HEARTBEAT))
        if self._release >= (3, 8):
            self.site.services.cloudwatch.add_composite(f"{self.name}-HeadNode", self.alarms)

    def _build_version_2(self) -> None:
        stack_name = f"parallelcluster-{self.name}"
        self.stack = self.site.stack(stack_name, tags=self.user_tags | {"Version": self.version})
        tags = {"Application": stack_name, "ClusterName": self.name, "Name": "Master"}
        tags |= {"aws-parallelcluster-node-type": "Master", "Version": self.version}
        [self.head] = self.site.services.ec2.launch(1, self.image, "m5.large", self.user_tags | tags)

    def nested(self, logical_id: str) -> Stack:
        """Made unless it exists."""
        if logical_id not in self._nested:
            name = f"{self.name}-{logical_id}"[:114] + f"-{self.site.place.new_id('', 12).upper()}"
            stack = self.site.services.cloudformation.add(name, self.stack.tags, {}, {}, self.stack)
            stack.set_status("CREATE_COMPLETE")
            self.stack.resource(logical_id, STACK_TYPE, stack.id)
            self._nested[logical_id] = stack
        return self._nested[logical_id]

    def _launch(self, count: int, role: str, image: str, instance_type: str, tags: Tags, **options: Any) -> list[Node]:
        own = {"cluster-name": self.name, "node-type": role, "version": self.version}
        volume_tags = self.user_tags | tags | {f"parallelcluster:{key}": value for key, value in own.items()}
        instance_tags = volume_tags | {
            "Name": role,
            "parallelcluster:attributes": f"alinux2023, slurm, {self.version}, x86_64",
            "parallelcluster:networking": "EFA=NONE",
            "parallelcluster:filesystem": "efs=0, multiebs=0, raid=0, fsx=0",
        }
        options.setdefault("volume_tags", volume_tags)
        nodes = self.site.services.ec2.launch(count, image, instance_type, instance_tags, **options)
        self.nodes += nodes
        # A cluster is at least as old as its nodes.
        record = self.stack.record
        record["CreationTime"] = min([record["CreationTime"], *(node.launch.time for node in nodes[:1])])
        return nodes

    def launch(
        self,
        count: int = 1,
        queue: str | None = None,
        resource: str | None = None,
        *,
        tags: Tags | None = None,
        **options: Any,
    ) -> list[Node]:
        """Compute nodes, by default of the first queue's first resource. Options are those of `Ec2.launch`."""
        entry = next(each for each in self.config["Scheduling"]["SlurmQueues"] if queue in (None, each["Name"]))
        spec = next(each for each in entry["ComputeResources"] if resource in (None, each["Name"]))
        declared = {tag["Key"]: tag["Value"] for holder in (entry, spec) for tag in holder.get("Tags", [])}
        own = {"parallelcluster:queue-name": entry["Name"]}
        if self._release >= (3, 1):
            own["parallelcluster:compute-resource-name"] = spec["Name"]
        image = self._queue_images.get(entry["Name"], self.image)
        instance_type = spec.get("Instances", [spec])[0].get("InstanceType", INSTANCE_TYPE)
        nodes = self._launch(count, "Compute", image, instance_type, declared | (tags or {}) | own, **options)
        if nodes:
            operation = "CreateFleet" if "Instances" in spec else "RunInstances"
            self._calls.attempt(operation, nodes[0].launch.time.timestamp(), nodes)
        return nodes

    def fail_launch(self, ago: float = 0, operation: str = "RunInstances") -> None:
        """The head node asks for a node and gets none. Only CloudTrail's event history shows it."""
        self._calls.attempt(operation, time.time() - ago, [], "InsufficientInstanceCapacity")

    def upload_config(self, config: Json | str) -> str:
        """Store a newer version that the stack does not point at, as an update that rolls back does."""
        text = config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False)
        return str(self.site.client("s3").put_object(Bucket=self.bucket, Key=self.config_key, Body=text)["VersionId"])

    def update_config(self, config: Json | str) -> None:
        """A successful `pcluster update-cluster`. Text is stored as it is."""
        self.config = self.config if isinstance(config, str) else config
        self.stack.parameters["ConfigVersion"] = self.upload_config(config)
        # It may be one that no real update would take.
        with suppress(yaml.YAMLError, RecursionError, LookupError, TypeError, AttributeError):
            self._templates.deploy(yaml.safe_load(config) if isinstance(config, str) else config)
        self.stack.set_status("UPDATE_IN_PROGRESS", "User Initiated")
        self.stack.set_status("UPDATE_COMPLETE")

    @property
    def fleet(self) -> str:
        item = self.site.client("dynamodb").get_item(TableName=self.table, Key={"Id": {"S": "COMPUTE_FLEET"}})["Item"]
        return str((item["Data"]["M"]["status"] if "Data" in item else item["Status"])["S"])

    def set_fleet(self, status: str) -> None:
        value, moment = {"S": status}, {"S": str(now())}
        item: Json = {"Status": value, "LastUpdatedTime": moment}
        if self._release >= (3, 2):
            item = {"Data": {"M": {"status": value, "lastStatusUpdatedTime": moment}}}
        self.site.client("dynamodb").put_item(TableName=self.table, Item={"Id": {"S": "COMPUTE_FLEET"}, **item})

    def set_alarm(self, check: str = "Health", state: str = "ALARM") -> str:
        """Set one head-node alarm, which its composite follows, and return the alarm's name."""
        [name] = [alarm for alarm in self.alarms if check in alarm.removeprefix(self.name)]
        self.site.services.cloudwatch.set_state(name, state, "Threshold Crossed: 1 datapoint was past the threshold.")
        return name

    def silence_alarms(self) -> None:
        """What CloudWatch does some minutes after the head node stops or is terminated. The heartbeat's alarm fires."""
        for name in self.alarms:
            self.site.services.cloudwatch.run_out_of_data(name)

    def set_status(self, status: str, reason: str | None = None) -> None:
        self.stack.set_status(status, reason)

    def fail(
        self,
        reason: str = "WaitCondition timed out. Received 0 conditions when expecting 1",
        status: str = "ROLLBACK_COMPLETE",
        *,
        nested: bool = False,
    ) -> None:
        """Fail the operation that `status` implies: at the head node's wait condition, or inside a nested stack.

        The cause is followed by a cancellation and the rollback, so it is never the newest failed event.
        """
        stack, verb = self.stack, next((verb for verb in ("UPDATE", "DELETE") if status.startswith(verb)), "CREATE")
        failed = f"{verb}_FAILED"
        if verb == "CREATE":
            stack.events.clear()
            stack.outputs.clear()
        stack.set_status(f"{verb}_IN_PROGRESS", "User Initiated")
        culprit = QUEUES_STACK if nested else f"HeadNodeWaitCondition{now():%Y%m%d%H%M%S}"
        if nested:
            child, template = self.nested(culprit), f"LaunchTemplate{digest('batchcpu')}"
            if verb == "CREATE":
                child.events.clear()
            child.set_status(f"{verb}_IN_PROGRESS", "User Initiated")
            stack.resource(culprit, STACK_TYPE, child.id, f"{verb}_IN_PROGRESS")
            child.resource(template, "AWS::EC2::LaunchTemplate", "", failed, reason)
            summary = f"The following resource(s) failed to {verb.lower()}: [{template}]."
            child.set_status(failed, summary)
            embedded = f"Embedded stack {child.id} was not successfully {verb.lower()}d: {summary}"
            stack.resource(culprit, STACK_TYPE, child.id, failed, embedded)
            if status == "ROLLBACK_COMPLETE":
                child.set_status("DELETE_COMPLETE")
        else:
            stack.resource(culprit, WAIT_CONDITION, "", failed, reason)
        cancelled = f"Resource {'creation' if verb == 'CREATE' else verb.lower()} cancelled"
        stack.resource(_DASHBOARD, "AWS::CloudWatch::Dashboard", "", failed, cancelled)
        summary = f"The following resource(s) failed to {verb.lower()}: [{culprit}, {_DASHBOARD}]."
        stack.set_status(_ROLLBACKS.get(status, status), summary)
        if status in _ROLLBACKS:
            stack.set_status(status)
        if status == "ROLLBACK_COMPLETE":
            self._tear_down()

    def delete(self) -> None:
        self.stack.set_status("DELETE_IN_PROGRESS", "User Initiated")
        self._tear_down()
        self.stack.set_status("DELETE_COMPLETE")

    def _tear_down(self) -> None:
        for node in {self.head, *self.nodes}:
            if node.state != "terminated":
                node.terminate()
        for stack in self.site.services.cloudformation.stacks.values():
            if stack.parent is self.stack and stack.status != "DELETE_COMPLETE":
                stack.set_status("DELETE_COMPLETE")
        for alarm in (*self.alarms, f"{self.name}-HeadNode"):
            self.site.services.cloudwatch.alarms.pop(alarm, None)
        for id_ in self.deleted_with_it:
            self.site.storage.delete(id_)
        if self.stack.resources.pop("DynamoDBTable", None):
            self.site.client("dynamodb").delete_table(TableName=self.table)
