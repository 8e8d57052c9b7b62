"""The command line. Each command imports its work when it runs, so that --help stays quick."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from hpc_warden_cli.ending import Commands
from hpc_warden_cli.options import Options, common, journal_option
from hpc_warden_cli.scope import Scope, scoped, scoped_by_cluster, scoped_by_name
from hpc_warden_cli.source import Source, shared_state, stack_option, stack_or_local

_DUTIES = ("tags", "mappings", "versions")
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86400}
_LONGEST_REASON = 500


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="hpc-warden")
def main() -> None:
    """Keeps HPC clusters on AWS tagged, wired as declared and on approved versions, and reports failures.

    Exit codes: 0 fine; 1 findings, or a change failed; 2 bad usage or policy; 3 something could not be read.
    """


def _duties(_context: click.Context, _parameter: click.Parameter, text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in _DUTIES]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(_DUTIES)}")
    return names


def _seconds(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([1-9][0-9]{0,3})([mhd])", text.strip().lower())):
        raise click.BadParameter("give 1 to 9999 minutes, hours or days, like 30m, 2h or 7d")
    return int(found[1]) * _UNIT_SECONDS[found[2]]


def _since(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return time.time() - (_seconds(context, parameter, text) or 0)
    except click.BadParameter:
        return _date(text)


def _date(text: str) -> float:
    try:
        start = datetime.fromisoformat(text.strip())
        at = (start if start.tzinfo else start.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        raise click.BadParameter("give a time back, like 30m, 12h or 90d, or a date, like 2027-01-31") from None
    if not 0 <= at <= time.time():
        raise click.BadParameter(f"{text} is {'before 1970' if at < 0 else 'in the future'}; dates are in UTC")
    return at


def _reason(_context: click.Context, _parameter: click.Parameter, text: str) -> str:
    if len(text) > _LONGEST_REASON:
        raise click.BadParameter(f"it is longer than the limit of {_LONGEST_REASON} characters")
    from hpc_warden.text import printable

    return printable(text)


def _format(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--format", "form", type=click.Choice(names, case_sensitive=False), default="table")


_only = click.option("--only", default=",".join(_DUTIES), callback=_duties, help="Duties, separated by commas.")
_fail_on = click.option(
    "--fail-on",
    type=click.Choice(["info", "warning", "critical", "never"], case_sensitive=False),
    default="warning",
    help="The least severity that gives exit code 1.",
)
_why = click.option("--reason", default="", callback=_reason, help="Kept in the history.")
_since_when = click.option("--since", metavar="WHEN", callback=_since, help="Like 30m, 12h or 90d, or a date in UTC.")
_for = click.option(
    "--for", "seconds", metavar="DURATION", callback=_seconds, help="Like 30m, 2h or 7d. Default: no end."
)
_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
_timeout = click.option("--timeout", type=click.FloatRange(0), default=45, help="Minutes to wait for the outcome.")
_output = click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file, not standard output."
)


@main.command()
@common
@scoped
@_format("table", "json", "csv", "html", "asff")
@_output
@_fail_on
@click.option("--slurm", is_flag=True, help="Also ask each PCS cluster's slurmrestd; needs a route to it.")
@journal_option
def scan(
    options: Options, scope: Scope, form: str, output: Path | None, fail_on: str, slurm: bool, journal: Path | None
) -> None:
    """Report what is wrong. Changes nothing."""
    from hpc_warden_cli.scan import run_scan

    raise SystemExit(run_scan(options, scope, form, output, fail_on, slurm, journal))


@main.command()
@common
@shared_state
@scoped
@_format("table", "json")
@_output
@_only
def plan(options: Options, source: Source, scope: Scope, form: str, output: Path | None, only: list[Any]) -> None:
    """Show what `apply` would change, and what holds the rest."""
    from hpc_warden_cli.scan import run_plan

    raise SystemExit(run_plan(options, source, scope, form, output, only))


@main.command()
@common
@shared_state
@scoped
@_format("table", "json")
@_output
@_only
@_yes
@_timeout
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


@main.command()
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
@_format("table", "json")
def upgrade(options: Options, scope: Scope, form: str, **asked: Any) -> None:
    """Show the way to the policy's versions. Changes nothing in AWS.

    With no CLUSTER, it lists where each one stands. CLUSTER is a name or an id; for Batch, it is `batch` or the name
    of a compute environment.
    """
    from hpc_warden_cli.upgrade.command import Asked, run_upgrade

    raise SystemExit(run_upgrade(options, scope, Asked(**asked), form))


def _pairs(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    if wrong := [each for each in given if each and "=" not in each[1:]]:
        raise click.BadParameter(f"{wrong[0][:80]!r} is not KEY=VALUE")
    return dict(each.split("=", 1) for each in given if each) if given else None


def _like(pattern: str, expectation: str) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    def checked(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(pattern, text):
            raise click.BadParameter(f"{text[:80]!r} is not {expectation}")
        return text

    return checked


@main.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@common
@click.option("--cluster", metavar="NAME", callback=_like(r"\S+", "a name"), help="For a file that does not say.")
@click.option(
    "--account", metavar="ID", callback=_like("[0-9]{12}", "an account id"), help="Where it will be deployed."
)
@click.option(
    "--pcluster-version",
    metavar="VERSION",
    callback=_like(r"[0-9]+\.[0-9]+\.[0-9]+\w*", "a version, like 3.16.1"),
    help="The ParallelCluster that will deploy it, for a file that does not say.",
)
@click.option("--parameter", metavar="KEY=VALUE", multiple=True, callback=_pairs, help="A template's. Repeatable.")
@click.option(
    "--stack-tags", metavar="KEY=VALUE", multiple=True, callback=_pairs, help="Repeatable; '' says that there are none."
)
@_format("table", "json", "sarif", "github")
@_output
@_fail_on
def check(
    options: Options,
    files: tuple[Path, ...],
    form: str,
    output: Path | None,
    fail_on: str,
    parameter: dict[str, str] | None,
    **known: Any,
) -> None:
    """Judge cluster configs, CloudFormation templates and Terraform plans before they are deployed.

    It needs no credentials. A plan is the output of `terraform show -json`.
    """
    from hpc_warden_cli.check.command import run_check
    from hpc_warden_cli.check.subject import Given

    given = Given(region=options.region, parameters=parameter or {}, **known)
    raise SystemExit(run_check(options, files, given, form, output, fail_on))


@main.command()
@common
@_format("table", "json")
def validate(options: Options, form: str) -> None:
    """Check the policy. Needs no credentials."""
    from hpc_warden_cli.validate import run_validate

    run_validate(options, form)


@main.command()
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


@main.command()
@common
@_output
def schema(_options: Options, output: Path | None) -> None:
    """Print the policy's JSON Schema, for editors."""
    from hpc_warden_cli.output import write
    from hpc_warden_cli.schema import render

    write(render(), output)


@main.command()
@common
@stack_option
@scoped
@_format("table", "json")
@_fail_on
@_since_when
def status(options: Options, stack: str, scope: Scope, form: str, fail_on: str, since: float | None) -> None:
    """Show what the deployed stack has found, and how current it is.

    It also shows the failures that ended in the last day, or with --since every finding that has ended since then.
    """
    from hpc_warden_cli.status import run_status

    raise SystemExit(run_status(options, stack, scope, form, fail_on, since))


@main.command()
@click.argument("finding", metavar="FINDING")
@common
@stack_option
@_format("table", "json")
@_for
@click.option("--note", default="", callback=_reason, help="Shown by `status`, and kept in the history.")
def ack(options: Options, stack: str, finding: str, form: str, seconds: int | None, note: str) -> None:
    """Stop a failure's reminders for a time, or until it gets worse.

    FINDING is the id in a message's `ack` command, or in `status`.
    """
    from hpc_warden_cli.acknowledging import run_ack

    raise SystemExit(run_ack(options, stack, finding, form, note, seconds))


@main.command()
@common
@stack_or_local
@scoped
@_format("table", "json", "csv")
@_since_when
@click.option(
    "--limit",
    type=click.IntRange(0),
    help="How many changes to show; 0 is all. Default: 50, or all with --since or CSV.",
)
def history(options: Options, source: Source, scope: Scope, form: str, since: float | None, limit: int | None) -> None:
    """List changes, pauses, holds and acknowledgements, and who made them, newest first."""
    from hpc_warden_cli.history import run_history

    raise SystemExit(run_history(options, source, scope, form, since, limit))


@main.command()
@click.argument("change", metavar="ID")
@common
@stack_or_local
@_format("table", "json")
@_why
@_yes
@_timeout
def undo(options: Options, source: Source, change: str, form: str, reason: str, yes: bool, timeout: float) -> None:
    """Reverse a change from `history`, and hold it.

    It writes with your credentials, and only if the live value is still the one that hpc-warden wrote.
    """
    from hpc_warden_cli.undoing import run_undo

    raise SystemExit(run_undo(options, source, form, change, reason, yes, timeout * 60))


@main.command()
@common
@stack_or_local
@scoped_by_name
@_format("table", "json")
@click.option("--reason", default="", callback=_reason, help="Shown by `status`, and beside each held change.")
@_for
def pause(options: Options, source: Source, scope: Scope, form: str, reason: str, seconds: int | None) -> None:
    """Stop changes, everywhere or in some clusters. Findings and messages go on."""
    from hpc_warden_cli.pausing import run_pause

    raise SystemExit(run_pause(options, source, scope, form, reason, seconds))


@main.command()
@common
@stack_or_local
@scoped_by_name
@_format("table", "json")
@_why
@click.option("--change", metavar="ID", help="Release the hold that undoing this change left, and not the pause.")
def resume(options: Options, source: Source, scope: Scope, form: str, reason: str, change: str | None) -> None:
    """End a pause, or release an undo's hold.

    With no option it ends the estate-wide pause, and leaves those of single clusters.
    """
    from hpc_warden_cli.pausing import run_resume

    raise SystemExit(run_resume(options, source, scope, form, change, reason))


@main.command()
@common
@stack_option
@_format("table", "json")
@click.option("--send-test", is_flag=True, help="Also send a test message to both topics, and along each route.")
def doctor(options: Options, stack: str, form: str, send_test: bool) -> None:
    """Look for what would make the deployed stack useless."""
    from hpc_warden_cli.doctor.command import run_doctor

    raise SystemExit(run_doctor(options, stack, form, send_test))


@main.command()
@common
@_format("table", "json")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="hpc-warden-demo.html",
    help="Where to write the HTML report.",
)
def demo(options: Options, form: str, output: Path) -> None:
    """Run the real functions against an embedded AWS. Needs no account."""
    try:
        from hpc_warden_cli.demo.show import run_demo
    except ModuleNotFoundError as error:
        raise click.UsageError(f'the demo needs {error.name}: run `pip install ".[demo]"` in the checkout') from None

    run_demo(options, form, output)
