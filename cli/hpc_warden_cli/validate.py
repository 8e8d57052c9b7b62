"""`validate`: checks the policy and the site's rules."""

import json

import click

from hpc_warden.tag_limits import METADATA_KEY, renaming
from hpc_warden.text import counted
from hpc_warden_cli.local_setup import load, policy_path
from hpc_warden_cli.options import Options
from hpc_warden_cli.terminal import say


def run_validate(options: Options, form: str) -> None:
    path, local = policy_path(options), load(options, strict=True)
    policy = local.policy
    counts = {
        "tag": len(policy.tags),
        "declared queue": sum(len(entry.queues) for entry in policy.clusters),
        "approved AMI": sum(len(entry.images) for entry in policy.clusters),
        "exemption": len(policy.exemptions),
    } | ({"site rule": len(local.setup.rule_ids)} if local.rules else {})
    warnings = [
        f"The key {key!r} cannot be written on a node that has instance metadata tags on. {renaming(key)}"
        for key in policy.tags
        if not METADATA_KEY.fullmatch(key)
    ]
    for warning in warnings:
        say(f"Warning: {warning}", errors=True)
    if form == "json":
        more = {"warnings": warnings} if warnings else {}
        click.echo(json.dumps({"schema": 1, "policy": str(path), "valid": True, "digest": local.setup.policy, **more}))
    else:
        say(f"{path} is valid: {', '.join(counted(number, noun) for noun, number in counts.items())}.")
