"""The jobs that Slurm has run for over a day with no time limit, and how long their peers in the job log took."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec import Struct

from hpc_warden.model import DAY
from hpc_warden.model.activity import HOURLY, LongJob, LongJobs
from hpc_warden.model.facts import QUEUES
from hpc_warden.platforms.pcs import logs
from hpc_warden.platforms.pcs.facts import LOG_GROUPS
from hpc_warden.platforms.slurm.view import SLURM_JOBS, job_kind
from hpc_warden.reading import Reading
from hpc_warden.text import digest

_PEER_SECONDS, _MOST_RECORDS = 14 * DAY, 5000


class _Fields(Struct):
    job_state: str
    user_id: int
    name: str
    start_time: str
    end_time: str


class _Record(Struct):
    fields: _Fields


def read(reading: Reading) -> LongJobs:
    view = reading.need(SLURM_JOBS)
    if view.endless is None:
        return LongJobs(unseen=tuple(queue.name for queue in reading.need(QUEUES)))
    unread = tuple(map(str, view.sample.running_left)) if view.sample else ()
    if not view.endless:
        return LongJobs(unread=unread)
    # So that the end of the oldest is seen at once.
    scope = digest(view.endless[0].id)
    reading.wait_until_due(scope)
    peers = _durations(reading)
    reading.put_off(HOURLY, scope)
    jobs = (
        LongJob(id=j.id, queue=j.partition, started_at=j.started_at, peers=tuple(peers[j.kind])) for j in view.endless
    )
    return LongJobs(tuple(jobs), unread=unread)


def _durations(reading: Reading) -> dict[str, list[float]]:
    """By kind of job. Slurm itself forgets a job minutes after its end."""
    found: dict[str, list[float]] = defaultdict(list)
    if group := reading.need(LOG_GROUPS).get(logs.JOB_COMPLETION.type):
        since = reading.now - _PEER_SECONDS
        for event in logs.events(reading, group, logs.JOB_COMPLETION.stream, ["COMPLETED"], since, _MOST_RECORDS):
            # A time may be "Unknown". Such a job is no peer.
            with suppress(ValueError, TypeError, msgspec.DecodeError, RecursionError):
                job = msgspec.json.decode(event.message, type=_Record, strict=False).fields
                took = datetime.fromisoformat(job.end_time) - datetime.fromisoformat(job.start_time)
                if job.job_state == "COMPLETED":
                    found[job_kind(job.user_id, job.name)].append(took.total_seconds())
    return found
