"""Holds what each channel was told of our queue, AMI and fleet changes against the writes that the cloud received."""

import json
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field

from tests.simulation.cloud import Invocation
from tests.simulation.letters import CHANNELS, destinations_of, seconds, tells_of_a_change, text_and_facts
from tests.simulation.oracle import Oracle
from tests.simulation.routes import OPERATORS
from tests.simulation.writes import Write, decode

_SENTENCE = re.compile(r"hpc-warden (changed|tried to change) the (\w+) of (\S+): (.*?) -> (.*?)\.(?: |$)", re.M)
_ASPECTS = {"map": "groups", "create-queue": "groups", "image": "image", "fleet": "fleet"}
_HEADING_FOR = {"STOP_REQUESTED": "STOPPED", "START_REQUESTED": "RUNNING"}


@dataclass(frozen=True)
class Deed:
    """What a change does. A value is a tuple of groups, of one AMI or of one fleet status."""

    cluster: str
    resource: str
    aspect: str
    after: tuple


@dataclass(eq=False)
class Call:
    """One write, with its retries."""

    write: Write
    deed: Deed
    # None if someone changed it after our read.
    before: tuple | None
    invocation: Invocation
    token: str
    began: float
    at: float = field(default_factory=lambda: time.time())
    took_effect: bool = False
    # Its first attempt was turned down, and so it had no other.
    refused: bool = False


@dataclass
class Telling:
    change: str
    message: str
    deed: Deed
    before: tuple
    as_made: bool
    # Events have neither of these.
    text: str = ""
    minute: float = 0
    invocation: Invocation | None = None
    reply_lost: bool = False

    @property
    def in_doubt(self):
        return self.reply_lost or self.invocation.crashed or self.invocation.store_failed


def _in_words(value):
    return (
        () if value in ("(none)", "(empty)") else tuple(value.removesuffix(" (from its launch template)").split(", "))
    )


def _in_an_event(value):
    return tuple(value.get("groups", ())) or tuple(value[name] for name in ("image", "fleet") if name in value)


def _read(channel, params):
    if channel == "events":
        (detail,) = (json.loads(entry["Detail"]) for entry in params["Entries"])
        change = detail["change"]
        deed = Deed(change["cluster"], change["resource"], _ASPECTS[change["action"]], _in_an_event(change["after"]))
        return Telling(change["id"], detail["id"], deed, _in_an_event(change["before"]), change["state"] != "failed")
    text, facts = text_and_facts(channel, params)
    verb, aspect, resource, before, after = _SENTENCE.search(text).groups()
    deed = Deed(params["MessageAttributes"]["cluster"]["StringValue"], resource, aspect, _in_words(after))
    change, as_made = facts["Change"].split()[0], verb == "changed"
    return Telling(change, facts["Message"], deed, _in_words(before), as_made, text, seconds(facts["At"]))


def _values(cluster):
    """By resource and aspect."""
    values = {(name, "groups"): tuple(groups) for name, (_, groups) in cluster.mappings().items()}
    if cluster.platform == "pcs":
        values |= {(name, "image"): (group.image,) for name, group in cluster.groups.items()}
    elif cluster.platform == "parallelcluster":
        values[cluster.name, "fleet"] = (_HEADING_FOR.get(cluster.fleet, cluster.fleet),)
    return values


def _after(write):
    if write.action == "fleet":
        return (_HEADING_FOR[write.value],)
    if write.action != "image":
        return tuple(write.value)
    template = write.cluster.groups[write.resource].record["customLaunchTemplate"]
    version = write.cluster.site.services.ec2.template_version(template["id"], template["version"])
    return (write.value or version["LaunchTemplateData"]["ImageId"],)


class AnnouncementOracle(Oracle):
    def __init__(self, cloud, estate):
        super().__init__(cloud, estate)
        self._calls, self._under_way = [], {}
        # By the change's id, then by channel.
        self._told = defaultdict(dict)
        # When each run that can change the estate began, and last wrote anything.
        self._spans = {}

    def attempted(self, attempt, invocation):
        if invocation.function in ("reconciler", "apply", "undo"):
            self._spans[invocation] = self._spans.get(invocation, [invocation.started])[0], time.time()
        if attempt.changes_estate and not attempt.retries:
            self._under_way.pop(invocation, None)
            for write in decode(attempt, self._estate):
                if write.action != "tag":
                    self._calls.append(call := self._call(write, attempt, invocation))
                    self._under_way[invocation] = call

    def _call(self, write, attempt, invocation):
        aspect = _ASPECTS[write.action]
        raced = self._estate.updated.get(write.arn, 0) > invocation.shown.get(("settings", write.arn), time.time())
        before = () if write.action == "create-queue" else _values(write.cluster)[write.resource, aspect]
        deed, token = Deed(write.cluster.name, write.resource, aspect, _after(write)), attempt.params.get("clientToken")
        return Call(write, deed, None if raced else before, invocation, token or "", invocation.started)

    def refused(self, attempt, invocation):
        if attempt.changes_estate and not attempt.retries and (call := self._under_way.get(invocation)):
            call.refused = True

    def made(self, attempt, invocation):
        if attempt.changes_estate and (call := self._under_way.get(invocation)):
            call.took_effect = True
        for channel in destinations_of(attempt, self._cloud) if tells_of_a_change(attempt) else ():
            telling = _read(channel, attempt.params)
            telling.invocation, telling.reply_lost = invocation, attempt.reply_lost
            self._cloud.note("  told:", channel, "change", telling.change, telling.deed, telling.as_made)
            self._cloud.counts["messages", "change"] += 1
            if earlier := self._told[telling.change].get(channel):
                self._cloud.counts["excused", "a message repeated after a crash, lost reply or failed store write"] += 1
                if not earlier.in_doubt or earlier.message != telling.message:
                    self._cloud.violated("change told twice", f"{channel}: {telling.deed}")
            self._told[telling.change][channel] = telling

    def check_told(self):
        """Once the history has settled. Each write that took effect takes one change's messages for its own."""
        unclaimed = dict(self._told)
        for call in sorted(self._calls, key=lambda call: (not call.took_effect, call.refused)):
            change = next((id_ for id_, told in unclaimed.items() if self._is_about(told, call)), None)
            told = unclaimed.pop(change, {})
            for check in filter(None, self._broken(call, told)):
                self._cloud.violated(check, f"{call.invocation.function}: {call.write}: {told}")
        for told in unclaimed.values():
            if not self._may_have_been_made(told):
                self._cloud.violated("change never made", str(told))

    def _is_about(self, told, call):
        """PCS takes a token, which holds the change's id."""
        return any(
            each.deed == call.deed
            and (call.token.endswith(each.change) if call.token else call.began - 60 < each.minute <= call.at)
            for each in told.values()
        )

    def _broken(self, call, told):
        if call.took_effect:
            self._cloud.counts["checked", f"announcement of a {call.write.action} write"] += 1
            yield not told.keys() >= set(CHANNELS) and "change unannounced"
            routes = self._estate.routes
            is_routed = routes.matches(OPERATORS, call.write.cluster, "", "warning", "")
            yield is_routed and OPERATORS in routes.steady and OPERATORS not in told and "route untold"
            yield not all(self._is_true(each, call) for each in told.values()) and "change misreported"
        elif call.refused and not (call.invocation.crashed or call.invocation.store_failed):
            self._cloud.counts["checked", "silence about a refused write"] += 1
            yield told and "refusal announced"
        elif any(each.as_made for each in told.values()):
            self._cloud.counts["excused", "a write of unknown outcome was told as made"] += 1

    def _is_true(self, telling, call):
        order = sorted if call.write.cluster.platform == "pcs" else list
        from_what = call.before is None or order(telling.before) == order(call.before)
        if call.invocation.function == "undo":
            way_back = f"`hpc-warden resume --change {call.invocation.entry['id']}"
        else:
            way_back = (
                "cannot be undone" if call.write.action == "create-queue" else f"`hpc-warden undo {telling.change}"
            )
        return telling.deed == call.deed and from_what and (not telling.text or way_back in telling.text)

    def _may_have_been_made(self, told):
        """No write was sent. Only a run that died, or lost track of a call, can have left that in doubt."""
        minute = max(each.minute for each in told.values())
        troubled = (span for invocation, span in self._spans.items() if invocation.crashed or invocation.call_failed)
        in_doubt = any(began - 60 < minute <= ended for began, ended in troubled)
        self._cloud.counts["excused", "a change was journalled and told, but its run failed before the write"] += (
            in_doubt
        )
        return in_doubt
