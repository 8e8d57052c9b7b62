"""The commands that work on what a stack, or the local journal, has recorded."""

import click

from hpc_warden_cli.commands.parameters import (
    examples,
    fail_on_option,
    for_option,
    format_option,
    reason_option,
    short_text,
    since_option,
    timeout_option,
    yes_option,
)
from hpc_warden_cli.options import Options, common, rules_option, verbose_option
from hpc_warden_cli.scope import Scope, scoped, scoped_by_name
from hpc_warden_cli.source import Source, stack_option, stack_or_local


@click.command(epilog=examples("status", "status --cluster research --since 90d"))
@common
@rules_option
@verbose_option
@stack_option
@scoped
@format_option("table", "json")
@fail_on_option
@since_option
def status(options: Options, stack: str, scope: Scope, form: str, fail_on: str, since: float | None) -> None:
    """Show what the deployed stack has found, and how current it is.

    It also shows the failures that ended in the last day, or with --since every finding that has ended since then.
    """
    from hpc_warden_cli.status import run_status

    raise SystemExit(run_status(options, stack, scope, form, fail_on, since))


@click.command(epilog=examples("ack 3f9a1c07 --for 4h --note 'Waiting for AWS support'"))
@click.argument("finding", metavar="FINDING")
@common
@stack_option
@format_option("table", "json")
@for_option
@click.option("--note", default="", callback=short_text, help="Shown by `status`, and kept in the history.")
def ack(options: Options, stack: str, finding: str, form: str, seconds: int | None, note: str) -> None:
    """Stop a failure's reminders for a time, or until it gets worse.

    FINDING is the id in a message's `ack` command, or in `status`.
    """
    from hpc_warden_cli.acknowledging import run_ack

    raise SystemExit(run_ack(options, stack, finding, form, note, seconds))


@click.command(epilog=examples("history --cluster research", "history --since 90d --format csv"))
@common
@stack_or_local
@scoped
@format_option("table", "json", "csv")
@since_option
@click.option(
    "--limit",
    type=click.IntRange(0),
    help="How many changes to show; 0 is all. Default: 50, or all with --since or CSV.",
)
def history(options: Options, source: Source, scope: Scope, form: str, since: float | None, limit: int | None) -> None:
    """List changes, pauses, holds and acknowledgements, and who made them, newest first."""
    from hpc_warden_cli.history import run_history

    raise SystemExit(run_history(options, source, scope, form, since, limit))


@click.command(epilog=examples("undo 5b2e8d41c6a7 --reason 'Jobs fail on the new AMI'"))
@click.argument("change", metavar="ID")
@common
@stack_or_local
@format_option("table", "json")
@reason_option
@yes_option
@timeout_option
def undo(options: Options, source: Source, change: str, form: str, reason: str, yes: bool, timeout: float) -> None:
    """Reverse a change from `history`, and hold it.

    It writes with your credentials, and only if the live value is still the one that hpc-warden wrote.
    """
    from hpc_warden_cli.undoing import run_undo

    raise SystemExit(run_undo(options, source, form, change, reason, yes, timeout * 60))


@click.command(epilog=examples("pause --cluster research --for 2d --reason 'Paper deadline'"))
@common
@stack_or_local
@scoped_by_name
@format_option("table", "json")
@click.option("--reason", default="", callback=short_text, help="Shown by `status`, and beside each held change.")
@for_option
def pause(options: Options, source: Source, scope: Scope, form: str, reason: str, seconds: int | None) -> None:
    """Stop changes, everywhere or in some clusters. Findings and messages go on."""
    from hpc_warden_cli.pausing import run_pause

    raise SystemExit(run_pause(options, source, scope, form, reason, seconds))


@click.command(epilog=examples("resume --cluster research", "resume --change 5b2e8d41c6a7"))
@common
@stack_or_local
@scoped_by_name
@format_option("table", "json")
@reason_option
@click.option("--change", metavar="ID", help="Release the hold that undoing this change left, and not the pause.")
def resume(options: Options, source: Source, scope: Scope, form: str, reason: str, change: str | None) -> None:
    """End a pause, or release an undo's hold.

    With no option it ends the estate-wide pause, and leaves those of single clusters.
    """
    from hpc_warden_cli.pausing import run_resume

    raise SystemExit(run_resume(options, source, scope, form, change, reason))


@click.command(epilog=examples("doctor --send-test"))
@common
@stack_option
@format_option("table", "json")
@click.option("--send-test", is_flag=True, help="Also send a test message to both topics, and along each route.")
def doctor(options: Options, stack: str, form: str, send_test: bool) -> None:
    """Look for what would make the deployed stack useless."""
    from hpc_warden_cli.doctor.command import run_doctor

    raise SystemExit(run_doctor(options, stack, form, send_test))


COMMANDS = status, ack, history, undo, pause, resume, doctor
