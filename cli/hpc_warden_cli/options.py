"""The options that every command takes, and the errors that end one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

FINE, FOUND, BAD_USAGE, UNREAD = 0, 1, 2, 3


class Stop(click.ClickException):
    """Ends the command with one line and an exit code."""

    def __init__(self, message: str, exit_code: int = BAD_USAGE) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]


@dataclass(frozen=True)
class Options:
    policy: Path | None
    profile: str | None
    region: str | None
    role: str | None
    rules: Path | None = None
    verbose: bool = False


def common(command: Callable[..., None]) -> Callable[..., None]:
    """Passes the shared options on as one `Options`."""

    @click.option("--policy", type=click.Path(path_type=Path), help="Default: ./policy.yaml, if there is one.")
    @click.option("--profile", help="AWS profile.")
    @click.option("--region", help="Only this region, whatever the policy lists.")
    @click.option("--role", help="Role to assume in other accounts. Default: the spoke's, hpc-warden-read.")
    @wraps(command)
    def run(policy: Path | None, profile: str | None, region: str | None, role: str | None, **rest: Any) -> None:
        of_some_commands = {name: rest.pop(name) for name in ("rules", "verbose") if name in rest}
        command(Options(policy, profile, region, role, **of_some_commands), **rest)

    return run


rules_option = click.option(
    "--rules",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of your own checks, in Python. Never loaded unless named.",
)
verbose_option = click.option("--verbose", "-v", is_flag=True, help="Show everything in full, however long that is.")
journal_option = click.option(
    "--journal",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="HPC_WARDEN_JOURNAL",
    help="The local journal. Default: journal.db in your configuration folder for hpc-warden.",
)
