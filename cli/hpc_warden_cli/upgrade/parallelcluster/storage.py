"""A cluster's shared storage, and what deleting the cluster does to each."""

from typing import Literal

from msgspec import Struct
from packaging.version import Version

from hpc_warden_cli.upgrade.parallelcluster.settings import Settings, SharedStorage
from hpc_warden_cli.upgrade.parallelcluster.spans import Path

_NOUNS = {
    "Ebs": "EBS volume",
    "Raid": "RAID array",
    "Efs": "EFS file system",
    "FsxLustre": "Lustre file system",
    "FsxOntap": "ONTAP volume",
    "FsxOpenZfs": "OpenZFS volume",
    "FileCache": "file cache",
}
# All that the schema allows beside an EFS id.
EFS_MOUNT_OPTIONS = ("EncryptionInTransit", "IamAuthorization", "AccessPointId")

Fate = Literal["external", "retained", "retainable", "to copy"]


class Store(Struct, frozen=True, kw_only=True):
    at: int
    entry: SharedStorage
    kind: str
    fate: Fate
    is_destroyed: bool
    """Whether deleting the cluster destroys it, assuming that the cluster runs this config."""
    ids: tuple[str, ...] = ()
    size: str = ""
    security_group: str = ""
    """The one that the old stack made for it, which is retained with it."""
    is_handed_over: bool = False
    """It is seen to outlive the old cluster, so the new config names it by id."""

    @property
    def noun(self) -> str:
        return _NOUNS[self.kind]

    @property
    def section(self) -> str:
        return f"{self.entry.storage_type}Settings"

    @property
    def path(self) -> Path:
        return "SharedStorage", self.at, self.section

    @property
    def id_key(self) -> str:
        return "VolumeId" if self.kind == "Ebs" else "FileSystemId"

    @property
    def is_home(self) -> bool:
        return self.entry.mount_dir.strip("/") == "home"


def declared(settings: Settings, source: Version | None) -> list[Store]:
    return [_store(at, entry, source) for at, entry in enumerate(settings.shared_storage)]


def _store(at: int, entry: SharedStorage, source: Version | None) -> Store:
    settings = entry.settings
    kind = "Raid" if settings.raid else entry.storage_type
    id_ = settings.file_system_id or settings.volume_id
    has_no_policy = entry.storage_type != "Ebs" and source is not None and source < Version("3.3")
    is_retained = settings.deletion_policy == "Retain" and not has_no_policy
    fate: Fate = "retainable"
    if id_ or kind not in ("Ebs", "Raid", "Efs", "FsxLustre"):
        fate = "external"
    elif kind == "Raid" or has_no_policy:
        fate = "to copy"
    elif is_retained:
        fate = "retained"
    is_destroyed = fate != "external" and not is_retained
    ids = (id_,) if id_ else ()
    return Store(
        at=at, entry=entry, kind=kind, fate=fate, is_destroyed=is_destroyed, ids=ids, size=_declared_size(entry)
    )


def _declared_size(entry: SharedStorage) -> str:
    settings = entry.settings
    if entry.storage_type == "Efs":
        return "elastic size"
    gibibytes = settings.size or settings.storage_capacity
    origin = "its snapshot's" if settings.snapshot_id else "its backup's" if settings.backup_id else "the default"
    size = f"{gibibytes} GiB" if gibibytes else f"{origin} size"
    return f"{settings.raid.number_of_volumes} volumes of {size}" if settings.raid else size
