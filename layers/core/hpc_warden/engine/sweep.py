"""Asks for a pass over whatever is due."""

from hpc_warden.engine.warden import Warden
from hpc_warden.engine.work import WorkQueue
from hpc_warden.model import Target
from hpc_warden.model.setup import Setup
from hpc_warden.store import outline
from hpc_warden.store.records import Schedule

OVERDUE_SECONDS = 15 * 60
# So that at least every fifth run leaves a trace, for `status` and `doctor`.
_UNSEEN_SECONDS = 4 * 60 + 15


def sweep(warden: Warden, queue: WorkQueue, now: float, noted_at: float | None) -> tuple[dict[str, int], float]:
    """Returns the estate's gauges, and `noted_at`, which is when this process last noted that it ran."""
    store = warden.store
    schedules = store.schedules()
    known = {schedule.target for schedule in schedules}
    accounts = map(Target.of_account, dict.fromkeys([warden.access.account, *warden.policy.account_ids]))
    new = [Schedule(account, now) for account in accounts if account not in known]
    store.set_schedules(new)
    due = sorted((each for each in (*new, *schedules) if each.due_at <= now), key=lambda schedule: schedule.due_at)
    queue.send([schedule.target for schedule in due], now, routine=True)
    # A pass notes when it was asked for, which often saves this write.
    last_trace = max([noted_at or 0, *(each.swept_at for each in schedules)])
    if noted_at is None or not 0 <= now - last_trace < _UNSEEN_SECONDS:
        noted_at = now
        store.set("swept", now)
    gauges = {
        "CriticalFindings": sum(schedule.critical for schedule in schedules),
        "WarningFindings": sum(schedule.warning for schedule in schedules),
        "UnreadClusters": sum(schedule.unread for schedule in schedules),
        "OverdueClusters": sum(now - schedule.due_at > OVERDUE_SECONDS for schedule in schedules),
    }
    return gauges, noted_at


def note_deployment(warden: Warden, setup: Setup, now: float) -> None:
    """A new deployment always starts a new process, so once in each is enough."""
    policy = warden.policy.notifications
    not_paged = {destination for route in policy.routes if not route.pager for destination in route.to}
    deployed = outline.Outline(
        regions=warden.regions,
        destinations=tuple(policy.destinations),
        only_paged=tuple(each for each in policy.destinations if each not in not_paged),
        remind_after_hours=policy.remind_after_hours,
        setup=setup,
    )
    outline.keep(warden.store, deployed, now)
