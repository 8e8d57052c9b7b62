"""Wires the real handlers and commands to one history's cloud, and runs it."""

import os
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import time_machine

import hpc_warden_standin as standin
from hpc_warden import runtime
from tests.simulation.clients import NAME, Session
from tests.simulation.deployment import TOPICS, cold_start
from tests.simulation.history import History

# Monday 4 January 2027, 12:00 UTC.
START = 1799064000
_ENVIRONMENT = {
    **{"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing", "AWS_REGION": standin.REGION},
    **{"AWS_EC2_METADATA_DISABLED": "true", "SAM_CLI_TELEMETRY": "0", "AWS_MAX_ATTEMPTS": "5"},
    **{"WARDEN_NAME": NAME, "WARDEN_ACCOUNT": standin.ACCOUNT, "WARDEN_PARTITION": "aws", "WARDEN_TABLE": NAME},
    **{"WARDEN_WORK_QUEUE": "work.fifo", "WARDEN_NOTIFIER": f"{NAME}-notifier"},
    **{"WARDEN_TOPIC": TOPICS["email"], "WARDEN_CHAT_TOPIC": TOPICS["chat"], "WARDEN_ROUTE_TOPIC": TOPICS["routes"]},
}


class Deferred(Future):
    """Runs when its result is asked for. Threads would make a seed's history differ from run to run."""

    def __init__(self, function, /, *arguments, **options):
        super().__init__()
        self.function, self.arguments, self.options = function, arguments, options

    def result(self, timeout=None):
        if not self.done():
            try:
                self.set_result(self.function(*self.arguments, **self.options))
            except Exception as error:
                self.set_exception(error)
        return super().result()


def _first(futures, **_):
    """They were submitted in the order of a set, which differs between processes."""
    return SimpleNamespace(done=[min(futures, key=lambda future: repr(future.arguments))])


@contextmanager
def staged(seed):
    with ExitStack() as stack:
        clock = stack.enter_context(time_machine.travel(START, tick=False))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        history = History(seed, clock, folder)
        own = {"WARDEN_POLICY": str(folder / "policy.json"), "HPC_WARDEN_JOURNAL": str(folder / "journal.db")}
        for context in (
            patch.dict(os.environ, _ENVIRONMENT | own, WARDEN_DUTIES=",".join(history.estate.duties)),
            patch.object(runtime, "new_session", lambda: Session(history.cloud)),
            patch("hpc_warden_cli.connection.new_session", lambda _profile: Session(history.cloud)),
            patch("time.sleep", history.sleep),
            patch.object(ThreadPoolExecutor, "submit", Deferred),
            patch("hpc_warden_cli.walk.wait", _first),
            patch.object(runtime.logger, "exception", history.deployment.check_error),
            patch.object(runtime.logger.registered_handler, "emit", history.secrets.logged),
            redirect_stdout(stack.enter_context(Path(os.devnull).open("w"))),
        ):
            stack.enter_context(context)
        stack.callback(cold_start)
        yield history


def run(seed):
    """Stops at the end of the first phase in which a check fails."""
    with staged(seed) as history:
        for phase in (history.storm, history.calm, history.converge, history.rest):
            if not history.cloud.violations:
                history.cloud.note("PHASE", phase.__name__)
                phase()
    return history


@cache
def violations(seed):
    """Several tests ask this of one seed, and only of the product as it is."""
    return run(seed).cloud.violations
