"""Every minute, asks for a pass over whatever is due, so that the schedule alone is enough."""

import time

from hpc_warden.engine.sweep import note_deployment, sweep
from hpc_warden.runtime import count, logged, runtime


@logged
def handler(event: object, context: object) -> None:
    stack = runtime()
    gauges, stack.last_done["note"] = sweep(stack.warden, stack.queue, time.time(), stack.last_done.get("note"))
    count(gauges)
    if "deployment" not in stack.last_done:
        note_deployment(stack.warden, stack.setup, time.time())
        stack.last_done["deployment"] = time.time()
