"""The CLI, in a process of its own."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from subprocess import PIPE
from threading import Event, Thread
from typing import Any

import hpc_warden_standin as standin
from benchmarks import estate
from benchmarks.artifacts import POLICY
from benchmarks.instance import CALL_SECONDS, peak_mib
from benchmarks.server import kept_alive

_MEASURED = """
import atexit, pathlib, time
def record():
    pathlib.Path("usage").write_text(f"{time.process_time()} {pathlib.Path('/proc/self/status').read_text()}")
atexit.register(record)
from hpc_warden_cli.main import main
main()
"""
_FULL_CLUSTERS, _GROUPS, _NODES_IN_GROUP = 50, 10, 4
MOST_FILES = 256


@contextmanager
def watching_files(pid: int) -> Iterator[Callable[[], int]]:
    """Holds a process to the limit on open files, and gives the most that it was seen to have."""
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (MOST_FILES, MOST_FILES))
    counts, done = {0}, Event()

    def watch() -> None:
        with suppress(FileNotFoundError, PermissionError):
            while not done.wait(0.02):
                counts.add(len(list(Path(f"/proc/{pid}/fd").iterdir())))

    watcher = Thread(target=watch)
    watcher.start()
    try:
        yield lambda: max(counts)
    finally:
        done.set()
        watcher.join()


def run(
    aws: standin.Aws, *arguments: str, ends: tuple[int, ...] = (0,), policy: Path = POLICY
) -> tuple[dict[str, Any], str]:
    """What it took, and its output. It starts with an empty journal, and must exit with one of `ends`."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"HPC_WARDEN_JOURNAL": f"{folder}/journal.db"}
        command = [sys.executable, "-c", _MEASURED, *arguments, "--policy", str(policy)]
        first, start = len(aws.calls), time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=PIPE, stderr=PIPE, text=True)
        with watching_files(process.pid) as most_files:
            output, errors = process.communicate()
        seconds = time.perf_counter() - start
        if process.returncode not in ends:
            raise RuntimeError(f"{arguments} ended with {process.returncode}:\n{output[-2000:]}{errors[-2000:]}")
        cpu, _, status = Path(folder, "usage").read_text().partition(" ")
    usage = {"seconds": round(seconds, 2), "cpu_seconds": round(float(cpu), 2), "peak_mib": round(peak_mib(status), 1)}
    return usage | {"calls": len(aws.calls) - first, "files": most_files()}, output


def _slow_scan() -> dict[str, Any]:
    with standin.embedded() as aws:
        for n in range(_FULL_CLUSTERS):
            estate.pcs(aws.site(), f"full{n}", _GROUPS, _NODES_IN_GROUP)
        with kept_alive(aws, CALL_SECONDS):
            usage, output = run(aws, "scan", "--format", "json", "--fail-on", "never")
    read = {(finding["cluster"], finding["resource"]) for finding in json.loads(output)["findings"]}
    if len(read) < _FULL_CLUSTERS * _GROUPS * 2:
        raise RuntimeError(f"The scan reported only {len(read)} of the untagged groups and queues.")
    return usage


def _help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("hpc-warden"), "--help"], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def measure() -> dict[str, Any]:
    return {"help_seconds": round(median(_help_seconds() for _ in range(11)), 3), "slow_scan": _slow_scan()}
