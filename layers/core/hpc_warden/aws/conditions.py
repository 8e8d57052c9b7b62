"""How the things that launches need are doing, in EC2, IAM, KMS and Secrets Manager."""

import re
from collections.abc import Sequence
from datetime import datetime

from botocore.exceptions import ClientError

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import code_of
from hpc_warden.aws.operations import Listing, Nothing, Operation, Pascal, ec2_filter, seconds
from hpc_warden.aws.reservations import CapacityReservation, by_id
from hpc_warden.model import short_id
from hpc_warden.model.dependencies import Condition, State
from hpc_warden.text import quoted

FINE, GONE = Condition("fine"), Condition("gone")

_RESERVATION_STATES: dict[str, State] = {
    "active": "fine",
    "unavailable": "disabled",
    **dict.fromkeys(("expired", "cancelled", "cancelling", "failed", "payment-failed", "unsupported"), "over"),
}
_KEY_STATES: dict[str, State] = {
    **dict.fromkeys(("Enabled", "Updating"), "fine"),
    **dict.fromkeys(("PendingDeletion", "PendingReplicaDeletion"), "doomed"),
    **dict.fromkeys(("Disabled", "PendingImport", "Unavailable"), "disabled"),
}


class _Subnet(Pascal):
    subnet_id: str
    available_ip_address_count: int | None = None
    ipv6_native: bool = False


class _SecurityGroup(Pascal):
    group_id: str


class _KeyPair(Pascal):
    key_name: str


class _KeyPairs(Pascal):
    key_pairs: tuple[_KeyPair, ...] = ()


class _PlacementGroup(Pascal):
    group_name: str = ""
    state: str = ""


class _PlacementGroups(Pascal):
    placement_groups: tuple[_PlacementGroup, ...] = ()


class _Role(Pascal):
    role_name: str = ""


class _Profile(Pascal):
    roles: tuple[_Role, ...]


class _ProfileReply(Pascal):
    instance_profile: _Profile


class _Key(Pascal):
    arn: str = ""
    key_state: str = ""
    deletion_date: datetime | None = None
    valid_to: datetime | None = None


class _KeyReply(Pascal):
    key_metadata: _Key


class _Secret(Pascal):
    deleted_date: datetime | None = None


_DESCRIBE_SUBNETS = Listing("ec2", "DescribeSubnets", "Subnets", _Subnet)
_DESCRIBE_SECURITY_GROUPS = Listing("ec2", "DescribeSecurityGroups", "SecurityGroups", _SecurityGroup)
_DESCRIBE_KEY_PAIRS = Operation("ec2", "DescribeKeyPairs", _KeyPairs)
_DESCRIBE_PLACEMENT_GROUPS = Operation("ec2", "DescribePlacementGroups", _PlacementGroups)
_GET_PROFILE = Operation("iam", "GetInstanceProfile", _ProfileReply)
_GET_ROLE = Operation("iam", "GetRole", Nothing)
_DESCRIBE_KEY = Operation("kms", "DescribeKey", _KeyReply)
_DESCRIBE_SECRET = Operation("secretsmanager", "DescribeSecret", _Secret)


def is_elsewhere(aws: Aws, id_: str) -> bool:
    """It is in another account or region, where not seeing it would prove nothing."""
    if not id_.startswith("arn:"):
        return False
    # Padded, since a setting may hold an ARN that is cut short.
    _arn, _partition, _service, region, account, *_ = [*id_.split(":"), "", "", ""]
    return account != aws.account or region not in ("", aws.region)


def subnets(aws: Aws, ids: Sequence[str]) -> dict[str, Condition]:
    found = dict.fromkeys(ids, GONE)
    for subnet in aws.pages(_DESCRIBE_SUBNETS, Filters=[ec2_filter("subnet-id", ids)]):
        # The count is of IPv4 addresses.
        is_full = subnet.available_ip_address_count == 0 and not subnet.ipv6_native
        found[subnet.subnet_id] = Condition("full") if is_full else FINE
    return found


def security_groups(aws: Aws, ids: Sequence[str]) -> dict[str, Condition]:
    existing = aws.pages(_DESCRIBE_SECURITY_GROUPS, Filters=[ec2_filter("group-id", ids)])
    return dict.fromkeys(ids, GONE) | {each.group_id: FINE for each in existing}


def key_pairs(aws: Aws, names: Sequence[str]) -> dict[str, Condition]:
    existing = aws.call(_DESCRIBE_KEY_PAIRS, Filters=[ec2_filter("key-name", names)]).key_pairs
    return dict.fromkeys(names, GONE) | {each.key_name: FINE for each in existing}


def placement_groups(aws: Aws, names_or_ids: Sequence[str]) -> dict[str, Condition]:
    """One that another account shares goes by its id, and there is no filter by id."""
    ids = [each for each in names_or_ids if re.fullmatch(r"pg-[0-9a-f]{17}", each)]
    found = {id_: _placement_group(aws, id_) for id_ in ids}
    if names := [each for each in names_or_ids if each not in ids]:
        existing = aws.call(_DESCRIBE_PLACEMENT_GROUPS, Filters=[ec2_filter("group-name", names)]).placement_groups
        found |= dict.fromkeys(names, GONE) | {each.group_name: FINE for each in existing if _is_kept(each)}
    return found


def _is_kept(group: _PlacementGroup) -> bool:
    return group.state not in ("deleting", "deleted")


def _placement_group(aws: Aws, id_: str) -> Condition:
    try:
        reply = aws.if_exists(_DESCRIBE_PLACEMENT_GROUPS, GroupIds=[id_])
    except ClientError as error:
        if code_of(error) != "InvalidPlacementGroup.Unknown":
            raise
        return GONE
    return FINE if reply and any(map(_is_kept, reply.placement_groups)) else GONE


def reservations(aws: Aws, ids: Sequence[str]) -> dict[str, Condition]:
    existing = by_id(aws, ids)
    return dict.fromkeys(ids, GONE) | {each.capacity_reservation_id: _reservation(each) for each in existing}


def _reservation(raw: CapacityReservation) -> Condition:
    return Condition(
        _RESERVATION_STATES.get(raw.state, "waiting"),
        quoted(raw.state, 40),
        starts_at=seconds(raw.start_date),
        ends_at=seconds(raw.end_date),
        prepaid=raw.reservation_type == "capacity-block",
    )


def instance_profile(aws: Aws, name: str) -> Condition:
    reply = aws.if_exists(_GET_PROFILE, InstanceProfileName=name)
    if reply is None:
        return GONE
    return FINE if reply.instance_profile.roles else Condition("roleless")


def role(aws: Aws, name_or_arn: str) -> Condition:
    return GONE if aws.if_exists(_GET_ROLE, RoleName=short_id(name_or_arn)) is None else FINE


def kms_key(aws: Aws, id_: str) -> Condition:
    # AWS's own keys cannot be disabled or deleted, and describing one that was never used would create it.
    if "alias/aws/" in id_:
        return FINE
    reply = aws.if_exists(_DESCRIBE_KEY, KeyId=id_)
    if reply is None:
        return GONE
    key = reply.key_metadata
    state = _KEY_STATES.get(key.key_state, "unknown")
    ends = key.deletion_date if state == "doomed" else key.valid_to
    return Condition(state, quoted(key.key_state, 40), ends_at=seconds(ends), arn=key.arn)


def secret(aws: Aws, arn: str) -> Condition:
    reply = aws.if_exists(_DESCRIBE_SECRET, SecretId=arn)
    if reply is None:
        return GONE
    # It is documented as the end of the recovery window, and seen to be its start. A past date counts as the last day.
    return Condition("doomed", ends_at=seconds(reply.deleted_date)) if reply.deleted_date else FINE
