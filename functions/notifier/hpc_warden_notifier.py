"""Sends what is owed: failures, reminders, recoveries, and word of hpc-warden's own changes."""

import time
from typing import Any

from msgspec import to_builtins

from hpc_warden.notify import route_tests
from hpc_warden.notify.channels import Channels
from hpc_warden.notify.outbox import deliver
from hpc_warden.runtime import logged, logger, runtime

_CHORES_SECONDS = 3600


@logged
def handler(event: dict[str, Any], context: object) -> Any:
    stack = runtime()
    warden, settings = stack.warden, stack.settings
    channels = Channels.of(warden.access, settings.topic, settings.chat_topic, settings.route_topic)
    if event == route_tests.EVENT:
        return to_builtins(route_tests.send_tests(warden.store, channels, warden.policy.notifications, settings.name))
    # A deployment is how the policy changes, and it starts new processes.
    chores = time.time() - stack.last_done.get("chores", 0) > _CHORES_SECONDS
    outcome = deliver(stack.table, channels, warden.commands, warden.policy.notifications, chores=chores)
    if outcome.chores_done:
        stack.last_done["chores"] = time.time()
    if outcome.sent:
        logger.info("Notices sent", count=outcome.sent)
    if outcome.broken:
        # Raised last, so that the other destinations have had theirs and the function's alarm still fires.
        raise RuntimeError(f"could not publish: {outcome.broken}")
    return None
