"""Runs a site's rules in a process of their own, which has no credentials and can be stopped."""

import math
import os
import subprocess
import sys
import threading
import time
import weakref
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from hpc_warden.model.findings import Rule
from hpc_warden.site.folder import rule_files
from hpc_warden.site.wire import Catalogue, Loading, Part, Reply, Request

LOAD_SECONDS = 10
RULE_SECONDS = 5
# No rule starts after this long on one cluster, so that a pass still ends within its function's timeout.
CLUSTER_SECONDS = 15
# A rule that hangs everywhere must not add its seconds to each of a thousand clusters.
_MOST_HANGS, _REST_SECONDS = 3, 300

_NEEDED_TO_START = "SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME"
_NO_CREDENTIALS = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_CREDENTIAL_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}


class _Lost(Exception):
    """The process gave no answer, and is gone."""


class _Worker:
    def __init__(self, folder: Path, files: list[str]) -> None:
        environment = {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}
        environment |= _NO_CREDENTIALS | {
            "PYTHONPATH": os.pathsep.join(str(Path(each).absolute()) for each in sys.path if each)
        }
        command = sys.executable, "-B", "-P", "-u", "-X", "utf8", "-m", "hpc_warden.site.worker", str(folder), *files
        # In a session of its own, so that Ctrl-C is not taken for a rule's error.
        self._process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
        )
        self.close = weakref.finalize(self, _end, self._process)
        self.parts: list[Part] | None = None
        """Those that it was last sent."""

    def ask(self, request: Request | None, kind: Any, seconds: float) -> Any:
        process, is_late = self._process, threading.Event()
        assert process.stdin and process.stdout

        def stop() -> None:
            is_late.set()
            process.kill()

        timer = threading.Timer(seconds, stop)
        timer.start()
        try:
            if request:
                process.stdin.write(msgspec.json.encode(request) + b"\n")
                process.stdin.flush()
            return msgspec.json.decode(process.stdout.readline(), type=kind)
        except (OSError, msgspec.DecodeError):
            self.close()
            raise _Lost(f"it ran for over {seconds} seconds" if is_late.is_set() else "it ended its process") from None
        finally:
            timer.cancel()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    with suppress(OSError):
        process.__exit__(None, None, None)


class SiteRules:
    """A folder of rules. Its process starts on first use, and again after a rule has hung or ended it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._worker: _Worker | None = None
        self._catalogue = Catalogue()
        self._lock = threading.Lock()
        self._hangs: Counter[str] = Counter()
        """By rule: how many times in a row it has given no answer."""
        self._rests_until: dict[str, float] = {}
        self._reload_at = -math.inf

    def catalogue(self) -> Catalogue:
        with self._lock:
            self._start()
            return self._catalogue

    def judge(self, parts: list[Part]) -> tuple[dict[Rule, Reply], dict[str, str]]:
        """Each rule's reply about one cluster, and the files that could not be loaded."""
        with self._lock:
            self._start()
            catalogue, deadline = self._catalogue, time.monotonic() + CLUSTER_SECONDS
            quick_first = sorted(catalogue.rules, key=lambda rule: self._hangs[rule.id])
            return {rule: self._run(rule, parts, deadline) for rule in quick_first}, catalogue.broken

    def _start(self) -> _Worker | None:
        """None if no process can be started."""
        has_died = self._worker is not None and not self._worker.is_alive
        if has_died or time.monotonic() >= self._reload_at:
            if self._worker:
                self._worker.close()
            self._load()
        return self._worker

    def _load(self) -> None:
        """A file that hangs, or ends the process, is left out, and tried again after a rest."""
        files = [file.name for file in rule_files(self.folder)]
        left_out: dict[str, str] = {}
        self._worker, catalogue = None, Catalogue()
        for _ in range(_MOST_HANGS):
            step: Loading | Catalogue = Loading("")
            try:
                worker = _Worker(self.folder, [file for file in files if file not in left_out])
                while isinstance(step, Loading):
                    step = worker.ask(None, Loading | Catalogue, LOAD_SECONDS)
            except (_Lost, OSError) as error:
                assert isinstance(step, Loading)
                left_out |= dict.fromkeys([step.file] if step.file else files, str(error))
                continue
            self._worker, catalogue = worker, step
            break
        else:
            left_out = dict.fromkeys(files, f"{_MOST_HANGS} other files gave no answer") | left_out
        self._catalogue = Catalogue(catalogue.rules, left_out | catalogue.broken)
        self._reload_at = time.monotonic() + _REST_SECONDS if left_out else math.inf

    def _is_resting(self, rule: str) -> bool:
        return time.monotonic() < self._rests_until.get(rule, 0)

    def _run(self, rule: Rule, parts: list[Part], deadline: float) -> Reply:
        if self._is_resting(rule.id):
            return Reply(error=f"it was not run, since it had given no answer {_MOST_HANGS} times in a row")
        if time.monotonic() > deadline:
            return Reply(error=f"it was not run, since other rules took over {CLUSTER_SECONDS} seconds")
        if (worker := self._start()) is None:
            return Reply(error="the folder no longer loads")
        try:
            reply: Reply = worker.ask(Request(rule.id, None if worker.parts is parts else parts), Reply, RULE_SECONDS)
        except _Lost as error:
            self._hangs[rule.id] += 1
            if self._hangs[rule.id] >= _MOST_HANGS:
                self._rests_until[rule.id] = time.monotonic() + _REST_SECONDS
            return Reply(error=str(error))
        worker.parts, self._hangs[rule.id] = parts, 0
        return reply
