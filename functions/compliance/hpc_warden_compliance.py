"""Once a day, writes the report to S3 and sends the digest."""

import time

from hpc_warden.engine.compliance import publish_report
from hpc_warden.notify.channels import Channels
from hpc_warden.runtime import logged, runtime


@logged
def handler(event: object, context: object) -> None:
    stack = runtime()
    warden, settings = stack.warden, stack.settings
    channels = Channels.of(warden.access, settings.topic, settings.chat_topic, settings.route_topic)
    if broken := publish_report(warden, stack.setup, channels, settings.bucket, time.time()):
        raise RuntimeError(f"could not publish: {broken}")
