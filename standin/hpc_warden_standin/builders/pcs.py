"""PCS clusters, node groups, queues and logs."""

import json
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..place import Json, Tags, millis, tag_list
from ..services.instance import Node
from ..services.pcs import GROUP_TAG, GROUPS
from ..services.pcs_resource import CLUSTER, GROUP, QUEUE, Kind, Resource

if TYPE_CHECKING:
    from .site import Site

SCALING_LOGS, JOB_LOGS, SCHEDULER_LOGS = "PCS_SCALING_LOGS", "PCS_JOBCOMP_LOGS", "PCS_SCHEDULER_LOGS"


def _error(message: str, code: str | None) -> Json:
    return {"code": code, "message": message}


class PcsPart:
    def __init__(
        self,
        site: "Site",
        kind: Kind,
        cluster: Resource | None,
        name: str,
        settings: Json,
        tags: Tags | None = None,
        status: str = "ACTIVE",
        stack: str | None = None,
    ) -> None:
        """`stack` names a CloudFormation stack that owns it. A transitional `status` lasts until it is changed."""
        self.site, self.name = site, name
        self.resource = site.services.pcs.add(kind, cluster, name, settings, tags or {})
        self.id, self.arn = self.resource.id, str(self.record["arn"])
        self.set_status(status)
        if stack:
            stack_tags = site.owned_by(stack, f"AWS::PCS::{kind.member[0].upper()}{kind.member[1:]}", self.arn)
            self.tags.update(stack_tags if site.place.switches.pcs_shows_stack_tags else {})

    @property
    def record(self) -> Json:
        """What Get returns. It can be edited."""
        self.site.place.timeline.advance(time.time())
        return self.resource.record

    @property
    def tags(self) -> Tags:
        """The live tags. They can be edited."""
        return self.resource.tags

    @property
    def status(self) -> str:
        return str(self.record["status"])

    def set_status(self, status: str, message: str | None = None, code: str | None = None) -> None:
        self.resource.set_status(status, _error(message, code) if message else None)

    def fail_next(self, message: str = "The operation failed.", code: str | None = "InternalError") -> None:
        """The operation under way, or else the next, ends in *_FAILED."""
        self.resource.failures.append(_error(message, code))

    def delete(self) -> None:
        self.site.services.pcs.remove(self.resource)


class PcsCluster(PcsPart):
    def __init__(
        self,
        site: "Site",
        name: str,
        *,
        slurm: str = "26.05",
        size: str = "LARGE",
        rest_port: int | None = None,
        **options: Any,
    ) -> None:
        """`rest_port` turns the REST API on and points its endpoint at that port of 127.0.0.1."""
        ec2 = site.services.ec2
        self.slurm, self.security_group = slurm, site.security_group(name)
        settings = {
            "scheduler": {"type": "SLURM", "version": slurm},
            "size": size,
            "networking": {"subnetIds": [ec2.subnet], "securityGroupIds": [self.security_group], "networkType": "IPV4"},
            "slurmConfiguration": {"slurmRest": {"mode": "STANDARD" if rest_port else "NONE"}},
        }
        super().__init__(site, CLUSTER, None, name, settings, **options)
        if rest_port:
            self.record["endpoints"][0]["port"] = str(rest_port)
        self.secret = str(self.record["slurmConfiguration"]["authKey"]["secretArn"])
        self.image = site.pcs_image(*sorted({slurm, "25.11", "26.05"}))
        self.node_slurm: dict[str, str] = {}
        """By instance id. A node keeps the version that the controller had at its launch, and no API shows it."""
        self._log_groups: dict[str, str] = {}

    def group(self, name: str, **options: Any) -> "PcsGroup":
        return PcsGroup(self, name, **options)

    def queue(self, name: str, groups: Sequence["PcsGroup"] = (), **options: Any) -> "PcsQueue":
        return PcsQueue(self, name, groups, **options)

    @property
    def mappings(self) -> dict[str, list[str]]:
        """The sorted group names of every queue, those made through the API included."""
        self.site.place.timeline.advance(time.time())
        children = self.site.services.pcs.children
        names = {group.id: group.record["name"] for group in children(self.resource, GROUP)}
        return {
            queue.record["name"]: sorted(names.get(id_, id_) for e in queue.record[GROUPS] for id_ in e.values())
            for queue in children(self.resource, QUEUE)
        }

    def fail_creation(self, name: str, message: str = "The operation failed.", code: str = "InternalError") -> None:
        """The next queue or group of this name that the API creates ends in CREATE_FAILED."""
        self.site.services.pcs.failures[name] = [_error(message, code)]

    def deliver_logs(self, log_type: str = SCALING_LOGS, *, log_group: str | None = None, to_s3: bool = False) -> None:
        logs, place = self.site.services.logs, self.site.place
        name = f"{self.id}-{log_type}-{len(logs.sources)}"
        if to_s3:
            logs.deliver(name, self.arn, log_type, f"arn:{place.partition}:s3:::pcs-logs", "S3")
            return
        log_group = self._log_groups[log_type] = log_group or f"/aws/vendedlogs/pcs/cluster/{log_type}/{self.id}"
        logs.groups.setdefault(log_group, [])
        logs.deliver(name, self.arn, log_type, place.arn("logs", f"log-group:{log_group}:*"), "CWL")

    def log(self, log_type: str, stream: str, members: Json, ago: float = 0) -> None:
        """Write one record, setting up its delivery if need be."""
        if log_type not in self._log_groups:
            self.deliver_logs(log_type)
        moment = millis(-ago)
        stamp = moment // 1000 if log_type == JOB_LOGS else moment
        record = {"resource_id": self.id, "resource_type": "PCS_CLUSTER", "event_timestamp": stamp, **members}
        self.site.services.logs.groups[self._log_groups[log_type]].append(
            {
                "logStreamName": f"AWSLogs/PCS/{self.id}/{stream}",
                "timestamp": moment,
                "ingestionTime": millis(),
                "eventId": self.site.place.new_id("", 32),
                "message": json.dumps(record),
            }
        )

    def log_scheduler(self, message: str, *, level: str = "error", ago: float = 0) -> None:
        members = {"log_level": level, "log_name": "slurmctld", "node_type": "controller_primary", "message": message}
        self.log(SCHEDULER_LOGS, f"slurmctld_{self.slurm}.log", self._scheduler() | members, ago)

    def log_job(self, job_id: int, queue: str, state: str = "FAILED", *, ago: float = 0, **fields: Any) -> None:
        """`fields` add to or replace those of the job completion record."""
        ended = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(time.time() - ago))
        job = {
            "job_id": job_id,
            "name": "solve",
            "user": "ec2-user",
            "user_id": 1000,
            "job_state": state,
            "partition": queue,
            "cluster": "unknown",
            "time_limit": "UNLIMITED",
            **dict.fromkeys(("submit_time", "eligible_time", "start_time", "end_time"), ended),
            "node_list": "(null)",
            "node_cnt": 1,
            "exit_code_status": int(state == "FAILED"),
            "exit_code_signal": 0,
            "node_details": [],
        }
        self.log(JOB_LOGS, "jobcomp.log", self._scheduler() | {"fields": job | fields}, ago)

    def _scheduler(self) -> Json:
        return {"scheduler_type": "slurm", "scheduler_major_version": self.slurm}


class PcsGroup(PcsPart):
    def __init__(
        self,
        cluster: PcsCluster,
        name: str,
        *,
        instance_type: str = "c7i.xlarge",
        minimum: int = 0,
        maximum: int = 10,
        image: str | None = None,
        image_in_template: bool = False,
        managed: bool = False,
        spot: bool = False,
        capacity_block: str | None = None,
        security_groups: Sequence[str] | None = None,
        profile: str | None = None,
        **options: Any,
    ) -> None:
        site, self.cluster, self.instance_type = cluster.site, cluster, instance_type
        image = image or cluster.image
        groups = [cluster.security_group] if security_groups is None else list(security_groups)
        settings: Json = {
            "instanceConfigs": [{"instanceType": instance_type}],
            "subnetIds": [site.services.ec2.subnet],
            "purchaseOption": "CAPACITY_BLOCK" if capacity_block else "SPOT" if spot else "ONDEMAND",
            "iamInstanceProfileArn": profile or site.pcs_profile,
            "scalingConfiguration": {"minInstanceCount": minimum, "maxInstanceCount": maximum},
            "launchTemplateMode": "MANAGED" if managed else "CUSTOM",
        }
        template: Json = {"SecurityGroupIds": groups}
        if image_in_template:
            template["ImageId"] = image
        else:
            settings["amiId"] = image
        if capacity_block:
            target = {"CapacityReservationTarget": {"CapacityReservationId": capacity_block}}
            template |= {"CapacityReservationSpecification": target}
            template |= {"InstanceMarketOptions": {"MarketType": "capacity-block"}}
        if managed:
            settings["securityGroupIds"] = groups
        else:
            template_id = site.services.ec2.add_template(f"{cluster.name}-{name}", template)
            settings["customLaunchTemplate"] = {"id": template_id, "version": "1"}
        super().__init__(site, GROUP, cluster.resource, name, settings, **options)

    @property
    def template(self) -> Json:
        """The data of the launch template version that it names. It can be edited."""
        named = self.record["customLaunchTemplate"]
        data: Json = self.site.services.ec2.template_version(named["id"], named["version"])["LaunchTemplateData"]
        return data

    @property
    def image(self) -> str:
        """The AMI that a node launched now would run."""
        return str(self.record["amiId"] if "amiId" in self.record else self.template["ImageId"])

    @property
    def nodes(self) -> list[Node]:
        """Those not terminated."""
        return self.site.services.pcs.live_nodes(self.resource)

    def launch(self, count: int = 1, *, tags: Tags | None = None, **options: Any) -> list[Node]:
        """Options are those of `Ec2.launch`."""
        own = {"aws:pcs:cluster-id": self.cluster.id, GROUP_TAG: self.id, "AWSPCSManaged": "true"}
        inherited = self.cluster.tags | self.tags if self.site.place.switches.pcs_tags_reach_instances else {}
        options.setdefault("spot", self.record["purchaseOption"] == "SPOT")
        tags = inherited | (tags or {}) | own
        nodes = self.site.services.ec2.launch(count, self.image, self.instance_type, tags, **options)
        slurm = self.site.services.pcs.running_slurm(self.cluster.resource)
        self.cluster.node_slurm |= dict.fromkeys((node.id for node in nodes), slurm)
        return nodes

    def replace_nodes(self) -> list[Node]:
        """What PCS does some time after an update: swap the nodes that run another AMI."""
        outdated = [node for node in self.nodes if node.launch.image != self.image]
        for node in outdated:
            node.terminate()
        return self.launch(len(outdated))

    def log_scaling(
        self,
        status: str = "LAUNCH_FAILED",
        reason: str = "INSUFFICIENT_CAPACITY",
        *,
        node: int = 1,
        ago: float = 0,
        **details: str,
    ) -> None:
        """`details` are any of instance_id, ec2_error_code, instance_type and subnet_id."""
        members: Json = {
            "compute_node_group_id": self.id,
            "scheduler_node_id": f"{self.name}-{node}",
            "status_code": status,
            "reason_code": reason,
            "description": f"{status}: {reason}".replace("_", " ").capitalize(),
        }
        self.cluster.log(SCALING_LOGS, "node_lifecycle.log", members | ({"details": details} if details else {}), ago)


class PcsQueue(PcsPart):
    def __init__(
        self,
        cluster: PcsCluster,
        name: str,
        groups: Sequence[PcsGroup],
        *,
        settings: Tags | None = None,
        **options: Any,
    ) -> None:
        self.cluster = cluster
        custom = {"slurmCustomSettings": tag_list(settings or {}, "parameterName", "parameterValue")}
        record = {"slurmConfiguration": custom} if settings else {}
        super().__init__(cluster.site, QUEUE, cluster.resource, name, record, **options)
        self.set_groups(groups)

    @property
    def groups(self) -> list[str]:
        """Names, sorted."""
        return self.cluster.mappings[self.name]

    @property
    def settings(self) -> Tags:
        custom = self.record.get("slurmConfiguration", {}).get("slurmCustomSettings", [])
        return {setting["parameterName"]: setting["parameterValue"] for setting in custom}

    def set_groups(self, groups: Sequence[PcsGroup]) -> None:
        self.record[GROUPS] = [{"computeNodeGroupId": group.id} for group in groups]
