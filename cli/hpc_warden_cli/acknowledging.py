"""`ack`: someone has seen a failure, and needs no reminders of it."""

import time
from typing import Any

from msgspec import structs

from hpc_warden.aws.operations import chunks
from hpc_warden.model import Target
from hpc_warden.notify.bulletins import ack_id
from hpc_warden.notify.messages import headline
from hpc_warden.store import Store, decisions, decode, encode
from hpc_warden.store.decisions import Decision
from hpc_warden.store.layout import FINDINGS
from hpc_warden.store.records import Ack, FindingRecord
from hpc_warden.store.rows import FAILURES_LANE, MOST_SWAPPED_AT_ONCE, Row, Table
from hpc_warden.text import counted, moment, printable, quoted, timestamp
from hpc_warden_cli.deployment import Deployment, echo_json, find_stack
from hpc_warden_cli.errors import plain_errors
from hpc_warden_cli.options import FINE, Options, Stop
from hpc_warden_cli.terminal import say

_SHORTEST_ID = 6
_MOST_SHOWN = 20


@plain_errors()
def run_ack(options: Options, stack: str, id_: str, form: str, note: str, seconds: int | None) -> int:
    deployment, now = find_stack(options, stack), time.time()
    store = deployment.store
    if store.format_of("swept") == 1:
        raise Stop(f"stack {deployment.name} runs a release that has no `ack`; deploy this one")
    records = _named(deployment, id_.strip().lower())
    # Messages and reports repeat the note.
    ack = Ack(now, deployment.access.caller, quoted(note), now + seconds if seconds else None)
    targets = {schedule.target.key: schedule.target for schedule in store.schedules()}
    for rows in chunks(list(records), MOST_SWAPPED_AT_ONCE):
        _acknowledge(deployment.table, {row: records[row] for row in rows}, ack)
        decisions.record(store, *(_decision(records[row], ack, targets.get(row.key[0])) for row in rows))
    findings = [record.finding for record in records.values()]
    if form == "json":
        echo_json(acknowledged=[each.id for each in findings], by=ack.by, note=ack.note, until=timestamp(ack.until))
        return FINE
    lines = [f"Acknowledged {finding.id}  {finding.cluster}: {headline(finding)}" for finding in findings[:_MOST_SHOWN]]
    lines += [f"And {counted(len(findings) - _MOST_SHOWN, 'more finding')}."] if findings[_MOST_SHOWN:] else []
    until = f"until {moment(ack.until)}, or " if ack.until else ""
    lines.append(f"No reminder is sent {until}until it gets worse. Its end is still told.")
    say(*lines)
    return FINE


def _named(deployment: Deployment, id_: str) -> dict[Row, FindingRecord]:
    """The open findings that the id stands for: one, or those of a message about several."""
    found: dict[str, dict[Row, FindingRecord]] = {}
    for row in deployment.store.rows.scan(FINDINGS) if len(id_) >= _SHORTEST_ID else ():
        record = decode(row, FindingRecord)
        joint = (ack_id(told.incident, name) for name, told in record.told.items() if told.form != "single")
        for name in (record.finding.id, *joint):
            if name.startswith(id_):
                found.setdefault(name, {})[row] = record
    if len(found) > 1:
        raise Stop(f"{counted(len(found), 'id')} begin with {id_}; give more of it")
    if not found:
        where = f"a message's `ack` command has it, and so has {deployment.command('status')}"
        raise Stop(printable(f"no finding has the id {id_[:80]!r}; {where}"))
    (records,) = found.values()
    # One that flaps is only between two spells.
    if current := {row: each for row, each in records.items() if not each.closed_at or _is_flapping(each)}:
        return current
    raise Stop(f"that ended at {moment(max(each.closed_at or 0 for each in records.values()))}, and needs no `ack`")


def _is_flapping(record: FindingRecord) -> bool:
    return record.flapping is not None and any(told.open for told in record.told.values())


def _acknowledge(table: Table, records: dict[Row, FindingRecord], ack: Ack) -> None:
    # Only the notifier has the policy that says when the next reminder is due.
    place: dict[str, Any] = {"outbox": FAILURES_LANE, "due": ack.at}

    def with_ack(record: FindingRecord | None) -> FindingRecord | None:
        return record and structs.replace(record, ack=ack)

    revised = [Row(row.key, encode(with_ack(record)), row.revision + 1, **place) for row, record in records.items()]
    if not table.swap_all(revised):
        for row in records:
            Store(table).revise(row.key, FindingRecord, with_ack, lambda _: place)


def _decision(record: FindingRecord, ack: Ack, target: Target | None) -> Decision:
    finding = record.finding
    return Decision(
        kind="ack",
        at=ack.at,
        by=ack.by,
        reason=ack.note,
        until=ack.until,
        target=target,
        resource=finding.resource,
        owner=finding.owner,
        rules=(finding.rule,),
        about=finding.id,
    )
