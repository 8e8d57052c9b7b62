"""The commands that read the live estate."""

from pathlib import Path
from typing import Any

import click

from hpc_warden_cli.commands.parameters import (
    examples,
    fail_on_option,
    format_option,
    only_option,
    output_option,
    timeout_option,
    yes_option,
)
from hpc_warden_cli.options import Options, common, journal_option, rules_option, verbose_option
from hpc_warden_cli.scope import Scope, scoped, scoped_by_cluster
from hpc_warden_cli.source import Source, shared_state


@click.command(
    epilog=examples(
        "scan --region us-east-1",
        "scan --cluster research --verbose",
        "scan --format html --output report.html",
    )
)
@common
@rules_option
@verbose_option
@scoped
@format_option("table", "json", "csv", "html", "asff")
@output_option
@fail_on_option
@click.option("--slurm", is_flag=True, help="Also ask each PCS cluster's slurmrestd; needs a route to it.")
@journal_option
def scan(
    options: Options, scope: Scope, form: str, output: Path | None, fail_on: str, slurm: bool, journal: Path | None
) -> None:
    """Report what is wrong. Changes nothing."""
    from hpc_warden_cli.scan import run_scan

    raise SystemExit(run_scan(options, scope, form, output, fail_on, slurm, journal))


@click.command(epilog=examples("plan", "plan --only tags --cluster 'dev-*'"))
@common
@rules_option
@verbose_option
@shared_state
@scoped
@format_option("table", "json")
@output_option
@only_option
def plan(options: Options, source: Source, scope: Scope, form: str, output: Path | None, only: list[Any]) -> None:
    """Show what `apply` would change, and what holds the rest."""
    from hpc_warden_cli.scan import run_plan

    raise SystemExit(run_plan(options, source, scope, form, output, only))


@click.command(epilog=examples("apply --only mappings --cluster research"))
@common
@rules_option
@verbose_option
@shared_state
@scoped
@format_option("table", "json")
@output_option
@only_option
@yes_option
@timeout_option
def apply(
    options: Options,
    source: Source,
    scope: Scope,
    form: str,
    output: Path | None,
    only: list[Any],
    yes: bool,
    timeout: float,
) -> None:
    """Make the planned changes with your credentials. Waits until a read confirms each."""
    from hpc_warden_cli.apply import run_apply

    raise SystemExit(run_apply(options, source, scope, form, output, only, yes, timeout * 60))


@click.command(epilog=examples("upgrade", "upgrade weather --to 3.16.1 --output weather-upgrade"))
@click.argument("name", metavar="[CLUSTER]", required=False)
@common
@scoped_by_cluster
@click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Convert this ParallelCluster config, which --cluster may name. Needs no credentials.",
)
@click.option("--pcluster-version", metavar="VERSION", help="What the cluster of --config runs now.")
@click.option("--to", metavar="VERSION", help="Default: what the policy wants.")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for a ParallelCluster's new config and steps. Default: ./NAME-upgrade.",
)
@format_option("table", "json")
def upgrade(options: Options, scope: Scope, form: str, **asked: Any) -> None:
    """Show the way to the policy's versions. Changes nothing in AWS.

    With no CLUSTER, it lists where each one stands. CLUSTER is a name or an id; for Batch, it is `batch` or the name
    of a compute environment.
    """
    from hpc_warden_cli.upgrade.command import Asked, run_upgrade

    raise SystemExit(run_upgrade(options, scope, Asked(**asked), form))


@click.command(epilog=examples("init --regions us-east-1,eu-west-1"))
@common
@click.option(
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Where to write it; - is standard output. Default: the --policy file.",
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@click.option("--regions", multiple=True, help="Separated by commas. Default: the present policy's, or your own.")
@click.option(
    "--accounts", multiple=True, help="Other accounts or organisational units. Default: the present policy's."
)
def init(options: Options, output: Path | None, force: bool, regions: list[str], accounts: list[str]) -> None:
    """Write a commented policy from the live estate."""
    from hpc_warden_cli.init import run_init

    raise SystemExit(run_init(options, output, force, regions, accounts))


COMMANDS = scan, plan, apply, upgrade, init
