"""Holds a cluster's AMI changes until the rest of the estate is ready for them."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from msgspec import structs

from hpc_warden.actions.images import image_held_by
from hpc_warden.engine.cluster_images import can_be_rolled, cluster_images
from hpc_warden.engine.execute import LEASE_SECONDS
from hpc_warden.engine.guards import over_budget
from hpc_warden.engine.plan import Plan
from hpc_warden.engine.sweep import OVERDUE_SECONDS
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.findings import Finding
from hpc_warden.model.rolls import ClusterImages, Trial
from hpc_warden.rules.checks import Proposal
from hpc_warden.rules.commands import sentence
from hpc_warden.rules.images import IMAGE, UNAPPROVED
from hpc_warden.rules.situation import fitted
from hpc_warden.rules.stages import Estate, Stages, tried_first
from hpc_warden.store import Store, rolls
from hpc_warden.store.records import Past, Schedule

# During a roll, each cluster's pass goes by every cluster's row. With more than a few, a process reuses that read.
_FEW_CLUSTERS = 20
_REUSED_SECONDS = 60
_last_read: WeakKeyDictionary[Store, tuple[float, Estate]] = WeakKeyDictionary()


def stored_estate(warden: Warden, now: float) -> Estate:
    """As each cluster's last pass left it."""
    # First, so that each cluster's row is at least as new as its schedule says.
    schedules = {schedule.target: schedule for schedule in warden.store.schedules()}
    stored = rolls.everything(warden.store)
    rows = {cluster.target: cluster for cluster in stored.clusters}
    estate = Estate(clusters=stored.clusters)
    for trial in stored.trials:
        if not trial.withdrawn and not _is_told_by_its_row(trial, schedules.get(trial.target), rows, now):
            estate.trials.append(trial)
    for hold in stored.holds:
        if image := image_held_by(hold.subject):
            release = warden.commands.release(hold.entry)
            estate.undone[image] = f"change {hold.entry}, to {image}, was undone; {release} releases it"
    for target in dict.fromkeys([*map(Target.of_account, warden.accounts()), *schedules]):
        schedule, row = schedules.get(target) or Schedule(target, due_at=now), rows.get(target)
        if not (target.is_account or can_be_rolled(target)):
            continue
        if schedule.hides_rolls or (row and row.unread) or now - schedule.due_at > OVERDUE_SECONDS:
            estate.unknown.append(target)
        elif not schedule.passed_at or (row is None and not target.is_account):
            estate.awaited.append(target)
    return estate


def _is_told_by_its_row(trial: Trial, schedule: Schedule | None, rows: dict[Target, ClusterImages], now: float) -> bool:
    """A claim is needed only until its cluster has been read by a pass that began after the write."""
    written_by, row = trial.at + LEASE_SECONDS, rows.get(trial.target)
    if schedule is None:
        return now >= written_by
    return schedule.passed_at >= written_by and row is not None and not row.unread


def hold_back_in_a_pass(warden: Warden, plan: Plan, past: Past) -> None:
    """A cached read of the estate is enough to hold a change. Letting one through takes a fresh read."""
    store, now = warden.store, plan.evidence.now
    read_at, estate = _last_read.get(store, (0, Estate(clusters=[])))
    is_reusable = 0 <= now - read_at < _REUSED_SECONDS and len(estate.clusters) > _FEW_CLUSTERS
    if is_reusable and _rolls_in(plan) and _all_held(warden, plan, _stages(plan, past, estate)):
        return

    def read() -> Estate:
        _last_read[store] = now, stored_estate(warden, now)
        return _last_read[store][1]

    hold_back(plan, past, read)


def _all_held(warden: Warden, plan: Plan, stages: Stages) -> bool:
    """Holds them if each has to wait, for the roll or for the budget. If not, the plan stays as it was."""
    target, limit = plan.snapshot.target, warden.policy.limits.changes_per_hour
    planned = [proposal for proposal in _rolls_in(plan) if proposal.change.state == "planned"]
    free = [proposal for proposal in planned if not stages.wait(target, proposal.change.resource)]
    if free and warden.store.spent(plan.evidence.now) < limit:
        return False
    for proposal in free:
        proposal.change = proposal.change.became("held", over_budget(limit))
    _hold_by(plan, stages)
    return True


def hold_back(plan: Plan, past: Past, estate_now: Callable[[], Estate]) -> None:
    if _rolls_in(plan):
        _hold_by(plan, _stages(plan, past, estate_now()))


def _rolls_in(plan: Plan) -> list[Proposal]:
    return [proposal for proposal in plan.proposals if proposal.action.rolls_to]


def _stages(plan: Plan, past: Past, estate: Estate) -> Stages:
    stored = next((each for each in estate.clusters if each.target == plan.snapshot.target), None)
    return Stages(estate.with_fresh([cluster_images(plan, past, stored)]), plan.evidence.policy, plan.evidence.now)


def _hold_by(plan: Plan, stages: Stages) -> None:
    target = plan.snapshot.target
    for proposal in _rolls_in(plan):
        image = proposal.action.rolls_to
        if proposal.change.state != "planned":
            continue
        if reason := stages.wait(target, proposal.change.resource):
            proposal.change, proposal.staged = proposal.change.became("held", reason), True
        elif not stages.is_proven(image):
            proposal.trial = Trial(image, target, proposal.change.resource, plan.evidence.now)
    plan.findings = {id_: with_its_wait(finding, target, stages) for id_, finding in plan.findings.items()}


def with_its_wait(finding: Finding, target: Target, stages: Stages) -> Finding:
    """Puts the reason for waiting first in the remedy, so that nobody is advised to roll a group out of turn."""
    is_unapproved = finding.rule == IMAGE.id and UNAPPROVED in finding.terms
    if not (is_unapproved and (reason := stages.wait(target, finding.resource))):
        return finding
    then = "" if stages.is_stopped(target, finding.resource) else f" When its turn comes: {finding.remedy}"
    return structs.replace(finding, remedy=fitted(f"{sentence(reason)}.{then}"))


def claim(store: Store, trial: Trial) -> str:
    """Of clusters that reach an unproven AMI at once, one gets it. The others get the reason why not."""

    def stands(other: Trial) -> bool:
        # An older claim was in place before this pass began, so `hold_back` has judged it.
        return not other.withdrawn and other.at + LEASE_SECONDS > trial.at

    holder = rolls.claim(store, trial, stands)
    return "" if holder == trial else tried_first(holder)
