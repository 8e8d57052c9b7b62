"""The storage of a HyperPod cluster. HyperPod makes none that has an id, so none counts as the cluster's own."""

from collections.abc import Iterator

from hpc_warden.kinds import fsx
from hpc_warden.model.spend import storage_ids
from hpc_warden.platforms.assets import KUBERNETES_MOUNTS, SCRIPT_MOUNTS, Clue, Mention, Unexamined
from hpc_warden.platforms.hyperpod.api import DESCRIPTION
from hpc_warden.reading import Reading


def evidence(reading: Reading) -> Iterator[Clue]:
    cluster = reading.need(DESCRIPTION)
    for group in cluster.all_groups:
        for config in group.instance_storage_configs:
            for mount in filter(None, (config.fsx_lustre_config, config.fsx_open_zfs_config)):
                ids = storage_ids(mount.dns_name)
                yield from (Mention(id_, fsx.KIND) for id_ in ids)
                if not ids:
                    yield Unexamined(f"a file system of {group.instance_group_name} whose DNS name has no id")
    for restricted in cluster.restricted_instance_groups:
        yield Unexamined(f"the Lustre file system that HyperPod keeps for {restricted.instance_group_name}")
    yield SCRIPT_MOUNTS
    if cluster.orchestrator.eks:
        yield KUBERNETES_MOUNTS
