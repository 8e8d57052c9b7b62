"""How long a burst's nodes wait for their tags, and how much of EC2's rate limits that takes."""

import math
import time
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from benchmarks import estate
from benchmarks.instance import CALL_SECONDS, totals
from benchmarks.stack import running
from hpc_warden_standin import Call, events

# Seconds from the first node's "running" event to each node's.
ARRIVALS = {
    "at once": [0.0] * estate.BURST,
    "over a minute": [60 * n / estate.BURST for n in range(estate.BURST)],
    # RunInstances' default bucket holds 1,000 instances, and gains 2 a second.
    "at EC2's default pace": [max(0, n - 999) / 2 for n in range(estate.BURST)],
}
# Size, and refill a second. EC2 gives each Describe call a bucket of its own; sharing one is harder on us.
_BUCKETS = {"Describe": (100, 20), "Describe by id": (50, 10), "CreateTags": (100, 10)}
_BUSIEST_SECONDS = 10


def _draws_on(bucket: str, call: Call) -> bool:
    """A call with neither a filter nor a page size has a smaller bucket. Here it draws on the larger one too."""
    if bucket == "Describe by id":
        return call.operation.startswith("Describe") and not call.params.keys() & {"Filters", "MaxResults"}
    return call.operation.startswith(bucket)


def _bucket(moments: list[float], size: int, refill: int) -> dict[str, float]:
    tokens = fewest = float(size)
    for previous, moment in zip([*moments[:1], *moments], moments, strict=False):
        tokens = min(size, tokens + (moment - previous) * refill) - 1
        fewest = min(fewest, tokens)
    if fewest < 0:
        raise RuntimeError("EC2 would have throttled these calls, which the simulation does not follow.")
    busiest = max((bisect_left(moments, at + _BUSIEST_SECONDS) - n for n, at in enumerate(moments)), default=0)
    return {"refill_share": round(busiest / (refill * _BUSIEST_SECONDS), 3), "fewest_tokens": math.floor(fewest)}


def _burst(delays: Sequence[float]) -> dict[str, Any]:
    with running() as stack:
        nodes, start = estate.parallelcluster(stack.site, "burst").launch(len(delays)), time.time()
        waits = sorted(
            invocation.end - start - delays[n]
            for batch, invocation in stack.flood("Tagger", list(map(events.instance_state, nodes)), delays)
            for n in batch
        )
        estate.require_tagged(stack.site, nodes)
    invocations = stack.invocations["Tagger"]
    # Back to back, with no CPU time between them, which is the hardest on a bucket.
    calls = [
        (invocation.at + n * CALL_SECONDS, call)
        for invocation in invocations
        for n, call in enumerate(invocation.calls)
        if call.service == "ec2"
    ]
    return totals(invocations) | {
        "p99_seconds": round(waits[math.ceil(0.99 * len(waits)) - 1], 1),
        "buckets": {
            name: _bucket(sorted(at for at, call in calls if _draws_on(name, call)), *limits)
            for name, limits in _BUCKETS.items()
        },
    }


def measure() -> dict[str, Any]:
    return {"launch": {name: _burst(delays) for name, delays in ARRIVALS.items()}}
