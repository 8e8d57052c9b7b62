"""Stacks as they look from outside. moto's have no parents, no resource events and no failed statuses."""

from dataclasses import dataclass, field

from ..place import Json, Place, Tags, now, pick, tag_list, tag_map
from .base import Service

STACK_TYPE = "AWS::CloudFormation::Stack"
PAGE_SIZE = 100


@dataclass(eq=False)
class Stack:
    place: Place
    id: str
    name: str
    tags: Tags
    parameters: Tags
    outputs: Tags
    parent: "Stack | None"
    record: Json = field(default_factory=dict)
    # Oldest first.
    events: list[Json] = field(default_factory=list)
    resources: dict[str, Json] = field(default_factory=dict)

    @property
    def status(self) -> str:
        return str(self.record["StackStatus"])

    def set_status(self, status: str, reason: str | None = None) -> None:
        self.record |= {"StackStatus": status, "StackStatusReason": reason}
        moments = {"CREATE": "CreationTime", "UPDATE": "LastUpdatedTime", "DELETE": "DeletionTime"}
        if moment := moments.get(status.removesuffix("_IN_PROGRESS")):
            self.record[moment] = now()
        self._log(self.name, STACK_TYPE, self.id, status, reason)

    def resource(
        self, logical_id: str, kind: str, physical_id: str, status: str = "CREATE_COMPLETE", reason: str | None = None
    ) -> None:
        """Add or change a resource, with its event."""
        self.resources[logical_id] = self._log(logical_id, kind, physical_id, status, reason)

    def tags_for(self, logical_id: str) -> Tags:
        """What CloudFormation puts on a resource, beside the tags in its template."""
        return self.tags | self.system_tags_for(logical_id)

    def system_tags_for(self, logical_id: str) -> Tags:
        names = {"stack-name": self.name, "stack-id": self.id, "logical-id": logical_id}
        return {f"aws:cloudformation:{key}": value for key, value in names.items()}

    def _log(self, logical_id: str, kind: str, physical_id: str, status: str, reason: str | None) -> Json:
        entry = {
            "StackId": self.id,
            "StackName": self.name,
            "LogicalResourceId": logical_id,
            "PhysicalResourceId": physical_id,
            "ResourceType": kind,
            "ResourceStatus": status,
            "ResourceStatusReason": reason,
            "Timestamp": now(),
        }
        self.events.append(entry | {"EventId": self.place.new_uuid()})
        return entry

    def describe(self) -> Json:
        root = self
        while root.parent:
            root = root.parent
        return self.record | {
            "StackId": self.id,
            "StackName": self.name,
            "ParentId": self.parent and self.parent.id,
            "RootId": self.parent and root.id,
            "DisableRollback": False,
            "Tags": tag_list(self.tags),
            "Parameters": tag_list(self.parameters, "ParameterKey", "ParameterValue") or None,
            "Outputs": tag_list(self.outputs, "OutputKey", "OutputValue") or None,
        }


class CloudFormation(Service):
    invalid_code = "ValidationError"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.stacks: dict[str, Stack] = {}

    def add(self, name: str, tags: Tags, parameters: Tags, outputs: Tags, parent: Stack | None = None) -> Stack:
        stack_id = self.place.arn("cloudformation", f"stack/{name}/{self.place.new_uuid()}")
        stack = self.stacks[stack_id] = Stack(self.place, stack_id, name, dict(tags), parameters, outputs, parent)
        stack.set_status("CREATE_IN_PROGRESS", "User Initiated")
        return stack

    def create_stack(self, params: Json) -> Json:
        """Records the name, tags and parameters. The template is not run."""
        if any(stack.name == params["StackName"] for stack in self._live()):
            raise self.invalid(f"Stack [{params['StackName']}] already exists")
        parameters = tag_map(params.get("Parameters", []), "ParameterKey", "ParameterValue")
        stack = self.add(params["StackName"], tag_map(params.get("Tags", [])), parameters, {})
        stack.set_status("CREATE_COMPLETE")
        return {"StackId": stack.id}

    def describe_stacks(self, params: Json) -> Json:
        if "StackName" in params:
            return {"Stacks": [self._find(params["StackName"]).describe()]}
        stacks, token = self.page(lambda: reversed(self._live()), params.get("NextToken"), PAGE_SIZE)
        return {"Stacks": [stack.describe() for stack in stacks], "NextToken": token}

    def list_stacks(self, params: Json) -> Json:
        wanted = params.get("StackStatusFilter")
        rows = [stack for stack in reversed(self.stacks.values()) if not wanted or stack.status in wanted]
        stacks, token = self.page(lambda: rows, params.get("NextToken"), PAGE_SIZE)
        summaries = [pick(s.describe(), "StackId", "StackName", "ParentId", "RootId") | s.record for s in stacks]
        return {"StackSummaries": summaries, "NextToken": token}

    def describe_stack_events(self, params: Json) -> Json:
        stack = self._find(params.get("StackName", ""))
        events, token = self.page(lambda: reversed(stack.events), params.get("NextToken"), PAGE_SIZE)
        return {"StackEvents": events, "NextToken": token}

    def describe_stack_resources(self, params: Json) -> Json:
        """By physical id, the reply is the first 100 resources of the owning stack, not the one resource."""
        if ("StackName" in params) == ("PhysicalResourceId" in params):
            raise self.invalid("Exactly one of StackName and PhysicalResourceId must be specified")
        stack = self._find(params["StackName"]) if "StackName" in params else self._owner(params["PhysicalResourceId"])
        wanted = params.get("LogicalResourceId")
        resources = [resource for name, resource in stack.resources.items() if wanted in (None, name)]
        return {"StackResources": resources[:PAGE_SIZE]}

    def list_stack_resources(self, params: Json) -> Json:
        stack = self._find(params["StackName"])
        rows, token = self.page(stack.resources.values, params.get("NextToken"), PAGE_SIZE)
        members = ("LogicalResourceId", "PhysicalResourceId", "ResourceType", "ResourceStatus")
        summaries = [pick(row, *members) | {"LastUpdatedTimestamp": row["Timestamp"]} for row in rows]
        return {"StackResourceSummaries": summaries, "NextToken": token}

    def _live(self) -> list[Stack]:
        return [stack for stack in self.stacks.values() if stack.status != "DELETE_COMPLETE"]

    def _find(self, name: str) -> Stack:
        stack = self.stacks.get(name) or next((stack for stack in self._live() if stack.name == name), None)
        if stack is None:
            raise self.invalid(f"Stack with id {name} does not exist")
        return stack

    def _owner(self, physical_id: str) -> Stack:
        for stack in self._live():
            if any(resource["PhysicalResourceId"] == physical_id for resource in stack.resources.values()):
                return stack
        raise self.invalid(f"Stack for {physical_id} does not exist")
