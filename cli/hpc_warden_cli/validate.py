"""Finds and checks the policy."""

import json
from pathlib import Path

import click

from hpc_warden import policy_file
from hpc_warden.policy import Policy
from hpc_warden.tag_limits import METADATA_KEY, renaming
from hpc_warden.text import counted, printable
from hpc_warden_cli.options import Options, Stop
from hpc_warden_cli.terminal import say

_DEFAULT = Path("policy.yaml")


def _load(path: Path) -> Policy:
    try:
        return policy_file.load(path)
    except policy_file.PolicyError as error:
        raise Stop(printable(str(error))) from None


def load_policy(options: Options) -> Policy:
    if options.policy is None and not _DEFAULT.exists():
        say("No policy.yaml here: checking health and versions only.", errors=True)
        return Policy()
    return _load(options.policy or _DEFAULT)


def run_validate(options: Options, form: str) -> None:
    path = options.policy or _DEFAULT
    policy = _load(path)
    counts = {
        "tag": len(policy.tags),
        "declared queue": sum(len(entry.queues) for entry in policy.clusters),
        "approved AMI": sum(len(entry.images) for entry in policy.clusters),
        "exemption": len(policy.exemptions),
    }
    warnings = [
        f"The key {key!r} cannot be written on a node that has instance metadata tags on. {renaming(key)}"
        for key in policy.tags
        if not METADATA_KEY.fullmatch(key)
    ]
    for warning in warnings:
        say(f"Warning: {warning}", errors=True)
    if form == "json":
        more = {"warnings": warnings} if warnings else {}
        click.echo(json.dumps({"schema": 1, "policy": str(path), "valid": True, **more}))
    else:
        say(f"{path} is valid: {', '.join(counted(number, noun) for noun, number in counts.items())}.")
