"""The template's wiring, badly behaved: queues that lose, repeat and reorder, and functions that die or overlap."""

import json
import sys
import time
import traceback
from importlib import import_module

from hpc_warden import runtime
from hpc_warden.aws.errors import AWS_ERRORS
from hpc_warden_standin.stack import lambda_context
from tests.simulation.clients import NAME
from tests.simulation.cloud import Crash, Invocation
from tests.simulation.dynamodb import Table
from tests.simulation.estate import DUTIES
from tests.simulation.faults import SECRET
from tests.simulation.routes import topic_arn
from tests.simulation.services import Queued

TOPICS = {name: topic_arn(name) for name in ("email", "chat", "routes")}
_TIMEOUTS = {"tagger": 60, "intake": 60, "sweep": 50, "reconciler": 300, "notifier": 50}
_VISIBILITY = {"tagger": 385, "intake": 365, "reconciler": 330}
_MOST_RECEIVES = 3


def cold_start():
    runtime.runtime.cache_clear()
    import_module("hpc_warden_tagger").tagger.cache_clear()


class Deployment:
    def __init__(self, cloud, estate, random):
        self._cloud, self._random, self._faults = cloud, random, cloud.faults
        self._queues = {"tagger": [], "intake": [], "reconciler": cloud.home.sqs.messages}
        self._lambda = getattr(cloud.home, "lambda")
        self._minute = 0
        cloud.home.dynamodb.tables[NAME] = Table(["pk", "sk"])
        outputs = {"Table": NAME, "EventBus": NAME, "Topic": TOPICS["email"], "ChatTopic": TOPICS["chat"]}
        parameters = {f"Enforce{duty.title()}": str(duty in estate.duties).lower() for duty in DUTIES}
        home = cloud.site()
        home.stack(NAME, outputs=outputs, parameters=parameters)
        for account in (home.account, *estate.policy.get("accounts", ())):
            cloud.site(account).spoke(hub_account=home.account, hub_region=home.region)
        cold_start()

    def put(self, event):
        cloud, copies = self._cloud, 1
        cloud.counts["events", "sent"] += 1
        if self._faults.strikes("event", 0.2):
            fate, copies = self._random.choice((("lost", 0), ("repeated", 2)))
            cloud.counts["events", fate] += 1
        function = "tagger" if event["detail-type"] == "EC2 Instance State-change Notification" else "intake"
        for _ in range(copies):
            late = self._faults.strikes("event", 0.2)
            cloud.counts["events", "delayed"] += late
            self._queues[function].append(Queued(json.dumps(event), time.time() + late * self._random.uniform(1, 400)))

    def check_error(self, *_):
        """Stands in for the reconciler's log of a failed pass too. Only AWS may be the cause."""
        error = sys.exception()
        unpublished = isinstance(error, RuntimeError) and "could not publish" in str(error)
        if not (unpublished or isinstance(error, AWS_ERRORS)):
            self._cloud.violated("unexpected error", repr(error))
        # Lambda logs the error that ends an invocation.
        if SECRET in traceback.format_exc():
            self._cloud.violated("secret leaked", f"in a logged error: {error!r}")

    def invoke(self, function, event=None):
        """None if it failed."""
        cloud = self._cloud
        cloud.note(function, *([event["Records"][0]["body"][:110]] if function == "reconciler" else []))
        cloud.counts["invocations", function] += 1
        cloud.running.append(Invocation(function, time.time(), _TIMEOUTS[function]))
        try:
            return import_module(f"hpc_warden_{function}").handler(event or {}, lambda_context(function))
        except Crash:
            cold_start()
        except Exception:
            self.check_error()
        finally:
            cloud.running.pop()
        return None

    def _receivable(self, function):
        visible = [message for message in self._queues[function] if message.visible_at <= time.time()]
        if function != "reconciler":
            return self._random.sample(visible, len(visible))
        heads = {message.group: message for message in reversed(self._queues[function])}
        ready = [message for message in visible if heads[message.group] is message]
        return self._random.sample(ready, min(1, len(ready)))

    def _deliver(self, function):
        if not (batch := self._receivable(function)):
            return False
        records = []
        for number, message in enumerate(batch):
            message.visible_at, message.receives = time.time() + _VISIBILITY[function], message.receives + 1
            attributes = {"MessageGroupId": message.group}
            records.append({"messageId": str(number), "body": message.body, "attributes": attributes})
        reply = self.invoke(function, {"Records": records})
        failed = [batch[int(each["itemIdentifier"])] for each in reply["batchItemFailures"]] if reply else batch
        for message in batch:
            if message not in failed and function == "reconciler" and self._faults.strikes("event", 0.05):
                self._cloud.counts["events", "work message repeated"] += 1
                message.visible_at = time.time() + self._random.choice((0, 45))
            elif message not in failed or message.receives >= _MOST_RECEIVES:
                self._cloud.counts["events", "dead-lettered"] += message in failed
                self._queues[function].remove(message)
        return True

    def overlap(self):
        """Runs another invocation while the present one waits for a call."""
        function = self._random.choice(("notifier", "notifier", "sweep", "tagger", "reconciler", "reconciler"))
        if function in self._queues:
            self._cloud.counts["overlaps", function] += self._deliver(function)
        else:
            self._cloud.counts["overlaps", function] += 1
            self.invoke(function)

    def run(self):
        """All that is ready now, with the schedule if a new minute has begun."""
        scheduled, self._minute = time.time() // 60 > self._minute, time.time() // 60
        if scheduled:
            self.invoke("sweep")
        while any([self._deliver(function) for function in self._queues]):  # noqa: C419
            if self._lambda.waiting:
                self._lambda.waiting = 0
                self.invoke("notifier")
        if scheduled:
            self.invoke("notifier")
