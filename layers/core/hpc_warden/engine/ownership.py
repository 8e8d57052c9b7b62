"""Which CloudFormation stack owns a resource that a change is proposed for."""

from contextlib import suppress

from hpc_warden.actions.base import Guard
from hpc_warden.aws import stacks
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import AWS_ERRORS, explain
from hpc_warden.aws.shared_replies import SharedReplies
from hpc_warden.engine.plan import Plan
from hpc_warden.engine.warden import Warden
from hpc_warden.model.facts import ASSETS, TAGGABLES
from hpc_warden.model.memory import Memory
from hpc_warden.model.snapshot import FactState
from hpc_warden.rules.checks import Proposal
from hpc_warden.text import digest

_SECTION = "stacks"
_ADVICE_SECONDS = 6 * 3600
_FEW_QUESTIONS = 10


class Ownership:
    def __init__(self, warden: Warden, plan: Plan, earlier: Memory) -> None:
        self._warden, self._snapshot, self._now = warden, plan.snapshot, plan.evidence.now
        self._overridden = plan.situation.declared.override_stacks
        self._earlier, self._remembered = earlier.stacks, plan.evidence.memory.stacks
        self._tags = {resource.id: resource.tags for resource in plan.snapshot.value(TAGGABLES)}
        self._assets = {asset.arn: asset for asset in plan.snapshot.value(ASSETS)}

    def stack_of(self, proposal: Proposal, *, about_to_write: bool) -> str | None:
        """Empty if none would mind the change, and None if that could not be read.

        Before a write the answer is fresh. For advice alone, one from the last hours does.
        """
        if Guard.STACK not in proposal.action.guards or self._overridden:
            return ""
        arn = proposal.change.ids[0]
        if asset := self._assets.get(arn):
            if asset.made_by_stack:
                return ""
            # CloudFormation knows it by its id. Its tags prove nothing, since they outlive a stack that retained it.
            arn = asset.id
        if stack := self._tags.get(arn, {}).get(stacks.STACK_NAME_TAG):
            return stack
        stack, read_at = self._earlier.get(digest(arn), ("", 0.0))
        if about_to_write or self._now - read_at > _ADVICE_SECONDS:
            try:
                found = self._read(arn)
            except AWS_ERRORS as error:
                if about_to_write:
                    self._snapshot.unread.setdefault(_SECTION, explain(error))
                return None
            # An unchanged answer keeps its time, so that the memory is not written again on every pass.
            if found != stack or self._now - read_at > _ADVICE_SECONDS:
                stack, read_at = found, self._now
        # By digest, since a thousand ARNs would fill the row.
        self._remembered[digest(arn)] = stack, read_at
        return stack

    def _read(self, arn: str) -> str:
        target = self._snapshot.target
        aws, shared_replies = self._warden.reader(target), self._warden.depth.shared_replies
        stack = _owner_among_many(shared_replies, aws, arn) if shared_replies else stacks.owner(aws, arn)
        self._snapshot.sections[_SECTION] = FactState.READ
        return stack


def _owner_among_many(shared_replies: SharedReplies, aws: Aws, arn: str) -> str:
    """Once there have been more questions than there are stacks, it is cheaper to list what each stack holds."""
    asked, shared = shared_replies.count(aws, _SECTION), shared_replies.view(aws)
    # If that fails, asking about the one resource may still work.
    with suppress(*AWS_ERRORS):
        if asked > _FEW_QUESTIONS and asked > len(every := list(stacks.every(shared))):
            return shared.once(_SECTION, lambda: stacks.owners(aws, every)).get(arn, "")
    return stacks.owner(aws, arn)
