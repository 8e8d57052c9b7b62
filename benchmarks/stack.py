"""The built functions, wired as the template wires them, against the stand-in and on a simulated clock.

An invocation takes effect at its start, and what it sends on arrives at its end.
"""

import heapq
import json
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any
from uuid import uuid4

import time_machine
from moto.sqs.models import sqs_backends

import hpc_warden_standin as standin
from benchmarks.instance import Instance, Invocation
from benchmarks.template import FUNCTIONS
from hpc_warden_standin import deployed
from tests.simulation.dynamodb import DynamoDb

# Lambda may hold a quiet queue's batch this long, whatever the window.
QUIET_WINDOW = 20


def sqs_batch(bodies: Sequence[str], group: str = "") -> dict[str, Any]:
    """With a receipt handle and attributes of their real size, which the function has to decode."""
    sent = str(int(time.time() * 1000))
    attributes = {"ApproximateReceiveCount": "1", "SentTimestamp": sent, "ApproximateFirstReceiveTimestamp": sent}
    common = {
        "receiptHandle": "A" * 412,
        "attributes": attributes | ({"MessageGroupId": group} if group else {}),
        "messageAttributes": {},
        "md5OfBody": "0" * 32,
        "eventSource": "aws:sqs",
        "eventSourceARN": f"arn:aws:sqs:{standin.REGION}:{standin.ACCOUNT}:hpc-warden",
        "awsRegion": standin.REGION,
    }
    return {"Records": [{"messageId": str(uuid4()), "body": body} | common for body in bodies]}


@dataclass
class _Poller:
    free_at: float = 0
    closes_at: float = 0
    batch: list[int] = field(default_factory=list)


class Stack:
    def __init__(self, aws: standin.Aws, clock: Any) -> None:
        self.aws, self.site, self._clock = aws, aws.site(), clock
        self.invocations: dict[str, list[Invocation]] = defaultdict(list)
        self.watch: Callable[[Invocation], None] = lambda _: None
        """Called as each invocation returns, before anything else has run."""
        self._instances: dict[str, list[Instance]] = defaultdict(list)
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()
        self._group_free_at: dict[str, float] = defaultdict(float)

    def at(self, moment: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (moment, next(self._order), action))

    def run(self, until: float | None = None) -> None:
        """By default, until nothing is left to do."""
        while self._agenda and (until is None or self._agenda[0][0] <= until):
            moment, _, action = heapq.heappop(self._agenda)
            self._move(moment)
            action()
        self._move(until or max((each.free_at for pool in self._instances.values() for each in pool), default=0))

    def _move(self, moment: float) -> None:
        self._clock.move_to(max(moment, time.time()))

    def schedule(self, minutes: int) -> None:
        """The two rules that fire every minute, starting now."""
        for minute in range(minutes):
            for name in ("Sweep", "Notifier"):
                self.at(time.time() + 60 * minute, partial(self.invoke, name))

    def every_minute(self, name: str, *, while_: Callable[[], bool]) -> None:
        """One function's rule, from a minute on, for as long as there is other work or `while_` holds."""

        def fire() -> None:
            if self._agenda or while_():
                self.at(time.time() + 60, fire)
                self.invoke(name)

        self.at(time.time() + 60, fire)

    def put(self, name: str, event: dict[str, Any]) -> None:
        """One event, alone on a quiet queue."""
        wait = max(FUNCTIONS[name].window, QUIET_WINDOW)
        self.at(time.time() + wait, partial(self.invoke, name, sqs_batch([json.dumps(event)])))

    def invoke(self, name: str, event: dict[str, Any] | None = None) -> Invocation:
        """On an idle instance, or else on a new one with its cold start."""
        pool = self._instances[name]
        # The clock counts whole microseconds.
        if not (instance := next((each for each in pool if each.free_at <= time.time() + 1e-5), None)):
            pool.append(instance := Instance.of(self.aws, FUNCTIONS[name]))
        invocation = instance.invoke(event or {})
        self.invocations[name].append(invocation)
        for call in invocation.calls:
            if call.operation == "SendMessageBatch":
                for entry in call.params["Entries"]:
                    self.at(invocation.end, partial(self._work, entry["MessageBody"], entry["MessageGroupId"]))
                _empty_motos_queues()
            elif call.operation == "Invoke" and call.params["FunctionName"].endswith("-notifier"):
                self.at(invocation.end, partial(self.invoke, "Notifier"))
        self.watch(invocation)
        return invocation

    def _work(self, body: str, group: str) -> None:
        """The FIFO queue: one message of a group at a time, and no more instances than the template allows."""
        pool = self._instances["Reconciler"]
        full = len(pool) == FUNCTIONS["Reconciler"].concurrency
        start = max(self._group_free_at[group], min(each.free_at for each in pool) if full else 0)
        if start > time.time() + 1e-5:
            self.at(start, partial(self._work, body, group))
        else:
            self._group_free_at[group] = self.invoke("Reconciler", sqs_batch([body], group)).end

    def flood(
        self, name: str, events: Sequence[dict[str, Any]], delays: Sequence[float]
    ) -> Iterator[tuple[list[int], Invocation]]:
        """Delivers events that arrive after these rising delays. Yields each invocation, with its events' positions.

        Each concurrent instance has a poller. Those that are gathering share the arrivals evenly, which makes the most
        batches. A window opens with its batch's first message, which makes the longest waits.
        """
        function, start = FUNCTIONS[name], time.time()
        pollers = [_Poller() for _ in range(function.concurrency)]
        waiting = deque(range(len(events)))
        while waiting or any(poller.batch for poller in pollers):
            due = min((poller for poller in pollers if poller.batch), key=lambda p: p.closes_at, default=None)
            taken = max(start + delays[waiting[0]], min(p.free_at for p in pollers)) if waiting else float("inf")
            if due and due.closes_at <= taken:
                self._move(due.closes_at)
                invocation = self.invoke(name, sqs_batch([json.dumps(events[n]) for n in due.batch]))
                yield due.batch, invocation
                due.batch, due.free_at = [], invocation.end
                continue
            taken = max(taken, time.time())
            poller = min((p for p in pollers if p.free_at <= taken), key=lambda p: len(p.batch))
            if not poller.batch:
                poller.closes_at = taken + function.window
            poller.batch.append(waiting.popleft())
            if len(poller.batch) == function.batch_size:
                poller.closes_at = taken

    def cool(self) -> None:
        """Ends every instance, so that what follows starts cold."""
        for pool in self._instances.values():
            while pool:
                pool.pop().close()


def _empty_motos_queues() -> None:
    """Work is delivered from the record of calls. Left in moto, each message would slow every later send."""
    for queue in sqs_backends[standin.ACCOUNT][standin.REGION].queues.values():
        queue._messages.clear()


@contextmanager
def running(*, large_table: bool = False) -> Iterator[Stack]:
    """With every duty on, and benchmarks/policy.yaml in the layer.

    Each of moto's queries takes time for the whole table, so a large one is kept by the simulation's DynamoDB.
    """
    with standin.served() as aws:
        if large_table:
            aws.site().services.dynamodb = DynamoDb(aws.site().place)
        with deployed(aws), time_machine.travel(time.time(), tick=False) as clock:
            stack = Stack(aws, clock)
            try:
                yield stack
            finally:
                stack.cool()
