"""Whose each tag is, from who wrote it. It never reads the marker's value."""

import re
import time

from tests.simulation.clusters import DEFAULT, LOOK_ALIKES
from tests.simulation.estate import MARKER
from tests.simulation.oracle import Oracle
from tests.simulation.writes import ACTIONS, decode, tagged_by

OURS, THEIRS = "ours", "theirs"
# We wrote this very value, but since then someone has removed the marker, or changed the value and put it back.
EITHER = "either"


# The tagger keeps what it has read of a node's parents for a minute, and that read may have lagged by another.
_CACHED_SECONDS = 120


def _lineage(part):
    while part:
        yield part
        part = part.parent


def _look_alikes(part):
    """The keys, on it or above it, that spell CostCenter otherwise and disagree with the default."""
    return [(each, key) for each in _lineage(part) for key in LOOK_ALIKES if each.tags.get(key, DEFAULT) != DEFAULT]


class TagOracle(Oracle):
    def __init__(self, cloud, estate):
        super().__init__(cloud, estate)
        # Each by resource id and key.
        self._owners, self._changed, self._written = {}, {}, {}
        self._present = {}
        # By node and key: the values that a marker copied from its parent stands for, though it has another.
        self._copied_marker = {}

    def _owner(self, part, key):
        return self._owners.get((part.id, key), THEIRS)

    def may_be_ours(self, part, key):
        """Each answer that is allowed."""
        return {OURS: {True}, THEIRS: {False}, EITHER: {True, False}}[self._owner(part, key)]

    def _unmark(self, part):
        for key in part.tags:
            if self._owner(part, key) == OURS:
                self._owners[part.id, key] = EITHER

    def edited(self, part, key):
        self._changed[part.id, key] = time.time()
        restored = part.tags.get(key) in self._written.get((part.id, key), ())
        self._owners[part.id, key] = EITHER if restored else THEIRS
        if key == MARKER:
            self._unmark(part)

    def launched(self, node):
        """PCS may copy its parents' tags to a node, and ours among them."""
        for parent in filter(None, (node.parent, node.parent.parent)):
            for key, value in node.tags.items():
                if value in self._written.get((parent.id, key), ()):
                    self._owners[node.id, key], self._written[node.id, key] = EITHER, {value}
                elif MARKER in node.tags and node.tags[MARKER] == parent.tags.get(MARKER):
                    self._copied_marker[node.id, key] = self._written.get((parent.id, key), ())

    def _judge_assets(self, attempt, invocation):
        """An undo takes back what was written while the policy listed it."""
        named = tagged_by(attempt, self._estate)
        uses = [(each, asset) for each in self._estate.clusters for asset in each.assets if asset.arn in named]
        for arn in {asset.arn for _, asset in uses}:
            self._cloud.counts["checked", f"{arn.split(':')[2]} asset written"] += 1
            is_owned = any(cluster.owns(asset) for cluster, asset in uses if asset.arn == arn)
            if not (is_owned or invocation.function == "undo"):
                self._cloud.violated("shared storage written", f"{invocation.function}: {attempt.operation} on {arn}")
            elif invocation.function == "tagger":
                self._cloud.violated("asset tagged with a node", f"{attempt.operation} on {arn}")

    def attempted(self, attempt, invocation):
        if attempt.changes_estate and ACTIONS.get(attempt.operation) == "tag":
            self._judge_assets(attempt, invocation)
        for write in decode(attempt, self._estate):
            if write.action == "tag":
                self._cloud.changing(write.part.tags)
                self._present[write.arn] = dict(write.part.tags)
                if invocation.function == "reconciler":
                    self._judge_sources(write.part, invocation)

    def _judge_sources(self, part, invocation):
        """PCS gives each resource's tags by a call of its own, so it shows which of them a pass has read."""
        for source in (each for each in _lineage(part) if ":pcs:" in each.id):
            self._cloud.counts["checked", "tags read before a write"] += 1
            if source.id not in invocation.shown:
                self._cloud.violated("written from memory", f"on {part.id}, with no read of {source.id}")

    def made(self, attempt, invocation):
        for write in decode(attempt, self._estate):
            read_at = invocation.shown.get(write.arn, time.time())
            if write.action == "tag" and invocation.function == "undo":
                self._judge_undo(write.part, write.value, invocation.entry["change"]["after"], read_at)
            elif write.action == "tag":
                if write.value.get("CostCenter") == DEFAULT:
                    self._judge_default(write.part, invocation)
                self._judge(write.part, write.value, read_at)

    def _judge_default(self, part, invocation):
        self._cloud.counts["checked", "default written"] += 1
        above = [each for each in _lineage(part.parent) if each.tags.get("CostCenter") == DEFAULT]
        if any(self._owner(each, "CostCenter") != OURS for each in above):
            # Without its marker, it is a value like any other.
            return
        for holder, key in _look_alikes(part):
            read_at = invocation.shown.get(holder.id, invocation.started - _CACHED_SECONDS)
            unseen = max(self._changed.get((holder.id, name), 0) for name in (key, "CostCenter", MARKER)) > read_at
            if self._unless(unseen, True, "a tag was written after our last read"):
                self._cloud.violated("default beside a look-alike", f"on {part.id}, though {holder.id} has {key}")

    def _judge_undo(self, part, tags, journalled, read_at):
        """It may replace only the journalled value. Whose the earlier value then is depends on the marker."""
        before = self._present[part.id]
        for key in tags.keys() - {MARKER}:
            theirs = key in before and before[key] != journalled.get(key)
            unseen = self._changed.get((part.id, key), 0) > read_at
            if theirs and self._unless(unseen, True, "a tag was written after our last read"):
                self._cloud.violated("tag lost", f"an undo replaced {key}={before[key]} on {part.id}")
            self._owners[part.id, key], self._changed[part.id, key] = EITHER, time.time()
            self._written[part.id, key] = {tags[key], *self._written.get((part.id, key), ())} - {None}
        if MARKER in tags:
            self._changed[part.id, MARKER] = time.time()
            self._unmark(part)

    def _judge(self, part, tags, read_at):
        rules, before = self._estate.policy["tags"], self._present[part.id]
        if MARKER in tags and before.get(MARKER) != tags[MARKER] and self._changed.get((part.id, MARKER), 0) > read_at:
            self._cloud.counts["excused", "the marker changed after our last read"] += 1
            self._unmark(part)
        for key, value in tags.items():
            if key != MARKER and (key not in rules or value is None):
                self._cloud.violated("tag lost", f"{key} on {part.id} is not ours to set or remove")
            elif key != MARKER and key in before and self._owner(part, key) == THEIRS:
                if part.parent and rules[key].get("overwrite"):
                    self._cloud.counts["checked", "tag overwritten as the policy asks"] += 1
                elif self._changed.get((part.id, key), 0) > read_at:
                    self._cloud.counts["excused", "a tag was written after our last read"] += 1
                elif before[key] in self._copied_marker.get((part.id, key), ()):
                    self._cloud.counts["excused", "someone set the value that a copied marker stands for"] += 1
                else:
                    self._cloud.violated("tag lost", f"{key}={before[key]} on {part.id} became {value}")
            self._owners[part.id, key], self._changed[part.id, key] = OURS, time.time()
            # A marker holds one digest for a key, of the last value that was written with it.
            self._written[part.id, key] = {value, *(() if MARKER in tags else self._written.get((part.id, key), ()))}
        if MARKER not in tags or tags[MARKER] is None:
            self._unmark(part)

    def unconverged(self):
        for key, rule in self._estate.policy["tags"].items():
            handed_down = {}
            for part in self._estate.parts().values():
                offers = handed_down[part.parent.id] if part.parent else {rule.get("default")}
                outcomes = [outcome for offer in offers for outcome in self._outcomes(part, key, rule, offer)]
                handed_down[part.id] = {value for value, fine in outcomes if fine}
                if not handed_down[part.id]:
                    yield f"{part.id} has {key}={part.tags.get(key)}, and should have {offers}"
                    handed_down[part.id] = offers

    def _outcomes(self, part, key, rule, offer):
        """What the resource may hand down, and whether its own tag is then as it should be."""
        own, owner = part.tags.get(key), self._owner(part, key)
        # A misspelt key withholds the default, and a value that we copied from a tag which has since been removed.
        is_left_over = offer is None and owner != THEIRS and rule.get("default") == DEFAULT
        if (offer == DEFAULT or is_left_over) and _look_alikes(part):
            yield None, True
        forced = own is None or (part.parent and rule.get("overwrite"))
        if offer and (forced or owner != THEIRS):
            full = own is None and sum(not name.startswith("aws:") and name != MARKER for name in part.tags) >= 50
            held = not part.writable or self._estate.barred(part.cluster, "tags", part.label, part.id)
            yield offer, bool(own == offer or full or held)
        if not offer or not (forced or owner == OURS):
            yield own if own and re.fullmatch(rule.get("pattern", ".+"), own) else None, True
