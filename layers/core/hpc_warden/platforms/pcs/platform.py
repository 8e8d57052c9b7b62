"""PCS, as the engine sees it."""

from hpc_warden.platforms.base import Platform
from hpc_warden.platforms.pcs import (
    actions,
    api,
    coverage,
    events,
    reader,
    refusal_checks,
    terminations,
    upgrading,
    waits,
)
from hpc_warden.platforms.pcs.advice import PcsAdvice
from hpc_warden.platforms.pcs.kinds import KINDS
from hpc_warden.platforms.pcs.origins import ORIGINS
from hpc_warden.platforms.slurm import job_checks, node_checks, node_waits, partition_checks
from hpc_warden.policy.vocabulary import PlatformLimits
from hpc_warden.rules import instance_waits
from hpc_warden.rules.profile import Abilities, Profile, Words

PLATFORM = Platform(
    profile=Profile(
        words=Words(title="PCS", cluster="cluster", queue="queue", group="node group"),
        abilities=Abilities(
            set_queue_groups=actions.UpdateQueue,
            create_queue=actions.CreatePcsQueue,
            set_image=actions.UpdateNodeGroupImage,
            groups_inside_queues=False,
            default_images=False,
            # PCS calls 30 minutes a support case.
            stuck_seconds=30 * 60,
        ),
        limits=PlatformLimits(
            name_pattern=r"[A-Za-z][A-Za-z0-9-]{2,24}",
            name_wording="3 to 25 letters, digits and hyphens, starting with a letter",
        ),
        advice=PcsAdvice(),
    ),
    discover=api.discover,
    read=reader.read,
    origins=ORIGINS,
    kinds=KINDS,
    events={"aws.pcs": events.call, "aws.ec2": events.launch},
    checks=(
        *(refusal_checks.refusals, terminations.unterminated, coverage.rest_api, coverage.logs),
        *(node_checks.nodes, partition_checks.partitions, partition_checks.queues),
        *(job_checks.stuck, job_checks.requeued, job_checks.seen),
        *(waits.sizes, node_waits.stuck, instance_waits.stuck_instances),
    ),
    upgrade=upgrading.upgrade,
    account_checks=(refusal_checks.refusals,),
    waits=(instance_waits.below_minimum, instance_waits.passing_instances, node_waits.passing_slurm_nodes),
    has_release=True,
    read_tags=api.tags,
)
