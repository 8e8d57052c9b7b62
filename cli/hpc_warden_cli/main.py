"""The command line."""

import click

from hpc_warden_cli.commands import estate, files, records
from hpc_warden_cli.commands.parameters import examples
from hpc_warden_cli.ending import Commands


@click.group(
    cls=Commands,
    commands=[*estate.COMMANDS, *files.COMMANDS, *records.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog=examples("init", "scan", "bundle build"),
)
@click.version_option(package_name="hpc-warden")
def main() -> None:
    """Keeps HPC clusters on AWS tagged, wired as declared and on approved versions, and reports failures.

    Exit codes: 0 fine; 1 findings, or a change failed; 2 bad usage or policy; 3 something could not be read.
    """
