"""From a cluster's failure to the email about it, wherever in the schedules the failure falls."""

import json
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from statistics import median
from typing import Any

from benchmarks import estate
from benchmarks.instance import Invocation
from benchmarks.stack import Stack, running
from hpc_warden_standin import events
from hpc_warden_standin.builders.parallelcluster import ParallelCluster

# Seconds from the sweep's tick to an unrelated event, whose pass shifts the cluster's own schedule.
_PHASES = range(0, 60, 3)
# Seconds from that pass's read to the failure. The first two have the failure's event put off as too soon.
_GAPS = (0, 9, 45)
# Seconds from one search for new clusters to the failure of a cluster that it missed.
_DISCOVERY_GAPS = range(0, 300, 15)
_MINUTES = 40
_DIGITS_AS_LETTERS = str.maketrans("0123456789", "abcdefghij")


class _Trial:
    def __init__(self, stack: Stack, with_event: bool) -> None:
        self._stack, self._with_event = stack, with_event
        self._one_cause = False
        self._after_read: dict[str, Callable[[float], None]] = {}
        self._failed_at: dict[str, float] = {}
        self.waits: dict[str, float] = {}
        stack.watch = self._watch

    def _watch(self, invocation: Invocation) -> None:
        for call in invocation.calls:
            if call.operation == "DescribeStacks" and (
                then := self._after_read.pop(call.params.get("StackName", "every stack"), None)
            ):
                then(invocation.at)
            elif call.operation == "Publish" and call.params["TopicArn"] == os.environ["WARDEN_TOPIC"]:
                about = {name: value["StringValue"] for name, value in call.params["MessageAttributes"].items()}
                clusters = json.loads(about["cluster"]) if about["cluster"].startswith("[") else [about["cluster"]]
                for name in clusters if about["rule"] == "health.failed" else ():
                    self.waits.setdefault(name, invocation.end - self._failed_at[name])

    def _fail(self, cluster: ParallelCluster) -> None:
        # Failures are joined if their causes differ only in names and numbers.
        share = "home" if self._one_cause else cluster.name.translate(_DIGITS_AS_LETTERS)
        cluster.fail(f"Failed to mount EFS at {share}-share", "UPDATE_ROLLBACK_FAILED")
        self._failed_at[cluster.name] = time.time()
        if self._with_event:
            self._stack.put("Intake", events.stack_status(cluster.stack))

    def _nudge(self, cluster: ParallelCluster, gap: float) -> None:
        self._stack.put("Intake", events.stack_status(cluster.stack))
        self._after_read[cluster.id] = lambda at: self._stack.at(at + gap, partial(self._fail, cluster))

    def known(self) -> int:
        stack, cases = self._stack, list(product(_PHASES, _GAPS))
        for n, (phase, gap) in enumerate(cases):
            cluster = estate.parallelcluster(stack.site, f"known{n}")
            # Between two scheduled passes, so that the next read is the event's.
            stack.at(time.time() + 120 + phase, partial(self._nudge, cluster, gap))
        return len(cases)

    def one_cause(self) -> int:
        self._one_cause = True
        return self.known()

    def undiscovered(self) -> int:
        def appear(name: str) -> None:
            self._fail(estate.parallelcluster(self._stack.site, name))

        def plan(at: float) -> None:
            for gap in _DISCOVERY_GAPS:
                self._stack.at(at + gap, partial(appear, f"new{gap}"))

        self._after_read["every stack"] = plan
        return len(_DISCOVERY_GAPS)


def _waits(stage: Callable[[_Trial], int], with_event: bool) -> dict[str, float]:
    with running() as stack:
        trial, start = _Trial(stack, with_event), time.time()
        failures = stage(trial)
        stack.schedule(_MINUTES)
        for minute in range(1, _MINUTES + 1):
            if len(trial.waits) < failures:
                stack.run(start + 60 * minute)
    if len(trial.waits) < failures:
        raise RuntimeError(f"Only {len(trial.waits)} of {failures} failures were announced.")
    waits = trial.waits.values()
    return {"failures": failures, "median_seconds": round(median(waits)), "worst_seconds": round(max(waits))}


def measure() -> dict[str, Any]:
    stages = _Trial.known, _Trial.undiscovered, _Trial.one_cause
    return {
        "alerts": {
            name: {stage.__name__: _waits(stage, with_event) for stage in stages}
            for name, with_event in (("with_event", True), ("without_event", False))
        }
    }
