"""Whether messages go out when they should, and which destination holds them up."""

from collections import Counter
from collections.abc import Collection

from hpc_warden.model.changes import Entry
from hpc_warden.model.findings import CHANNELS, CHAT, EMAIL, EVENTS
from hpc_warden.notify import notices
from hpc_warden.notify.bulletins import LONGEST_GAP_SECONDS, SPREAD_SECONDS
from hpc_warden.notify.sender import faults_in
from hpc_warden.policy import Notifications
from hpc_warden.store import decode
from hpc_warden.store.groups import ALREADY_BROKEN
from hpc_warden.store.layout import JOURNAL
from hpc_warden.store.outline import Outline
from hpc_warden.store.records import Fault, FindingRecord
from hpc_warden.store.rows import Row
from hpc_warden.text import counted, duration, listed
from hpc_warden_cli.deployment import Deployment
from hpc_warden_cli.doctor.verdicts import Verdict, Verdicts

_LATE_SECONDS = 10 * 60
_NAMES = {EMAIL: "Topic", CHAT: "ChatTopic", EVENTS: "EventBridge"}
_THE_NOTIFIER = "the notifier's attention"


def outbox(deployment: Deployment, outline: Outline | None, now: float) -> Verdicts:
    table, faults, by = deployment.table, faults_in(deployment.store), now - _LATE_SECONDS
    remind_hours = (outline or Notifications()).remind_after_hours
    keys = list(dict.fromkeys([*table.due(by), *table.due_apart(by)]))
    # The index may lag.
    rows = [row for row in table.get_many(keys) if row.outbox and row.due <= by]
    late = Counter(destination for row in rows for destination in _late_for(row, remind_hours, faults, by))
    # A route's fault has a check of its own.
    at_fault = sorted({*late, *(channel for channel in CHANNELS if channel in faults)})
    if not at_fault:
        yield Verdict("fine", "no message is late")
        return
    parts = [_describe(destination, late[destination], faults.get(destination)) for destination in at_fault]
    remedy = f"Correct the cause, and what waits is sent. If none is given, see the logs of {deployment.name}-notifier."
    yield Verdict("problem", listed(parts, 10), remedy)


def _late_for(row: Row, remind_hours: int, failing: Collection[str], by: float) -> Collection[str]:
    if row.key[1].startswith(JOURNAL):
        return decode(row, Entry).untold
    record = decode(row, FindingRecord)
    owed = {each: notices.owed(record, each, remind_hours) for each in (*notices.people_of(record), EVENTS)}
    due = {destination: notice.due for destination, notice in owed.items() if notice}
    if not any(notices.has_come(at, by) for at in due.values()):
        # As after an `ack`: a notifier that ran would have moved the row on.
        return [_THE_NOTIFIER]
    waits = {each: 0 if each == EVENTS or each in failing else _longest_wait(record) for each in due}
    return [destination for destination, at in due.items() if notices.has_come(at + waits[destination], by)]


def _longest_wait(record: FindingRecord) -> float:
    """How long the notifier may hold a message back on purpose, to tell of several findings at once."""
    if not record.group:
        return 0
    return SPREAD_SECONDS if record.group == ALREADY_BROKEN else LONGEST_GAP_SECONDS


def _describe(destination: str, late: int, fault: Fault | None) -> str:
    name, cause = _NAMES.get(destination, destination), f" ({fault.reason})" if fault else ""
    if not late:
        return f"the last message for {name} did not get through{cause}"
    return f"{counted(late, 'message')} over {duration(_LATE_SECONDS)} late for {name}{cause}"
