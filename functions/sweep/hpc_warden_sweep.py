"""Every minute, asks for a pass over whatever is due, so that the schedule alone is enough."""

import time

from hpc_warden.engine.sweep import sweep
from hpc_warden.runtime import count, logged, runtime


@logged
def handler(event: object, context: object) -> None:
    stack = runtime()
    gauges, stack.last_done["note"] = sweep(stack.warden, stack.queue, time.time(), stack.last_done.get("note"))
    count(gauges)
