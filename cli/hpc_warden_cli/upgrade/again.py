"""A command that is printed must read the same policy, with the same credentials, as this run."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from hpc_warden.model import Target
from hpc_warden.model.findings import Finding
from hpc_warden.report import Report
from hpc_warden.rules.commands import command
from hpc_warden_cli.options import Options
from hpc_warden_cli.scope import Scope

_APPLY = re.compile(r"`hpc-warden apply --only [a-z]+(?=[ `])")


def flags(options: Options) -> str:
    """Each has a space before it. The region is left out, since a command for one cluster names its own."""
    given = {"policy": options.policy, "profile": options.profile, "role": options.role}
    return "".join(f" --{name} {shlex.quote(str(value))}" for name, value in given.items() if value)


def for_the_estate(options: Options) -> str:
    return flags(options) + (f" --region {shlex.quote(options.region)}" if options.region else "")


def with_rules(options: Options) -> str:
    """For the commands that take --rules, which `upgrade` does not."""
    return for_the_estate(options) + (f" --rules {shlex.quote(str(options.rules))}" if options.rules else "")


def from_any_folder(options: Options) -> Options:
    """A runbook is followed in its own folder, which has no policy.yaml."""
    policy = options.policy or Path("policy.yaml")
    return replace(options, policy=policy.absolute() if policy.exists() else None)


def with_flags(text: str, target: Target, options: Options) -> str:
    """Adds them to each `upgrade_command` in the text. The rules, which write those, know of no command line."""
    ending = command(target, "", platform=target.platform, account=target.account).strip("`")
    return text.replace(ending, ending + flags(options))


def in_remedies(report: Report, options: Options, stack: str = "") -> Report:
    """`stack` is the option that names one."""
    for_apply = stack + for_the_estate(options)

    def with_them(finding: Finding) -> str:
        remedy = _with_apply_options(finding.remedy, for_apply)
        if "`hpc-warden upgrade " not in remedy:
            return remedy
        place = Target(finding.account, finding.region, finding.platform, finding.cluster, "")
        return with_flags(remedy, place, options)

    return _reworded(report, with_them)


def within(report: Report, scope: Scope) -> Report:
    """For the terminal, from which `apply` is pasted. In a file, a finding is the same whatever the scope."""
    return _reworded(report, lambda finding: _with_apply_options(finding.remedy, f" {scope}")) if scope else report


def _with_apply_options(remedy: str, options: str) -> str:
    return _APPLY.sub(lambda found: found[0] + options, remedy)


def _reworded(report: Report, remedy_of: Callable[[Finding], str]) -> Report:
    def reworded(findings: list[Finding]) -> list[Finding]:
        return [structs.replace(finding, remedy=remedy_of(finding)) for finding in findings]

    return structs.replace(report, findings=reworded(report.findings), exempt=reworded(report.exempt))
