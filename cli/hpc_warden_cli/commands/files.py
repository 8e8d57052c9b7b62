"""The commands that need no credentials."""

from pathlib import Path
from typing import Any

import click

from hpc_warden_cli.commands.parameters import (
    examples,
    fail_on_option,
    format_option,
    like,
    output_option,
    pairs,
)
from hpc_warden_cli.options import Options, common, rules_option, verbose_option


@click.command(
    epilog=examples(
        "check cluster.yaml --pcluster-version 3.16.1",
        "check plan.json --format sarif --output findings.sarif",
    )
)
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@common
@rules_option
@verbose_option
@click.option("--cluster", metavar="NAME", callback=like(r"\S+", "a name"), help="For a file that does not say.")
@click.option("--account", metavar="ID", callback=like("[0-9]{12}", "an account id"), help="Where it will be deployed.")
@click.option(
    "--pcluster-version",
    metavar="VERSION",
    callback=like(r"[0-9]+\.[0-9]+\.[0-9]+\w*", "a version, like 3.16.1"),
    help="The ParallelCluster that will deploy it, for a file that does not say.",
)
@click.option("--parameter", metavar="KEY=VALUE", multiple=True, callback=pairs, help="A template's. Repeatable.")
@click.option(
    "--stack-tags", metavar="KEY=VALUE", multiple=True, callback=pairs, help="Repeatable; '' says that there are none."
)
@format_option("table", "json", "sarif", "github")
@output_option
@fail_on_option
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


@click.command(epilog=examples("validate --policy policy.yaml --rules rules"))
@common
@rules_option
@format_option("table", "json")
def validate(options: Options, form: str) -> None:
    """Check the policy. Needs no credentials."""
    from hpc_warden_cli.validate import run_validate

    run_validate(options, form)


@click.command(epilog=examples("schema --output policy.schema.json"))
@common
@output_option
def schema(_options: Options, output: Path | None) -> None:
    """Print the policy's JSON Schema, for editors."""
    from hpc_warden_cli.output import write
    from hpc_warden_cli.schema import render

    write(render(), output)


@click.command(epilog=examples("demo --output demo.html"))
@common
@format_option("table", "json")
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


@click.command(epilog=examples("bundle build --rules rules"))
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@common
@rules_option
def bundle(options: Options, folder: Path) -> None:
    """Write a SAM project with your policy and rules. Needs no credentials.

    In DIR, `sam build && sam deploy` then ships it. Run this again after each change to the policy or the rules.
    """
    from hpc_warden_cli.bundle import run_bundle

    run_bundle(options, folder)


COMMANDS = bundle, check, validate, schema, demo
