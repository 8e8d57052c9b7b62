"""Reads the failures that are new in a PCS cluster's scaling and job-completion logs."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import msgspec
from msgspec import Struct

from hpc_warden.aws.errors import AWS_ERRORS, explain
from hpc_warden.aws.operations import Camel, Listing
from hpc_warden.model import short_id
from hpc_warden.model.facts import GROUPS, HAS_SCALING_LOG, JOB_FAILURES, LAUNCH_FAILURES, NODE_FAILURES, NODES
from hpc_warden.model.memory import Occurrence
from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms.pcs import log_deliveries
from hpc_warden.platforms.pcs.facts import LOG_GROUPS
from hpc_warden.platforms.pcs.names import JOB_LOGS, SCALING_LOGS
from hpc_warden.platforms.slurm.job_failures import JOB_CAUSES, job_failure
from hpc_warden.platforms.slurm.view import SLURM_JOBS
from hpc_warden.reading import Reading
from hpc_warden.rules import jobs, launches
from hpc_warden.rules.early_deaths import LOGGED, early_deaths
from hpc_warden.text import quoted

MOST_RECORDS = 50_000
# Delivery lags, so each read starts a little before the last one ended.
_OVERLAP_SECONDS = 10 * 60
_LAUNCH_CAUSES = {"INSUFFICIENT_CAPACITY": "capacity", "LIMIT_EXCEEDED": "quota"}


class _LogEvent(Camel):
    timestamp: int
    message: str


_FILTER_EVENTS = Listing("logs", "FilterLogEvents", "events", _LogEvent)


class _JobFields(Struct):
    job_id: int
    job_state: str
    array_job_id: int | None = None
    exit_code_status: int | None = None
    exit_code_signal: int | None = None
    partition: str = ""


class _JobRecord(Struct):
    fields: _JobFields


class _ScalingDetails(Struct):
    instance_id: str | None = None
    ec2_error_code: str | None = None


class _ScalingRecord(Struct):
    status_code: str
    reason_code: str = ""
    compute_node_group_id: str = ""
    scheduler_node_id: str = ""
    details: _ScalingDetails | None = None


def _job(message: str, at: float) -> Occurrence | None:
    job = msgspec.json.decode(message, type=_JobRecord, strict=False).fields
    return job_failure(
        job=job.job_id,
        array=job.array_job_id or 0,
        state=job.job_state,
        status=job.exit_code_status or 0,
        signal=job.exit_code_signal or 0,
        partition=quoted(job.partition, 100),
        at=at,
    )


def _scaling(message: str, at: float) -> Occurrence | None:
    record = msgspec.json.decode(message, type=_ScalingRecord)
    group, node, reason = record.compute_node_group_id, record.scheduler_node_id, quoted(record.reason_code, 100)
    details = record.details or _ScalingDetails()
    instance = details.instance_id or node
    if record.status_code == "LAUNCH_FAILED":
        cause, code = _LAUNCH_CAUSES.get(reason, "error"), quoted(details.ec2_error_code or reason, 100)
        if launches.is_passing(code):
            return launches.passing_failure(group, code, at)
        # PCS retries a starved node again and again; it counts once.
        id_ = f"launch {group} {node} {cause}"
        return Occurrence(id=id_, kind="launch", at=at, resource=group, cause=cause, subject=node, detail=code)
    if record.status_code == "TERMINATE_FAILED":
        id_ = f"termination {instance}"
        return Occurrence(id=id_, kind="termination", at=at, resource=group, cause=reason, subject=instance)
    if reason == "BOOTSTRAP_FAILED":
        id_ = f"bootstrap {instance}"
        return Occurrence(id=id_, kind="bootstrap", at=at, resource=group, cause=LOGGED, subject=instance)
    return None


class Log(Struct, frozen=True):
    type: str
    stream: str
    words: tuple[str, ...]
    """Each failure's record has one of these."""
    window_seconds: int
    parse: Callable[[str, float], Occurrence | None]


_FAILURE_CODES = ("LAUNCH_FAILED", "TERMINATE_FAILED", "BOOTSTRAP_FAILED")
SCALING = Log(SCALING_LOGS, "node_lifecycle", _FAILURE_CODES, launches.WINDOW_SECONDS, _scaling)
JOB_COMPLETION = Log(JOB_LOGS, "jobcomp", tuple(JOB_CAUSES), jobs.WINDOW_SECONDS, _job)

_SCALING_FAILURES: Fact[tuple[Occurrence, ...]] = Fact("logs", (), bulky=True)


def read_node_failures(reading: Reading) -> None:
    log_deliveries.read(reading)
    reading.read(HAS_SCALING_LOG, lambda r: SCALING.type in r.need(LOG_GROUPS))
    reading.read(_SCALING_FAILURES, lambda r: _failures(r, SCALING))
    reading.read(LAUNCH_FAILURES, lambda r: tuple(each for each in r.use(_SCALING_FAILURES) if each.kind == "launch"))
    reading.read(NODE_FAILURES, _node_failures)


def read_job_failures(reading: Reading) -> None:
    def from_slurm_and_the_log(reading: Reading) -> tuple[Occurrence, ...]:
        logged = reading.attempt(_failures, reading, JOB_COMPLETION) or ()
        return (*reading.use(SLURM_JOBS).failures, *logged)

    reading.read(JOB_FAILURES, from_slurm_and_the_log, section="logs")


def _node_failures(reading: Reading) -> tuple[Occurrence, ...]:
    # The log may call it a failed bootstrap when Spot takes back a node that is booting.
    reclaimed = {node.id for node in reading.use(NODES) if node.end_reason.startswith("Server.Spot")}
    logged = [
        each for each in reading.use(_SCALING_FAILURES) if each.kind != "launch" and each.subject not in reclaimed
    ]
    log_is_off = reading.was_read(LOG_GROUPS) and SCALING.type not in reading.use(LOG_GROUPS)
    groups, nodes, are_all = reading.use(GROUPS), reading.use(NODES), reading.was_read(NODES)
    return (*early_deaths(groups, nodes, reading.now, logged=not log_is_off, are_all=are_all), *logged)


def events(
    reading: Reading, group: str, stream: str, words: Iterable[str], since: float, most: int
) -> Iterator[_LogEvent]:
    """The cluster's records that have any of the words, oldest first."""
    found = reading.aws.pages(
        _FILTER_EVENTS,
        logGroupName=group,
        logStreamNamePrefix=f"AWSLogs/PCS/{short_id(reading.target.id)}/{stream}",
        filterPattern=" ".join(f"?{word}" for word in words),
        startTime=int(since * 1000),
    )
    return islice(found, most)


def _failures(reading: Reading, log: Log) -> tuple[Occurrence, ...]:
    if (group := reading.use(LOG_GROUPS).get(log.type)) is None:
        return ()
    since = max(reading.now - log.window_seconds, reading.cursors.get(log.type, 0))
    found, at, read_up_to = [], since, reading.now - _OVERLAP_SECONDS
    try:
        for event in events(reading, group, log.stream, log.words, since, MOST_RECORDS):
            at = event.timestamp / 1000
            found.append(_parsed(reading, log, group, event))
    except AWS_ERRORS as error:
        if not found:
            raise
        reading.note_gap(explain(error))
        read_up_to = min(read_up_to, at)
    if len(found) == MOST_RECORDS:
        reading.note_gap(f"{group} has more than {MOST_RECORDS:,} new failures; the next pass reads on")
        read_up_to = at
    reading.cursors[log.type] = read_up_to
    return tuple(filter(None, found))


def _parsed(reading: Reading, log: Log, group: str, event: _LogEvent) -> Occurrence | None:
    try:
        return log.parse(event.message, event.timestamp / 1000)
    except (msgspec.DecodeError, RecursionError):
        reading.note_gap(f"a record in {group} is not in the format of {log.type}")
        return None
