"""Findings about our own changes: those that fail, and those that someone keeps reverting."""

import glob
import json

from msgspec import structs

from hpc_warden.model.changes import Change
from hpc_warden.model.findings import Finding, Rule
from hpc_warden.rules.checks import Proposal
from hpc_warden.rules.commands import sentence
from hpc_warden.rules.situation import Situation
from hpc_warden.text import generalised

# Stored with these findings.
CHECK = "setbacks"

FIGHT = Rule(
    "guard.fight",
    "warning",
    "hpc-warden made the same change three times in a day, or four times in a week, and something else reverted it "
    "each time. It stops making that change for now.",
    "Two tools that disagree would rewrite the resource for ever.",
    urgent=True,
)
CHANGE_FAILED = Rule(
    "guard.change-failed",
    "warning",
    "A change that hpc-warden should make keeps failing.",
    "The resource stays out of policy although the duty is enforced.",
    urgent=True,
)

# One failure is usually a race with a node's end or another caller, and the next pass gets through.
_ANNOUNCE_AFTER = 10 * 60


def fight(situation: Situation, proposal: Proposal, reverts: str) -> Finding:
    """`reverts` says how often, as in "reverted 3 times in a day"."""
    action, resource = proposal.action, proposal.change.resource
    summary = f"{sentence(_what(proposal))} was {reverts}; hpc-warden has stopped making it for now."
    advice = "Find the other writer in CloudTrail, and make it and the policy agree."
    giving_in = f"To let it have its way, add this under `exemptions`: {_exemption(proposal.change)}"
    remedy = " ".join(filter(None, (advice, action.way_out_of_a_fight, giving_in)))
    headline = f"something keeps reverting the {action.aspect} of {resource}"
    finding = situation.finding(FIGHT, resource, summary, remedy, headline=headline, key=action.subject, nature="event")
    return _for_its_owner(situation, finding, proposal.change)


def _for_its_owner(situation: Situation, finding: Finding, change: Change) -> Finding:
    return structs.replace(finding, owner=situation.owners.of_id(change.ids[0], change.resource))


def _exemption(change: Change) -> str:
    """As JSON, which is YAML that no name can break out of."""
    match = {"name": glob.escape(change.cluster), "account": change.account, "region": change.region}
    entry = {"match": match, "rules": change.rules, "resources": [glob.escape(change.resource)]}
    return f"`- {json.dumps(entry | {'reason': 'Another tool manages it'})}`"


def failure(situation: Situation, proposal: Proposal) -> Finding:
    change = proposal.change
    finding = situation.finding(
        CHANGE_FAILED,
        change.resource,
        f"hpc-warden could not make {_what(proposal)}: {change.reason}.",
        "Correct the cause. The change is tried again on later passes; `hpc-warden history` has the attempts.",
        headline=f"hpc-warden cannot change the {proposal.action.aspect} of {change.resource}",
        cause=generalised(change.reason),
        key=change.duty,
        nature="series",
        announce_after=_ANNOUNCE_AFTER,
    )
    return _for_its_owner(situation, finding, change)


def _what(proposal: Proposal) -> str:
    return f"the change to the {proposal.action.aspect} of {proposal.change.resource}"
