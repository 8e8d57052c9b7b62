"""Nodes that launch, fail to join and are replaced, over and over, while every status stays healthy."""

from collections import defaultdict

from hpc_warden.model.facts import IMAGE_USES, NODES
from hpc_warden.model.findings import Finding, Rule
from hpc_warden.model.memory import Occurrence
from hpc_warden.model.resources import Node
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.dependencies import proven_cause
from hpc_warden.rules.early_deaths import (
    ABORTED,
    BOOT_SECONDS,
    CHURN_SECONDS,
    CHURNED,
    LOGGED,
    SHUT_DOWN,
    STATIC,
    SUSPECTED,
    TERMINATED,
)
from hpc_warden.rules.health import called
from hpc_warden.rules.launches import FROM_THE_LOG, WINDOW_SECONDS, by_group, refused_launches, series_verdicts
from hpc_warden.text import counted, listed

BOOT_LOOP = Rule(
    "health.boot-loop",
    "critical",
    "At least three nodes of a group died soon after launch, the latest within the last hour, and no node launched "
    "since has survived its boot. It is only a warning if the log shows just one or two failed boots, if the deaths "
    "could have another explanation, or if instances keep running without joining their cluster.",
    "Each replacement is paid for and runs nothing, while jobs wait and the cluster looks healthy.",
    urgent=True,
)

LOOP_DEATHS = 3
_LOOKBACK_SECONDS = LOOP_DEATHS * 3600
_TOGETHER_SECONDS = 20
_WAVE_GAP_SECONDS = 120
# A job's nodes are given back if the rest of them cannot be had: at once, or by a later sweep for unused instances.
_RELEASE_SECONDS, _LATE_RELEASE_SECONDS = 120, 600
ABORTED_FATE = "were ended by EC2 as they started, as when a volume or its key cannot be used"
_BY_API = (TERMINATED, STATIC, SUSPECTED)


def has_booted(node: Node, now: float) -> bool:
    return node.alive and node.running and now - node.launched_at > BOOT_SECONDS


def _launched(death: Occurrence) -> float:
    """A death that an earlier release stored does not say."""
    return death.launched_at or death.at - _WAVE_GAP_SECONDS


def waves(deaths: list[Occurrence]) -> int:
    """How often the dead were replaced and died again. Nodes that ran side by side are one wave, whenever they end."""
    count, last = 0, 0.0
    for death in deaths:
        if death.at > last + _TOGETHER_SECONDS and _launched(death) > last - _TOGETHER_SECONDS:
            count, last = count + 1, death.at
    return count


def _boot_failures(context: Context) -> dict[str, list[Occurrence]]:
    """By group id: the deaths since its last survivor was launched, if the latest is recent."""
    survivors: dict[str, float] = defaultdict(float)
    for node in context.use(NODES):
        if has_booted(node, context.now):
            survivors[node.group] = max(survivors[node.group], node.launched_at)
    failed_at = {group: failures[-1].at for group, failures in refused_launches(context, _LOOKBACK_SECONDS).items()}
    found = {}
    for group, all_deaths in by_group(context, context.recent("bootstrap", _LOOKBACK_SECONDS)).items():
        since = [death for death in all_deaths if death.at > survivors[group] and death.cause != CHURNED]
        deaths = _without_scale_ins([death for death in since if not _was_released(death, group, failed_at)])
        if deaths and context.now - deaths[-1].at <= WINDOW_SECONDS:
            found[group] = deaths
    return found


def _was_released(death: Occurrence, group: str, failed_at: dict[str, float]) -> bool:
    """`failed_at` has each group's latest launch failure, which is all that a log keeps of a node's attempts."""
    life = death.at - _launched(death)
    if death.cause not in (TERMINATED, STATIC) or life > _LATE_RELEASE_SECONDS:
        return False
    starved = {each for each, at in failed_at.items() if at >= _launched(death) - _LATE_RELEASE_SECONDS}
    if death.cause == STATIC:
        return group in starved
    # A cluster's metrics name no group, and a job may span several.
    return bool(starved if life <= _RELEASE_SECONDS else starved & {group, ""})


def _without_scale_ins(deaths: list[Occurrence]) -> list[Occurrence]:
    """Nodes terminated together were scaled in or replaced by someone. A loop takes them wave after wave."""
    terminated = [death for death in deaths if death.cause in _BY_API]
    return deaths if waves(terminated) >= LOOP_DEATHS else [death for death in deaths if death.cause not in _BY_API]


def _may_be_release(death: Occurrence) -> bool:
    return death.cause == TERMINATED and bool(death.launched_at) and death.at - death.launched_at <= _RELEASE_SECONDS


def _is_loop(deaths: list[Occurrence]) -> bool:
    certain = (death for death in deaths if death.cause not in (SUSPECTED, CHURNED) and not _may_be_release(death))
    return len({death.subject for death in certain}) >= LOOP_DEATHS


def _is_worth_telling(deaths: list[Occurrence]) -> bool:
    return _is_loop(deaths) or any(death.cause in (LOGGED, *_BY_API) for death in deaths)


def _images_of(deaths: list[Occurrence]) -> set[str]:
    return {death.detail for death in deaths if death.detail}


def dying(context: Context) -> dict[str, set[str]]:
    """By id, the groups that are in a boot loop, whatever is to blame, with the AMIs that their dead nodes ran."""
    return {group: _images_of(deaths) for group, deaths in _boot_failures(context).items() if _is_loop(deaths)}


def looping(context: Context) -> dict[str, set[str]]:
    """By id, the groups whose nodes themselves fail to boot, with the AMIs that EC2 shows those to have run.

    Anyone may terminate a node, for any reason, so that alone says nothing of its AMI.
    """
    found = {}
    for group, deaths in _boot_failures(context).items():
        failed = {death.subject for death in deaths if death.cause in (SHUT_DOWN, LOGGED)}
        if len(failed) >= LOOP_DEATHS:
            found[group] = _images_of([death for death in deaths if death.subject in failed])
    return found


def _churning(context: Context) -> dict[str, list[Occurrence]]:
    """By group id: static nodes that boot, and are still replaced time after time."""
    deaths = context.recent("bootstrap", LOOP_DEATHS * CHURN_SECONDS)
    grouped = by_group(context, (death for death in deaths if death.cause == CHURNED))
    return {
        group: found
        for group, found in grouped.items()
        if waves(found) >= LOOP_DEATHS and context.now - found[-1].at <= CHURN_SECONDS
    }


@check("boot_loops.boot_loop", BOOT_LOOP)
def boot_loop(context: Context) -> Verdicts:
    labels = context.group_labels()
    failing = {group: deaths for group, deaths in _boot_failures(context).items() if _is_worth_telling(deaths)}
    for group, deaths in (_churning(context) | failing).items():
        yield _finding(context, labels[group], deaths)
    yield from series_verdicts(context)


def _fate(deaths: list[Occurrence]) -> tuple[str, str]:
    """For a headline, and for a summary."""
    causes = {death.cause for death in deaths}
    if causes == {SUSPECTED}:
        return (
            "may not be booting",
            "each lived half an hour and were replaced at once, as happens to nodes that never join",
        )
    if causes == {CHURNED}:
        return "keep being replaced", "were terminated within two hours of launch, though the group must keep them"
    if causes == {ABORTED}:
        return "keep dying at launch", ABORTED_FATE
    if all(map(_may_be_release, deaths)):
        return (
            "keep being terminated",
            "were terminated just after launch, as when only part of a job's capacity can be had",
        )
    return "keep dying at boot" if _is_loop(deaths) else "may not be booting", "died soon after launch"


def _finding(context: Context, name: str, deaths: list[Occurrence]) -> Finding:
    nodes = sorted({death.subject for death in deaths})
    configured = {use.image for use in context.peek(IMAGE_USES) if use.resource == name and use.image}
    images = sorted(_images_of(deaths) or configured)
    on = f" on {listed(images)}" if images else ""
    trouble, fate = _fate(deaths)
    remedy = context.advice.aborted_launch if deaths[-1].cause == ABORTED else context.advice.boot_loop
    return context.finding(
        BOOT_LOOP,
        name,
        f"{name}: {counted(len(nodes), 'node')}{on} {fate}.{proven_cause(context, name)}",
        remedy(context, deaths[-1].subject),
        nodes=nodes,
        terms=[FROM_THE_LOG] if any(death.cause == LOGGED for death in deaths) else [],
        severity=None if _is_loop(deaths) else "warning",
        headline=f"nodes of {called(context, name)} {trouble}",
        cause=images,
        began_at=deaths[0].at,
        nature="series",
    )
