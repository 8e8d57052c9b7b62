"""File systems and volumes, each as an asset with what it is billed for."""

from collections.abc import Collection, Iterator
from datetime import datetime

from msgspec import field

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.operations import Listing, Operation, Pascal, Tag, ec2_filter, seconds, tags_of
from hpc_warden.model.spend import Asset, Usage
from hpc_warden.model.tags import Tags

_GIB = 1024**3
_GOING = ("deleting", "deleted")
_ROOT_DEVICES = ("/dev/xvda", "/dev/sda1")
_INCLUDED_IOPS, _INCLUDED_THROUGHPUT = 3000, 125


class _Metadata(Pascal):
    mode: str = ""


class _Lustre(Pascal):
    deployment_type: str = "SCRATCH_1"
    per_unit_storage_throughput: int = 0
    drive_cache_type: str = ""
    metadata_configuration: _Metadata = field(default_factory=_Metadata)


class _Fsx(Pascal):
    file_system_id: str
    resource_arn: str = field(default="", name="ResourceARN")
    file_system_type: str = ""
    lifecycle: str = ""
    storage_capacity: int = 0
    storage_type: str = "SSD"
    creation_time: datetime | None = None
    lustre_configuration: _Lustre = field(default_factory=_Lustre)
    tags: tuple[Tag, ...] = ()


class _FsxVolume(Pascal):
    volume_id: str
    file_system_id: str
    resource_arn: str = field(default="", name="ResourceARN")
    lifecycle: str = ""


class _Cache(Pascal):
    file_cache_id: str
    resource_arn: str = field(default="", name="ResourceARN")
    lifecycle: str = ""
    storage_capacity: int = 0
    creation_time: datetime | None = None


class _Caches(Pascal):
    file_caches: tuple[_Cache, ...] = ()
    next_token: str = ""


class _Size(Pascal):
    value: int = 0
    value_in_standard: int | None = None
    value_in_ia: int = field(default=0, name="ValueInIA")
    value_in_archive: int = 0


class _Efs(Pascal):
    file_system_id: str
    file_system_arn: str = ""
    life_cycle_state: str = ""
    throughput_mode: str = ""
    availability_zone_name: str = ""
    creation_time: datetime | None = None
    size_in_bytes: _Size = field(default_factory=_Size)
    tags: tuple[Tag, ...] = ()


class _Attachment(Pascal):
    device: str = ""


class _Volume(Pascal):
    volume_id: str
    state: str = ""
    size: int = 0
    volume_type: str = ""
    iops: int = 0
    throughput: int = 0
    create_time: datetime | None = None
    attachments: tuple[_Attachment, ...] = ()
    tags: tuple[Tag, ...] = ()


_DESCRIBE_FSX = Listing("fsx", "DescribeFileSystems", "FileSystems", _Fsx)
_DESCRIBE_FSX_VOLUMES = Listing("fsx", "DescribeVolumes", "Volumes", _FsxVolume)
_DESCRIBE_CACHES = Operation("fsx", "DescribeFileCaches", _Caches)
_LIST_FSX_TAGS = Listing("fsx", "ListTagsForResource", "Tags", Tag)
_DESCRIBE_EFS = Listing("efs", "DescribeFileSystems", "FileSystems", _Efs)
_DESCRIBE_VOLUMES = Listing("ec2", "DescribeVolumes", "Volumes", _Volume)


def fsx_file_systems(aws: Aws) -> Iterator[Asset]:
    """All in the region: a list of ids fails on one that is gone, or is EFS's."""
    for each in aws.pages(_DESCRIBE_FSX):
        if each.lifecycle.lower() not in _GOING:
            yield Asset(
                id=each.file_system_id,
                arn=each.resource_arn,
                noun="FSx file system",
                tags=tags_of(each.tags),
                usage=tuple(_fsx_usage(each)),
                size_gib=each.storage_capacity or None,
                created_at=seconds(each.creation_time),
            )


def _fsx_usage(record: _Fsx) -> Iterator[Usage]:
    lustre = record.lustre_configuration
    if record.file_system_type != "LUSTRE" or record.storage_type == "INTELLIGENT_TIERING":
        yield Usage.unpriced("also billed by throughput or use")
        return
    variant = f"{lustre.deployment_type} {record.storage_type} {lustre.per_unit_storage_throughput}"
    yield Usage("lustre", variant, record.storage_capacity)
    if lustre.drive_cache_type == "READ":
        yield Usage.unpriced("Lustre's SSD cache")
    if lustre.metadata_configuration.mode == "USER_PROVISIONED":
        yield Usage.unpriced("Lustre's metadata IOPS")


def fsx_volumes(aws: Aws, ids: Collection[str]) -> Iterator[tuple[Asset, str]]:
    """ONTAP and OpenZFS volumes, each with the id of its file system, which is what is billed."""
    for each in aws.pages(_DESCRIBE_FSX_VOLUMES):
        if each.volume_id in ids and each.lifecycle.lower() not in _GOING:
            tags = _fsx_tags(aws, each.resource_arn)
            yield Asset(id=each.volume_id, arn=each.resource_arn, noun="FSx volume", tags=tags), each.file_system_id


def file_caches(aws: Aws, ids: Collection[str]) -> Iterator[Asset]:
    # botocore has no paginator for it.
    pages = [aws.call(_DESCRIBE_CACHES)]
    while token := pages[-1].next_token:
        pages.append(aws.call(_DESCRIBE_CACHES, NextToken=token))
    for each in (cache for page in pages for cache in page.file_caches):
        if each.file_cache_id in ids and each.lifecycle.lower() not in _GOING:
            yield Asset(
                id=each.file_cache_id,
                arn=each.resource_arn,
                noun="file cache",
                tags=_fsx_tags(aws, each.resource_arn),
                usage=(Usage.unpriced("File Cache"),),
                size_gib=each.storage_capacity or None,
                created_at=seconds(each.creation_time),
            )


def _fsx_tags(aws: Aws, arn: str) -> Tags:
    return tags_of(list(aws.pages(_LIST_FSX_TAGS, ResourceARN=arn)))


def efs_file_systems(aws: Aws) -> Iterator[Asset]:
    for each in aws.pages(_DESCRIBE_EFS):
        if each.life_cycle_state not in _GOING:
            yield Asset(
                id=each.file_system_id,
                arn=each.file_system_arn,
                noun="EFS file system",
                tags=tags_of(each.tags),
                usage=_efs_usage(each),
                size_gib=_rounded(each.size_in_bytes.value),
                created_at=seconds(each.creation_time),
            )


def _rounded(size_bytes: int) -> float:
    """So that a finding is not written again for every file."""
    return float(f"{size_bytes / _GIB:.3g}")


def _efs_usage(record: _Efs) -> tuple[Usage, ...]:
    if record.throughput_mode == "provisioned" or record.availability_zone_name:
        return (Usage.unpriced("EFS in one zone or with provisioned throughput"),)
    size = record.size_in_bytes
    infrequent = "infrequent elastic" if record.throughput_mode == "elastic" else "infrequent"
    colder = {infrequent: size.value_in_ia, "archive": size.value_in_archive}
    standard = size.value - sum(colder.values()) if size.value_in_standard is None else size.value_in_standard
    tiers = {"standard": standard} | {tier: used for tier, used in colder.items() if used}
    return tuple(Usage("efs", tier, _rounded(used)) for tier, used in tiers.items())


def volumes(aws: Aws, filters: dict[str, Collection[str]]) -> Iterator[Asset]:
    """By filter, such as `volume-id` or `status`, with at most 200 values."""
    return (_volume(aws, each) for each in _volume_records(aws, filters))


def root_volume(aws: Aws, instance: str) -> Asset | None:
    attached = _volume_records(aws, {"attachment.instance-id": [instance]})
    roots = (each for each in attached if any(at.device in _ROOT_DEVICES for at in each.attachments))
    return next((_volume(aws, each) for each in roots), None)


def _volume_records(aws: Aws, filters: dict[str, Collection[str]]) -> Iterator[_Volume]:
    request = [ec2_filter(name, values) for name, values in filters.items()]
    return (each for each in aws.pages(_DESCRIBE_VOLUMES, Filters=request, MaxResults=500) if each.state not in _GOING)


def _volume(aws: Aws, record: _Volume) -> Asset:
    return Asset(
        id=record.volume_id,
        arn=aws.ec2_arn("volume", record.volume_id),
        noun="volume",
        tags=tags_of(record.tags),
        usage=tuple(_volume_usage(record)),
        size_gib=record.size,
        created_at=seconds(record.create_time),
    )


def _volume_usage(volume: _Volume) -> Iterator[Usage]:
    kind = volume.volume_type
    yield Usage("volume", kind, volume.size)
    if kind in ("io1", "io2"):
        yield Usage("volume-iops", kind, volume.iops)
    if kind == "gp3" and volume.iops > _INCLUDED_IOPS:
        yield Usage("volume-iops", kind, volume.iops - _INCLUDED_IOPS)
    if kind == "gp3" and volume.throughput > _INCLUDED_THROUGHPUT:
        yield Usage("volume-throughput", kind, volume.throughput - _INCLUDED_THROUGHPUT)
