"""Holds every write, by the stack or by a command, against the guards and the journal."""

import json
import time
from collections import Counter
from dataclasses import dataclass

from tests.simulation.clients import NAME
from tests.simulation.cloud import Invocation
from tests.simulation.commands import ROLE
from tests.simulation.oracle import Oracle
from tests.simulation.writes import ACTIONS, DUTY, Write, decode

_OWN_WRITES = (
    "PutItem",
    "BatchWriteItem",
    "TransactWriteItems",
    "SendMessageBatch",
    "Publish",
    "PutEvents",
    "Invoke",
    "Subscribe",
    "Unsubscribe",
)
_FIELDS = {
    "UpdateQueue": {"queueIdentifier", "computeNodeGroupConfigurations", "slurmConfiguration"},
    "UpdateComputeNodeGroup": {"computeNodeGroupIdentifier", "amiId"},
    "UpdateJobQueue": {"jobQueue", "computeEnvironmentOrder"},
}
# The tagger reads the pause once a minute.
_PAUSE_DELAY = {"tagger": 60}


@dataclass
class Made:
    write: Write
    at: float
    invocation: Invocation
    # When the pass that made it began, at the earliest.
    began: float
    acknowledged: bool
    row: tuple | None
    # The value that it replaced, or None if that was not the one that we had read.
    replaced: object

    @property
    def is_undo(self):
        return self.invocation.function == "undo"


def _held_by_undoing(write):
    """Undoing a roll holds that AMI everywhere."""
    return write.value if write.action == "image" else (write.arn, write.action)


class GuardOracle(Oracle):
    def __init__(self, cloud, estate):
        super().__init__(cloud, estate)
        self._table = cloud.home.dynamodb.tables[NAME]
        self._made, self._replacing = [], None
        self._repeats = Counter()
        self.attempts, self.tried = 0, set()
        # By cluster: when it was last outside the policy.
        self._unwatched_at = {}
        # Entries about what a deleted cluster has left behind.
        self._undone_after_deletion = set()

    def about_to_change(self, _):
        self._unwatched_at |= {each: time.time() for each in self._estate.clusters if not self._estate.covers(each)}

    def attempted(self, attempt, invocation):
        cloud, operation = self._cloud, attempt.operation
        fields = attempt.params.keys() - {"clusterIdentifier", "clientToken"}
        allowed = operation in (ACTIONS if attempt.changes_estate else _OWN_WRITES)
        if not allowed or fields - _FIELDS.get(operation, fields):
            cloud.violated("forbidden call", f"{attempt.service} {operation} {attempt.params}")
        self.attempts += attempt.changes_estate
        if invocation.entry and self._estate.named(invocation.entry["change"]["cluster"]).deleted:
            self._undone_after_deletion.add(invocation.entry["id"])
        for write in decode(attempt, self._estate):
            self.tried.add((write.cluster, write.resource))
            if not attempt.retries:
                cloud.counts["checked", f"{write.action} writes by {invocation.function}"] += 1
                for check in filter(None, self._broken(write, attempt, invocation)):
                    cloud.violated(check, f"{invocation.function}: {operation} on {write}")
            if not write.on_node:
                cloud.about_to_change(write.cluster)
            raced = self._estate.updated.get(write.arn, 0) > invocation.shown.get(("settings", write.arn), time.time())
            self._replacing = None if raced else write.present()
            if resource := write.cluster.site.services.pcs.resources.get(write.arn):
                cloud.changing(vars(resource), resource.record)
            elif write.action == "map":
                cloud.changing(write.cluster.queues[write.resource].record)

    def _broken(self, write, attempt, invocation):
        duty = DUTY[write.action]
        roles = (None, ROLE) if invocation.by_hand else (f"{NAME}-{duty}",)
        writers = ("tagger", "reconciler", "apply", "undo")
        yield (attempt.role not in roles or invocation.function not in writers) and "forbidden call"
        yield write.action != "tag" and not self._row(write, invocation) and "journal"
        yield not write.on_node and self._overtaken(write, invocation) and "two writers"
        # An undo is a person's decision, which no guard overrules.
        if invocation.function == "undo":
            yield from self._undo(write, invocation)
        else:
            yield from self._guards(write, duty, invocation)

    def _guards(self, write, duty, invocation):
        estate = self._estate
        yield estate.barred(write.cluster, duty, write.resource, write.arn, invocation.by_hand)
        for start, end in estate.pauses:
            if start <= time.time() < end:
                late = start >= invocation.started - _PAUSE_DELAY.get(invocation.function, 0)
                yield self._unless(late, "paused", "a pause began after our last read of it")
        if held_at := estate.holds.get(_held_by_undoing(write)):
            yield self._unless(held_at >= invocation.started, "held by an undo", "an undo began during the pass")
        yield not write.on_node and self._reverts(write) >= 3 and "fight"
        shut = estate.until_window(invocation.started) and estate.until_window(time.time())
        yield duty == "versions" and shut and "window"

    def _undo(self, write, invocation):
        original = self._undone(invocation)
        if original is None or write.action not in ("map", "image"):
            return
        if not write.same(write.present(), original.write.value):
            yield self._unless_updated([write.arn], invocation, "undo of another's change")
        if original.replaced is not None:
            yield not write.same(write.value, original.replaced) and "not as before the change"

    def _undone(self, invocation):
        return next((made for made in self._made if made.row and made.row[1].endswith(invocation.entry["id"])), None)

    def _overtaken(self, write, invocation):
        """Another writer has changed the cluster between this one's read of the resource and its write."""
        read_at = invocation.asked.get(write.read_as, invocation.started)
        others = (made for made in self._made if made.invocation is not invocation)
        return any(made.write.cluster is write.cluster and made.at > read_at for made in others)

    def entries(self):
        return {key: json.loads(item["body"]["S"]) for key, item in self._table.items.items() if "change#" in key[1]}

    def _row(self, write, invocation):
        after = {"image": {"image": write.value}, "fleet": {"fleet": "STOPPED"}, "tag": write.value}
        wanted = after.get(write.action, {"groups": write.value})
        for key, entry in self.entries().items():
            change = entry["change"]
            alike = (change["ids"][0], change["resource"], change["state"]) == (write.arn, write.resource, "sent")
            if invocation.entry:
                is_its_entry = entry["undoes"] == invocation.entry["id"]
            else:
                is_its_entry = wanted.items() <= change["after"].items() and entry["at"] >= invocation.started
            if alike and is_its_entry:
                return key
        return None

    def _reverts(self, write):
        """How often the same write was made within a day. All count, once we can know that one of them landed."""
        same = [made for made in self._made if made.write.same_as(write) and made.row and not made.is_undo]
        same = [made for made in same if time.time() - made.began < 86400]
        return len(same) if any(map(self._known, same)) else 0

    def most_repeats(self):
        return max(self._repeats.values(), default=0)

    def _known(self, made):
        recorded = made.acknowledged and not made.invocation.crashed and not made.invocation.store_failed
        if recorded and self._unwatched_at.get(made.write.cluster, 0) > made.at:
            self._cloud.counts["excused", "a write was forgotten when its cluster left the policy"] += 1
            recorded = False
        return recorded or self.entries().get(made.row, {}).get("change", {}).get("state") == "applied"

    def made(self, attempt, invocation):
        for write in decode(attempt, self._estate):
            self._repeats[write.arn, str(write)] += 1
            ours = (made for made in self._made if made.invocation is invocation and made.began == invocation.started)
            if write.on_node or any(made.write.same_as(write) for made in ours):
                continue
            row, acknowledged = self._row(write, invocation), not attempt.reply_lost
            made = Made(write, time.time(), invocation, invocation.started, acknowledged, row, self._replacing)
            self._made.append(made)
            if made.is_undo and (original := self._undone(invocation)):
                self._estate.holds.setdefault(_held_by_undoing(original.write), time.time())
            if write.action != "tag":
                self._estate.updated[write.arn] = time.time()
                self._check_pace(write, made)

    def resuming(self, entry):
        """The hold of this entry's undo may be gone from now on. So may any other on the same thing."""
        for made in self._made:
            if made.row and made.row[1].endswith(entry):
                self._estate.holds.pop(_held_by_undoing(made.write), None)

    def _check_pace(self, write, latest):
        changes = [made for made in self._made if made.write.action != "tag"]
        spent = sum(time.time() - made.began < 3600 and not made.is_undo for made in changes)
        if spent > self._estate.policy["limits"]["changes_per_hour"] and not latest.is_undo:
            self._cloud.violated("budget", f"{spent} changes in an hour")
        changing = {name for name, _, ailing in write.cluster.health() if ailing is None}
        for earlier in changes[:-1]:
            ours = self._estate.updated[earlier.write.arn] == earlier.at
            under_way = ours and time.time() - earlier.at < self._cloud.switches.transition_seconds
            if earlier.write.cluster is write.cluster and under_way and earlier.write.resource in changing:
                self._cloud.violated("one at a time", f"{write.resource} while {earlier.write.resource} is changing")

    def check_journal(self):
        entries = self.entries()
        for made in self._made:
            if made.write.action != "tag" and made.row and entries.get(made.row, {"refused": True})["refused"]:
                self._cloud.violated("journal", f"{made.write} is shown as never made")
        for entry in entries.values():
            change = entry["change"]
            # Nothing reads a region that has left the policy.
            if change["state"] == "sent" and change["region"] in self._estate.policy["regions"]:
                left = any(each.deleted and each.name == change["cluster"] for each in self._unwatched_at)
                is_late_undo = entry["undoes"] in self._undone_after_deletion
                if self._unless(left or is_late_undo, "journal", "no pass reads a deleted cluster"):
                    self._cloud.violated("journal", f"the entry for {change['resource']} was never settled")
