"""Stands where Lambda's runtime would: one process, one handler, an event on each line of standard input.

It imports nothing that either side's handler would not. Its clock is simulated: it moves with the CPU time used,
stretched to the function's share of a vCPU, and by a fixed time for each AWS call. Threads wait side by side.

usage: bootstrap.py MODULE.HANDLER VCPU CALL_SECONDS REPLY_DESCRIPTOR
"""

import http.client
import json
import sys
import threading
import time
from importlib import import_module
from types import SimpleNamespace


def main(handler: str, vcpu: float, call_seconds: float, descriptor: int) -> None:
    module, _, name = handler.partition(".")
    context = SimpleNamespace(function_name=module, memory_limit_in_mb=0, invoked_function_arn="", aws_request_id="")
    began, cpu_before, calls = 0.0, 0.0, 0
    first = threading.current_thread()
    waited = {first: 0.0}
    get_response = http.client.HTTPConnection.getresponse

    def counted(connection: http.client.HTTPConnection) -> http.client.HTTPResponse:
        nonlocal calls
        calls += 1
        thread = threading.current_thread()
        # The first thread goes on only once the others are done, and each of them starts where it stands.
        before = max(waited.values()) if thread is first else waited.get(thread, waited[first])
        waited[thread] = before + call_seconds
        return get_response(connection)

    def now() -> float:
        return began + (time.process_time() - cpu_before) / vcpu + max(waited.values())

    http.client.HTTPConnection.getresponse = counted  # type: ignore[method-assign,assignment]
    time.time = time.monotonic = now
    with open(descriptor, "w", buffering=1) as replies:
        for line in sys.stdin:
            began, event = json.loads(line)
            reply = getattr(import_module(module), name)(event, context)
            sys.stdout.flush()
            seconds, cpu = now() - began, time.process_time()
            print(json.dumps([reply, seconds, cpu - cpu_before, calls]), file=replies)
            cpu_before, calls, waited = cpu, 0, {first: 0.0}


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))
