"""The targets, each judged from the part of the results that bears on it."""

import operator
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from benchmarks.template import FUNCTIONS

_HOLDS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}
# CPU time varies by a quarter between runs.
_GROWTH_LIMITS = {"calls": 1, "peak_mib": 1, "cpu_seconds": 1.25}


class Target(NamedTuple):
    name: str
    figure: float
    relation: str
    limit: float

    @property
    def met(self) -> bool:
        return bool(_HOLDS[self.relation](self.figure, self.limit))


def _scaling(axis: str, by_size: dict[Any, Any]) -> Iterator[Target]:
    steps = [
        (int(more) / int(fewer), name, by_size[fewer][kind][name], used)
        for fewer, more in pairwise(by_size)
        for kind in ("functions", "commands")
        for name, used in by_size[more][kind].items()
        # The smallest estate has no message about several findings to acknowledge.
        if name in by_size[fewer][kind]
    ]
    for figure, limit in _GROWTH_LIMITS.items():
        growth, name = max((new[figure] / max(old[figure], 0.01) / work, name) for work, name, old, new in steps)
        yield Target(f"{axis}: growth in {figure} over growth in work ({name})", growth, "<=", limit)
    runs = [(FUNCTIONS[name], used) for size in by_size.values() for name, used in size["functions"].items()]
    share, name = max((used["longest_seconds"] / function.timeout, function.name) for function, used in runs)
    yield Target(f"{axis}: share of a timeout ({name})", share, "<=", 0.5)
    share, name = max((used["peak_mib"] / function.memory_mb, function.name) for function, used in runs)
    yield Target(f"{axis}: share of a memory size ({name})", share, "<=", 0.5)


def targets(results: dict[str, Any]) -> Iterator[Target]:
    for key, value in results.items():
        match key:
            case "sweep_calls":
                yield Target(key, value, ">=", 50)
            case "burst_calls":
                yield Target(key, value, ">=", 120)
            case "burst_cpu":
                yield Target(key, value, ">=", 80)
            case "trickle_calls":
                yield Target(key, value, ">=", 35)
            case "cold_start_cpu":
                yield Target(key, value, ">=", 3)
            case "warm_node_later":
                yield Target("a lone node, minutes after the last, calls", value["ours"]["calls"], "<=", 4)
            case "cold_start":
                yield Target("cold start, MiB", value["ours"]["peak_mib"], "<", value["custodian"]["peak_mib"])
            case "warm_node":
                yield Target("one more node, calls", value["ours"]["calls"], "<=", value["custodian"]["calls"])
            case "launch":
                yield Target("launch to tagged, p99 seconds", max(b["p99_seconds"] for b in value.values()), "<", 30)
                shares = (bucket["refill_share"] for burst in value.values() for bucket in burst["buckets"].values())
                yield Target("share of an EC2 bucket's refill", max(shares), "<", 0.2)
            case "alerts":
                for kind, limit in (("with_event", 120), ("without_event", 420)):
                    for stage, waits in value[kind].items():
                        yield Target(f"failure to message {kind}, {stage}, seconds", waits["worst_seconds"], "<", limit)
            case "clusters":
                yield from _scaling(key, value)
                most = max(value, key=int)
                yield Target(
                    f"the notifier for {most} clusters, calls",
                    value[most]["functions"]["Notifier"]["calls"],
                    "<=",
                    2500,
                )
            case "nodes" | "stored" | "batch" | "hyperpod":
                yield from _scaling(key, value)
            case "help_seconds":
                yield Target("--help, seconds", value, "<=", 0.3)
            case "slow_scan":
                yield Target("scan of 50 full PCS clusters, seconds", value["seconds"], "<=", 4)
                yield Target("scan of 50 full PCS clusters, calls", value["calls"], "<=", 2000)
            case "quiet_hour_calls":
                yield Target(key, value, "<=", 450)
            case "accounts":
                for name, used in value.items():
                    for figure, limit in (("peak_mib", 300), ("files", 256), ("unread", 0)):
                        yield Target(f"1,000 accounts by {name}: {figure}", used[figure], "<=", limit)
            case "check_seconds":
                yield Target("check of a typical file, seconds", max(min(s.items())[1] for s in value.values()), "<", 1)
            case "further_cluster":
                yield Target("dollars a month for each further cluster", value["list"], "<=", 0.2)
