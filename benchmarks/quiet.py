"""Every call of the whole stack in an hour in which nothing happens."""

import time
from collections import Counter
from typing import Any

from benchmarks import estate
from benchmarks.instance import totals
from benchmarks.stack import Stack, running

_GROUPS, _NODES_IN_GROUP = 10, 200


def quiet_hour(stack: Stack, settling_minutes: int = 30) -> None:
    """Lets a new stack fix what it finds, and leaves only the next hour's invocations to be run."""
    start = time.time()
    stack.schedule(settling_minutes + 60)
    stack.run(start + 60 * settling_minutes - 1)
    stack.invocations.clear()


def _hour(*, logs: bool) -> dict[str, Any]:
    with running() as stack:
        cluster, _, nodes = estate.pcs(stack.site, "quiet", _GROUPS, _NODES_IN_GROUP)
        if logs:
            for log_type in ("PCS_SCALING_LOGS", "PCS_JOBCOMP_LOGS"):
                cluster.deliver_logs(log_type)
        quiet_hour(stack)
        estate.require_tagged(stack.site, nodes)
        stack.run()
    invocations = [invocation for function in stack.invocations.values() for invocation in function]
    operations = Counter(f"{call.service}:{call.operation}" for each in invocations for call in each.calls)
    return totals(invocations) | {"operations": dict(operations.most_common())}


def measure() -> dict[str, Any]:
    plain = _hour(logs=False)
    return {"quiet_hour_calls": plain["calls"], "quiet_hour": plain, "quiet_hour_with_logs": _hour(logs=True)}
