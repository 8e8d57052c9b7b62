"""A command that is printed must read the same policy, with the same credentials, as this run."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from hpc_warden.model import Target
from hpc_warden.model.findings import Finding
from hpc_warden.report import Report
from hpc_warden.rules.commands import command
from hpc_warden_cli.options import Options

_APPLY = re.compile(r"`hpc-warden apply --only [a-z]+(?=`)")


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


def in_remedies(report: Report, options: Options, for_apply: str) -> Report:
    """`for_apply` are the options with which `apply` would reach what this run did, and no more."""

    def with_them(finding: Finding) -> Finding:
        if "`hpc-warden " not in finding.remedy:
            return finding
        remedy = _APPLY.sub(lambda found: found[0] + for_apply, finding.remedy)
        if "`hpc-warden upgrade " in remedy:
            place = Target(finding.account, finding.region, finding.platform, finding.cluster, "")
            remedy = with_flags(remedy, place, options)
        return structs.replace(finding, remedy=remedy)

    findings, exempt = (list(map(with_them, each)) for each in (report.findings, report.exempt))
    return structs.replace(report, findings=findings, exempt=exempt)
