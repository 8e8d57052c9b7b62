"""Takes each attempt to the stand-in's services, through the faults and past the oracles."""

import time
from collections import Counter, deque
from contextlib import contextmanager
from dataclasses import dataclass, field

from botocore.exceptions import ReadTimeoutError

import hpc_warden_standin as standin
from hpc_warden_standin.constraints import violations
from hpc_warden_standin.place import Place, Timeline
from hpc_warden_standin.services.base import Refusal
from tests.simulation.clients import NAME, OWN_SERVICES, THROTTLED, Client, parser
from tests.simulation.faults import LONGEST_LAG, REFUSALS, SECRET
from tests.simulation.services import Services

_CALL_SECONDS = 0.02


class Crash(BaseException):
    """The function's process ends."""


class Broken(BaseException):
    """A bug in the simulation, which the product must not take for a misshapen reply."""


@dataclass(eq=False)
class Invocation:
    # A function's name, or a command's.
    function: str
    # For a command: when it last woke from a sleep, after which it has to read again.
    started: float
    timeout: float
    by_hand: bool = False
    # The journal entry that an `undo` names.
    entry: dict | None = None
    crashed: bool = False
    store_failed: bool = False
    # Any call did, if only on its first attempt.
    call_failed: bool = False
    # Its last call was partly refused, so its next sleep only comes before the rest is sent.
    backing_off: bool = False
    # By resource id: the moment whose state the latest read of it showed.
    shown: dict = field(default_factory=dict)
    # By resource id: when that read was made.
    asked: dict = field(default_factory=dict)


class Announcing(Timeline):
    """Gives notice before an asynchronous operation ends."""

    def __init__(self, notice):
        super().__init__()
        self._notice = notice

    def after(self, seconds, end):
        super().after(seconds, lambda: (self._notice(), end()))


def rows_in(attempt):
    """The items that a write to the stack's table puts, and the keys that it deletes."""
    if attempt.service != "dynamodb" or attempt.changes_estate or not attempt.is_write:
        return []
    if "Key" in attempt.params:
        return [attempt.params["Key"]]
    if "TransactItems" in attempt.params:
        return [each["Put"]["Item"] for each in attempt.params["TransactItems"]]
    requests = attempt.params.get("RequestItems", {}).get(NAME, [{"PutRequest": attempt.params}])
    return [r["PutRequest"]["Item"] if "PutRequest" in r else r["DeleteRequest"]["Key"] for r in requests]


def kind_of(attempt):
    if rows := rows_in(attempt):
        return f"store {rows[0]['sk']['S'].partition('#')[0]}"
    topic = attempt.params.get("TopicArn", "").rpartition(":")[2]
    return f"{attempt.service} {attempt.operation} {topic}".strip()


class Cloud:
    def __init__(self, clock, switches, faults):
        self.clock, self.switches, self.faults = clock, switches, faults
        self.timeline = Announcing(self.about_to_change)
        self.counts, self.violations, self.trace = Counter(), [], []
        self.running, self.oracles = [], []
        self.meanwhile = lambda attempt: None
        self._sites, self._earlier = {}, deque()
        self.home = self.site().services

    def site(self, account=standin.ACCOUNT, region=standin.REGION):
        if (account, region) not in self._sites:
            place = Place(account, region, self.switches, self.timeline)
            place.client = lambda service: Client(self._answer, account, region, service)
            self._sites[account, region] = standin.Site(Services(place))
        return self._sites[account, region]

    def wait(self, seconds):
        self.clock.shift(seconds)
        self.timeline.advance(time.time())

    def note(self, *what):
        self.trace.append((time.time(), len(self.running), what))

    def violated(self, check, text):
        self.violations.append((check, text))
        self.note("VIOLATION", check, text)

    def about_to_change(self, cluster=None):
        """Without a cluster, any of them may."""
        for oracle in self.oracles:
            oracle.about_to_change(cluster)

    def changing(self, *records):
        """Keeps what these dictionaries hold now, for the stale reads of the next minute."""
        self._earlier.extend((time.time(), record, dict(record)) for record in records)

    @contextmanager
    def _as_it_was(self, lag):
        while self._earlier and self._earlier[0][0] < time.time() - LONGEST_LAG:
            self._earlier.popleft()
        undone = []
        for at, record, old in reversed(self._earlier):
            if at > time.time() - lag:
                undone.append((record, dict(record)))
                record.clear()
                record.update(old)
        self.home.dynamodb.index_lag = lag
        try:
            yield
        finally:
            self.home.dynamodb.index_lag = 0
            for record, new in reversed(undone):
                record.clear()
                record.update(new)

    def _answer(self, attempt):
        service = getattr(self.site(attempt.account, attempt.region).services, attempt.service, None)
        if service is None:
            raise Refusal("NotImplemented", f"The simulation has no {attempt.service}.")
        if service.checks_model and (broken := list(violations(attempt.model.input_shape, attempt.params))):
            raise service.invalid("; ".join(broken))
        return parser(attempt.model.output_shape)(service.answer(attempt.operation, dict(attempt.params)))

    def send(self, attempt):
        invocation = self.running[-1]
        try:
            return self._send(attempt, invocation)
        except (Refusal, ReadTimeoutError) as error:
            code = getattr(error, "code", "timeout")
            self.note("  failed:", kind_of(attempt), code)
            if code == "NotImplemented":
                self.violated("forbidden call", str(error))
            is_a_failure = code not in ("ConditionalCheckFailedException", "TransactionCanceledException")
            invocation.store_failed |= attempt.service == "dynamodb" and is_a_failure
            invocation.call_failed |= is_a_failure
            if code not in ("timeout", THROTTLED) and error.status < 500:
                for oracle in self.oracles:
                    oracle.refused(attempt, invocation)
            raise
        except Exception as error:
            raise Broken from error

    def _send(self, attempt, invocation):
        self.wait(_CALL_SECONDS)
        if invocation.crashed:
            # A dead process runs no `finally` block.
            raise Crash
        self.meanwhile(attempt)
        if time.time() - invocation.started > invocation.timeout:
            self._crash(invocation, "timeout", "")
        writes = attempt.is_write
        kind, fate = kind_of(attempt) if writes else "read", self.faults.fate(attempt)
        self.counts["attempts", kind] += 1
        invocation.backing_off = fate == "partly refused"
        if writes:
            for oracle in self.oracles:
                oracle.attempted(attempt, invocation)
        if fate == "crash before":
            self._crash(invocation, fate, kind)
        if fate in REFUSALS:
            self.counts[fate, kind] += 1
            code = {"throttled": THROTTLED, "denied": "AccessDeniedException"}.get(fate, "InternalFailure")
            # The stack's own services hold no text but hpc-warden's, so they have no secret to repeat.
            text = "Injected." if attempt.service in OWN_SERVICES else f"Injected, with token={SECRET} refused."
            raise Refusal(code, text, 500 if fate == "server error" else 400)
        if fate == "partly refused":
            self.counts[fate, kind] += 1
            return self._partly(attempt, invocation)
        if not writes:
            return self._read(attempt, invocation)
        attempt.reply_lost = fate == "lost reply"
        reply = self._write(attempt, invocation)
        if fate == "crash after":
            self._crash(invocation, fate, kind)
        if attempt.reply_lost:
            self.counts[fate, kind] += 1
            raise ReadTimeoutError(endpoint_url="the simulation")
        return reply

    def _crash(self, invocation, fate, kind):
        self.counts[fate, kind] += 1
        self.note("  CRASH", fate, kind)
        invocation.crashed = True
        raise Crash

    def _read(self, attempt, invocation):
        if lag := self.faults.lag(attempt):
            with self._as_it_was(lag):
                reply = self._answer(attempt)
            if (self._earlier or attempt.service == "dynamodb") and self._differs(attempt, reply):
                self.counts["stale reply", "read"] += 1
                self.note("  stale:", attempt.operation, round(lag))
        else:
            reply = self._answer(attempt)
        lag = self.switches.cloudtrail_lag_seconds if attempt.service == "cloudtrail" else lag
        for subject in _shown(attempt, reply):
            invocation.shown[subject], invocation.asked[subject] = time.time() - lag, time.time()
        return reply

    def _differs(self, attempt, reply):
        fresh = self._answer(attempt)
        return any(fresh.get(name) != value for name, value in reply.items() if name.lower() != "nexttoken")

    def _write(self, attempt, invocation):
        reply = self._answer(attempt)
        self.counts["made", kind_of(attempt)] += 1
        if attempt.changes_estate:
            self.note("  wrote:", attempt.operation, attempt.params)
        for oracle in self.oracles:
            oracle.made(attempt, invocation)
        return reply

    def _partly(self, attempt, invocation):
        """The call succeeds, and its reply says that the first entry did not."""
        if attempt.operation == "PutEvents":
            del attempt.params["Entries"][0]
            taken = self._write(attempt, invocation)["Entries"] if attempt.params["Entries"] else []
            return {"FailedEntryCount": 1, "Entries": [{"ErrorCode": "InternalFailure"}, *taken]}
        batch = attempt.params["Entries"] if attempt.service == "sqs" else attempt.params["RequestItems"][NAME]
        first = batch.pop(0)
        if batch:
            self._write(attempt, invocation)
        if attempt.service == "sqs":
            return {"Failed": [{"Id": first["Id"], "SenderFault": False, "Code": "InternalError"}]}
        return {"UnprocessedItems": {NAME: [first]}}


def _ec2_arn(attempt, kind, id_):
    return f"arn:aws:ec2:{attempt.region}:{attempt.account}:{kind}/{id_}"


def _shown(attempt, reply):
    """The resources whose tags or settings a reply gives. A PCS resource's tags are a read of their own."""
    params = attempt.params
    match attempt.operation:
        case "DescribeInstances":
            return ["instances", *(i["InstanceId"] for r in reply["Reservations"] for i in r["Instances"])]
        case "DescribeFileSystems":
            return [each.get("ResourceARN") or each["FileSystemArn"] for each in reply["FileSystems"]]
        case "DescribeVolumes" if attempt.service == "ec2":
            return [_ec2_arn(attempt, "volume", each["VolumeId"]) for each in reply["Volumes"]]
        case "DescribeAddresses":
            return [_ec2_arn(attempt, "elastic-ip", each["AllocationId"]) for each in reply["Addresses"]]
        case "DescribeCapacityReservations":
            ids = (each["CapacityReservationId"] for each in reply["CapacityReservations"])
            return [_ec2_arn(attempt, "capacity-reservation", id_) for id_ in ids]
        case "DescribeTags" if attempt.service == "elbv2":
            return params["ResourceArns"]
        case "ListTagsForResource" if attempt.service == "fsx":
            return [] if "NextToken" in params else [params["ResourceARN"]]
        case "DescribeTags":
            # A later page repeats nothing of an earlier one.
            return [] if "NextToken" in params else params["Filters"][0]["Values"]
        case "ListTagsForResource":
            return [params["resourceArn"]]
        case "ListTags":
            return [] if "NextToken" in params else [params["ResourceArn"]]
        case "DescribeClusters":
            return params["clusters"]
        case "DescribeComputeEnvironments":
            arns = [each["computeEnvironmentArn"] for each in reply["computeEnvironments"]]
            return [*arns, *(("settings", arn) for arn in arns)]
        case "LookupEvents":
            return [] if "NextToken" in params else ["calls"]
        case "ListQueues":
            return [] if "nextToken" in params else [("queues", params["clusterIdentifier"])]
        case "DescribeJobQueues":
            return [name for q in reply["jobQueues"] for name in (q["jobQueueArn"], ("settings", q["jobQueueArn"]))]
        case "GetQueue" | "GetComputeNodeGroup":
            return [("settings", record["arn"]) for record in reply.values()]
    return []
