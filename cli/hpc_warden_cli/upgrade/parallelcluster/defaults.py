"""Defaults that have moved, where this config leans on them. None is set here: each is told."""

from collections.abc import Iterator

from msgspec import Struct

from hpc_warden_cli.upgrade.parallelcluster.move import Move
from hpc_warden_cli.upgrade.parallelcluster.settings import is_false
from hpc_warden_cli.upgrade.parallelcluster.spans import Path


class Default(Struct, frozen=True):
    line: str
    path: Path
    text: str
    can_break: bool = False


def moved(move: Move) -> list[Default]:
    return [each for each in (*_cluster(move), *_root_volumes(move), *_storage(move)) if move.crosses(each.line)]


def _cluster(move: Move) -> Iterator[Default]:
    settings, logs = move.settings, move.settings.monitoring.logs.cloud_watch
    if "ImdsSupport" not in settings.imds:
        text = "nodes demand IMDSv2, so a script that reads instance metadata with no token fails"
        yield Default("3.7", ("Imds",), f"{text}. Imds/ImdsSupport: v1.0 keeps the old way", can_break=True)
    if "RetentionInDays" not in logs and not is_false(logs.get("Enabled", "")):
        text = "logs are kept for 180 days, not 14. Monitoring/Logs/CloudWatch/RetentionInDays sets that"
        yield Default("3.6", ("Monitoring", "Logs", "CloudWatch"), text)
    if settings.scheduling.scheduler == "slurm" and not settings.scheduling.scaling_strategy:
        text = "a job's nodes launch all or nothing. Scheduling/ScalingStrategy: best-effort keeps the old way"
        yield Default("3.8", ("Scheduling",), text)


def _root_volumes(move: Move) -> Iterator[Default]:
    volumes: dict[Path, dict[str, str]] = {("HeadNode",): move.settings.head_node.local_storage.root_volume}
    for at, queue in enumerate(move.settings.scheduling.slurm_queues):
        volumes["Scheduling", "SlurmQueues", at] = queue.compute_settings.local_storage.root_volume
    # It has the size of its AMI.
    line, size = ("3.13", "45 GiB on the official AMIs") if move.reaches("3.13") else ("3.7", "40 GiB, not 35")
    changes = ("VolumeType", "3.2", "gp3, not gp2"), ("Size", line, size)
    for key, line, change in changes:
        if path := next((path for path, volume in volumes.items() if key not in volume), None):
            yield Default(line, path, f"every RootVolume with no {key} is {change}")


def _storage(move: Move) -> Iterator[Default]:
    for store in move.stores:
        settings, path = store.entry.settings, store.path[:2]
        if store.fate == "external" or store.is_handed_over:
            continue
        if store.entry.storage_type == "Ebs":
            if not settings.volume_type:
                yield Default("3.2", path, "a new shared volume with no VolumeType is gp3, not gp2")
            if not (settings.size or settings.snapshot_id):
                yield Default("3.7", path, "a new shared volume with no Size is 40 GiB, not 35")
        elif store.kind == "FsxLustre" and not settings.backup_id:
            if not settings.deployment_type:
                yield Default("3.2", path, "a new Lustre file system with no DeploymentType is SCRATCH_2")
            yield Default("3.9", path, "a new Lustre file system runs Lustre 2.15, and no setting changes that")
