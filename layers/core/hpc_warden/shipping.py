"""Puts a policy and a site's rules where the functions find them.

The layer's build runs `python -m hpc_warden.shipping DESTINATION POLICY [RULES]`.
"""

import shutil
import sys
from pathlib import Path

import msgspec

from hpc_warden import policy_file
from hpc_warden.model.setup import Setup
from hpc_warden.policy import Policy
from hpc_warden.site import folder
from hpc_warden.site.folder import RulesError
from hpc_warden.site.runner import SiteRules
from hpc_warden.text import quoted


def describe(rules: SiteRules | None, *, strict: bool) -> Setup:
    """Without the policy, whose check needs the rules' ids. If `strict`, every file must load."""
    if rules is None:
        return Setup()
    digest, catalogue = folder.digest_of(folder.contents(rules.folder)), rules.catalogue()
    if catalogue.broken and strict:
        file, reason = next(iter(catalogue.broken.items()))
        raise RulesError(f"cannot load {rules.folder / file}: {quoted(reason)}")
    if not (catalogue.rules or catalogue.broken):
        raise RulesError(f"{rules.folder} has no rule: no .py file directly in it has a function under @rule")
    return Setup(rules=digest, rule_ids=tuple(rule.id for rule in catalogue.rules))


def ship(destination: Path, policy: Policy, rules: SiteRules | None, setup: Setup) -> None:
    (destination / "policy.json").write_bytes(msgspec.json.encode(policy))
    # The dot keeps it from being taken for one of our packages.
    shutil.rmtree(shipped := destination / "site.rules", ignore_errors=True)
    if rules is None:
        return
    (destination / "site.json").write_bytes(msgspec.json.encode(setup))
    for name, data in folder.contents(rules.folder).items():
        (shipped / name).parent.mkdir(parents=True, exist_ok=True)
        (shipped / name).write_bytes(data)


def main(destination: Path, policy: Path, rules: Path | None = None) -> None:
    site_rules = SiteRules(rules) if rules else None
    try:
        setup = describe(site_rules, strict=True)
        ship(destination, policy_file.load(policy, setup.rule_ids), site_rules, setup)
    except (policy_file.PolicyError, RulesError) as problem:
        print(problem, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
