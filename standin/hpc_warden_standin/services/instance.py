"""One EC2 instance, with its root volume and network interface."""

import math
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address

from ..place import Json, Place, Tags, now, tag_list
from .base import Refusal

BY_API = "Client.UserInitiatedShutdown"

_STATE_CODES = {"pending": 0, "running": 16, "shutting-down": 32, "terminated": 48, "stopping": 64, "stopped": 80}
# Only the message has these codes, and nothing says when the instance ended.
_ABORTS = ("Client.InternalError", "Client.VolumeLimitExceeded")
_REASON_TEXT = {
    BY_API: "User initiated shutdown",
    "Client.InstanceInitiatedShutdown": "Instance initiated shutdown",
    "Server.SpotInstanceTermination": "Spot instance termination",
    "Server.InsufficientInstanceCapacity": "Insufficient capacity to satisfy instance request",
}
_FIRST_ADDRESS = IPv4Address("10.0.0.10")


@dataclass(eq=False)
class Launch:
    """What the instances of one reservation have in common."""

    place: Place
    id: str
    image: str
    instance_type: str
    time: datetime
    visible_from: float
    subnet: str
    vpc: str
    security_group: str
    metadata_tags: bool
    spot: bool


@dataclass(eq=False)
class Node:
    launch: Launch
    number: int
    id: str
    volume: str
    interface: str
    tags: Tags
    state: str = "running"
    reservation: str | None = None
    reason: str | None = None
    transition: str = ""
    visible_until: float = math.inf
    left_at: float = math.inf
    restarted_at: float | None = None
    earlier_runs: tuple[tuple[float, float], ...] = ()
    other_volumes: dict[str, tuple[float, bool]] = field(default_factory=dict)
    """By id: how long after the launch it was attached, and whether it is deleted with the instance."""

    @property
    def visible(self) -> bool:
        return self.launch.visible_from <= time.time() < self.visible_until

    @property
    def runs(self) -> tuple[tuple[float, float], ...]:
        """When it came up and went down, each time. A run that has not ended lasts for ever."""
        latest = (self.restarted_at or self.launch.time.timestamp(), self.left_at)
        return self.earlier_runs if self.state == "pending" else (*self.earlier_runs, latest)

    def terminate(self, reason: str = BY_API, *, ago: float = 0) -> None:
        """`reason` is a StateReason code."""
        self._leave("terminated", reason, ago)
        self.visible_until = time.time() - ago + self.launch.place.switches.terminated_visible_seconds

    def stop(self, reason: str = BY_API, *, ago: float = 0, state: str = "stopped") -> None:
        """With `state="stopping"` it stays on its way down, until this is called again."""
        self._leave(state, reason, ago)

    def start(self) -> None:
        """EC2 clears the reason for the stop, and moves LaunchTime to the latest start."""
        if self.state == "running":
            return
        if self.state != "stopped":
            raise Refusal("IncorrectInstanceState", f"The instance '{self.id}' is not in a state to be started.")
        self.earlier_runs, self.restarted_at, self.left_at = self.runs, time.time(), math.inf
        self.state, self.reason, self.transition = "running", None, ""

    def _leave(self, state: str, reason: str, ago: float) -> None:
        self.state, self.reason, self.left_at = state, reason, min(self.left_at, time.time() - ago)
        actor = "Service" if reason.startswith("Server.") else "User"
        self.transition = f"{actor} initiated ({now(-ago):%Y-%m-%d %H:%M:%S} GMT)"

    def state_record(self) -> Json:
        return {"Code": _STATE_CODES[self.state], "Name": self.state}

    def record(self) -> Json:
        launch = self.launch
        record: Json = {
            "InstanceId": self.id,
            "ImageId": launch.image,
            "InstanceType": launch.instance_type,
            "InstanceLifecycle": "spot" if launch.spot else None,
            "CapacityReservationId": self.reservation,
            "LaunchTime": datetime.fromtimestamp(self.restarted_at, UTC) if self.restarted_at else launch.time,
            "State": self.state_record(),
            "StateTransitionReason": self.transition,
            "Tags": tag_list(self.tags) or None,
            "AmiLaunchIndex": 0,
            "Architecture": "x86_64",
            "ClientToken": launch.id,
            "EbsOptimized": True,
            "EnaSupport": True,
            "Hypervisor": "xen",
            "VirtualizationType": "hvm",
            "RootDeviceName": "/dev/xvda",
            "RootDeviceType": "ebs",
            "PlatformDetails": "Linux/UNIX",
            "UsageOperation": "RunInstances",
            "Monitoring": {"State": "disabled"},
            "Placement": {"AvailabilityZone": f"{launch.place.region}a", "GroupName": "", "Tenancy": "default"},
            "CpuOptions": {"CoreCount": 2, "ThreadsPerCore": 2},
            "CapacityReservationSpecification": {"CapacityReservationPreference": "open"},
            "HibernationOptions": {"Configured": False},
            "EnclaveOptions": {"Enabled": False},
            "MaintenanceOptions": {"AutoRecovery": "default"},
            "MetadataOptions": {
                "State": "applied",
                "HttpTokens": "required",
                "HttpPutResponseHopLimit": 2,
                "HttpEndpoint": "enabled",
                "HttpProtocolIpv6": "disabled",
                "InstanceMetadataTags": "enabled" if launch.metadata_tags else "disabled",
            },
            "PrivateDnsName": "",
            "PublicDnsName": "",
            "ProductCodes": [],
            "BlockDeviceMappings": [],
            "NetworkInterfaces": [],
            "SecurityGroups": [],
        }
        if self.reason:
            text = _REASON_TEXT.get(self.reason, "Internal error")
            record["StateReason"] = {"Code": self.reason, "Message": f"{self.reason}: {text}"}
        if self.reason in _ABORTS:
            record["StateReason"]["Code"] = record["StateTransitionReason"] = "Server.InternalError"
        if self.state != "terminated":
            record |= self._network()
        if self.state not in ("pending", "terminated"):
            disk = {"VolumeId": self.volume, "Status": "attached", "AttachTime": launch.time}
            record["BlockDeviceMappings"] = [{"DeviceName": "/dev/xvda", "Ebs": disk | {"DeleteOnTermination": True}}]
            for number, (volume, (after, is_deleted)) in enumerate(self.other_volumes.items()):
                other = {"VolumeId": volume, "AttachTime": launch.time + timedelta(seconds=after)}
                ebs = disk | other | {"DeleteOnTermination": is_deleted}
                record["BlockDeviceMappings"].append({"DeviceName": f"/dev/sd{chr(ord('b') + number)}", "Ebs": ebs})
        return record

    def volume_record(self) -> Json:
        """Its root volume, as DescribeVolumes gives it."""
        attachment = {"VolumeId": self.volume, "InstanceId": self.id, "Device": "/dev/xvda", "State": "attached"}
        return {
            "VolumeId": self.volume,
            "Size": 40,
            "SnapshotId": self.launch.image.replace("ami-", "snap-"),
            "AvailabilityZone": f"{self.launch.place.region}a",
            "State": "in-use",
            "CreateTime": self.launch.time,
            "VolumeType": "gp3",
            "Iops": 3000,
            "Throughput": 125,
            "Encrypted": False,
            "MultiAttachEnabled": False,
            "Attachments": [attachment | {"AttachTime": self.launch.time, "DeleteOnTermination": True}],
        }

    def interface_record(self) -> Json:
        """Its interface, as DescribeNetworkInterfaces gives it."""
        record: Json = self._network()["NetworkInterfaces"][0]
        record["Attachment"] |= {"InstanceId": self.id, "InstanceOwnerId": self.launch.place.account}
        return record | {"AvailabilityZone": f"{self.launch.place.region}a", "RequesterManaged": False}

    def _network(self) -> Json:
        launch, address = self.launch, str(_FIRST_ADDRESS + self.number)
        names = {"PrivateIpAddress": address, "PrivateDnsName": f"ip-{address.replace('.', '-')}.ec2.internal"}
        shared = {**names, "SubnetId": launch.subnet, "VpcId": launch.vpc, "SourceDestCheck": True}
        groups = [{"GroupId": launch.security_group, "GroupName": "cluster"}]
        interface = {
            **shared,
            "NetworkInterfaceId": self.interface,
            "InterfaceType": "interface",
            "Status": "in-use",
            "Description": "",
            "OwnerId": launch.place.account,
            "MacAddress": (2 << 40 | self.number).to_bytes(6).hex(":"),
            "Groups": groups,
            "Ipv6Addresses": [],
            "PrivateIpAddresses": [{**names, "Primary": True}],
            "Attachment": {
                "AttachmentId": self.interface.replace("eni-", "eni-attach-"),
                "AttachTime": launch.time,
                "DeleteOnTermination": True,
                "DeviceIndex": 0,
                "NetworkCardIndex": 0,
                "Status": "attached",
            },
        }
        return {**shared, "SecurityGroups": groups, "NetworkInterfaces": [interface]}
