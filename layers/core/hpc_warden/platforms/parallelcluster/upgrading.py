"""Where a cluster stands on the way to the policy's release."""

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from hpc_warden import releases
from hpc_warden.model.facts import IMAGE_USES, IMAGES, RELEASE
from hpc_warden.model.findings import Finding
from hpc_warden.model.snapshot import Fact
from hpc_warden.model.upgrades import Upgrade
from hpc_warden.platforms.parallelcluster.deadline import deadline_of
from hpc_warden.platforms.parallelcluster.facts import CONFIG, SCHEDULER, parsed_version
from hpc_warden.rules.checks import Context
from hpc_warden.rules.versions import END_OF_LIFE, SLURM_VERSION, UNVERIFIED

FACTS: tuple[Fact[Any], ...] = CONFIG, IMAGE_USES, IMAGES
"""It is not known to be current unless these were read."""


def upgrade(context: Context, findings: Sequence[Finding]) -> Upgrade:
    release, versions = context.use(RELEASE), context.declared.versions
    running, goal = parsed_version(release), releases.wanted(versions.parallelcluster)
    if running is None:
        return Upgrade(state="unknown", version="", next_step="Check its version tag" if release else "")
    ends = releases.end_of_life("parallelcluster", running, versions)
    behind = Upgrade(state="behind", version=f"ParallelCluster {running}", end_of_life=ends)
    if goal and not releases.satisfies(running, versions.parallelcluster):
        step = "Move to a new cluster"
        if running.major < 3:
            step = "Convert its config to version 3"
        elif context.peek(SCHEDULER) in releases.dropped_by(goal):
            step = f"Move off {context.peek(SCHEDULER)}"
        return structs.replace(behind, target=str(goal), deadline=deadline_of(context, versions), next_step=step)
    return _on_the_right_release(context, findings, behind)


def _on_the_right_release(context: Context, findings: Sequence[Finding], behind: Upgrade) -> Upgrade:
    if faults := [each for each in findings if each.severity != "info"]:
        worst = min(faults, key=lambda each: each.rank)
        needs_a_new_one = worst.rule in (END_OF_LIFE.id, SLURM_VERSION.id) and worst.resource == context.target.name
        step = "Move to a supported cluster" if needs_a_new_one else f"Correct {worst.rule} of {worst.resource}"
        return structs.replace(behind, next_step=step)
    for fact in FACTS:
        context.use(fact)
    if doubt := next((each for each in findings if each.rule == UNVERIFIED.id), None):
        return structs.replace(behind, state="unknown", next_step=f"Check what {doubt.resource} runs")
    return structs.replace(behind, state="current" if context.complete else "unknown")
