"""Instances with their volumes and interfaces. Calls are batched: a cluster's scaling shares their quota."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypeVar

from botocore.exceptions import ClientError
from msgspec import Struct, field

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import AWS_ERRORS, code_of, explain
from hpc_warden.aws.operations import Listing, Nothing, Operation, Pascal, Tag, chunks, ec2_filter, tags_of
from hpc_warden.model import Tags
from hpc_warden.model.resources import Node
from hpc_warden.model.spend import PREPAID, Usage
from hpc_warden.model.tags import tag_pairs

T = TypeVar("T")

FILTER_VALUES = 200
_DESCRIBE_IDS = 1000
# EC2 takes 1,000, and advises fewer.
_TAG_IDS = 500
_MOST_SPLITS = 40
# The volumes that an instance is launched with are all attached within this, before anything on it runs.
_LAUNCH_SECONDS = 5
_ENDED_STATES = ("shutting-down", "terminated")
_ONE_BAD_ID = re.compile(r"NotFound$|^InvalidID$|^TagLimitExceeded$|^InvalidParameterValue$|^ResourceCountExceeded$")


class _State(Pascal):
    name: str


class _StateReason(Pascal):
    message: str = ""
    code: str = ""


class _Ebs(Pascal):
    volume_id: str = ""
    attach_time: datetime | None = None
    delete_on_termination: bool = True


class _Mapping(Pascal):
    device_name: str = ""
    ebs: _Ebs = field(default_factory=_Ebs)


class _Interface(Pascal):
    network_interface_id: str = ""


class _Metadata(Pascal):
    instance_metadata_tags: str = ""


class _Instance(Pascal):
    instance_id: str
    state: _State
    launch_time: datetime
    image_id: str = ""
    instance_type: str = ""
    instance_lifecycle: str = ""
    capacity_reservation_id: str = ""
    usage_operation: str = ""
    root_device_name: str = ""
    state_transition_reason: str = ""
    state_reason: _StateReason = field(default_factory=_StateReason)
    metadata_options: _Metadata = field(default_factory=_Metadata)
    block_device_mappings: tuple[_Mapping, ...] = ()
    network_interfaces: tuple[_Interface, ...] = ()
    tags: tuple[Tag, ...] = ()


class _Reservation(Pascal):
    instances: tuple[_Instance, ...] = ()


class _TaggedVolume(Pascal):
    id: str = field(name="VolumeId")
    tags: tuple[Tag, ...] = ()


class _TaggedInterface(Pascal):
    id: str = field(name="NetworkInterfaceId")
    tags: tuple[Tag, ...] = field(name="TagSet", default=())


class _ResourceTag(Pascal):
    resource_id: str
    key: str
    value: str = ""


DESCRIBE_INSTANCES = Listing("ec2", "DescribeInstances", "Reservations", _Reservation)
_DESCRIBE_VOLUMES = Listing("ec2", "DescribeVolumes", "Volumes", _TaggedVolume)
_DESCRIBE_INTERFACES = Listing("ec2", "DescribeNetworkInterfaces", "NetworkInterfaces", _TaggedInterface)
_DESCRIBE_TAGS = Listing("ec2", "DescribeTags", "Tags", _ResourceTag)
CREATE_TAGS = Operation("ec2", "CreateTags", Nothing)
DELETE_TAGS = Operation("ec2", "DeleteTags", Nothing)


class Instance(Struct, frozen=True):
    id: str
    tags: Tags
    attachments: tuple[str, ...]
    metadata_tags: bool
    image: str
    type: str
    launched_at: float
    state: str
    ended_at: float | None
    end_reason: str
    usage: Usage
    reservation: str
    borrowed: tuple[str, ...] = ()
    """Volumes that are attached to it and are no part of it. They are not among its `attachments`."""

    @property
    def alive(self) -> bool:
        return self.state not in _ENDED_STATES

    def node(self, group: str, *, with_fee: bool = False) -> Node:
        return Node(
            id=self.id,
            group=group,
            image=self.image,
            instance_type=self.type,
            launched_at=self.launched_at,
            alive=self.alive,
            running=self.state == "running",
            ended_at=self.ended_at,
            end_reason=self.end_reason,
            status=self.state,
            usage=(self.usage, Usage("node-fee", self.type)) if with_fee else (self.usage,),
            reserved=bool(self.reservation),
            tags=self.tags,
        )


def instances(aws: Aws, name: str, values: Sequence[str]) -> list[Instance]:
    """Those that a filter selects. Unknown ids are left out."""
    reservations: list[_Reservation] = []
    if name == "instance-id":
        reservations += _by_id(aws, DESCRIBE_INSTANCES, "InstanceIds", values)
        seen = {raw.instance_id for reservation in reservations for raw in reservation.instances}
        values = [id_ for id_ in values if id_ not in seen]
    for some in chunks(values, FILTER_VALUES):
        reservations += aws.pages(DESCRIBE_INSTANCES, Filters=[ec2_filter(name, some)], MaxResults=1000)
    found = {raw.instance_id: raw for reservation in reservations for raw in reservation.instances}
    return [_instance(found[id_]) for id_ in sorted(found)]


def _by_id(aws: Aws, listing: Listing[T], parameter: str, ids: Sequence[str]) -> list[T]:
    """As many as can be had in fewer calls than by filter. The caller asks for the rest by filter.

    A list of ids may be five times as long as a filter, but EC2 refuses all of it if one id is unknown.
    """
    found: list[T] = []
    for some in chunks(ids, _DESCRIBE_IDS):
        if len(some) <= FILTER_VALUES:
            break
        try:
            found += aws.pages(listing, **{parameter: some})
        except ClientError as error:
            # More calls would only make throttling worse. A denial may be an older read role's, which can filter.
            if code_of(error) == "RequestLimitExceeded":
                raise
    return found


def _instance(raw: _Instance) -> Instance:
    borrowed = _borrowed(raw)
    volumes = [mapping.ebs.volume_id for mapping in raw.block_device_mappings if mapping.ebs.volume_id not in borrowed]
    interfaces = [interface.network_interface_id for interface in raw.network_interfaces]
    return Instance(
        id=raw.instance_id,
        tags=tags_of(raw.tags),
        attachments=tuple(filter(None, volumes + interfaces)),
        metadata_tags=raw.metadata_options.instance_metadata_tags == "enabled",
        image=raw.image_id,
        type=raw.instance_type,
        launched_at=raw.launch_time.timestamp(),
        state=raw.state.name,
        ended_at=_ended_at(raw),
        end_reason=_end_reason(raw.state_reason),
        usage=_usage(raw.instance_type, raw.instance_lifecycle, raw.usage_operation),
        reservation=raw.capacity_reservation_id,
        borrowed=borrowed,
    )


def _borrowed(raw: _Instance) -> tuple[str, ...]:
    """Volumes that were attached after its launch, and that will outlive it."""
    mappings = raw.block_device_mappings
    kept = [m.ebs for m in mappings if not m.ebs.delete_on_termination and m.device_name != raw.root_device_name]
    if not kept:
        return ()
    # LaunchTime moves with every start, and the time of an attachment does not.
    first = min([raw.launch_time, *filter(None, (mapping.ebs.attach_time for mapping in mappings))])
    return tuple(
        each.volume_id
        for each in kept
        if each.attach_time is None or (each.attach_time - first).total_seconds() > _LAUNCH_SECONDS
    )


@lru_cache(maxsize=256)
def _usage(instance_type: str, lifecycle: str, operation: str) -> Usage:
    if lifecycle:
        return Usage.unpriced({"spot": "Spot", "capacity-block": PREPAID}.get(lifecycle, "not On-Demand"))
    return Usage("instance", instance_type if operation in ("", "RunInstances") else f"{instance_type} {operation}")


def _end_reason(reason: _StateReason) -> str:
    """An aborted launch has the code of a fault in EC2, and only its message begins with the true one."""
    if reason.code == "Server.InternalError" and reason.message.startswith("Client."):
        return reason.message.partition(":")[0]
    return reason.code


def _ended_at(raw: _Instance) -> float | None:
    """EC2 gives the time only inside a sentence, and not always."""
    if raw.state.name not in _ENDED_STATES:
        return None
    found = re.search(r"\((\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)", raw.state_transition_reason)
    return datetime.fromisoformat(found[1]).replace(tzinfo=UTC).timestamp() if found else None


def attachment_tags(aws: Aws, found: Iterable[Instance]) -> dict[str, Tags]:
    ids = dict.fromkeys(id_ for instance in found if instance.alive for id_ in instance.attachments)
    volumes, interfaces = ([id_ for id_ in ids if id_.startswith(prefix)] for prefix in ("vol-", "eni-"))
    described: list[_TaggedVolume | _TaggedInterface] = [
        *_by_id(aws, _DESCRIBE_VOLUMES, "VolumeIds", volumes),
        *_by_id(aws, _DESCRIBE_INTERFACES, "NetworkInterfaceIds", interfaces),
    ]
    tags = {each.id: tags_of(each.tags) for each in described}
    for some in chunks([id_ for id_ in ids if id_ not in tags], FILTER_VALUES):
        # A resource that has never had a tag is in no reply.
        tags |= {id_: {} for id_ in some}
        for tag in aws.pages(_DESCRIBE_TAGS, Filters=[ec2_filter("resource-id", some)], MaxResults=1000):
            tags[tag.resource_id][tag.key] = tag.value
    return tags


def tag_all(aws: Aws, writes: Iterable[tuple[Sequence[str], Tags, Sequence[str]]]) -> dict[str, str]:
    """Takes ids, tags to set and keys to remove. Returns the ids not tagged, with the reason."""
    alike: dict[tuple[tuple[tuple[str, str], ...], tuple[str, ...]], list[str]] = defaultdict(list)
    for ids, tags, remove in writes:
        alike[tuple(sorted(tags.items())), tuple(remove)] += ids
    failed: dict[str, str] = {}
    for (pairs, remove), ids in alike.items():
        failed |= _tag(aws, ids, dict(pairs), remove)
    return failed


def _tag(aws: Aws, ids: Sequence[str], tags: Tags, remove: Sequence[str]) -> dict[str, str]:
    """One bad id fails a whole call, so such a call is split."""
    failed: dict[str, str] = {}
    pending, splits = list(chunks(ids, _TAG_IDS)), 0
    while pending:
        some = pending.pop()
        try:
            # With no keys listed, DeleteTags would remove every tag.
            if remove:
                aws.call(DELETE_TAGS, Resources=some, Tags=[{"Key": key} for key in remove])
            aws.call(CREATE_TAGS, Resources=some, Tags=tag_pairs(tags))
        except AWS_ERRORS as error:
            if not _ONE_BAD_ID.search(code_of(error)) or splits == _MOST_SPLITS:
                # Throttled or denied: more calls would only make it worse.
                untried = [id_ for rest in (some, *pending) for id_ in rest]
                return failed | dict.fromkeys(untried, explain(error))
            splits += 1
            named = set(re.findall(r"\b(?:i|vol|eni)-[0-9a-f]+", str(error))) & set(some)
            if named or len(some) == 1:
                failed |= dict.fromkeys(named or some, explain(error))
                if others := [id_ for id_ in some if id_ not in failed]:
                    pending.append(others)
            else:
                pending += [some[: len(some) // 2], some[len(some) // 2 :]]
    return failed
