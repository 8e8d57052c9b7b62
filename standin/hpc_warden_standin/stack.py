"""What the template wires together, in one process: the real handlers, their queues and topics, and a clock."""

import io
import json
import os
import tempfile
import textwrap
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch
from uuid import uuid4

import time_machine
from msgspec import structs

from hpc_warden import policy_file, runtime, shipping
from hpc_warden.engine.compliance import stored_report
from hpc_warden.model.changes import DUTIES
from hpc_warden.model.findings import Finding
from hpc_warden.report import Report
from hpc_warden.site.runner import SiteRules
from hpc_warden.store import Store

from .builders.site import Site
from .calls import Call
from .cloud import ACCOUNT, REGION, Aws

NAME = "hpc-warden"
_MOST_RECEIVES = 3
_BATCH = 1000


@dataclass(frozen=True)
class Message:
    subject: str
    body: str
    attributes: dict[str, str]

    @classmethod
    def of(cls, published: dict[str, Any]) -> "Message":
        attributes = {name: value["StringValue"] for name, value in published["MessageAttributes"].items()}
        return cls(published["Subject"], published["Message"], attributes)

    @property
    def facts(self) -> dict[str, str]:
        """The lines that end an email."""
        return dict(line.split(": ", 1) for line in self.body.rpartition("\n\n")[2].splitlines())

    @property
    def gist(self) -> str:
        """An email about one finding, whatever its wording, as in `CRITICAL: research/gpu: health.failed`."""
        prefix = self.subject.removeprefix("[hpc-warden] ").partition(": ")[0]
        where = "/".join(filter(None, (self.attributes.get("cluster"), self.facts.get("Resource"))))
        return f"{prefix}: {where}: {self.attributes.get('rule')}"


def lambda_context(function: str) -> SimpleNamespace:
    """What Lambda passes to a handler beside the event."""
    return SimpleNamespace(
        function_name=f"{NAME}-{function}",
        memory_limit_in_mb=1024,
        invoked_function_arn=f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{NAME}-{function}",
        aws_request_id=str(uuid4()),
    )


class Stack:
    """Delivery is read from the stand-in's record of calls, which is much quicker than polling moto's queues."""

    def __init__(self, aws: Aws, clock: Any, logs: io.StringIO, policy_path: Path) -> None:
        self.aws, self._clock, self.logs, self._policy_path = aws, clock, logs, policy_path
        self.dead_letters: list[str] = []
        self._retries: list[tuple[str, dict[str, Any]]] = []
        self._delivered = len(aws.calls)

    def redeploy(
        self, policy_text: str | bytes, duties: Iterable[str] = DUTIES, rules: str | Path | None = None
    ) -> None:
        """Also a cold start for every function."""
        data = textwrap.dedent(policy_text).encode() if isinstance(policy_text, str) else policy_text
        site_rules = SiteRules(Path(rules)) if rules else None
        setup = shipping.describe(site_rules, strict=True)
        policy = policy_file.parse(data, site_rule_ids=setup.rule_ids)
        shipping.ship(self._policy_path.parent, policy, site_rules, setup)
        os.environ["WARDEN_DUTIES"] = ",".join(duties)
        runtime.runtime.cache_clear()
        import_module("hpc_warden_tagger").tagger.cache_clear()

    def invoke(self, function: str, event: dict[str, Any] | None = None) -> Any:
        with redirect_stdout(self.logs):
            return import_module(f"hpc_warden_{function}").handler(event or {}, lambda_context(function))

    def deliver(self, function: str, records: list[dict[str, Any]]) -> None:
        """As SQS does: what the function reports as failed comes back next minute, and in the end is dead."""
        for start in range(0, len(records), _BATCH):
            batch: dict[str, Any] = {
                str(n): record | {"messageId": str(n)} for n, record in enumerate(records[start : start + _BATCH])
            }
            for failure in self.invoke(function, {"Records": list(batch.values())})["batchItemFailures"]:
                record = batch[failure["itemIdentifier"]]
                record["receives"] = record.get("receives", 0) + 1
                if record["receives"] < _MOST_RECEIVES:
                    self._retries.append((function, record))
                else:
                    self.dead_letters.append(record["body"])

    def put(self, *events: dict[str, Any]) -> None:
        """Puts events on the bus, and runs all that follows from them at once."""
        launches = [event.get("detail-type") == "EC2 Instance State-change Notification" for event in events]
        for function, wanted in (("tagger", True), ("intake", False)):
            bodies = [json.dumps(event) for event, launch in zip(events, launches, strict=True) if launch == wanted]
            self.deliver(function, [{"body": body} for body in bodies])
        self.drain()

    def drain(self) -> None:
        """Runs the reconciler until the work queue is empty, and the notifier whenever it is asked for."""
        while self._delivered < len(self.aws.calls):
            call, self._delivered = self.aws.calls[self._delivered], self._delivered + 1
            if call.operation == "SendMessageBatch" and not call.error:
                for entry in call.params["Entries"]:
                    record = {"body": entry["MessageBody"], "attributes": {"MessageGroupId": entry["MessageGroupId"]}}
                    self.deliver("reconciler", [record])
            elif call.operation == "Invoke" and call.params["FunctionName"] == os.environ["WARDEN_NOTIFIER"]:
                self.invoke("notifier")

    def wait(self, seconds: float) -> None:
        """Moves the clock, with nothing running."""
        self._clock.shift(seconds)

    def tick(self, minutes: float = 1) -> None:
        """Lets that much time go by, and then runs one minute's schedule."""
        self.wait(minutes * 60)
        retries, self._retries = self._retries, []
        for function in ("tagger", "intake", "reconciler"):
            self.deliver(function, [record for name, record in retries if name == function])
        self.invoke("sweep")
        self.drain()
        self.invoke("notifier")

    def run(self, passes: int = 1) -> None:
        """Every cluster gets this many passes, five minutes apart."""
        for _ in range(passes):
            self.tick(5)

    @property
    def store(self) -> Store:
        return runtime.runtime().warden.store

    def report(self) -> Report:
        stack = runtime.runtime()
        return structs.replace(stored_report(self.store, stack.warden.access.own, time.time()), setup=stack.setup)

    def findings(self, rule: str = "") -> list[Finding]:
        """Those that are open and not exempt, of one rule or family of rules."""
        return [finding for finding in self.report().findings if finding.rule.startswith(rule)]

    def messages(self, topic: str = "WARDEN_TOPIC") -> list[Message]:
        """Those of one of the stack's topics, by its variable, or of any other by its ARN."""
        sent = (call.params for call in self.aws.calls if call.operation == "Publish" and not call.error)
        arn = topic if topic.startswith("arn:") else os.environ[topic]
        return [Message.of(published) for published in sent if published["TopicArn"] == arn]

    def inbox(self, address: str) -> list[Message]:
        """What has reached an email address, through a confirmed subscription and its filter."""
        return list(map(Message.of, self.aws.site().services.sns.inboxes[address]))

    @property
    def estate_writes(self) -> list[Call]:
        """Attempts to change anything but the stack's own table, queues, topics and bucket."""
        return [call for call in self.aws.writes if call.role and call.service != "lambda"]


def _resources(site: Site) -> dict[str, str]:
    def key(name: str, kind: str) -> dict[str, str]:
        return {"AttributeName": name, "KeyType": kind}

    types = {"pk": "S", "sk": "S", "outbox": "S", "due": "N"}
    site.client("dynamodb").create_table(
        TableName=NAME,
        BillingMode="PAY_PER_REQUEST",
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": kind} for name, kind in types.items()],
        KeySchema=[key("pk", "HASH"), key("sk", "RANGE")],
        GlobalSecondaryIndexes=[
            {
                "IndexName": "outbox",
                "KeySchema": [key("outbox", "HASH"), key("due", "RANGE")],
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
        ],
    )
    site.bucket(f"{NAME}-reports")
    queue = site.client("sqs").create_queue(QueueName="work.fifo", Attributes={"FifoQueue": "true"})
    return {
        "WARDEN_NAME": NAME,
        "WARDEN_ACCOUNT": ACCOUNT,
        "WARDEN_PARTITION": "aws",
        "WARDEN_TABLE": NAME,
        "WARDEN_BUCKET": f"{NAME}-reports",
        "WARDEN_NOTIFIER": f"{NAME}-notifier",
        "WARDEN_WORK_QUEUE": queue["QueueUrl"],
        "WARDEN_TOPIC": site.client("sns").create_topic(Name="alerts")["TopicArn"],
        "WARDEN_CHAT_TOPIC": site.client("sns").create_topic(Name="chat")["TopicArn"],
        "WARDEN_ROUTE_TOPIC": site.client("sns").create_topic(Name="routes")["TopicArn"],
    }


@contextmanager
def deployed(
    aws: Aws, policy_text: str | bytes = "", duties: Iterable[str] = DUTIES, rules: str | Path | None = None
) -> Iterator[Stack]:
    """The real handlers, under the text of a policy and a folder of `rules`. By default every duty is on."""
    logs, handler = io.StringIO(), runtime.logger.registered_handler
    with (
        tempfile.TemporaryDirectory() as folder,
        time_machine.travel(time.time()) as clock,
        patch.dict(os.environ, _resources(aws.site()), WARDEN_POLICY=f"{folder}/policy.json"),
        patch.object(handler, "stream", logs),
    ):
        stack = Stack(aws, clock, logs, Path(folder, "policy.json"))
        stack.redeploy(policy_text, duties, rules)
        yield stack
