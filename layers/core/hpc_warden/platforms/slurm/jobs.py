"""Reads Slurm's jobs without hurting it: /jobs has no paging, and at 16,384 jobs costs slurmrestd gigabytes."""

import re
import time
from collections.abc import Iterator
from itertools import chain, zip_longest

from msgspec import structs

from hpc_warden.aws.errors import Unreadable
from hpc_warden.model.activity import LONG_JOB_SECONDS
from hpc_warden.model.memory import Occurrence
from hpc_warden.platforms.slurm import records
from hpc_warden.platforms.slurm.job_failures import JOB_CAUSES, job_failure
from hpc_warden.platforms.slurm.limits import over_limit_alone
from hpc_warden.platforms.slurm.rest import NotFound, Slurmrestd, hidden
from hpc_warden.platforms.slurm.view import EndlessJob, Job, Sample, job_kind
from hpc_warden.text import quoted

# About 4 MB of JSON.
MOST_AT_ONCE = 500
MOST_SAMPLED = 1000
SAMPLE_SECONDS = 5.0

# "12", "12_3" for an array's task, or "12+1" for a part of a heterogeneous job.
_ID = re.compile(r"([0-9]{1,10})(?:(_)|\+([0-9]{1,4}))?")


def read(slurm: Slurmrestd) -> tuple[list[records.Job], Sample | None]:
    states: dict[int, tuple[str, ...]] = {}
    tasks = set()
    for row in slurm.get("jobs/state/", records.JobStates).jobs:
        if not (found := _ID.match(row.job_id)):
            raise Unreadable("slurmrestd listed a job whose id is not a number")
        id_ = int(found[1]) + int(found[3] or 0)
        states[id_] = row.state
        if found[2]:
            tasks.add(id_)
    if len(states) > MOST_AT_ONCE:
        return _sample(slurm, states, tasks)
    jobs = slurm.get("jobs/", records.Jobs).jobs if states else []
    # PrivateData empties /jobs without a word, but not /jobs/state.
    if states and not jobs:
        raise hidden("jobs")
    return jobs, None


def _sample(
    slurm: Slurmrestd, states: dict[int, tuple[str, ...]], tasks: set[int]
) -> tuple[list[records.Job], Sample | None]:
    def having(*words: str) -> list[int]:
        return sorted(id_ for id_, state in states.items() if any(word in state for word in words))

    failed, pending, running = having(*JOB_CAUSES), having("PENDING"), having("RUNNING")
    # Failures soon leave the list. Jobs that cannot start collect at the old end of the queue, and a scattered order
    # reaches the rest of it. A job that loops on failed launches is mostly seen waiting for its nodes to boot.
    scattered = sorted(pending, key=_scatter)
    turns = chain.from_iterable(zip_longest(reversed(failed), pending, scattered, having("CONFIGURING")))
    # An array's own id brings back all its tasks, and looks like any one of them. Its tasks have higher ids.
    costly = set(sorted(tasks)[:-MOST_AT_ONCE])
    wanted = dict.fromkeys(id_ for id_ in chain(turns, running) if id_ and id_ not in costly)

    jobs: dict[int, records.Job] = {}
    seen: set[int] = set()
    deadline = time.monotonic() + SAMPLE_SECONDS
    for id_ in wanted:
        if len(seen) >= MOST_SAMPLED or time.monotonic() > deadline:
            break
        if id_ not in seen:
            found = {job.job_id: job for job in _one(slurm, id_)}
            jobs |= found
            seen |= {id_, *found}
    if seen and not jobs:
        raise hidden("jobs")

    def unread(ids: list[int]) -> tuple[int, ...]:
        return tuple(id_ for id_ in ids if id_ not in seen)

    sample = Sample(
        total=len(states),
        read=len(jobs),
        pending_left=unread(pending),
        running_left=unread(running),
        failed_left=unread(failed),
    )
    is_partial = sample.pending_left or sample.running_left or sample.failed_left
    return sorted(jobs.values(), key=lambda job: job.job_id), sample if is_partial else None


def _scatter(id_: int) -> int:
    """Knuth's multiplicative hash, which sorts neighbouring ids far apart, in the same order each time."""
    return id_ * 2654435761 % 2**32


def _one(slurm: Slurmrestd, id_: int) -> list[records.Job]:
    try:
        return slurm.get(f"job/{id_}", records.Jobs).jobs
    except NotFound:
        # It has left the list since the count.
        return []


def unsettled(jobs: list[records.Job], sample: Sample | None) -> Iterator[Job]:
    alone = set() if sample and sample.running_left else over_limit_alone(jobs)
    for job in jobs:
        pending = "PENDING" in job.job_state
        if pending or ("RUNNING" in job.job_state and job.restart_cnt):
            yield Job(
                id=str(job.job_id),
                partition=_partition(job),
                reason=quoted(job.state_reason, 100) if pending else "",
                description=quoted(job.state_description, 100) if pending else "",
                required_nodes=job.required_nodes if pending else "",
                restarts=job.restart_cnt,
                error=job.slurm_rc,
                running_since=None if pending or "CONFIGURING" in job.job_state else job.start_time.number,
                over_limit_alone=job.job_id in alone,
            )


def endless(jobs: list[records.Job], now: float) -> Iterator[EndlessJob]:
    for job in sorted(jobs, key=lambda job: (job.start_time.number, job.job_id)):
        started_at = job.start_time.number
        if "RUNNING" in job.job_state and job.time_limit.infinite and 0 < started_at <= now - LONG_JOB_SECONDS:
            kind = job_kind(job.user_id, job.name)
            yield EndlessJob(id=str(job.job_id), partition=_partition(job), started_at=started_at, kind=kind)


def failures(jobs: list[records.Job], now: float) -> Iterator[Occurrence]:
    for job in jobs:
        failure = job_failure(
            job=job.job_id,
            array=job.array_job_id.number,
            state=min(job.job_state & JOB_CAUSES.keys(), default=""),
            status=job.exit_code.return_code.number,
            signal=job.exit_code.signal.id.number,
            partition=_partition(job),
            at=min(job.end_time.number or now, now),
        )
        if failure:
            facts = (
                job.failed_node and f"on {job.failed_node}",
                job.state_reason == "BadConstraints" and "no node meets its constraints",
                job.slurm_rc and f"Slurm error {job.slurm_rc}",
            )
            yield structs.replace(failure, detail=quoted(", ".join(str(fact) for fact in facts if fact), 100))


def _partition(job: records.Job) -> str:
    """A job that may run in several is reported under the first."""
    return quoted(job.partition.partition(",")[0], 100)
