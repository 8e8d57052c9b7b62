"""The version, policy and rules that a stack runs, beside those at hand."""

from typing import Any

from msgspec import Struct
from rich.console import Console

from hpc_warden import VERSION, policy_file
from hpc_warden.model.setup import Setup
from hpc_warden.policy.fingerprint import fingerprint
from hpc_warden.site import folder
from hpc_warden.store import outline
from hpc_warden.text import listed
from hpc_warden_cli import tables
from hpc_warden_cli.deployment import Deployment
from hpc_warden_cli.local_setup import has_policy, policy_path
from hpc_warden_cli.options import Options, Stop


class Comparison(Struct, frozen=True):
    deployed: Setup
    """Empty if the stack has not said."""
    local: Setup
    """A digest is empty where there was nothing to compare."""
    differences: dict[str, str]
    """In words, by the JSON's name for what differs."""

    def public(self) -> dict[str, Any]:
        return {"local": self.local.public(), "differs": list(self.differences) if self.deployed.version else None}

    def show(self, console: Console) -> None:
        deployed = self.deployed
        if not deployed.version:
            tables.row(console, "runs", "an unknown version and policy: it is 0.1.0, or has not run since its update")
            return
        names = f" ({listed(deployed.rule_ids)})" if deployed.rules else ""
        compared = [name for name, value in self.local.public().items() if value]
        same = "" if self.differences else f"The same {listed(compared).replace('_', ' ')} as here."
        if deployed.rules and not self.local.rules:
            same = f"{same} Pass --rules to compare the rules.".strip()
        tables.row(console, "runs", deployed.description + names, aside=same)
        for words in self.differences.values():
            tables.row(console, "differs", words)


def compare(deployment: Deployment, options: Options) -> Comparison:
    stored = outline.read(deployment.store)
    deployed = stored.setup if stored and stored.setup else Setup(version="")
    (policy, fault), rules = _policy_digest(options), _rules_digest(options)
    differences = {}
    if deployed.version != VERSION:
        differences["version"] = f"this command is version {VERSION}"
    if fault:
        differences["policy"] = f"the policy here is not valid, so cannot be the deployed one: {fault}"
    elif policy and policy != deployed.policy:
        differences["policy"] = f"{policy_path(options)} ({policy}) is not the deployed policy"
    if rules and rules != deployed.rules:
        differences["site_rules"] = f"the rules in {options.rules} ({rules}) are not deployed"
    return Comparison(deployed, Setup(policy=policy, rules=rules), differences)


def _policy_digest(options: Options) -> tuple[str, str]:
    """Or why there is none. A half-made edit must not keep anyone from seeing what has failed."""
    if not has_policy(options):
        return "", ""
    try:
        return fingerprint(policy_file.load(policy_path(options))), ""
    except policy_file.PolicyError as error:
        return "", str(error)


def _rules_digest(options: Options) -> str:
    try:
        return folder.digest_of(folder.contents(options.rules)) if options.rules else ""
    except folder.RulesError as error:
        raise Stop(str(error)) from None
