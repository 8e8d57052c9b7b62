"""Batch, as the engine sees it."""

from hpc_warden.platforms.base import Platform
from hpc_warden.platforms.batch import (
    api,
    events,
    host_waits,
    images,
    long_waits,
    multinode,
    reader,
    stuck_jobs,
    upgrading,
)
from hpc_warden.platforms.batch.actions import UpdateJobQueue
from hpc_warden.platforms.batch.advice import BatchAdvice
from hpc_warden.platforms.batch.kinds import KINDS
from hpc_warden.platforms.batch.names import NAME
from hpc_warden.platforms.batch.origins import ORIGINS
from hpc_warden.policy.vocabulary import PlatformLimits
from hpc_warden.rules import instance_waits
from hpc_warden.rules.profile import Abilities, Profile, Words

PLATFORM = Platform(
    profile=Profile(
        words=Words(title="Batch", cluster="Batch", queue="job queue", group="compute environment"),
        abilities=Abilities(
            set_queue_groups=UpdateJobQueue,
            create_queue=None,
            set_image=None,
            groups_inside_queues=False,
            default_images=True,
            # An update replaces every instance.
            stuck_seconds=90 * 60,
        ),
        limits=PlatformLimits(
            name_pattern=r"[A-Za-z0-9_-]{1,128}",
            name_wording="up to 128 letters, digits, hyphens and underscores",
            most_groups=3,
            only_cluster=NAME,
        ),
        advice=BatchAdvice(),
    ),
    discover=api.discover,
    # No job runs without a compute environment.
    is_still_unused=lambda aws: not api.environments(aws),
    read=reader.read,
    origins=ORIGINS,
    kinds=KINDS,
    events={"aws.batch": events.any_event},
    checks=(
        images.image_types,
        images.hardware,
        multinode.definitions,
        stuck_jobs.stuck,
        stuck_jobs.tight_fits,
        long_waits.long_waits,
        host_waits.unjoined,
        host_waits.aborted,
        host_waits.scale_in,
        instance_waits.stuck_instances,
    ),
    upgrade=upgrading.upgrade,
    waits=(host_waits.joining, host_waits.scaling_in, instance_waits.passing_instances),
)
