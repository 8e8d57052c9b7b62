"""What a ParallelCluster config names that its launches need, and the storage that it names."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from hpc_warden.model import short_id
from hpc_warden.model.dependencies import Dependency, Harm, Kind
from hpc_warden.model.spend import storage_ids
from hpc_warden.platforms.parallelcluster.names import LOGIN_POOL

# Stands for the cluster, whose name is not in its config.
CLUSTER = ""

_SHARED_SETTINGS: dict[str, Kind] = {
    "Networking/SubnetIds": "subnet",
    "Networking/SecurityGroups": "security group",
    "Networking/AdditionalSecurityGroups": "security group",
    "Iam/InstanceProfile": "instance profile",
    "Iam/InstanceRole": "role",
}
_SECRETS = (
    "Scheduling/SlurmSettings/MungeKeySecretArn",
    "Scheduling/SlurmSettings/Database/PasswordSecretArn",
    "DirectoryService/PasswordSecretArn",
)
_STORAGE = ("EbsSettings", "EfsSettings", "FsxLustreSettings")
_EXTERNAL_IDS = (
    "EbsSettings/VolumeId",
    "EfsSettings/FileSystemId",
    "FsxLustreSettings/FileSystemId",
    "FsxOntapSettings/VolumeId",
    "FsxOpenZfsSettings/VolumeId",
    "FileCacheSettings/FileCacheId",
)
_MOMENTS = ("OnNodeStart", "OnNodeConfigured", "OnNodeUpdated")


class Storage(Struct, frozen=True):
    external: tuple[str, ...] = ()
    address: str = ""
    """The Elastic IP that its owner supplied."""
    makes_some: bool = False
    """Its stack makes storage, an Elastic IP or a load balancer."""
    makes_lustre: bool = False
    """That ties every queue to one subnet, for as long as the stack manages it."""
    has_scripts: bool = False
    scripted: tuple[str, ...] = ()
    """The ids among its scripts' arguments. The rest of those may be secret."""


def declared_storage(raw: Any) -> Storage:
    entries = _list(raw, "SharedStorage")
    ids = list(map(_external_id, entries))
    address = str(_at(raw, "HeadNode/Networking/ElasticIp")).lower()
    pools = _list(raw, "LoginNodes/Pools")
    has_internal_efs = _at(raw, "HeadNode/SharedStorageType") == "Efs"
    holders = (_at(raw, "HeadNode"), *pools, *_list(raw, "Scheduling/SlurmQueues"))
    actions = [_at(holder, f"CustomActions/{moment}") for holder in holders for moment in _MOMENTS]
    scripts = [script for action in actions if action for script in _list(action, "Sequence") or [action]]
    arguments = [each for script in scripts for each in _list(script, "Args") if isinstance(each, str)]
    return Storage(
        external=tuple(filter(None, ids)),
        address=address if address.replace(".", "").isdecimal() else "",
        makes_some=not all(ids) or has_internal_efs or address in ("true", "yes", "on") or bool(pools),
        makes_lustre=any(_at(each, "StorageType") == "FsxLustre" and not _external_id(each) for each in entries),
        has_scripts=bool(scripts),
        scripted=tuple(storage_ids(" ".join(arguments))),
    )


def _external_id(entry: Any) -> str:
    """Empty for storage that the stack makes."""
    values = (_at(entry, path) for path in _EXTERNAL_IDS)
    return next((id_ for value in values if isinstance(value, str) for id_ in storage_ids(value)), "")


def declared_needs(raw: Any) -> tuple[Dependency, ...]:
    found = [*_of_cluster(raw), *_of_login_pools(raw)]
    for queue in _list(raw, "Scheduling/SlurmQueues"):
        for resource in _list(queue, "ComputeResources"):
            found += _of_compute_resource(queue, resource)
    return tuple({(each.resource, each.label): each for each in found}.values())


def _at(section: Any, path: str) -> Any:
    """None where the path ends early. A section of an odd shape must not cost the rest of the config."""
    for key in path.split("/"):
        section = section.get(key) if isinstance(section, dict) else None
    return section


def _list(section: Any, path: str) -> list[Any]:
    value = _at(section, path)
    return value if isinstance(value, list) else [value] if value else []


def _named(resource: str, kind: Kind, section: Any, path: str, of: str, harm: Harm = "launches") -> list[Dependency]:
    ids = [each for each in _list(section, path) if isinstance(each, str) and each]
    if kind == "instance profile":
        ids = list(map(short_id, ids))
    setting = f"{path} of {of}" if of else path
    return [Dependency(resource, kind, id_, harm, setting) for id_ in ids]


def _of_cluster(raw: Any) -> Iterator[Dependency]:
    # The head node fetches these when the cluster is created or updated.
    for path in _SECRETS:
        # A directory's password may be in Parameter Store instead.
        yield from (each for each in _named(CLUSTER, "secret", raw, path, "", "updates") if ":secret:" in each.id)
    for storage in _list(raw, "SharedStorage"):
        of = f"shared storage {_at(storage, 'Name')}"
        for settings in _STORAGE:
            yield from _named(CLUSTER, "KMS key", storage, f"{settings}/KmsKeyId", of, "storage")


def _of_login_pools(raw: Any) -> Iterator[Dependency]:
    settings: dict[str, Kind] = {**_SHARED_SETTINGS, "Ssh/KeyName": "key pair"}
    for pool in _list(raw, "LoginNodes/Pools"):
        name = f"{LOGIN_POOL}{_at(pool, 'Name')}"
        for path, kind in settings.items():
            for each in _named(name, kind, pool, path, name):
                yield structs.replace(each, parked=_at(pool, "Count") == "0")


def _of_compute_resource(queue: Any, resource: Any) -> Iterator[Dependency]:
    name, of_queue = f"{queue['Name']}/{resource['Name']}", f"queue {queue['Name']}"

    def nearest(setting: str) -> tuple[Any, str]:
        """A compute resource's setting takes the place of the whole of its queue's."""
        return (resource, f"compute resource {name}") if _at(resource, setting) else (queue, of_queue)

    for path, kind in _SHARED_SETTINGS.items():
        yield from _named(name, kind, queue, path, of_queue)

    section, of = nearest("CapacityReservationTarget")
    reserved: Kind = "Capacity Block" if _at(queue, "CapacityType") == "CAPACITY_BLOCK" else "capacity reservation"
    yield from _named(name, reserved, section, "CapacityReservationTarget/CapacityReservationId", of)

    section, of = nearest("Networking/PlacementGroup")
    member = "Name" if _at(section, "Networking/PlacementGroup/Name") else "Id"
    yield from _named(name, "placement group", section, f"Networking/PlacementGroup/{member}", of)
