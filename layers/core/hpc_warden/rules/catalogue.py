"""The checks that run on every cluster. Each ends at once where a fact that it needs does not apply."""

from hpc_warden.rules import (
    assets,
    boot_loops,
    cost_tags,
    coverage,
    dependencies,
    failed_changes,
    health,
    idleness,
    images,
    jobs,
    kubernetes,
    launches,
    mappings,
    node_images,
    rollout,
    site,
    spend,
    tags,
    versions,
)

SHARED_CHECKS = (
    *(tags.parents, tags.nodes),
    *(assets.assets, assets.listed_storage),
    *(mappings.declared_queues, mappings.reach),
    *(versions.support, versions.slurm_version, versions.instance_families),
    kubernetes.support,
    *(images.images, images.unused_approvals, node_images.old_nodes, rollout.roll),
    *(health.cluster, health.queues, health.groups, health.stuck, health.faulty_nodes),
    *(launches.launch_failures, dependencies.dependencies, boot_loops.boot_loop, jobs.failed),
    *(idleness.idle_cluster, idleness.idle_nodes, idleness.long_jobs),
    *(coverage.hidden_entries, coverage.queues_without_effect),
)

# The pass raises these itself.
PASS_RULES = (
    cost_tags.INACTIVE,
    coverage.UNREAD,
    failed_changes.FIGHT,
    failed_changes.CHANGE_FAILED,
    site.ERROR,
    spend.LEFTOVER,
    spend.RESERVATION,
)
