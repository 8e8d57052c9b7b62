"""Batch and HyperPod at two sizes, through the reconciler and `scan`."""

import json
import os
import time
from collections import Counter
from collections.abc import Callable
from itertools import cycle, islice
from typing import Any

import msgspec

from benchmarks import commands, estate
from benchmarks.instance import Invocation, totals
from benchmarks.stack import Stack, running, sqs_batch
from hpc_warden import runtime
from hpc_warden.engine.work import Work
from hpc_warden_standin import Site
from tests.stored import stored_findings, stored_overviews

SCALES = (1, 10)
# Each is at the smaller size.
_QUEUES, _ENVIRONMENTS, _NODES, _REVISIONS = 100, 10, 200, 5000
_FAILED, _WAITING, _SUCCEEDED = 4000, 4000, 2000
_HOUR = 3600
_NO_CAPACITY = "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY - Service cannot fulfill the capacity requested."

Expected = set[tuple[str, str]]
"""The rule and the resource of each finding that shows the work to have been done."""


def _batch(site: Site, scale: int) -> Expected:
    """One queue's jobs fail, another's wait, and the rest are quiet. Everything has its tags."""
    tags = estate.TAGS
    environments = [site.batch.environment(f"environment{n}", tags=tags) for n in range(_ENVIRONMENTS * scale)]
    for environment in environments:
        for node in environment.launch(_NODES // _ENVIRONMENTS, age=_HOUR):
            for part in estate.EVERYTHING:
                site.services.ec2.tags[getattr(node, part)].update(tags)
    homes = islice(cycle(environments), _QUEUES * scale)
    *quiet, blocked, failing = (site.batch.queue(f"queue{n}", [home], tags=tags) for n, home in enumerate(homes))
    for n in range(_FAILED * scale):
        failing.job(ago=n % (5 * _HOUR))
    for _ in range(_WAITING * scale):
        blocked.job("RUNNABLE", reason=_NO_CAPACITY)
    for queue in islice(cycle(quiet), _SUCCEEDED * scale):
        queue.job("SUCCEEDED", ago=_HOUR)
    for n in range(_REVISIONS * scale - 1):
        site.batch.definition(f"step{n % (100 * scale)}")
    site.batch.definition("solver", nodes=8, ranges=["0:2", "5:"])
    return {("health.jobs-failed", failing.name), ("health.jobs-stuck", blocked.name), ("jobs.multinode", "solver")}


def _hyperpod(site: Site, scale: int) -> Expected:
    """A tenth of the last group's nodes have failed."""
    groups = {f"group{n}": 100 for n in range(_NODES * scale // 100)}
    cluster, last = site.hyperpod("training", groups=groups, tags=estate.TAGS), list(groups)[-1]
    for node in cluster.nodes[last][-10:]:
        cluster.set_node(node, "Failure", "The instance failed its health check.")
    return {("health.nodes", last)}


def _require(found: Expected, expected: Expected, who: str) -> None:
    if missing := expected - found:
        raise RuntimeError(f"The work was not done: {who} did not report {sorted(missing)}.")


def _a_pass(stack: Stack, platform: str) -> Invocation:
    """The cluster's next, five minutes later."""
    stack.run(time.time() + 300)
    [target] = (each.target for each in runtime.runtime().warden.store.schedules() if each.target.platform == platform)
    work = msgspec.json.encode(Work(target, time.time())).decode()
    return stack.invoke("Reconciler", sqs_batch([work], target.key))


def _rows(site: Site) -> list[dict[str, Any]]:
    pages = site.client("dynamodb").get_paginator("scan").paginate(TableName=os.environ["WARDEN_TABLE"])
    return [row for page in pages for row in page["Items"]]


def _measure(platform: str, populate: Callable[[Site, int], Expected], scale: int) -> dict[str, Any]:
    """A scan, a new stack's first minute, and two more passes."""
    with running() as stack:
        expected = populate(stack.site, scale)
        scan, output = commands.run(stack.aws, "scan", "--format", "json", "--fail-on", "never")
        _require({(each["rule"], each["resource"]) for each in json.loads(output)["findings"]}, expected, "scan")
        stack.schedule(1)
        stack.run()
        _a_pass(stack, platform)
        last = _a_pass(stack, platform)
        store = runtime.runtime().warden.store
        stored = {(record.finding.rule, record.finding.resource) for record in stored_findings(store)}
        _require(stored, expected, "the reconciler")
        passes, rows = stack.invocations["Reconciler"], [len(row["body"]["S"]) for row in _rows(stack.site)]
        unread = sorted({section for overview in stored_overviews(store) for section in overview.unread})
    reconciler = totals(passes) | {"longest_seconds": round(max(each.seconds for each in passes), 1)}
    return {
        "functions": {"Reconciler": reconciler},
        "commands": {"scan": scan},
        "later_pass": totals([last]) | {"seconds": round(last.seconds, 1)},
        "later_pass_calls": Counter(call.operation for call in last.calls),
        "table": {"rows": len(rows), "kib": round(sum(rows) / 1024), "largest_row_kib": round(max(rows) / 1024)},
        "unread": unread,
    }


def measure() -> dict[str, Any]:
    estates = {"batch": _batch, "hyperpod": _hyperpod}
    return {name: {scale: _measure(name, each, scale) for scale in SCALES} for name, each in estates.items()}
