"""The capacity that an account has reserved, in EC2 and SageMaker, and how much of it is unused."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from botocore.exceptions import ClientError
from msgspec import field

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import code_of
from hpc_warden.aws.operations import Listing, Pascal, Tag, ec2_filter, seconds, tags_of
from hpc_warden.model.inventory import Reservation
from hpc_warden.model.spend import NO_SAVING, Asset, Usage

_NO_SUCH_ID = ("InvalidCapacityReservationId.NotFound", "InvalidCapacityReservationId.Malformed")


class _Commitment(Pascal):
    commitment_end_date: datetime | None = None


class CapacityReservation(Pascal):
    capacity_reservation_id: str
    state: str = ""
    reservation_type: str = ""
    owner_id: str = ""
    unused_reservation_billing_owner_id: str = ""
    instance_type: str = ""
    instance_platform: str = "Linux/UNIX"
    tenancy: str = "default"
    total_instance_count: int = 0
    available_instance_count: int | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    commitment_info: _Commitment = field(default_factory=_Commitment)
    tags: tuple[Tag, ...] = ()


class _Capacity(Pascal):
    instance_type: str = ""


class _Plan(Pascal):
    training_plan_arn: str
    training_plan_name: str
    start_time: datetime | None = None
    end_time: datetime | None = None
    total_instance_count: int = 0
    available_instance_count: int | None = None
    target_resources: tuple[str, ...] = ()
    reserved_capacity_summaries: tuple[_Capacity, ...] = ()


_DESCRIBE_RESERVATIONS = Listing("ec2", "DescribeCapacityReservations", "CapacityReservations", CapacityReservation)
_LIST_PLANS = Listing("sagemaker", "ListTrainingPlans", "TrainingPlanSummaries", _Plan)

Reserved = tuple[Asset, Reservation | None]
"""Without a reservation if the service does not say how much is unused."""


def by_id(aws: Aws, ids: Sequence[str]) -> list[CapacityReservation]:
    """There is no filter by id, and one that is unknown or mistyped fails the whole call. Then each goes alone."""
    try:
        return list(aws.pages(_DESCRIBE_RESERVATIONS, CapacityReservationIds=list(ids)))
    except ClientError as error:
        if code_of(error) not in _NO_SUCH_ID:
            raise
    return [each for id_ in ids for each in by_id(aws, [id_])] if len(ids) > 1 else []


def capacity_reservations(aws: Aws, now: float) -> Iterator[Reserved]:
    """Those that are active, and whose unused part this account is billed for."""
    for raw in aws.pages(_DESCRIBE_RESERVATIONS, Filters=[ec2_filter("state", ["active"])], MaxResults=1000):
        if (raw.unused_reservation_billing_owner_id or raw.owner_id) != aws.account:
            continue
        committed_until = seconds(raw.commitment_info.commitment_end_date) or 0
        reservation = Reservation(
            id=raw.capacity_reservation_id,
            noun="Capacity Block" if raw.reservation_type == "capacity-block" else "capacity reservation",
            instance_type=raw.instance_type,
            total=raw.total_instance_count,
            unused=raw.available_instance_count or 0,
            starts_at=seconds(raw.start_date),
            ends_at=seconds(raw.end_date),
            committed_until=committed_until if committed_until > now else None,
        )
        usage = (_saving(raw, reservation),)
        asset = Asset(id=reservation.id, noun=reservation.noun, tags=tags_of(raw.tags), usage=usage)
        yield asset, None if raw.available_instance_count is None else reservation


def _saving(raw: CapacityReservation, reservation: Reservation) -> Usage:
    if reservation.noun == "Capacity Block" or reservation.committed_until:
        return NO_SAVING
    if (raw.instance_platform, raw.tenancy) != ("Linux/UNIX", "default"):
        return Usage.unpriced("not plain Linux on shared hardware")
    return Usage("instance", raw.instance_type, reservation.unused)


def training_plans(aws: Aws) -> Iterator[Reserved]:
    """Those that are active, and that a cluster can use. Their tags take a call each, and are left out."""
    try:
        plans = list(aws.pages(_LIST_PLANS, Filters=[{"Name": "Status", "Value": "Active"}], MaxResults=100))
    except ClientError as error:
        # How SageMaker answers in a region that has no training plans.
        if code_of(error) != "UnknownOperationException":
            raise
        return
    for plan in plans:
        if plan.target_resources and "hyperpod-cluster" not in plan.target_resources:
            continue
        reservation = Reservation(
            id=plan.training_plan_name,
            noun="training plan",
            instance_type=next((each.instance_type for each in plan.reserved_capacity_summaries), ""),
            total=plan.total_instance_count,
            unused=plan.available_instance_count or 0,
            starts_at=seconds(plan.start_time),
            ends_at=seconds(plan.end_time),
        )
        asset = Asset(id=reservation.id, arn=plan.training_plan_arn, noun=reservation.noun, usage=(NO_SAVING,))
        yield asset, None if plan.available_instance_count is None else reservation
