"""A thousand accounts in four regions, by one warm reconciler and by `scan`. Every fiftieth has a cluster."""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import msgspec

from benchmarks import commands, estate
from benchmarks.instance import Instance, totals
from benchmarks.server import kept_alive
from benchmarks.stack import running, sqs_batch
from benchmarks.template import FUNCTIONS
from hpc_warden import policy_file, runtime
from hpc_warden.engine.work import Work
from hpc_warden.model import Target
from tests.stored import stored_overviews

ACCOUNTS, REGIONS = 1000, ("us-east-1", "us-west-2", "eu-west-1", "ap-northeast-1")
_WITH_A_CLUSTER = 50


def _reconciler(aws: Any, accounts: list[str], policy: Path) -> dict[str, Any]:
    """One instance takes every account's first pass, and those of the clusters that they find."""
    instance = Instance.of(aws, FUNCTIONS["Reconciler"], policy)
    waiting = [msgspec.json.encode(Work(Target.of_account(each), time.time())).decode() for each in accounts]
    invocations = []
    with commands.watching_files(instance.pid) as most_files:
        while waiting:
            invocations.append(instance.invoke(sqs_batch([waiting.pop()], "group")))
            sent = (call for call in invocations[-1].calls if call.operation == "SendMessageBatch")
            waiting += [entry["MessageBody"] for call in sent for entry in call.params["Entries"]]
    instance.close()
    store = runtime.runtime().warden.store
    read = [schedule for schedule in store.schedules() if schedule.passed_at and not schedule.unread]
    unread = len(accounts) + len(accounts[::_WITH_A_CLUSTER]) - len(read)
    unread += sum(bool(overview.unread) for overview in stored_overviews(store))
    return totals(invocations) | {"files": most_files(), "unread": unread}


def _scan(aws: Any, accounts: list[str], policy: Path) -> dict[str, Any]:
    usage, output = commands.run(aws, "scan", "--format", "json", "--fail-on", "never", policy=policy, ends=(0, 3))
    report = json.loads(output)
    missed = set(accounts[::_WITH_A_CLUSTER]) - {finding["account"] for finding in report["findings"]}
    return usage | {"unread": len(report["unread"]) + len(missed)}


def measure(count: int = ACCOUNTS) -> dict[str, Any]:
    accounts = [str(100_000_000_000 + n) for n in range(count)]
    with running() as stack, tempfile.TemporaryDirectory() as folder:
        for n, account in enumerate(accounts[::_WITH_A_CLUSTER]):
            estate.pcs(stack.aws.site(account, REGIONS[n % len(REGIONS)]), f"cluster{n}", 1, 2)
        written, shipped = Path(folder, "policy.yaml"), Path(folder, "policy.json")
        written.write_text(json.dumps({"accounts": accounts, "regions": REGIONS, "tags": dict.fromkeys(estate.TAGS)}))
        shipped.write_bytes(msgspec.json.encode(policy_file.parse(written.read_bytes())))
        with kept_alive(stack.aws):
            used = {
                "scan": _scan(stack.aws, accounts, written),
                "reconciler": _reconciler(stack.aws, accounts, shipped),
            }
    return {"accounts": used}
