"""Batch compute environments, queues, jobs and job definitions."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from ..place import Json, Tags, millis, pick, tag_list
from ..services.batch import ORDER, queue_type
from ..services.eks import NEWEST
from ..services.instance import Node

if TYPE_CHECKING:
    from .site import Site

_ENDED = ("SUCCEEDED", "FAILED")
_LINKED_ROLE = "role/aws-service-role/batch.amazonaws.com/AWSServiceRoleForBatch"
_CONTAINER = {
    "image": "busybox",
    "command": ["solve"],
    "resourceRequirements": [{"type": "VCPU", "value": "2"}, {"type": "MEMORY", "value": "2048"}],
}


def _default_image(site: "Site", image_type: str) -> str:
    """Named as AWS names the image of that type."""
    is_al2023, gpu = "AL2023" in image_type, image_type.endswith("_NVIDIA")
    if not image_type.startswith("EKS"):
        name = f"{'al2023' if is_al2023 else 'amzn2'}-ami-ecs-{'gpu-' if gpu else ''}hvm-2.0.20261201-x86_64"
    elif is_al2023:
        name = f"amazon-eks-node-al2023-x86_64-{'nvidia' if gpu else 'standard'}-{NEWEST}-v20261201"
    else:
        name = f"amazon-eks-{'gpu-node' if gpu else 'node'}-{NEWEST}-v20261201"
    return site.image(name, amazon=True)


class BatchEstate:
    def __init__(self, site: "Site") -> None:
        self.site = site

    def environment(self, name: str, **options: Any) -> "Environment":
        return Environment(self.site, name, **options)

    def queue(self, name: str, environments: Sequence["Environment"] = (), **options: Any) -> "JobQueue":
        return JobQueue(self.site, name, environments, **options)

    def definition(
        self,
        name: str,
        *,
        nodes: int | None = None,
        ranges: Sequence[str] = ("0:",),
        main: int = 0,
        status: str = "ACTIVE",
    ) -> Json:
        """A new revision, multi-node if `nodes` is given. Ranges are not checked, so that wrong ones can be set up."""
        definitions, revisions = self.site.services.batch.definitions, self.site.services.batch.revisions
        revision = revisions[name] = revisions[name] + 1
        arn = self.site.place.arn("batch", f"job-definition/{name}:{revision}")
        record: Json = {"jobDefinitionName": name, "jobDefinitionArn": arn, "revision": revision, "status": status}
        if nodes is None:
            record |= {"type": "container", "containerProperties": _CONTAINER}
        else:
            spans = [{"targetNodes": target, "container": _CONTAINER} for target in ranges]
            layout = {"numNodes": nodes, "mainNode": main, "nodeRangeProperties": spans}
            record |= {"type": "multinode", "nodeProperties": layout}
        definitions[arn] = record | {"tags": {}}
        return definitions[arn]


class BatchPart:
    def __init__(
        self,
        site: "Site",
        kind: str,
        name: str,
        members: Json,
        tags: Tags | None = None,
        status: str = "VALID",
        state: str = "ENABLED",
        stack: str | None = None,
    ) -> None:
        self.site, self.name, self._kind = site, name, kind
        batch, stem = site.services.batch, kind[0].lower() + kind[1:]
        path, self._home = ("job-queue", batch.queues)
        if kind == "ComputeEnvironment":
            path, self._home = "compute-environment", batch.environments
        self.arn = site.place.arn("batch", f"{path}/{name}")
        self.tags = dict(tags or {})
        self._home[self.arn] = {f"{stem}Name": name, f"{stem}Arn": self.arn, "state": state, "tags": self.tags}
        self.record.update(members)
        self.set_status(status)
        if stack:
            # Whether CloudFormation tags Batch resources is undocumented, so only the stack shows its ownership.
            site.owned_by(stack, f"AWS::Batch::{kind}", self.arn)

    @property
    def record(self) -> Json:
        """What Describe returns. It can be edited."""
        self.site.place.timeline.advance(time.time())
        return self._home[self.arn]

    @property
    def status(self) -> str:
        return str(self.record["status"])

    def set_status(self, status: str, reason: str | None = None) -> None:
        healthy = f"{self._kind} Healthy" if status == "VALID" else None
        self.record.update(status=status, statusReason=reason or healthy)

    def delete(self) -> None:
        del self._home[self.arn]


class Environment(BatchPart):
    def __init__(
        self,
        site: "Site",
        name: str,
        *,
        kind: str = "EC2",
        instance_types: Sequence[str] = ("c7i",),
        max_vcpus: int = 256,
        image_type: str | None = "ECS_AL2023",
        image_status: str | None = "LATEST",
        image: str | None = None,
        instance_tags: Tags | None = None,
        kubernetes: str = NEWEST,
        strategy: str | None = "BEST_FIT_PROGRESSIVE",
        service_role: str | None = None,
        update_policy: Json | None = None,
        **options: Any,
    ) -> None:
        """`kind` is EC2, SPOT, FARGATE, FARGATE_SPOT, EKS or UNMANAGED. A custom `image` has no image status.

        One of kind EKS runs on an EKS cluster of the same name, whose version is `kubernetes`.
        """
        ec2, unique = site.services.ec2, site.place.new_uuid()
        self.image = image or _default_image(site, image_type or "ECS_AL2023")
        self.ecs_cluster = site.services.ecs.add_cluster(f"AWSBatch-{name}-{unique}")
        resources: Json = {"type": "EC2" if kind == "EKS" else kind, "maxvCpus": max_vcpus, "subnets": [ec2.subnet]}
        resources |= {"securityGroupIds": [ec2.security_group], "tags": instance_tags or {}}
        if not kind.startswith("FARGATE"):
            status = None if image else image_status
            configuration = {"imageType": image_type, "imageIdOverride": image, "batchImageStatus": status}
            resources |= {"minvCpus": 0, "desiredvCpus": 0, "instanceTypes": list(instance_types)}
            resources["ec2Configuration"] = [configuration] if image_type else None
            resources["allocationStrategy"] = strategy
        members: Json = {"type": "UNMANAGED"} if kind == "UNMANAGED" else {"type": "MANAGED"}
        members |= {"uuid": unique, "ecsClusterArn": self.ecs_cluster, "containerOrchestrationType": "ECS"}
        members |= {"serviceRole": service_role or site.place.arn("iam", _LINKED_ROLE), "updatePolicy": update_policy}
        if kind != "UNMANAGED":
            members["computeResources"] = resources
        if kind == "EKS":
            eks = {"eksClusterArn": site.services.eks.add_cluster(name, kubernetes), "kubernetesNamespace": "batch"}
            members |= {"ecsClusterArn": None, "containerOrchestrationType": "EKS", "eksConfiguration": eks}
        super().__init__(site, "ComputeEnvironment", name, members, **options)

    def launch(
        self,
        count: int = 1,
        *,
        instance_type: str = "c7i.xlarge",
        tags: Tags | None = None,
        registered: dict[str, int] | None = None,
        **options: Any,
    ) -> list[Node]:
        """`registered` is as for `Ecs.register`. Options are those of `Ec2.launch`."""
        services, resources = self.site.services, self.record.get("computeResources", {})
        tags = resources.get("tags", {}) | (tags or {}) | {"AWSBatchServiceTag": "batch"}
        options.setdefault("spot", resources.get("type") == "SPOT")
        nodes = services.ec2.launch(count, self.image, instance_type, tags, **options)
        for node in nodes:
            services.ecs.register(self.ecs_cluster, node, registered)
        return nodes


@dataclass
class Job:
    queue: "JobQueue"
    # What DescribeJobs returns. It can be edited.
    record: Json
    children: list["Job"] = field(default_factory=list)

    @property
    def id(self) -> str:
        return str(self.record["jobId"])


class JobQueue(BatchPart):
    def __init__(
        self, site: "Site", name: str, environments: Sequence[Environment], *, priority: int = 1, **options: Any
    ) -> None:
        kind = queue_type(environments[0].record) if environments else "ECS"
        super().__init__(site, "JobQueue", name, {"priority": priority, "jobQueueType": kind}, **options)
        self.set_environments(environments)

    @property
    def environments(self) -> list[str]:
        """Names, in the order tried."""
        entries = sorted(self.record[ORDER], key=itemgetter("order"))
        return [entry["computeEnvironment"].rpartition("/")[2] for entry in entries]

    def set_environments(self, environments: Sequence[Environment]) -> None:
        # Listed backwards, because only `order` carries meaning.
        entries = [{"order": n, "computeEnvironment": each.arn} for n, each in enumerate(environments, 1)]
        self.record[ORDER] = entries[::-1]

    def fail_next(self, reason: str = "CLIENT_ERROR - The update failed.") -> None:
        """The update under way, or else the next, ends INVALID."""
        self.site.services.batch.failures[self.arn] = reason

    def job(
        self,
        status: str = "FAILED",
        *,
        name: str = "solve",
        reason: str | None = None,
        exit_code: int | None = None,
        container_reason: str | None = None,
        age: float = 0,
        ago: float = 0,
        environment: Tags | None = None,
        **members: Any,
    ) -> Job:
        """Created `age` and ended `ago` seconds back. `members` add to the record, such as `isCancelled=True`.

        A failed job exits with 1, unless it has a `reason` of its own.
        """
        place, job_id = self.site.place, members.pop("jobId", None) or self.site.place.new_uuid()
        created = millis(-max(age, ago))
        container: Json = {**_CONTAINER, "environment": tag_list(environment or {}, "name", "value")}
        if status in _ENDED and reason is None:
            reason = "Essential container in task exited"
            exit_code = int(status == "FAILED") if exit_code is None else exit_code
        started = status == "RUNNING" or exit_code is not None
        outcome = {"exitCode": exit_code, "reason": container_reason}
        outcome["logStreamName"] = f"{name}/default/{place.new_id('', 32)}" if started else None
        outcome = {member: value for member, value in outcome.items() if value is not None}
        record: Json = {
            "jobId": job_id,
            "jobArn": place.arn("batch", f"job/{job_id}"),
            "jobName": name,
            "jobQueue": self.arn,
            "jobDefinition": place.arn("batch", f"job-definition/{name}:1"),
            "status": status,
            "statusReason": reason,
            "createdAt": created,
            "scheduledAt": created if started or status == "STARTING" else None,
            "startedAt": created if started else None,
            "stoppedAt": millis(-ago) if status in _ENDED else None,
            "container": container | outcome,
            "dependsOn": [],
            "platformCapabilities": ["FARGATE"] if self.record["jobQueueType"] == "ECS_FARGATE" else [],
            "tags": {},
        }
        attempt = pick(record, "startedAt", "stoppedAt", "statusReason") | {"container": outcome}
        record["attempts"] = [attempt] if started and status in _ENDED else []
        record = {member: value for member, value in (record | members).items() if value is not None}
        self.site.services.batch.add_job(record)
        return Job(self, record)

    def array(self, children: Mapping[str, int], **options: Any) -> Job:
        """An array job with so many children in each status. `options` are those of `job`, for the children."""
        statuses = list(Counter(children).elements())
        status = "PENDING" if set(statuses) - set(_ENDED) else "FAILED" if "FAILED" in statuses else "SUCCEEDED"
        parent = self.job(
            status,
            reason="Array Child Job failed" if status == "FAILED" else None,
            arrayProperties={"size": len(statuses), "statusSummary": dict(children)},
            **pick(options, "name", "age", "ago"),
        )
        for index, each in enumerate(statuses):
            own = options if each == "FAILED" or "FAILED" not in statuses else pick(options, "name", "age", "ago")
            position = {"index": index, "statusSummary": {}}
            parent.children.append(self.job(each, jobId=f"{parent.id}:{index}", arrayProperties=position, **own))
        return parent
