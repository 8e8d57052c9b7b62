"""Reads what was sent, as its reader would: to whom it went, and what it says of each finding."""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tests.simulation.cloud import Invocation

CHANNELS = ("email", "chat", "events")
_ENDING = re.compile(r"^(This is over|.+?), for (.+)\. It began at .+ and ended at ", re.M)
_CAUSE = re.compile(r"^(?:(\w+) \([^)]*\)|Account (\d+)): (.+?)(?:…|\.\.\.)?$", re.M)


@dataclass(eq=False)
class Letter:
    """One message about findings, to one destination: a channel, a route's topic by its name, or an address."""

    destination: str
    id: str
    kind: str
    severity: str
    since: float
    title: str = ""
    text: str = ""
    # A summary has none.
    incident: str = ""
    ends_incident: bool = False
    is_joint: bool = False
    messages: list = field(default_factory=list)
    at: float = 0
    invocation: Invocation | None = None
    reply_lost: bool = False

    @property
    def ack_id(self):
        return re.search(r"`hpc-warden ack (\w+)", self.text)[1]

    def says(self, finding, kind, *, recovery=False, late=False):
        subject = finding["cluster"], finding["resource"], finding["rule"]
        self.messages.append(Message(self, finding["id"], subject, kind, recovery, late))


@dataclass(eq=False)
class Message:
    """What a letter says of one finding."""

    letter: Letter = field(repr=False)
    finding: str
    # The cluster, the resource and the rule.
    subject: tuple
    # In a letter about several, one that is neither new nor over is only "listed".
    kind: str
    recovery: bool
    # It tells of a failure that is already over, to a destination that had not heard of it.
    late: bool
    recorded: bool = False
    # A letter about several names an ending again, because the last letter that named it is in doubt.
    said_again: bool = False
    # Its route has left the policy since, and so what it was told may have been forgotten.
    route_left: bool = False

    @property
    def is_news(self):
        return (self.late and not self.said_again) or self.kind in ("opened", "changed")

    @property
    def in_doubt(self):
        """Its sender could not know, or could not record, that it went out."""
        sender = self.letter.invocation
        unrecorded = not self.recorded and (sender.crashed or sender.store_failed)
        return self.letter.reply_lost or unrecorded or self.route_left


def seconds(moment):
    return datetime.fromisoformat(moment[:16]).replace(tzinfo=UTC).timestamp()


def tells_of_a_change(attempt):
    """Every other message is about a finding."""
    if attempt.operation == "PutEvents":
        (kind,) = {entry["DetailType"] for entry in attempt.params["Entries"]}
        return kind == "hpc-warden Change"
    return attempt.operation == "Publish" and attempt.params["MessageAttributes"]["kind"]["StringValue"] == "change"


def destinations_of(attempt, cloud):
    """Mail on the routes' topic goes to whichever addresses SNS has just let it through to."""
    if attempt.operation == "PutEvents":
        return ["events"]
    topic = attempt.params["TopicArn"].rpartition(":")[2]
    return cloud.home.sns.reached if topic == "routes" else [topic]


def text_and_facts(destination, params):
    if destination != "chat":
        return params["Message"], dict(re.findall(r"^(\w+): (.*)$", params["Message"], re.M))
    notification = json.loads(params["Message"])
    return notification["content"]["description"].replace("\u200b", ""), notification["metadata"]["additionalContext"]


class Reader:
    """A letter about several findings gives names and words. The stored findings only serve to turn those into ids."""

    def __init__(self):
        self._findings, self._by_words, self._by_name = {}, {}, {}

    def learn(self, record):
        finding, group = record["finding"], record.get("group")
        self._findings[finding["id"]] = finding
        if group:
            cluster, resource = finding["cluster"], finding["resource"]
            is_account = finding["platform"] == "account"
            place = finding["account"] if is_account else cluster
            name = f"account {place}" if is_account else cluster if resource == cluster else f"{cluster}/{resource}"
            self._by_name[group, name] = finding
            if group != "already-broken":
                self._by_words[place, finding["summary"][:900]] = group, finding

    def read(self, destination, params):
        if destination == "events":
            detail = json.loads(params["Detail"])
            finding, kind = detail["finding"], detail["transition"]
            letter = Letter(destination, detail["id"], kind, finding["severity"], seconds(finding["opened_at"]))
            letter.says(finding, kind, recovery=detail["ending"] == "recovered")
            return letter
        (text, facts), title = text_and_facts(destination, params), params["Subject"].removeprefix("[hpc-warden] ")
        kind, severity = (params["MessageAttributes"][name]["StringValue"] for name in ("kind", "severity"))
        incident, _, state = facts.get("Incident", "").partition(" is ")
        since, is_joint = seconds(facts["Since"]), "Finding" not in facts
        letter = Letter(
            destination, facts["Message"], kind, severity, since, title, text, incident, state == "ended", is_joint
        )
        if not is_joint:
            finding = self._findings[facts["Finding"].split()[0]]
            letter.says(finding, kind, recovery=title.startswith("RECOVERED"), late="(ended)" in title)
        elif incident:
            self._read_outage(letter, facts["Rule"])
        else:
            for id_ in re.findall(r"Finding (\w+) \([\w.-]+\)\.$", text, re.M):
                letter.says(self._findings[id_], kind)
        return letter

    def _read_outage(self, letter, rule):
        text = letter.text
        quoted = [self._by_words[name or account, words[:900]] for name, account, words in _CAUSE.findall(text)]
        endings = _ENDING.findall(text)
        group = quoted[0][0] if quoted else self._group_with(rule, [names for _, names in endings])

        def named(lists):
            return {each["id"]: each for each in (self._by_name[group, name] for name in _names(lists))}

        for words, names in endings:
            for finding in named([names]).values():
                letter.says(finding, "closed", recovery=words == "This is over", late="(ended)" in letter.title)
        joined = named(re.findall(r"^It has spread to (.+)\.$", text, re.M))
        failing = {each["id"]: each for _, each in quoted} | named(
            re.findall(r"^The same goes for (.+)\.$", text, re.M)
        )
        for id_, finding in failing.items() if letter.kind != "closed" else ():
            letter.says(finding, "opened" if letter.kind == "opened" or id_ in joined else "listed")

    def _group_with(self, rule, lists):
        names = _names(lists)
        groups = (group for (group, _), finding in reversed(self._by_name.items()) if finding["rule"] == rule)
        return next(group for group in groups if all((group, name) in self._by_name for name in names))


def _names(lists):
    return [name for names in lists for name in re.split("[,;] ", re.sub(r" \([^)]*\)", "", names))]
