"""The policy and the site's rules that a command was pointed to."""

from pathlib import Path

from msgspec import Struct, structs

from hpc_warden import policy_file, shipping
from hpc_warden.model.setup import Setup
from hpc_warden.policy import Policy
from hpc_warden.policy.fingerprint import fingerprint
from hpc_warden.site.folder import RulesError
from hpc_warden.site.runner import SiteRules
from hpc_warden.text import printable, quoted
from hpc_warden_cli.options import Options, Stop
from hpc_warden_cli.terminal import say

_DEFAULT = Path("policy.yaml")


class Local(Struct, frozen=True):
    policy: Policy
    rules: SiteRules | None
    setup: Setup


def policy_path(options: Options) -> Path:
    return options.policy or _DEFAULT


def has_policy(options: Options) -> bool:
    return options.policy is not None or _DEFAULT.exists()


def load(options: Options, *, strict: bool = False) -> Local:
    """Unless `strict`, it does without a policy, and a file of rules that does not load becomes a finding."""
    rules = SiteRules(options.rules) if options.rules else None
    try:
        setup = shipping.describe(rules, strict=strict)
        broken = rules.catalogue().broken if rules else {}
        if strict or has_policy(options):
            policy = policy_file.load(policy_path(options), setup.rule_ids if rules and not broken else None)
        else:
            also = ", and your own rules" if rules else " only"
            say(f"No policy.yaml here: checking health and versions{also}.", errors=True)
            policy = Policy()
    except (policy_file.PolicyError, RulesError) as error:
        raise Stop(printable(str(error))) from None
    for file, reason in broken.items():
        say(f"The rules in {file} could not be loaded: {quoted(reason)}.", errors=True)
    return Local(policy, rules, structs.replace(setup, policy=fingerprint(policy)))
