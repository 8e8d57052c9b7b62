"""The ECS clusters behind Batch compute environments."""

from ..place import Json, Place, Tags, tag_list, tag_map
from .base import Refusal, Service
from .instance import Node
from .instance_types import instance_types

# As reported of a host with 32 GiB.
_MEMORY_SHARE = 31_431 / 32_768


class Ecs(Service):
    invalid_code = "InvalidParameterException"
    checks_model = True

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        # By cluster ARN, then container instance ARN.
        self.instances: dict[str, dict[str, Node]] = {}
        self.tags: dict[str, Tags] = {}
        self.tasks: dict[Node, int] = {}
        self.pending_tasks: dict[Node, int] = {}
        """AWS's pages leave open whether these count as running too. Here they do not."""
        self._registered: dict[str, dict[str, int]] = {}

    def add_cluster(self, name: str) -> str:
        arn = self.place.arn("ecs", f"cluster/{name}")
        self.instances[arn], self.tags[arn] = {}, {}
        return arn

    def register(self, cluster: str, node: Node, registered: dict[str, int] | None = None) -> None:
        """`registered` has the `vcpus`, `memory` or `gpus` that it offers, where its type does not decide them."""
        arn = f"{cluster.replace(':cluster/', ':container-instance/')}/{self.place.new_id('', 32)}"
        self.instances[cluster][arn], self.tags[arn] = node, {}
        self._registered[arn] = registered or {}

    def describe_clusters(self, params: Json) -> Json:
        """An unknown cluster is listed under failures, and tags come only when they are asked for."""
        arns = [self._arn(name) for name in self.at_most(100, params.get("clusters") or ["default"])]
        found = [
            {
                "clusterArn": arn,
                "clusterName": arn.rpartition("/")[2],
                "status": "ACTIVE",
                "tags": tag_list(self.tags[arn], "key", "value") if "TAGS" in params.get("include", []) else [],
            }
            for arn in arns
            if arn in self.instances
        ]
        missing = [{"arn": arn, "reason": "MISSING"} for arn in arns if arn not in self.instances]
        return {"clusters": found, "failures": missing}

    def list_container_instances(self, params: Json) -> Json:
        nodes, size = self._cluster(params), self.page_size(params, "maxResults", 100)
        wanted = params.get("status", "ACTIVE")
        rows = (arn for arn, node in nodes.items() if _status(node) == wanted)
        arns, token = self.page(lambda: rows, params.get("nextToken"), size)
        return {"containerInstanceArns": arns, "nextToken": token}

    def describe_container_instances(self, params: Json) -> Json:
        nodes, arns = self._cluster(params), self.at_most(100, params["containerInstances"])
        if not arns:
            raise self.invalid("Container instances cannot be empty.")
        found = [
            {
                "containerInstanceArn": arn,
                "ec2InstanceId": nodes[arn].id,
                "status": _status(nodes[arn]),
                "agentConnected": nodes[arn].state == "running",
                "runningTasksCount": self.tasks.get(nodes[arn], 0),
                "pendingTasksCount": self.pending_tasks.get(nodes[arn], 0),
                "registeredAt": nodes[arn].launch.time,
                "registeredResources": _resources(nodes[arn], self._registered[arn]),
                "tags": tag_list(self.tags[arn], "key", "value") if "TAGS" in params.get("include", []) else [],
            }
            for arn in arns
            if arn in nodes
        ]
        missing = [{"arn": arn, "reason": "MISSING"} for arn in arns if arn not in nodes]
        return {"containerInstances": found, "failures": missing}

    def list_tags_for_resource(self, params: Json) -> Json:
        return {"tags": tag_list(self._tags(params), "key", "value")}

    def tag_resource(self, params: Json) -> Json:
        return self.add_tags_to(self._tags(params), tag_map(params["tags"], "key", "value"))

    def untag_resource(self, params: Json) -> Json:
        return self.remove_tags_from(self._tags(params), params["tagKeys"])

    def _arn(self, cluster: str) -> str:
        return cluster if cluster.startswith("arn:") else self.place.arn("ecs", f"cluster/{cluster}")

    def _cluster(self, params: Json) -> dict[str, Node]:
        arn = self._arn(params.get("cluster", "default"))
        if arn not in self.instances:
            raise Refusal("ClusterNotFoundException", "Cluster not found.")
        return self.instances[arn]

    def _tags(self, params: Json) -> Tags:
        if params["resourceArn"] not in self.tags:
            raise self.invalid("The specified resource could not be found.")
        return self.tags[params["resourceArn"]]


def _resources(node: Node, registered: dict[str, int]) -> list[Json]:
    record = instance_types()[node.launch.instance_type]
    vcpus = registered.get("vcpus", record["VCpuInfo"]["DefaultVCpus"])
    memory = registered.get("memory", round(record["MemoryInfo"]["SizeInMiB"] * _MEMORY_SHARE))
    gpus = registered.get("gpus", sum(gpu["Count"] for gpu in record.get("GpuInfo", {}).get("Gpus", ())))
    resources: list[Json] = [
        {"name": "CPU", "type": "INTEGER", "integerValue": vcpus * 1024},
        {"name": "MEMORY", "type": "INTEGER", "integerValue": memory},
        {"name": "PORTS", "type": "STRINGSET", "integerValue": 0, "stringSetValue": ["22", "51678"]},
    ]
    ids = [f"GPU-{node.id}-{number}" for number in range(gpus)]
    return resources + ([{"name": "GPU", "type": "STRINGSET", "integerValue": 0, "stringSetValue": ids}] if ids else [])


def _status(node: Node) -> str:
    return "INACTIVE" if node.state == "terminated" else "ACTIVE"
