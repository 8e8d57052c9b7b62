"""Failed jobs, by queue and cause, whichever scheduler ran them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import structs

from hpc_warden.model.facts import UNCOUNTED_QUEUES
from hpc_warden.model.findings import Details, Finding, Rule
from hpc_warden.model.memory import Occurrence
from hpc_warden.model.verdicts import Quiet
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.text import counted, listed

JOBS_FAILED = Rule(
    "health.jobs-failed",
    "warning",
    "At least `failed_jobs.at_least` jobs of a queue failed with one cause in the last six hours.",
    "One cause, such as a missing permission or a bad node, can go on failing every job that follows.",
    urgent=True,
    about="queue",
)
JOBS_STUCK = Rule(
    "health.jobs-stuck",
    "warning",
    "Jobs cannot start without a change, or keep being requeued.",
    "They wait for ever, and where a queue is strictly ordered so does every job behind them.",
    urgent=True,
    about="queue",
)

WINDOW_SECONDS = 6 * 3600
ARRAY_TASKS = "array tasks"

_FAILURE_REMEDIES = {
    "out of memory": "Ask for more memory for these jobs.",
    "disk full": "Give their hosts larger volumes, or run fewer jobs on each. On Fargate, raise ephemeralStorage.",
    "time limit": "Raise the jobs' time limit, or have them checkpoint.",
    "node failure": "Look at the nodes that they ran on. On Spot, let the scheduler retry them.",
    "image pull": "Check the image's name, the role's right to pull it, and the route to its registry.",
    "failed dependency": "Correct the job that they depend on, then submit them again.",
    "blocked for too long": "The queue's jobStateTimeLimitActions ended them: their status reason says why.",
}


def is_task(job: Occurrence) -> bool:
    return ":" in job.subject


def families(jobs: Iterable[Occurrence]) -> dict[tuple[str, str], list[Occurrence]]:
    """By queue and job: all that was heard of it and of its tasks."""
    found: dict[tuple[str, str], list[Occurrence]] = defaultdict(list)
    for job in jobs:
        found[job.resource, job.subject.partition(":")[0] or job.id].append(job)
    return found


class _Failures:
    """Those of one queue and cause."""

    def __init__(self) -> None:
        self.count, self.omitted, self.began_at = 0, 0, math.inf
        self.jobs: list[str] = []
        self.details = Counter[str]()
        self.is_tallied = False

    def add(self, job_id: str, family: list[Occurrence]) -> None:
        # An array counts once, whether we heard of its tasks, of the whole, or of both.
        self.count += max(sum(job.count for job in family if is_task(job)), *(job.count for job in family))
        for job in family:
            self.began_at = min(self.began_at, job.slots[0].first if job.slots else job.at)
            self.is_tallied |= bool(job.slots)
            if is_task(job):
                self.details[job.cause] += job.count
            elif job.detail:
                self.details[job.detail] += 1
        if family[0].subject:
            self.jobs.append(job_id)
        else:
            number = sum(slot.jobs for slot in family[0].slots)
            named = family[0].sample[-number:]
            self.jobs += named
            self.omitted += number - len(named)


@check("jobs.failed", JOBS_FAILED)
def failed(context: Context) -> Verdicts:
    is_by_queue = context.was_read(UNCOUNTED_QUEUES)
    jobs = context.known("job", WINDOW_SECONDS) if is_by_queue else context.recent("job", WINDOW_SECONDS)
    found: dict[tuple[str, str], _Failures] = defaultdict(_Failures)
    for (queue, job_id), family in families(jobs).items():
        was_cancelled = not all(job.count for job in family)
        if not was_cancelled:
            found[queue, ARRAY_TASKS if any(map(is_task, family)) else family[-1].cause].add(job_id, family)
    for (queue, cause), failures in found.items():
        threshold = context.policy.notifications.failed_jobs.threshold(queue)
        if threshold is not None and failures.count >= threshold:
            yield _finding(context, queue, cause, failures)
    yield Quiet(except_on=context.use(UNCOUNTED_QUEUES))


def _finding(context: Context, queue: str, cause: str, failures: _Failures) -> Finding:
    common = [detail for detail, _ in failures.details.most_common(3)]
    why = f"{cause} ({listed(common)})" if common else cause
    jobs = counted(failures.count, "job")
    may_be_more = failures.is_tallied or queue in context.peek(UNCOUNTED_QUEUES)
    summary = f"Queue {queue}: {f'at least {jobs}' if may_be_more else jobs} failed in the last six hours: {why}."
    causes = common if cause == ARRAY_TASKS else [cause]
    known = [_FAILURE_REMEDIES[each] for each in causes if each in _FAILURE_REMEDIES]
    finding = context.finding(
        JOBS_FAILED,
        queue,
        summary,
        known[0] if known else context.advice.read_job(context, failures.jobs[-1]),
        key=cause,
        nature="event",
        headline=f"jobs in queue {queue} are failing",
        cause=cause,
        began_at=failures.began_at,
    )
    return structs.replace(finding, details=Details(jobs=tuple(failures.jobs), omitted=failures.omitted))
