"""Holds what each destination was told of each finding against what really happened."""

import json
import re
import time
from collections import Counter, defaultdict

from tests.simulation.cloud import rows_in
from tests.simulation.clusters import FAILED, HEAD_NODE
from tests.simulation.faults import LONGEST_LAG
from tests.simulation.letters import CHANNELS, Reader, destinations_of, seconds, tells_of_a_change
from tests.simulation.oracle import Oracle

STATES = (FAILED, HEAD_NODE, "health.protected", "health.alarm", "health.nodes")
# What joins or leaves an incident of several findings is gathered for this long at most.
GATHERING_SECONDS = 3600
# A failure that comes back within this long is flapping, and its end may be held for as long.
FLAPPING_SECONDS = 6 * 3600
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d")
# Failed jobs are reported for six hours.
_REPORTED_SECONDS = 5 * 3600
_REPEATED = "a message repeated after a crash, lost reply or failed store write"


class MessageOracle(Oracle):
    def __init__(self, cloud, estate):
        super().__init__(cloud, estate)
        self.letters, self.sent, self._reader = [], [], Reader()
        # Failures that leave no state behind, and when each last happened.
        self.happened = {}
        # By destination and finding.
        self.threads = defaultdict(list)
        # Each by subject.
        self._failing, self._healthy_at, self._onsets, self._recoveries = {}, {}, Counter(), Counter()
        self._now, self._further_news = {}, Counter()
        # By finding: when its row was stored as closed, while it stays so.
        self._closed_at = {}
        # By finding: when it was last stored with an ending that people are not told of, and which.
        self._ended_silently = {}
        # By finding: its edition, while it is stored as counting only the nodes that could be read.
        self._partly_counted = {}

    def observe(self):
        self._now = {(c.name, name, rule): ailing for c in self._estate.watched for name, rule, ailing in c.health()}
        for subject, ailing in self._now.items():
            if ailing:
                self._onsets[subject] += self._failing.get(subject) != ailing
                self._failing[subject] = ailing
            elif ailing is False:
                self._recoveries[subject] += bool(self._failing.pop(subject, None))
                self._healthy_at[subject] = time.time()
        for subject in self._failing.keys() - self._now.keys():
            self._failing[subject] = "deleted"

    def attempted(self, attempt, _):
        if attempt.changes_estate:
            self.observe()

    def made(self, attempt, invocation):
        for row in rows_in(attempt):
            if "body" in row and row["sk"]["S"].startswith(("finding#", "receipt#")):
                self._stored(json.loads(row["body"]["S"]), invocation)
        if attempt.operation in ("Publish", "PutEvents") and not tells_of_a_change(attempt):
            for destination in destinations_of(attempt, self._cloud):
                for params in attempt.params.get("Entries", [attempt.params]):
                    letter = self._reader.read(destination, params)
                    letter.at, letter.invocation, letter.reply_lost = time.time(), invocation, attempt.reply_lost
                    self._receive(letter)

    def _stored(self, body, invocation):
        """A finding's row, or the receipt of the letter about several that has just gone out."""
        if "finding" in body:
            self._reader.learn(body)
            id_ = body["finding"]["id"]
            self._count_head_lost_to_deletion(body["finding"], invocation)
            self._count_further_news(body, was_closed=bool(self._closed_at.get(id_)))
            self._closed_at[id_] = (self._closed_at.get(id_) or time.time()) if body.get("closed_at") else None
            is_event = body["finding"].get("nature") == "event"
            if body.get("ending") == "superseded" or (is_event and body.get("closed_at")):
                self._ended_silently[id_] = self._closed_at[id_], body["ending"]
            recent = self.sent[-100:] if invocation.function == "notifier" else ()
            messages = [message for message in recent if message.finding == id_]
        else:
            messages = self.letters[-1].messages
        for message in messages:
            message.recorded |= message.letter.invocation is invocation

    def _count_head_lost_to_deletion(self, finding, invocation):
        """A stale read may show the stack as it was before its deletion, beside a head node that has gone."""
        subject = finding["cluster"], finding["resource"], finding["rule"]
        if finding["rule"] != HEAD_NODE or self._onsets[subject]:
            return
        cluster = self._estate.named(finding["cluster"])
        if cluster.deleted and invocation.started - cluster.deleted_at <= LONGEST_LAG:
            self._cloud.counts["excused", "a deleted cluster's head node was gone, and its stack seemed not to be"] += 1
            self._onsets[subject] += 1

    def _count_further_news(self, record, was_closed):
        """What may be told beside a failure's onsets."""
        finding = record["finding"]
        cluster, resource, rule = subject = finding["cluster"], finding["resource"], finding["rule"]
        # An alarm that gave way to the loss of its head node is news again if it outlasts that loss.
        gives_way = record.get("ending") == "superseded" and not was_closed
        if gives_way and rule == "health.alarm" and self._onsets[cluster, resource, HEAD_NODE]:
            self._further_news[subject] += 1
        comes_back = was_closed and record.get("flapping") and not record.get("closed_at")
        is_partial = rule == "health.nodes" and "at least" in finding["summary"]
        if comes_back and is_partial:
            self._cloud.counts["excused", "a failure came back while only some of its nodes could be read"] += 1
            self._further_news[subject] += 1
        edition = record["edition"]
        if edition > self._partly_counted.pop(finding["id"], edition) and record["turn"] == "spreading":
            self._cloud.counts["excused", "a failure seemed to spread as more of its nodes were read"] += 1
            self._further_news[subject] += 1
        if is_partial:
            self._partly_counted[finding["id"]] = edition

    def _receive(self, letter):
        cloud, destination = self._cloud, letter.destination
        cloud.counts["messages", letter.kind + ", about several" * letter.is_joint] += 1
        cloud.note("  told:", destination, letter.kind, letter.id, letter.incident, letter.title)
        for message in letter.messages:
            thread = self.threads[destination, message.finding]
            if letter.is_joint and not (thread and thread[-1].kind != "closed"):
                message.late = message.kind == "closed"
                message.said_again = message.late and bool(thread) and thread[-1].in_doubt
                cloud.counts["excused", _REPEATED] += message.said_again
            cloud.note("      of:", message.kind, message.subject, "recovered" * message.recovery, message.finding)
            for check in filter(None, self._broken(message, thread)):
                cloud.violated(check, f"{destination}: {message.kind} {message.subject}")
            thread.append(message)
            self.sent.append(message)
        self.letters.append(letter)

    def _broken(self, message, thread):
        letter, subject, last = message.letter, message.subject, thread[-1] if thread else None
        if earlier := [each for each in thread if each.letter.id == letter.id]:
            self._cloud.counts["excused", _REPEATED] += 1
            yield not earlier[-1].in_doubt and "message repeated"
            return
        heard = last is not None and last.kind != "closed"
        if not (last and last.in_doubt):
            yield heard and message.kind == "opened" and not self._is_back(last) and "message repeated"
            yield not heard and message.kind in ("closed", "reminder") and not message.late and "message out of order"
            hours = self._estate.policy["notifications"]["remind_after_hours"] or float("inf")
            # Only the notice of a fleet stop that has gone stale is repeated.
            hours = 14 * 24 if subject[2] == "versions.deadline" else hours
            early = heard and letter.at - last.letter.at < hours * 3600 - last.letter.invocation.timeout
            yield early and message.kind == "reminder" and "message repeated"
        if subject[2].startswith("health.") and letter.destination != "events":
            yield self._exempt(subject) and "exempt"
        closed_at = self._closed_at.get(message.finding)
        if closed_at and closed_at < letter.invocation.started and letter.destination != "events":
            yield message.kind != "closed" and "ended failure told as open"
        yield message.late and message.kind != "closed" and "message out of order"
        if subject[2] not in STATES:
            return
        self.observe()
        yield not self._onsets[subject] and "false alarm"
        yield subject[2] == HEAD_NODE and message.kind == "opened" and letter.severity != "critical" and "understated"
        distinct = {each.letter.id: each for each in (*thread, message)}.values()
        news = sum(each.is_news and not each.in_doubt for each in distinct)
        yield message.is_news and news > self._onsets[subject] + self._further_news[subject] and "message repeated"
        if message.recovery:
            # A repeated letter about several has another id if they are no longer the same ones.
            repeated = [each for each in thread if each.in_doubt and (each.letter.is_joint or letter.is_joint)]
            too_many = sum(each.recovery and each not in repeated for each in distinct) > self._recoveries[subject]
            yield (too_many or self._healthy_at.get(subject, -1) < letter.since) and "false recovery"

    def _is_back(self, last):
        """Nobody is told that an event is past, or that a failure gave way to another. Its return is new."""
        at, ending = self._ended_silently.get(last.finding, (0, None))
        is_back = at >= last.letter.invocation.started
        excuse = "an event was sent again after its cluster left the policy and returned"
        self._cloud.counts["excused", excuse] += is_back and ending == "unchecked"
        return is_back

    def forget(self, destination):
        for message in self.sent:
            message.route_left |= message.letter.destination == destination

    def _exempt(self, subject):
        return self._estate.exempt(self._estate.named(subject[0]), "health", subject[1])

    def last(self, destination, subject):
        told = (m for m in reversed(self.sent) if m.subject == subject and m.letter.destination == destination)
        return next(told, None)

    def believes_open(self, destination, subject):
        last = self.last(destination, subject)
        return last is not None and last.kind != "closed"

    def _may_be_gathered(self, destination, subject):
        """Another finding of its rule was told there lately, whose incident it may have joined."""
        lately = (m for m in self.sent if time.time() - m.letter.at < GATHERING_SECONDS and m.kind != "closed")
        others = (m for m in lately if m.letter.destination == destination and m.subject != subject)
        return destination != "events" and any(m.subject[2] == subject[2] for m in others)

    def check_announced(self, owed, *, patient):
        """`owed` are destinations and subjects. If it is `patient`, returns those that may yet be gathered."""
        waiting = []
        for destination, subject in owed:
            self._cloud.counts["checked", f"lasting {subject[2]}"] += patient and destination == "email"
            if self.believes_open(destination, subject):
                continue
            if patient and self._may_be_gathered(destination, subject):
                waiting.append((destination, subject))
            else:
                check = "failure unannounced" if destination in CHANNELS else "route untold"
                self._cloud.violated(check, f"{destination}: {subject}")
        return waiting

    def check_told_late(self, destination, subject, began, ended):
        """The destination was down from before it began until after it ended. A pass sees each in ten minutes."""
        self._cloud.counts["checked", "failure told late"] += 1
        told = [m for m in self.sent if (m.letter.destination, m.subject) == (destination, subject)]
        told = [message for message in told if message.letter.at > began]
        moments = [seconds(moment) for message in told for moment in _MOMENT.findall(message.letter.text)]
        dated = all(any(at - 60 <= moment <= at + 600 for moment in moments) for at in (began, ended))
        if [message.late for message in told] != [True] or not dated:
            self._cloud.violated("ended failure untold", f"{destination}: {subject}: {[m.letter.text for m in told]}")

    def is_healthy(self, subject):
        return self._now.get(subject) is False

    def failures(self):
        """Those that people are owed: not exempt, and not under a failed cluster."""
        self.observe()
        failing = [subject for subject, ailing in self._now.items() if ailing]
        watched = {cluster.name for cluster in self._estate.watched}
        failing += [s for s, at in self.happened.items() if s[0] in watched and time.time() - at < _REPORTED_SECONDS]
        muted = (s for s in failing if s[1] != s[0] and self._now.get((s[0], s[0], FAILED)))
        return sorted({subject for subject in failing if not self._exempt(subject)} - set(muted))

    def _gave_way(self, message):
        """The head node itself has since been told of, which says more than its alarm."""
        head = self.last("events", (*message.subject[:2], HEAD_NODE))
        return message.subject[2] == "health.alarm" and head is not None and head.letter.at > message.letter.at

    def _may_be_held(self, last):
        """It may be flapping, or one of several whose ends are gathered."""
        letter = last.letter
        is_shared = letter.incident and any(each.is_joint and each.incident == letter.incident for each in self.letters)
        return letter.destination != "events" and (self._onsets[last.subject] > 1 or is_shared)

    def check_closed(self, destinations, *, patient):
        """Nobody is left believing in a failure that is over."""
        self.observe()
        over = [subject for subject in self._onsets if self._now.get(subject, False) is False]
        for last in (self.last(destination, subject) for subject in over for destination in destinations):
            if last is None or last.kind == "closed" or (patient and self._may_be_held(last)):
                continue
            if self._gave_way(last):
                self._cloud.counts["checked", "an alarm gave way to the loss of its head node"] += not patient
            elif last.in_doubt:
                self._cloud.counts["excused", "no recovery followed a message that was never recorded"] += not patient
            else:
                self._cloud.violated("recovery unannounced", f"{last.letter.destination}: {last.subject}")
