from collections.abc import Iterator

from hpc_warden.site import Cluster, Problem, rule

MOST_GPU_NODES = 8


@rule("gpu-limit", severity="warning")
def gpu_limit(cluster: Cluster) -> Iterator[Problem]:
    """One large GPU group can spend a month's budget in a weekend."""
    if cluster.platform == "batch":
        return  # Batch counts vCPUs, not nodes.
    for group in cluster.groups:
        has_gpus = any(kind.removeprefix("ml.").startswith(("g", "p")) for kind in group.instance_types)
        if has_gpus and (group.maximum or 0) > MOST_GPU_NODES:
            yield Problem(
                group,
                f"{group} may grow to {group.maximum} GPU nodes, and the limit is {MOST_GPU_NODES}.",
                remedy="Lower its maximum, or ask for an exemption.",
            )
