"""Every function and command as the estate grows, in clusters and in one cluster's nodes."""

import json
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml
from msgspec.structs import replace

from benchmarks import commands, delivery, estate
from benchmarks.artifacts import ROOT
from benchmarks.instance import totals
from benchmarks.stack import Stack, running
from benchmarks.template import FUNCTIONS
from hpc_warden.model.changes import DUTIES
from hpc_warden.runtime import runtime
from hpc_warden.store import outline
from hpc_warden_standin import REGION, Node, Site, events

CLUSTERS, NODES = (5, 50, 500), (2048, 20_480)
_RULES = str(ROOT / "examples/site/rules")
_DEAD_LETTERS = ("Node", "Event", "Work", "Rule", "Forwarding")


def populate(site: Site, clusters: int, size: int) -> tuple[list[Node], list[dict[str, Any]]]:
    """Returns the untagged nodes, and an event about each cluster. Every fifth is a ParallelCluster with a failure."""
    nodes, news = [], []
    for n in range(clusters):
        if n % 5 == 4:
            stacked = estate.parallelcluster(site, f"cluster{n}")
            stacked.launch(size - len(stacked.nodes), age=3600)
            stacked.set_fleet("PROTECTED")
            nodes += stacked.nodes
            news.append(events.stack_status(stacked.stack))
        else:
            _, groups, launched = estate.pcs(site, f"cluster{n}", 1, size)
            nodes += launched
            news.append(events.pcs_call(groups[0], "UpdateComputeNodeGroup"))
    return nodes, news


def describe_deployment(site: Site) -> None:
    """What the operating commands look for."""
    outputs = {name: os.environ[f"WARDEN_{key}"] for name, key in (("Table", "TABLE"), ("Topic", "TOPIC"))}
    outputs |= {"ChatTopic": os.environ["WARDEN_CHAT_TOPIC"], "RouteTopic": os.environ["WARDEN_ROUTE_TOPIC"]}
    outputs["EventBus"] = "hpc-warden"
    site.client("events").create_event_bus(Name="hpc-warden")
    for kind in _DEAD_LETTERS:
        outputs[f"{kind}DeadLetters"] = site.client("sqs").create_queue(QueueName=kind)["QueueUrl"]
    site.stack("hpc-warden", outputs=outputs, parameters={f"Enforce{duty.title()}": "true" for duty in DUTIES})


def _add_routes(site: Site, teams: int) -> None:
    """A topic and a confirmed address for each team. `doctor` knows of routes only from the table."""
    sns, destinations = site.client("sns"), []
    for team in range(teams):
        address = f"team{team}@example.com"
        sns.subscribe(TopicArn=os.environ["WARDEN_ROUTE_TOPIC"], Protocol="email", Endpoint=address)
        site.confirm_email(address)
        destinations += [address, sns.create_topic(Name=f"team{team}")["TopicArn"]]
    routes = outline.Outline(regions=(REGION,), destinations=tuple(destinations), only_paged=(), remind_after_hours=24)
    deployed = outline.read(store := runtime().warden.store)
    outline.keep(store, replace(routes, setup=deployed and deployed.setup), time.time())


def _config(queues: int) -> str:
    resources = [{"Name": "a", "InstanceType": "c7i.large"}]
    slurm = [{"Name": f"q{n}", "ComputeResources": [dict(each) for each in resources]} for n in range(queues)]
    scheduling = {"Scheduler": "slurm", "SlurmQueues": slurm}
    return yaml.safe_dump({"Image": {"Os": "alinux2"}, "HeadNode": {}, "Scheduling": scheduling})


def _functions(stack: Stack, nodes: list[Node], news: list[dict[str, Any]]) -> dict[str, Any]:
    """Every node launches at once and loses its tags again. Then come a first minute, a sweep, events and a report."""
    list(stack.flood("Tagger", list(map(events.instance_state, nodes)), [0] * len(nodes)))
    estate.require_tagged(stack.site, nodes)
    estate.untag(stack.site, nodes)
    stack.schedule(1)
    stack.every_minute("Notifier", while_=delivery.backlog_check())
    stack.run()
    delivery.require_told(stack)
    estate.require_tagged(stack.site, nodes)
    stack.run(time.time() + 300)
    # A second pass confirms one cluster's changes, so that there is one to undo.
    stack.put("Intake", news[0])
    stack.run()
    # The passes that these two ask for are left undone: they would be the first minute's over again.
    stack.invoke("Sweep")
    list(stack.flood("Intake", news, [0] * len(news)))
    stack.invoke("Compliance")
    return {
        name: totals(invocations) | {"longest_seconds": round(max(each.seconds for each in invocations), 1)}
        for name in FUNCTIONS
        if (invocations := stack.invocations[name])
    }


class Commands:
    """Runs commands, and keeps what each took."""

    def __init__(self, stack: Stack) -> None:
        self._aws = stack.aws
        self.used: dict[str, Any] = {}

    def run(self, name: str, *arguments: str, shows: str = "", ends: tuple[int, ...] = (0,)) -> str:
        """`name` begins with the command. Its output must have `shows` in it."""
        self.used[name], output = commands.run(self._aws, name.split()[0], *arguments, ends=ends)
        if shows not in output:
            raise RuntimeError(f"`{name}` did not show {shows!r}:\n{output[-2000:]}")
        return output


def _read_the_estate(cli: Commands, clusters: int) -> None:
    cli.run("validate")
    cli.run("schema")
    cli.run("init", "--output", "-")
    cli.run("scan", "--fail-on", "never")
    cli.run("scan --rules", "--rules", _RULES, "--fail-on", "never")
    with tempfile.TemporaryDirectory() as folder:
        cli.run("bundle", folder, "--rules", _RULES, shows="Wrote")
    cli.run("plan")
    cli.run("upgrade PCS", "cluster0", shows="cluster0")
    if clusters == 1:
        # The rest would only read that one again.
        return
    cli.run("scan --cluster", "--cluster", "cluster0", "--fail-on", "never", shows="1 cluster within")
    cli.run("plan --cluster", "--cluster", "cluster0", shows="1 cluster within")
    cli.run("upgrade", shows=f"cluster{clusters - 1}")
    cli.run("upgrade ParallelCluster", "cluster4", shows="cluster4")
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "config.yaml")).write_text(_config(clusters))
        cli.run("upgrade --config", "--config", str(config), "--pcluster-version", "3.11.1", shows="steps.md")


def operate(cli: Commands, cluster: str) -> list[dict[str, Any]]:
    """The commands that need only the stack's table. Returns the journal."""
    cli.run("status", "--fail-on", "never", shows="Needs action")
    found = json.loads(cli.run("status --since", "--since", "90d", "--format", "json", "--fail-on", "never"))
    cli.run("ack", found["findings"][0]["id"], "--for", "4h", shows="Acknowledged")
    if joint := delivery.joint_ack_id():
        cli.run("ack of a joint message", joint, shows="Acknowledged")
    changes = json.loads(cli.run("history", "--format", "json", "--limit", "0"))["changes"]
    cli.run("history --since --format csv", "--since", "90d", "--format", "csv", shows=changes[0]["id"])
    cli.run("history --since", "--since", "1d", shows=" since ")
    cli.run("history --cluster", "--cluster", cluster, shows=cluster)
    cli.run("pause")
    cli.run("resume")
    cli.run("pause --cluster", "--cluster", cluster, shows="It covers")
    cli.run("resume --cluster", "--cluster", cluster, shows="Ended the pause")
    return changes


def _measure(clusters: int, size: int) -> dict[str, Any]:
    with running(large_table=True) as stack:
        nodes, news = populate(stack.site, clusters, size)
        describe_deployment(stack.site)
        cli = Commands(stack)
        _read_the_estate(cli, clusters)
        functions = _functions(stack, nodes, news)
        stack.cool()
        # The stand-in has no rules, mappings or trail, which doctor rightly reports.
        cli.run("doctor", ends=(1, 3))
        _add_routes(stack.site, max(1, clusters // 5))
        cli.run("doctor with routes", shows="team0@example.com", ends=(1, 3))
        applied = next(change["id"] for change in operate(cli, "cluster0") if change["state"] == "applied")
        cli.run("undo", applied, "--yes")
        cli.run("resume --change", "--change", applied, shows="Released")
        estate.untag(stack.site, nodes[: len(nodes) // 5])
        cli.run("apply", "--yes")
        estate.require_tagged(stack.site, nodes)
    return {"functions": functions, "commands": cli.used}


def by_clusters() -> dict[str, Any]:
    return {"clusters": {count: _measure(count, 2) for count in CLUSTERS}}


def by_nodes() -> dict[str, Any]:
    return {"nodes": {count: _measure(1, count) for count in NODES}}
