"""Who hears of a failure and how often: routes, the documented limits, a pager's incidents, and what is kept."""

import json
from collections import Counter, defaultdict
from itertools import pairwise

from tests.simulation.clients import NAME
from tests.simulation.clusters import FAILED, HEAD_NODE
from tests.simulation.letters import CHANNELS, destinations_of, tells_of_a_change
from tests.simulation.message_oracle import FLAPPING_SECONDS, STATES
from tests.simulation.oracle import Oracle
from tests.simulation.routes import ADDRESS, PAGER

_CRITICAL = (FAILED, HEAD_NODE, "health.protected")
_SEVERITIES = ("info", "warning", "critical")
_LEAST_GAP, _LONGEST_GAP = 15 * 60, 4 * 3600
# The outbox goes by whole seconds.
_ROUNDING = 1


class DeliveryOracle(Oracle):
    """It has to come after the message oracle, whose letters it reads."""

    def __init__(self, cloud, estate, messages, tags):
        super().__init__(cloud, estate)
        self._messages, self._tags, self._routes = messages, tags, estate.routes
        self._judged = 0
        # By cluster and resource: each value that its owner tag has ever had.
        self._past_owners = defaultdict(set)
        # By destination and incident.
        self._incidents = defaultdict(list)

    def about_to_change(self, cluster):
        for each in [cluster] if cluster else self._estate.clusters:
            for part in () if each.deleted else each.parents():
                self._past_owners[each, part.label].add(part.tags.get("Owner", ""))

    def made(self, attempt, _):
        if attempt.operation == "Publish":
            destinations = destinations_of(attempt, self._cloud)
            if not destinations:
                self._cloud.violated("mail dropped", attempt.params["Subject"])
            for destination in set(destinations) - set(CHANNELS) if tells_of_a_change(attempt) else ():
                self._judge_change(destination, attempt.params)
        for letter in self._messages.letters[self._judged :]:
            for check in filter(None, self._broken(letter)):
                self._cloud.violated(check, f"{letter.destination}: {letter.title}")
            if letter.incident:
                self._incidents[letter.destination, letter.incident].append(letter)
        self._judged = len(self._messages.letters)

    def _judge_change(self, destination, params):
        said = {name: value["StringValue"] for name, value in params["MessageAttributes"].items()}
        cluster = self._estate.named(said["cluster"])
        owners = {owner for name in cluster.names() for owner in self._ever_owned_by(cluster, name)} | {said["owner"]}
        matches = any(self._routes.matches(destination, cluster, said["rule"], "warning", each) for each in owners)
        if destination == PAGER or destination not in self._routes.present or not matches:
            self._cloud.violated("wrong route", f"{destination}: {params['Subject']}")

    def _broken(self, letter):
        if letter.destination not in CHANNELS:
            self._cloud.counts["checked", "message on a route"] += 1
            yield letter.destination not in self._routes.present and "wrong route"
            yield not all(map(self._may_be_routed, letter.messages)) and "wrong route"
        if letter.kind == "changed" and letter.destination != "events":
            yield self._is_too_soon(letter) and "too many messages"

    def _ever_owned_by(self, cluster, resource):
        """An owner that cannot be read gives way to the last one known, or to the cluster's."""
        if cluster is None:
            return {""}
        self.about_to_change(cluster)
        return {"", *self._past_owners[cluster, resource], *self._past_owners[cluster, cluster.name]}

    def _may_be_routed(self, message):
        """Whoever has heard of it hears of its end."""
        letter, (name, resource, rule) = message.letter, message.subject
        cluster = self._estate.named(name)
        if len(self._messages.threads[letter.destination, message.finding]) > 1 and message.kind == "closed":
            return True
        owners = self._ever_owned_by(cluster, resource)
        return any(self._routes.matches(letter.destination, cluster, rule, letter.severity, each) for each in owners)

    def _is_too_soon(self, letter):
        if letter.is_joint:
            earlier, gap = self._incidents[letter.destination, letter.incident][-1:], _LEAST_GAP
            in_doubt = any(message.in_doubt for each in earlier for message in each.messages)
        else:
            thread = self._messages.threads[letter.destination, letter.messages[0].finding]
            run = _latest_run(thread)
            earlier, in_doubt = [message.letter for message in run[-1:]], any(each.in_doubt for each in thread[:-1])
            updates = sum(message.kind == "changed" for message in run)
            is_worse = earlier and _SEVERITIES.index(letter.severity) > _SEVERITIES.index(earlier[0].severity)
            gap = 0 if updates < 2 or is_worse else min(_LEAST_GAP * 2 ** (updates - 2), _LONGEST_GAP)
        self._cloud.counts["checked", "the wait before a `changed`"] += bool(gap)
        return not in_doubt and any(letter.at - each.at < gap - _ROUNDING for each in earlier)

    def _owners_now(self, cluster, resource):
        """Two, if the resource's own tag may be one that we copied down."""
        parts = list(cluster.parents())
        part = next((each for each in parts if each.label == resource), None)
        top = parts[0].tags.get("Owner", "") if cluster.platform != "batch" else ""
        if part is None or "Owner" not in part.tags:
            return {top}
        is_ours = self._tags.may_be_ours(part, "Owner") if part.parent else {False}
        return {top if ours else part.tags["Owner"] for ours in is_ours}

    def _verdicts(self, destination, subject):
        """Whether the route matches, for each owner and severity that the failure may have."""
        name, resource, rule = subject
        cluster = self._estate.named(name)
        either = rule in ("health.alarm", "health.nodes", "versions.image")
        severities = ["critical"] if rule in _CRITICAL else ["warning", "critical"] if either else ["warning"]
        owners = self._owners_now(cluster, resource)
        return {self._routes.matches(destination, cluster, rule, s, owner) for s in severities for owner in owners}

    @property
    def reachable(self):
        waiting = [ADDRESS] * (not self._cloud.home.sns.has_confirmed(ADDRESS))
        return [*CHANNELS, *(each for each in self._routes.present if each not in waiting)]

    def owed(self, subjects, also=()):
        """Each destination that must hear of each of them. `also` are routes that need not be reachable yet."""
        destinations = dict.fromkeys([*self.reachable, *(each for each in also if each in self._routes.present)])
        pairs = ((destination, subject) for subject in subjects for destination in destinations)
        return [pair for pair in pairs if pair[0] in CHANNELS or self._verdicts(*pair) == {True}]

    def strangers(self, subjects):
        """Each route that must not."""
        pairs = ((destination, subject) for subject in subjects for destination in self._routes.present)
        return [pair for pair in pairs if self._verdicts(*pair) == {False}]

    def check_bound(self, cause, most, began, is_about):
        """Reminders have their own check."""
        self._cloud.counts["checked", f"number of messages for {cause}"] += 1
        letters = (each for each in self._messages.letters if each.at >= began and each.kind != "reminder")
        about = (each for each in letters if any(is_about(message.subject) for message in each.messages))
        for destination, count in Counter(letter.destination for letter in about).items():
            if destination != "events" and count > most:
                self._cloud.violated("too many messages", f"{destination}: {count} for {cause}, not {most}")

    def _is_over(self, finding):
        events = self._messages.threads["events", finding]
        return bool(events) and events[-1].kind == "closed"

    def check_pages(self):
        """Once nothing is held back any more."""
        for (destination, incident), letters in self._incidents.items():
            messages = [message for letter in letters for message in letter.messages]
            if destination != PAGER or PAGER not in self._routes.present:
                continue
            self._cloud.counts["checked", "incident at a pager"] += 1
            if not letters[-1].ends_incident and all(self._is_over(message.finding) for message in messages):
                excuse = "a page stayed open after a message that was never recorded, or its route's removal"
                if check := self._unless(any(message.in_doubt for message in messages), "page left open", excuse):
                    self._cloud.violated(check, f"{incident}: {letters[-1].title}")

    def _began(self, message):
        """A letter about several only says when the first of them began. Events say when each did."""
        letter = message.letter
        if not letter.is_joint:
            return letter.since
        starts = (event.letter.since for event in self._messages.threads["events", message.finding])
        return max((at for at in starts if at <= letter.at), default=None) if message.kind != "closed" else None

    def check_kept(self):
        """Each failure that people heard of, and that has ended, has one row for all its spells."""
        items = self._cloud.home.dynamodb.tables[NAME].items
        rows = (json.loads(item["body"]["S"]) for key, item in items.items() if key[0] == "ended")
        kept = {(row["finding"]["id"], row["opened_at"] // 60 * 60) for row in rows}
        emails = [message for message in self._messages.sent if message.letter.destination == "email"]
        heard = {(message.finding, self._began(message)) for message in emails}
        # An outage also names failures that are too young to be told alone. A pass takes those for blips until the
        # notifier has marked their own rows.
        marked = (each for each in emails if not (each.letter.is_joint and _was_cut_short(each.letter.invocation)))
        known = {(message.finding, self._began(message)) for message in marked}
        events = (message for message in self._messages.sent if message.letter.destination == "events")
        for incident, last in {(message.finding, message.letter.since): message for message in events}.items():
            if last.kind == "closed" and (last.subject[2] in STATES or incident in heard):
                self._cloud.counts["checked", "ended incident stored"] += 1
                unknown = last.subject[2] not in STATES and incident not in known
                if incident not in kept and self._unless(unknown, "lost", "a blip was named in an unrecorded message"):
                    self._cloud.violated("ended incident lost", str(last.subject))


def _was_cut_short(invocation):
    return invocation.crashed or invocation.store_failed


def _latest_run(thread):
    """The messages about a finding alone that came before its last one, with no end or long quiet between them."""
    run = []
    for message, following in reversed(list(pairwise(thread))):
        is_old = following.letter.at - message.letter.at >= FLAPPING_SECONDS - _ROUNDING
        if is_old or message.kind == "closed" or message.letter.is_joint or following.kind == "opened":
            break
        run.insert(0, message)
    return run
