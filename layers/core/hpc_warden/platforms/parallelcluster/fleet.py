"""The compute fleet: its status, and the one conditional write by which `pcluster` stops or starts it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from botocore.exceptions import ClientError
from msgspec import field

from hpc_warden.actions.base import Guard, JournalledAction, Moved, Stored, not_ours
from hpc_warden.aws import ec2
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import Unreadable, code_of
from hpc_warden.aws.operations import Nothing, Operation, Pascal
from hpc_warden.kinds.base import ResourceKind
from hpc_warden.model import Target
from hpc_warden.model.changes import Change
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.platforms.parallelcluster.facts import FLEET, FleetItem
from hpc_warden.platforms.parallelcluster.lineage import group_of
from hpc_warden.platforms.parallelcluster.names import CLUSTER_TAG, NODE_TYPE_TAG
from hpc_warden.text import quoted

_KEY = {"Id": {"S": "COMPUTE_FLEET"}}
# Each status, and where a fleet that has it is or is heading.
_POSITIONS = {
    **dict.fromkeys(("RUNNING", "START_REQUESTED", "STARTING"), "RUNNING"),
    **dict.fromkeys(("STOPPED", "STOP_REQUESTED", "STOPPING"), "STOPPED"),
    "PROTECTED": "PROTECTED",
}


class _ItemReply(Pascal):
    item: dict[str, Any] = field(default_factory=dict)


_GET_ITEM = Operation("dynamodb", "GetItem", _ItemReply)
_UPDATE_ITEM = Operation("dynamodb", "UpdateItem", Nothing)


def position(status: str) -> str:
    return _POSITIONS.get(status, status)


def _table(target: Target) -> str:
    return f"parallelcluster-{target.name}"


def read_item(aws: Aws, target: Target) -> FleetItem:
    item = aws.call(_GET_ITEM, TableName=_table(target), Key=_KEY, ConsistentRead=True).item
    nested = "Data" in item
    attribute = item["Data"]["M"].get("status", {}) if nested else item.get("Status", {})
    if (status := attribute.get("S")) not in _POSITIONS:
        raise Unreadable(f"{_table(target)} gives the fleet's status as {quoted(str(status), 40)}")
    changed = item["Data"]["M"].get("lastStatusUpdatedTime", {}) if nested else item.get("LastUpdatedTime", {})
    return FleetItem(status, nested, _time(changed.get("S", "")))


def _time(text: str) -> float | None:
    try:
        at = datetime.fromisoformat(text)
    except ValueError:
        return None
    return at.replace(tzinfo=at.tzinfo or UTC).timestamp()


@dataclass(frozen=True)
class SetFleet(JournalledAction):
    """Asks the head node to stop or start the fleet. No stack update minds either."""

    name, duty, guards = "fleet", "versions", Guard.BUDGET | Guard.ALONE | Guard.WINDOW
    confirmed_by = (FLEET,)

    cluster: str
    before: str
    after: str

    def stored(self) -> Stored:
        return Stored((self.cluster,), {"fleet": self.before}, {"fleet": self.after})

    @classmethod
    def restore(cls, change: Change, kinds: Sequence[ResourceKind]) -> Self:
        return cls(change.ids[0], change.before["fleet"], change.after["fleet"])

    @property
    def description(self) -> str:
        return f"{self.before} -> {self.after}"

    @property
    def aspect(self) -> str:
        return "fleet"

    def deed(self, resource: str) -> str:
        return f"{'stopped' if self.after == 'STOPPED' else 'started'} the compute fleet"

    @property
    def effect(self) -> str:
        stopped = "No job will start until the fleet is started again. The head node and the storage are untouched."
        return stopped if self.after == "STOPPED" else ""

    @property
    def effect_of_undo(self) -> str:
        return "The head node is asked to start the fleet: static nodes launch, and queued jobs start."

    def exists(self, snapshot: Snapshot) -> bool:
        return snapshot.applies(FLEET)

    def in_place(self, snapshot: Snapshot) -> bool:
        return position(snapshot.value(FLEET)) == self.after

    def inverse(self, snapshot: Snapshot) -> "SetFleet":
        if not self.in_place(snapshot):
            raise not_ours(snapshot.value(FLEET))
        return SetFleet(self.cluster, self.after, self.before)

    def write(self, reader: Aws, writer: Aws, target: Target, token: str) -> None:
        item, stopping = read_item(reader, target), self.after == "STOPPED"
        if item.status != self.before:
            raise Moved(f"the fleet is now {item.status}")
        if stopping:
            _check_instances(reader, target)
        try:
            _request(writer, target, item, "STOP_REQUESTED" if stopping else "START_REQUESTED")
        except ClientError as error:
            if code_of(error) == "ConditionalCheckFailedException":
                raise Moved("the fleet's status has just changed") from error
            raise


def _check_instances(aws: Aws, target: Target) -> None:
    """A last look before a stop."""
    instances = ec2.instances(aws, f"tag:{CLUSTER_TAG}", [target.name])
    if any(instance.alive and group_of(instance.tags) for instance in instances):
        raise Moved("a compute node has just started")
    # A head node that has lost its tags is not among them.
    head_states = {instance.state for instance in instances if instance.tags.get(NODE_TYPE_TAG) == "HeadNode"}
    if head_states and "running" not in head_states:
        raise Moved("the head node has just stopped running")


def _request(writer: Aws, target: Target, item: FleetItem, status: str) -> None:
    prefix, names = "", {"#status": "Status", "#time": "LastUpdatedTime"}
    if item.nested:
        prefix, names = "#data.", {"#data": "Data", "#status": "status", "#time": "lastStatusUpdatedTime"}
    writer.call(
        _UPDATE_ITEM,
        TableName=_table(target),
        Key=_KEY,
        UpdateExpression=f"SET {prefix}#status = :status, {prefix}#time = :time",
        ConditionExpression=f"{prefix}#status = :was",
        ExpressionAttributeNames=names,
        ExpressionAttributeValues={
            ":status": {"S": status},
            ":time": {"S": datetime.now(UTC).isoformat(" ", "microseconds")},
            ":was": {"S": item.status},
        },
    )
