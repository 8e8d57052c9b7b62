"""`hpc-warden demo`: what a deployment finds, fixes and says."""

from collections import Counter
from pathlib import Path

from msgspec import structs
from rich.console import Console
from rich.padding import Padding

import hpc_warden_standin as standin
from hpc_warden.platforms.registry import action_of
from hpc_warden.report import Report
from hpc_warden.report.formats import FORMATS
from hpc_warden.text import counted
from hpc_warden_cli import output, tables
from hpc_warden_cli.demo import estate
from hpc_warden_cli.options import Options
from hpc_warden_cli.tables import spend
from hpc_warden_cli.validate import load_policy
from hpc_warden_standin import Stack, deployed, slurm
from hpc_warden_standin.stack import Message

_BURST = 128


def run_demo(options: Options, form: str, path: Path) -> None:
    output.check_writable(path)
    policy_path = options.policy or Path(__file__).with_name("policy.yaml")
    # Here a fault in the file gets its name and line.
    load_policy(Options(policy_path, None, None, None))
    policy = policy_path.read_bytes()
    console = output.console(errors=form == "json")
    console.print("The real functions, on an embedded AWS with a simulated clock.")
    with standin.embedded() as aws, slurm.served() as slurmrestd, deployed(aws, policy, duties=[]) as stack:
        site = estate.build(aws.site(), slurmrestd)
        first = _observe(console, stack)
        stack.redeploy(policy)
        _enforce(console, stack, site)
        _notify(console, stack, site)
        _again(console, stack)
        stack.invoke("compliance")
        _spend(console, stack, site)
        tables.heading(console, "6. The daily report")
        tables.row(console, "email", stack.messages()[-1].subject)
        report = structs.replace(stack.report(), previous=first.baseline)
    output.write(FORMATS["html"].render(report), path)
    if form == "json":
        output.write(FORMATS["json"].render(report), None)


def _observe(console: Console, stack: Stack) -> Report:
    stack.run()
    report = stack.report()
    tables.heading(console, f"1. Found in {counted(len(report.clusters), 'cluster')}, observing only (the default)")
    untagged = [finding for finding in report.findings if finding.rule == "tags.missing"]
    for finding in report.findings:
        if finding.severity != "info" and finding not in untagged:
            tables.row(
                console, finding.severity, f"{finding.platform} {finding.cluster}: {finding.rule}", finding.summary
            )
    tables.row(console, "warning", f"tags.missing, {len(untagged)} times", untagged[0].summary if untagged else "")
    console.print(f"  Writes to the estate: {len(stack.estate_writes)}")
    return report


def _enforce(console: Console, stack: Stack, site: estate.Estate) -> None:
    tables.heading(console, "2. Fixed and announced, with EnforceTags and EnforceMappings")
    told = len(stack.messages())
    stack.run(4)
    changes = [entry.change for entry in stack.store.history()]
    for change in changes:
        if change.duty != "tags":
            tables.row(
                console,
                change.state,
                f"{change.platform} {change.cluster}/{change.resource}",
                action_of(change).description,
            )
    for state, number in Counter(change.state for change in changes if change.duty == "tags").items():
        tables.row(console, state, f"tags on {number} clusters, queues, groups and other resources")
    for change in changes:
        if change.resource == site.scratch:
            title = f"{change.platform} {change.cluster}: its own file system {change.resource}"
            tables.row(console, change.state, title, action_of(change).description)
    tagged = {id_ for call in stack.estate_writes if call.operation == "CreateTags" for id_ in call.params["Resources"]}
    tables.row(console, "applied", f"tags on {len(tagged)} nodes, volumes and interfaces")
    before = len(stack.aws.calls)
    stack.put(*estate.launch(site, _BURST))
    calls = stack.aws.calls[before:]
    tagged = {id_ for call in calls if call.operation == "CreateTags" for id_ in call.params["Resources"]}
    tables.row(console, "applied", f"{_BURST} nodes launch: {len(tagged)} resources tagged in {len(calls)} AWS calls")
    for message in stack.messages()[told:]:
        tables.row(console, "email", message.subject)
    _in_full(console, stack.messages()[told:], "CHANGED")


def _notify(console: Console, stack: Stack, site: estate.Estate) -> None:
    tables.heading(
        console, "3. Messages, as a node group, a fleet and an array of 200 jobs fail, and the fleet recovers"
    )
    stack.wait(60)
    stack.put(*estate.break_things(site))
    stack.run()
    estate.mend(site)
    stack.run()
    failures = [message for message in stack.messages() if message.attributes["kind"] != "change"]
    for message in failures:
        tables.row(console, "email", message.subject, message.body.partition("\n")[0])
    _in_full(console, failures, "protected mode")


def _in_full(console: Console, messages: list[Message], in_subject: str) -> None:
    if full := next((message for message in messages if in_subject in message.subject), None):
        console.print("\n  One in full:")
        console.print(Padding(f"Subject: {full.subject}\n\n{full.body}", (0, 0, 0, 12), style="dim", expand=False))


def _spend(console: Console, stack: Stack, site: estate.Estate) -> None:
    tables.heading(console, "5. What it costs, at made-up prices")
    writes = sum(site.shared in str(call.params) for call in stack.estate_writes)
    console.print(f"  Writes to {site.shared}, which two clusters share: {writes}")
    spend.in_full(console, stack.report())


def _again(console: Console, stack: Stack) -> None:
    writes, messages = len(stack.estate_writes), len(stack.messages())
    stack.run()
    tables.heading(console, "4. A second pass over everything")
    changes, sent = len(stack.estate_writes) - writes, len(stack.messages()) - messages
    console.print(f"  {counted(changes, 'change')}, {counted(sent, 'message')}")
