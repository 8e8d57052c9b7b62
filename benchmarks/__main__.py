"""Runs the parts, writes build/bench.json, and holds each figure against its target."""

import json
import os
import platform
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from benchmarks import accounts, alerts, bulk, checking, commands, cost, launch, peer, probe, quiet, scale, stored
from benchmarks.artifacts import ROOT, write_bytecode
from benchmarks.targets import targets

_RESULTS = ROOT / "build/bench.json"
_PARTS: dict[str, Callable[[], dict[str, Any]]] = {
    "cold": peer.cold_start,
    "burst": peer.burst,
    "sweep": peer.sweep,
    "launch": launch.measure,
    "alerts": alerts.measure,
    "clusters": scale.by_clusters,
    "nodes": scale.by_nodes,
    "stored": stored.measure,
    "bulk": bulk.measure,
    "accounts": accounts.measure,
    "quiet": quiet.measure,
    "cli": commands.measure,
    "check": checking.measure,
    "probe": lambda: {"probe": probe.measure()},
    "cost": cost.measure,
    "further": cost.further_cluster,
}


def _machine() -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
    }


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
def main(parts: tuple[str, ...]) -> None:
    """Runs the named parts, or all. Named parts replace only their own figures in build/bench.json.

    A missed target is reported, and is no error: work left undone is.
    """
    results = json.loads(_RESULTS.read_text()) if parts and _RESULTS.exists() else {}
    _RESULTS.parent.mkdir(exist_ok=True)
    write_bytecode()
    for part in parts or _PARTS:
        start = time.perf_counter()
        figures = _PARTS[part]()
        click.echo(f"{part} ({time.perf_counter() - start:.0f} s)")
        for target in targets(figures):
            verdict = "met " if target.met else "MISS"
            click.echo(f"  {verdict}  {target.name}: {target.figure:.3g} (target {target.relation} {target.limit:g})")
        results |= figures | {"machine": _machine()}
        _RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    click.echo(f"Wrote {_RESULTS.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
