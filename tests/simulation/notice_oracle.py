"""Holds each fleet stop against the emails that went out before it."""

import json
import re
import time
from collections import defaultdict

from tests.simulation.estate import DAY
from tests.simulation.oracle import Oracle
from tests.simulation.writes import decode

_RULE = "versions.deadline"


class NoticeOracle(Oracle):
    def __init__(self, cloud, estate):
        super().__init__(cloud, estate)
        # By cluster name: when each notice that still stands was sent.
        self._notices = defaultdict(list)

    def attempted(self, attempt, invocation):
        """`apply` waits too, since there is a stack to send the notice."""
        for write in () if attempt.retries or invocation.function == "undo" else decode(attempt, self._estate):
            if write.action == "fleet":
                self._cloud.counts["checked", "notice of a fleet stop"] += 1
                if not any(at + DAY <= time.time() for at in self._notices[write.cluster.name]):
                    self._cloud.violated("no day's notice", f"{invocation.function} stopped {write.cluster.name}")

    def made(self, attempt, _):
        if attempt.operation == "Publish" and attempt.params["TopicArn"].endswith(":email"):
            self._emailed(attempt.params)
        elif attempt.operation == "PutEvents":
            for entry in attempt.params["Entries"]:
                self._evented(json.loads(entry["Detail"]))

    def _emailed(self, params):
        """The notice may be one line of the summary of what was already broken."""
        attributes = {name: value["StringValue"] for name, value in params["MessageAttributes"].items()}
        date = self._estate.policy["versions"]["stop_idle_fleets_after"]
        if _RULE in attributes["rule"] and attributes["kind"] != "closed" and date in params["Message"]:
            for name in re.findall(r"compute fleet of (\w+) is due to be stopped", params["Message"]):
                self._notices[name].append(time.time())

    def _evented(self, detail):
        """Once the countdown is said to have ended, or the fleet to be stopped, another stop needs another notice."""
        finding = detail.get("finding")
        if finding and finding["rule"] == _RULE:
            is_over = detail["transition"] == "closed" or "is stopped, past its deadline" in finding["summary"]
            if is_over:
                self._notices[finding["cluster"]].clear()
