"""The parts of a cluster config that an upgrade looks at, and why a file is no config. Every value is text."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, field

from hpc_warden import yaml_nodes
from hpc_warden_cli.upgrade.parallelcluster.document import Unconvertible
from hpc_warden_cli.upgrade.parallelcluster.spans import Path

_INI = re.compile(r"^\[(global|aws|cluster [^\]\n]+)\]\s*(#.*)?$", re.MULTILINE)
_JINJA = re.compile(r"^[^#\n]*?(\{\{|\{%)|^\s*\{#", re.MULTILINE)
_STORAGE_TYPES = ("Ebs", "Efs", "FsxLustre", "FsxOntap", "FsxOpenZfs", "FileCache")
_RENDER = "it is a template ({}); render it, and convert the result"
CONVERT_VERSION_2 = "pcluster3-config-converter --config-file ~/.parallelcluster/config --output-file converted.yaml"


class Section(Struct, rename="pascal", kw_only=True):
    pass


class Image(Section):
    os: str = ""
    custom_ami: str = ""


class Script(Section):
    script: str = ""
    sequence: list["Script"] = []


class Networking(Section):
    security_groups: list[str] = []
    elastic_ip: str = ""


class LocalStorage(Section):
    root_volume: dict[str, str] = {}


class ComputeSettings(Section):
    local_storage: LocalStorage = field(default_factory=LocalStorage)


class Nodes(Section):
    """The head node, a queue or a login pool."""

    name: str = ""
    instance_type: str = ""
    image: Image = field(default_factory=Image)
    networking: Networking = field(default_factory=Networking)
    custom_actions: dict[str, Script] = {}
    custom_slurm_settings: dict[str, Any] = {}


class HeadNode(Nodes):
    local_storage: LocalStorage = field(default_factory=LocalStorage)
    shared_storage_type: str = "Ebs"


class ComputeResource(Section):
    instance_type: str = ""
    instances: list[dict[str, str]] = []
    min_count: str = "0"
    max_count: str = "10"
    custom_slurm_settings: dict[str, Any] = {}

    @property
    def types(self) -> list[str]:
        return list(filter(None, [self.instance_type, *(each.get("InstanceType") for each in self.instances)]))


class Queue(Nodes):
    compute_resources: list[ComputeResource] = []
    compute_settings: ComputeSettings = field(default_factory=ComputeSettings)


class Database(Section):
    uri: str = ""
    database_name: str = ""


class SlurmSettings(Section):
    scaledown_idletime: str = ""
    database: Database | None = None
    external_slurmdbd: dict[str, str] = {}
    custom_slurm_settings: list[dict[str, Any]] = []
    custom_slurm_settings_include_file: str = ""


class Scheduling(Section):
    scheduler: str
    scaling_strategy: str = ""
    slurm_settings: SlurmSettings = field(default_factory=SlurmSettings)
    slurm_queues: list[Queue] = []


class LoginNodes(Section):
    pools: list[Nodes] = []


class Association(Section):
    name: str = ""
    data_repository_path: str = ""
    file_system_path: str = ""
    imported_file_chunk_size: str = ""
    batch_import_meta_data_on_create: str = ""
    auto_export_policy: list[str] = []
    auto_import_policy: list[str] = []


class Raid(Section):
    type: str = ""
    number_of_volumes: str = "2"


class StorageSettings(Section):
    file_system_id: str = ""
    volume_id: str = ""
    deletion_policy: str = "Delete"
    size: str = ""
    volume_type: str = ""
    snapshot_id: str = ""
    raid: Raid | None = None
    storage_capacity: str = ""
    deployment_type: str = ""
    backup_id: str = ""
    data_repository_associations: list[Association] = []


class SharedStorage(Section):
    name: str
    mount_dir: str
    storage_type: str
    ebs_settings: dict[str, Any] = {}
    efs_settings: dict[str, Any] = {}
    fsx_lustre_settings: dict[str, Any] = {}

    @property
    def given(self) -> dict[str, Any]:
        by_type = {"Ebs": self.ebs_settings, "Efs": self.efs_settings, "FsxLustre": self.fsx_lustre_settings}
        return by_type.get(self.storage_type, {})

    @property
    def settings(self) -> StorageSettings:
        return msgspec.convert(self.given, StorageSettings)


class Logs(Section):
    cloud_watch: dict[str, str] = {}


class Monitoring(Section):
    logs: Logs = field(default_factory=Logs)


class Settings(Section):
    image: Image
    head_node: HeadNode
    scheduling: Scheduling
    region: str = ""
    login_nodes: LoginNodes = field(default_factory=LoginNodes)
    shared_storage: list[SharedStorage] = []
    monitoring: Monitoring = field(default_factory=Monitoring)
    imds: dict[str, str] = {}
    tags: list[dict[str, str]] = []
    dev_settings: dict[str, Any] = {}
    additional_resources: str = ""
    additional_packages: dict[str, dict[str, str]] = {}

    def nodes(self) -> Iterator[tuple[Path, str, Nodes]]:
        """Each with its path, and what to call it."""
        yield ("HeadNode",), "the head node", self.head_node
        for at, queue in enumerate(self.scheduling.slurm_queues):
            yield ("Scheduling", "SlurmQueues", at), f"queue {queue.name}", queue
        for at, pool in enumerate(self.login_nodes.pools):
            yield ("LoginNodes", "Pools", at), f"login pool {pool.name}", pool

    @property
    def compute_resources(self) -> list[ComputeResource]:
        return [each for queue in self.scheduling.slurm_queues for each in queue.compute_resources]


def is_true(text: str) -> bool:
    return text.lower() in ("true", "yes", "on", "y", "t", "1")


def is_false(text: str) -> bool:
    return text.lower() in ("false", "no", "off", "n", "f", "0")


def number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[+-]?[0-9]{1,18}", text) else None


def read(data: bytes) -> Settings:
    """Raises Unconvertible."""
    text = yaml_nodes.text_of(data[: yaml_nodes.MAX_BYTES])
    if _INI.search(text) and not re.search(r"\bScheduling\b", text):
        raise Unconvertible(
            f"it is a ParallelCluster 2 config. `{CONVERT_VERSION_2}` writes it in the format of version 3, if you "
            "give that this file's path; then convert the result"
        )
    try:
        root = yaml_nodes.compose(data)
        yaml_nodes.refuse_inner_marks(text.splitlines())
        raw = yaml_nodes.plain(root) if root else None
    except yaml_nodes.YamlError as error:
        if jinja := _JINJA.search(text):
            line = text.count("\n", 0, jinja.end()) + 1
            raise Unconvertible(_RENDER.format(f"Jinja, on line {line}")) from None
        raise Unconvertible(str(error)) from None
    except RecursionError:
        raise Unconvertible("it is nested too deeply once its aliases are expanded") from None
    return _settings(raw)


def _settings(raw: Any) -> Settings:
    if raw is None:
        raise Unconvertible("it is empty")
    if not isinstance(raw, dict) or not raw.keys() & {"HeadNode", "Scheduling"}:
        raise Unconvertible(f"it is no cluster config: {_what_else(raw)}")
    try:
        settings = msgspec.convert(raw, Settings)
        for each in settings.shared_storage:
            msgspec.convert(each.given, StorageSettings)
    except msgspec.ValidationError as error:
        # It names the setting and the types, and quotes no value.
        raise Unconvertible(f"it is not laid out as a cluster config is ({error})") from None
    for name, value in (("Image/Os", settings.image.os), ("Scheduling/Scheduler", settings.scheduling.scheduler)):
        if not value:
            raise Unconvertible(f"it has no {name}")
        if re.search(r"[{$<]", value):
            raise Unconvertible(_RENDER.format(f"{name} is a placeholder"))
    for position, each in enumerate(settings.shared_storage, 1):
        # It would otherwise pass for storage that outlives the cluster.
        if each.storage_type not in _STORAGE_TYPES:
            known = ", ".join(_STORAGE_TYPES)
            raise Unconvertible(f"the StorageType of SharedStorage entry {position} is none of {known}")
    return settings


def _what_else(raw: Any) -> str:
    if isinstance(raw, dict) and "Resources" in raw:
        return "it is a CloudFormation template. Put its ClusterConfiguration in a file, or name the live cluster"
    if isinstance(raw, dict) and "Build" in raw:
        return "it is for `pcluster build-image`"
    return "it has neither HeadNode nor Scheduling"
