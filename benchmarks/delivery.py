"""The check that the notifier's work was done. A run that stops at its time limit makes few calls too."""

import json
import os
import time
from collections import Counter
from collections.abc import Callable

from benchmarks.stack import Stack
from hpc_warden.model.findings import CHAT, EMAIL, EVENTS
from hpc_warden.notify import notices
from hpc_warden.notify.bulletins import ack_id
from hpc_warden.runtime import runtime
from hpc_warden.store.records import FindingRecord
from tests.stored import stored_findings

_PATIENCE_SECONDS = 3600


def _owed() -> list[FindingRecord]:
    """From the findings' own rows, and not from the index that the notifier goes by."""
    warden, now = runtime().warden, time.time()

    def is_owed(record: FindingRecord) -> bool:
        hours = warden.policy.notifications.remind_after_hours
        owed = (notices.owed(record, destination, hours) for destination in (EMAIL, CHAT, EVENTS))
        return any(notice.due <= now for notice in owed if notice)

    return list(filter(is_owed, stored_findings(warden.store)))


def backlog_check() -> Callable[[], bool]:
    """Says whether there is a backlog that is still worth waiting for."""
    deadline = time.time() + _PATIENCE_SECONDS
    return lambda: time.time() < deadline and bool(_owed())


def joint_ack_id() -> str:
    """What acknowledges an email about several findings, if there was one."""
    marks = (record.told.get(EMAIL) for record in stored_findings(runtime().warden.store))
    return next((ack_id(told.incident, EMAIL) for told in marks if told and told.form != "single"), "")


def require_told(stack: Stack) -> None:
    """Every finding was one event, every failure is in an email, and each row says so."""
    if owed := _owed():
        raise RuntimeError(f"The work was not done: {len(owed)} findings are still owed a message.")
    sent = [call for run in stack.invocations["Notifier"] for call in run.calls if not call.error]
    entries = (entry for call in sent if call.operation == "PutEvents" for entry in call.params["Entries"])
    details = (json.loads(entry["Detail"]) for entry in entries)
    opened = Counter(detail["finding"]["id"] for detail in details if detail.get("transition") == "opened")
    published = (call.params for call in sent if call.operation == "Publish")
    emails = "".join(repr(each) for each in published if each["TopicArn"] == os.environ["WARDEN_TOPIC"])
    for finding in (record.finding for record in stored_findings(runtime().warden.store)):
        if opened[finding.id] != 1:
            raise RuntimeError(f"Finding {finding.id} was announced in {opened[finding.id]} events.")
        if finding.urgent and finding.cluster not in emails:
            raise RuntimeError(f"No email names {finding.cluster}, which has {finding.rule}.")
