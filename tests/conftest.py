import json
import os
import textwrap
from contextlib import ExitStack
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import time_machine
from botocore.loaders import create_loader
from click.testing import CliRunner
from hypothesis import settings

import hpc_warden_standin as standin
from hpc_warden import policy_file
from hpc_warden.model.changes import DUTIES
from hpc_warden_cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=200, database=None)
settings.load_profile("seeded")

# Ends of support are dates, so the tests pin today. This one is a Monday.
TODAY = "2027-01-04 12:00:00+00:00"


def policy(text=""):
    return policy_file.parse(textwrap.dedent(text).encode())


@pytest.fixture(autouse=True, scope="session")
def shared_models():
    """Every session would otherwise parse botocore's models again, which is most of a test's time."""
    with patch("botocore.session.create_loader", cache(create_loader)):
        yield


@pytest.fixture
def clock():
    with time_machine.travel(TODAY) as traveller:
        yield traveller


@pytest.fixture
def aws(clock, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time", SimpleNamespace(sleep=lambda _seconds: None))
    with standin.embedded() as aws:
        yield aws


@pytest.fixture
def site(aws):
    return aws.site()


@pytest.fixture
def deploy(aws):
    """Deploys the real handlers with a policy, by default with every duty on."""
    with ExitStack() as stack:
        yield lambda text="", duties=DUTIES, rules=None: stack.enter_context(standin.deployed(aws, text, duties, rules))


@pytest.fixture
def cli(aws, clock, tmp_path, monkeypatch):
    """Runs a command in an empty folder. While it waits, the clock moves and no time passes."""
    monkeypatch.chdir(tmp_path)
    # So that a sentence can be looked for whole. tests/terminal has the widths that people use.
    monkeypatch.setenv("COLUMNS", "2000")
    monkeypatch.setenv("HPC_WARDEN_JOURNAL", str(tmp_path / "journal.db"))
    monkeypatch.setattr("time.sleep", lambda seconds: clock.shift(seconds * 10))

    def run(*arguments, policy=None, input=None):
        if policy is not None:
            (tmp_path / "policy.yaml").write_text(textwrap.dedent(policy))
        return CliRunner().invoke(main, arguments, input=input, catch_exceptions=False)

    return run


@pytest.fixture
def as_json(cli):
    """A command's JSON, with its exit code, and `rules` as (rule, resource) pairs above info."""

    def run(*arguments, policy=None):
        result = cli(*arguments, "--format", "json", policy=policy)
        assert result.stdout, result.stderr
        found = json.loads(result.stdout)
        rules = sorted((f["rule"], f["resource"]) for f in found["findings"] if f["severity"] != "info")
        return SimpleNamespace(**found, code=result.exit_code, rules=rules)

    return run


@pytest.fixture
def just_before(aws, monkeypatch):
    """Runs an action once, as the first call that matches arrives."""

    def arrange(matches, action):
        record, pending = aws.gateway._record, [action]

        def intercept(call):
            if pending and matches(call):
                pending.pop()()
            return record(call)

        monkeypatch.setattr(aws.gateway, "_record", intercept)

    return arrange


@pytest.fixture
def slow(aws, monkeypatch):
    """Makes each call of an operation take so long, on the clock that deadlines go by. No other call takes any time."""
    costs, record, elapsed = {}, aws.gateway._record, [0.0]

    def timed(call):
        elapsed[0] += costs.get(call.operation, 0)
        return record(call)

    monkeypatch.setattr(aws.gateway, "_record", timed)
    monkeypatch.setattr("time.monotonic", lambda: elapsed[0])
    return costs


@pytest.fixture
def operated(deploy, site, cli, monkeypatch):
    """The real handlers, and a stack whose outputs and parameters lead the commands to them."""

    def start(text="", duties=DUTIES, rules=None):
        stack = deploy(text, duties, rules)
        # The handlers' clock hides the one that `cli` moves while a command waits.
        monkeypatch.setattr("time.sleep", lambda seconds: stack.wait(seconds * 10))
        outputs = {
            "Table": os.environ["WARDEN_TABLE"],
            "Topic": os.environ["WARDEN_TOPIC"],
            "ChatTopic": os.environ["WARDEN_CHAT_TOPIC"],
            "RouteTopic": os.environ["WARDEN_ROUTE_TOPIC"],
            "EventBus": "hpc-warden",
        }
        parameters = {f"Enforce{duty.title()}": str(duty in duties).lower() for duty in DUTIES}
        stack.record = site.stack("hpc-warden", outputs=outputs, parameters=parameters)
        return stack

    return start


@pytest.fixture
def ask(cli):
    """A command's JSON, with its exit code."""

    def run(*arguments):
        result = cli(*arguments, "--format", "json")
        assert result.stdout, result.stderr
        return SimpleNamespace(**json.loads(result.stdout), code=result.exit_code, errors=result.stderr)

    return run


@pytest.fixture
def drifted(site):
    """Queue batch holds old, where `policy` declares new."""
    cluster = site.pcs("research", tags={"Owner": "lab"})
    old, new, other = map(cluster.group, ("old", "new", "other"))
    queue = cluster.queue("batch", [old], settings={"MaxTime": "60"})
    policy = "clusters: [{match: {name: research}, queues: {batch: [new]}}]"
    return SimpleNamespace(cluster=cluster, old=old, new=new, other=other, queue=queue, policy=policy)
