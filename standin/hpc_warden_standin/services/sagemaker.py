"""SageMaker HyperPod. moto's omits status and version fields, and appends a tag instead of overwriting it."""

from collections.abc import Iterable

from ..place import Json, Place, Tags, pick, tag_list, tag_map
from .base import Refusal, Service

# The model gives no default page size.
DEFAULT_PAGE = 10

_WORST_FIRST = ("EndOfLife", "SecurityUpdateRequired", "UpdateAvailable", "UpToDate")


class SageMaker(Service):
    checks_model = True

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        # Each by cluster ARN.
        self.clusters: dict[str, Json] = {}
        self.nodes: dict[str, list[Json]] = {}
        self.tags: dict[str, Tags] = {}
        # By name.
        self.plans: dict[str, Json] = {}

    def list_clusters(self, params: Json) -> Json:
        rows = [_summary(c) for c in self.clusters.values() if params.get("NameContains", "") in c["ClusterName"]]
        return self._list("ClusterSummaries", rows, params)

    def describe_cluster(self, params: Json) -> Json:
        for cluster in self.clusters.values():
            if params["ClusterName"] in (cluster["ClusterName"], cluster["ClusterArn"]):
                return cluster
        raise Refusal("ResourceNotFound", f"Could not find cluster {params['ClusterName']}.")

    def describe_training_plan(self, params: Json) -> Json:
        if params["TrainingPlanName"] not in self.plans:
            raise Refusal("ResourceNotFound", f"Could not find training plan {params['TrainingPlanName']}.")
        return self.plans[params["TrainingPlanName"]]

    def list_training_plans(self, params: Json) -> Json:
        statuses = {each["Value"] for each in params.get("Filters", [])}
        rows = [plan for plan in self.plans.values() if statuses <= {plan["Status"]}]
        return self._list("TrainingPlanSummaries", rows, params)

    def list_cluster_nodes(self, params: Json) -> Json:
        hidden = () if params.get("IncludeNodeLogicalIds") else ("NodeLogicalId",)
        rows = (
            {name: value for name, value in node.items() if name not in hidden}
            for node in self.nodes[self.describe_cluster(params)["ClusterArn"]]
            if params.get("InstanceGroupNameContains", "") in node["InstanceGroupName"]
            and (node["InstanceId"] or not hidden)
        )
        return self._list("ClusterNodeSummaries", rows, params)

    def list_tags(self, params: Json) -> Json:
        return self._list("Tags", tag_list(self._tags(params)), params)

    def add_tags(self, params: Json) -> Json:
        return self.add_tags_to(self._tags(params), tag_map(params["Tags"])) | {"Tags": params["Tags"]}

    def delete_tags(self, params: Json) -> Json:
        return self.remove_tags_from(self._tags(params), params["TagKeys"])

    def _tags(self, params: Json) -> Tags:
        if any(plan["TrainingPlanArn"] == params["ResourceArn"] for plan in self.plans.values()):
            return self.tags.setdefault(params["ResourceArn"], {})
        if params["ResourceArn"] not in self.clusters:
            raise self.invalid(f"Could not find resource {params['ResourceArn']}.")
        return self.tags[params["ResourceArn"]]

    def _list(self, member: str, rows: Iterable[Json], params: Json) -> Json:
        found, token = self.page(lambda: rows, params.get("NextToken"), params.get("MaxResults", DEFAULT_PAGE))
        return {member: found, "NextToken": token}


def _summary(cluster: Json) -> Json:
    groups = cluster["InstanceGroups"]
    statuses = {group.get("ImageVersionStatus") for group in groups}
    return pick(cluster, "ClusterArn", "ClusterName", "CreationTime", "ClusterStatus") | {
        "ImageVersionStatus": next((status for status in _WORST_FIRST if status in statuses), None),
        "TrainingPlanArns": [group["TrainingPlanArn"] for group in groups if group.get("TrainingPlanArn")] or None,
    }
