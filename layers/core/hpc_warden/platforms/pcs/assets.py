"""What a PCS cluster pays for beside its nodes. No field of PCS names storage, so these are hints.

None of it counts as the cluster's own: a stack that holds the cluster may hold another, or export its storage.
"""

from collections.abc import Iterator

from hpc_warden.kinds import log_group
from hpc_warden.platforms.assets import SCRIPT_MOUNTS, Clue, Mention, of_template
from hpc_warden.platforms.pcs.facts import LOG_GROUPS
from hpc_warden.platforms.pcs.launching import launching_groups, template_of
from hpc_warden.reading import Reading


def evidence(reading: Reading) -> Iterator[Clue]:
    for group in launching_groups(reading):
        stages = group.node_lifecycle_actions.stages
        for script in (*stages.node_bootstrapped, *stages.node_ready):
            yield from map(Mention, script.arguments)
        yield from of_template(template_of(reading, group))
    if reading.policy.tags and not reading.depth.brief:
        yield from (Mention(name, log_group.KIND) for name in reading.use(LOG_GROUPS).values())
    yield SCRIPT_MOUNTS
