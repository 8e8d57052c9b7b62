"""One instance of a Lambda function, ours or Custodian's, in a process of its own. Needs Linux, for /proc."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hpc_warden_standin as standin
from benchmarks import artifacts
from benchmarks.template import Function

CALL_SECONDS = 0.05


@dataclass(frozen=True)
class Invocation:
    """The first of an instance includes the start of its interpreter."""

    at: float
    seconds: float
    """On the simulated clock."""
    cpu: float
    peak_mib: float
    calls: list[standin.Call]
    log_bytes: int
    reply: Any

    @property
    def end(self) -> float:
        return self.at + self.seconds


def totals(invocations: Sequence[Invocation]) -> dict[str, Any]:
    return {
        "invocations": len(invocations),
        "calls": sum(len(invocation.calls) for invocation in invocations),
        "cpu_seconds": round(sum(invocation.cpu for invocation in invocations), 4),
        "peak_mib": round(max(invocation.peak_mib for invocation in invocations), 1),
    }


def peak_mib(status: str) -> float:
    """From /proc/PID/status, because ru_maxrss would include the memory of the process that started it."""
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


class Instance:
    def __init__(
        self, aws: standin.Aws, handler: str, code: Path, libraries: Path, vcpu: float, policy: Path | None = None
    ) -> None:
        self.free_at = 0.0
        self._aws, self._log = aws, tempfile.TemporaryFile()  # noqa: SIM115
        reading, writing = os.pipe()
        # Only the layer's own policy counts. Custodian would otherwise log every event.
        environment = {name: value for name, value in os.environ.items() if name != "WARDEN_POLICY"}
        environment |= {"WARDEN_POLICY": str(policy)} if policy else {}
        environment |= {"PYTHONPATH": f"{code}:{libraries}", "C7N_DEBUG_EVENT": "no"}
        environment |= {"POWERTOOLS_SERVICE_NAME": "hpc-warden"}
        bootstrap = Path(__file__).with_name("bootstrap.py")
        # No site-packages and no new bytecode, as on Lambda.
        self._process = subprocess.Popen(
            [sys.executable, "-S", "-B", "-P", bootstrap, handler, str(vcpu), str(CALL_SECONDS), str(writing)],
            cwd=code,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            pass_fds=[writing],
            text=True,
        )
        os.close(writing)
        self.pid = self._process.pid
        self._replies = os.fdopen(reading)

    @classmethod
    def of(cls, aws: standin.Aws, function: Function, policy: Path | None = None) -> "Instance":
        built = artifacts.ours()
        return cls(aws, function.handler, built / function.name, built / "CoreLayer/python", function.vcpu, policy)

    @classmethod
    def custodian(cls, aws: standin.Aws, policy: str) -> "Instance":
        built = artifacts.custodian()
        return cls(aws, "custodian_policy.run", built / policy, built / "runtime", 1)

    def invoke(self, event: dict[str, Any]) -> Invocation:
        at, first, logged = time.time(), len(self._aws.calls), self._log.tell()
        print(json.dumps([at, event]), file=self._process.stdin, flush=True)
        answer = self._replies.readline()
        self._log.seek(logged)
        log = self._log.read()
        reply, seconds, cpu, count = json.loads(answer) if answer else ({}, 0, 0, 0)
        if not answer or (isinstance(reply, dict) and reply["batchItemFailures"]):
            raise RuntimeError(f"The function failed:\n{log.decode()}")
        calls = self._aws.calls[first:]
        if count != len(calls):
            raise RuntimeError(f"The function made {count} requests, and the stand-in recorded {len(calls)}.")
        self.free_at = at + seconds
        peak = peak_mib(Path(f"/proc/{self._process.pid}/status").read_text())
        return Invocation(at, seconds, cpu, peak, calls, len(log), reply)

    def close(self) -> None:
        self._process.communicate()
        self._replies.close()
        self._log.close()
