"""What reads the whole table, as the estate grows in accounts: the daily report and the operating commands.

The real functions pass over five clusters. Their rows are then copied, so that each further account has one of them.
"""

import re
import time
from collections.abc import Iterator
from typing import Any

from msgspec import structs

from benchmarks import delivery, scale
from benchmarks.instance import totals
from benchmarks.stack import Stack, running
from hpc_warden.model import DAY
from hpc_warden.model.changes import Entry
from hpc_warden.runtime import runtime
from hpc_warden.store import JOURNAL_DAYS, Store, decode, encode
from hpc_warden.store.rows import Row
from hpc_warden.text import digest
from hpc_warden_standin import ACCOUNT

ACCOUNTS = 10, 100, 1000
# Enough for a message about several, since every fifth has a failure.
_CLUSTERS, _PASSED_OVER = 5, 20
_CHANGES_IN_AN_ACCOUNT = 20


def _originals(store: Store) -> list[list[Row]]:
    """For each cluster, its rows and its account's, without the journal."""
    rows = [row for prefix in ("finding#", "memory", "overview", "target#") for row in store.rows.scan(prefix)]
    targets = [schedule.target for schedule in store.schedules()]
    (account,) = (target.key for target in targets if target.is_account)
    by_name = {target.name: target.key for target in targets}
    keys = ({account, by_name[f"cluster{number}"]} for number in range(_CLUSTERS))
    return [[row for row in rows if {row.key[0], row.key[1].removeprefix("target#")} & both] for both in keys]


def _copy(row: Row, account: str) -> Row:
    partition, name, body = (text.replace(ACCOUNT, account) for text in (*row.key, row.body))
    if found := re.fullmatch("finding#(.+)", name):
        name, body = (text.replace(found[1], digest(found[1], account)) for text in (name, body))
    return structs.replace(row, key=(partition, name), body=body)


def _journal(entry: Row, account: str) -> Iterator[Entry]:
    """Spread over all the time that it is kept."""
    own = decode(_copy(entry, account), Entry)
    for number in range(_CHANGES_IN_AN_ACCOUNT):
        at = own.at - number * JOURNAL_DAYS * DAY / _CHANGES_IN_AN_ACCOUNT
        yield structs.replace(own, id=digest(own.id, account, number)[:12], at=at)


def _grow(store: Store, originals: list[list[Row]], entry: Row, numbers: range) -> None:
    rows = []
    for number in numbers:
        account = f"{900_000_000_000 + number}"
        rows += [_copy(row, account) for row in originals[number % _CLUSTERS]]
        for each in _journal(entry, account):
            rows.append(Row((each.target.key, f"change#{each.at:014.3f}#{each.id}"), encode(each)))
    store.rows.write(rows)


def _measure(stack: Stack) -> dict[str, Any]:
    report = stack.invoke("Compliance")
    stack.cool()
    cli = scale.Commands(stack)
    # The stand-in has no rules, mappings or trail, which doctor rightly reports.
    cli.run("doctor", ends=(1, 3))
    scale.operate(cli, "cluster0")
    functions = {"Compliance": totals([report]) | {"longest_seconds": round(report.seconds, 1)}}
    return {"functions": functions, "commands": cli.used}


def measure() -> dict[str, Any]:
    with running(large_table=True) as stack:
        scale.populate(stack.site, _PASSED_OVER, 2)
        scale.describe_deployment(stack.site)
        stack.schedule(1)
        stack.every_minute("Notifier", while_=delivery.backlog_check())
        stack.run()
        stack.cool()
        store, figures, present = runtime().warden.store, {}, 1
        originals = _originals(store)
        entry = next(row for row in store.rows.scan("change#") if decode(row, Entry).target.name == "cluster0")
        for accounts in ACCOUNTS:
            _grow(store, originals, entry, range(present, accounts))
            present = accounts
            # Or the commands, which go by the real clock, would take the estate for one that is no longer read.
            store.set("swept", time.time() + DAY)
            store.set_schedules(structs.replace(each, due_at=time.time() + DAY) for each in store.schedules())
            figures[accounts] = _measure(stack)
    return {"stored": figures}
