"""Versions of EC2 launch templates."""

from collections.abc import Collection
from typing import Any

from msgspec import field

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.operations import Operation, Pascal
from hpc_warden.aws.user_data import storage_in
from hpc_warden.model.resources import TemplateImage


class _Interface(Pascal):
    groups: tuple[str, ...] = ()


class _ReservationTarget(Pascal):
    capacity_reservation_id: str = ""


class _ReservationChoice(Pascal):
    capacity_reservation_target: _ReservationTarget = field(default_factory=_ReservationTarget)


class _Placement(Pascal):
    group_id: str = ""
    group_name: str = ""


class _Volume(Pascal):
    kms_key_id: str = ""


class _Device(Pascal):
    ebs: _Volume = field(default_factory=_Volume)


class _Profile(Pascal):
    name: str = ""


class TemplateData(Pascal):
    image_id: str = ""
    key_name: str = ""
    iam_instance_profile: _Profile = field(default_factory=_Profile)
    security_group_ids: tuple[str, ...] = ()
    network_interfaces: tuple[_Interface, ...] = ()
    placement: _Placement = field(default_factory=_Placement)
    block_device_mappings: tuple[_Device, ...] = ()
    capacity_reservation_specification: _ReservationChoice = field(default_factory=_ReservationChoice)
    user_data: str = ""

    def __post_init__(self) -> None:
        # It may hold secrets, so it is cut down to the ids as soon as it arrives.
        self.user_data = " ".join(storage_in(self.user_data))

    @property
    def storage(self) -> list[str]:
        """The ids that its user data names."""
        return self.user_data.split()

    @property
    def security_groups(self) -> list[str]:
        on_interfaces = [id_ for interface in self.network_interfaces for id_ in interface.groups]
        return list(dict.fromkeys([*self.security_group_ids, *on_interfaces]))

    @property
    def reservation(self) -> str:
        """Empty for a group of reservations, since launches fall back from one of those to On-Demand."""
        return self.capacity_reservation_specification.capacity_reservation_target.capacity_reservation_id


class TemplateVersion(Pascal):
    launch_template_id: str = ""
    launch_template_name: str = ""
    version_number: int = 0
    launch_template_data: TemplateData = field(default_factory=TemplateData)

    def image(self, asked_as: str = "") -> TemplateImage:
        """`asked_as` is the version in the settings of a service that resolves it only once."""
        source = f"launch template {self.launch_template_id} version {self.version_number}"
        may_have_moved = asked_as.startswith("$") and self.version_number > 1
        return TemplateImage(source, self.launch_template_data.image_id, may_have_moved)


class _Versions(Pascal):
    launch_template_versions: tuple[TemplateVersion, ...] = ()
    next_token: str = ""


_DESCRIBE_VERSIONS = Operation("ec2", "DescribeLaunchTemplateVersions", _Versions)


def template_version(aws: Aws, version: str, *, id_: str = "", name: str = "") -> TemplateVersion | None:
    """None if the template, or that version of it, is gone."""
    template = {"LaunchTemplateId": id_} if id_ else {"LaunchTemplateName": name}
    reply = aws.if_exists(_DESCRIBE_VERSIONS, Versions=[version], **template)
    return next(iter(reply.launch_template_versions), None) if reply else None


def latest_listed(aws: Aws, wanted: Collection[str]) -> dict[str, TemplateVersion]:
    """The latest versions of some templates, by the ids or names given, as far as that saves calls.

    EC2 offers every template in the region, or one for each call. One that is left out here may well exist.
    """
    found: dict[str, TemplateVersion] = {}
    page: dict[str, Any] = {}
    for _ in range(len(wanted) // 2):
        reply = aws.call(_DESCRIBE_VERSIONS, Versions=["$Latest"], MaxResults=200, **page)
        for each in reply.launch_template_versions:
            found |= {key: each for key in (each.launch_template_id, each.launch_template_name) if key in wanted}
        if not reply.next_token or len(wanted) - len(found) <= 1:
            break
        page = {"NextToken": reply.next_token}
    return found
