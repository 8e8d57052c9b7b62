"""Finds a deployed stack, and opens its table."""

import json
import shlex
from typing import Any

import click
from msgspec import Struct

from hpc_warden.aws import stacks
from hpc_warden.aws.operations import seconds
from hpc_warden.engine.warden import stack_option
from hpc_warden.model.changes import DUTIES, Duty
from hpc_warden.rules.way_back import suggested
from hpc_warden.store import Store
from hpc_warden.store.rows import FORMAT, Table
from hpc_warden.text import printable
from hpc_warden_cli.connection import SignedIn, connect
from hpc_warden_cli.options import Options, Stop
from hpc_warden_cli.source import region_in


class Deployment(Struct, frozen=True):
    name: str
    status: str
    access: SignedIn
    """In the stack's own region."""
    outputs: dict[str, str]
    parameters: dict[str, str]
    updated_at: float
    """When its last update began, or 0."""

    @property
    def table(self) -> Table:
        return Table(self.access.own, self.outputs["Table"])

    @property
    def store(self) -> Store:
        return Store(self.table)

    def store_for_changes(self) -> Store:
        """The first release's notifier would take a change in its lane for a finding, and crash."""
        is_current = self.store.format_of("swept") == FORMAT
        return Store(Table(self.access.own, self.outputs["Table"], lanes_apart=not is_current))

    @property
    def duties(self) -> list[Duty]:
        return [duty for duty in DUTIES if self.parameters.get(f"Enforce{duty.title()}") == "true"]

    @property
    def title(self) -> str:
        return f"Stack {self.name} ({self.access.account}, {self.access.region})"

    @property
    def options(self) -> str:
        """What points a command at it."""
        access = self.access
        region = "" if access.region == access.usual_region else f" --region {access.region}"
        profile = f" --profile {shlex.quote(access.profile)}" if access.profile else ""
        return stack_option(self.name) + region + profile

    def command(self, words: str) -> str:
        return suggested(words, self.options)


def _look_up(access: SignedIn, name: str) -> Deployment | None:
    access = access.in_region(region_in(name) or access.region)
    if (stack := stacks.describe(access.own, name)) is None:
        return None
    outputs, parameters, updated_at = stack.output_values, stack.parameter_values, seconds(stack.last_updated_time)
    return Deployment(stack.stack_name, stack.stack_status, access, outputs, parameters, updated_at or 0)


def deployment_at(access: SignedIn, name: str) -> Deployment | None:
    found = _look_up(access, name)
    return found if found and "Table" in found.outputs else None


def require_stack(access: SignedIn, name: str) -> Deployment:
    """By name in the caller's region, or by ARN in any."""
    where = printable(f"{name!r} in account {access.account}, {region_in(name) or access.region}")
    if (found := _look_up(access, name)) is None:
        raise Stop(f"there is no stack {where}; check --stack, --region and --profile")
    if "Table" not in found.outputs:
        raise Stop(f"stack {where} ({found.status}) has no Table output: it is unfinished, or not hpc-warden")
    return found


def find_stack(options: Options, name: str) -> Deployment:
    return require_stack(connect(options, region_in(name)), name)


def echo_json(**fields: Any) -> None:
    click.echo(json.dumps({"schema": 1} | fields, indent=2))
