"""Two platforms can each have a cluster of one name. Storage that the policy lists for that name is neither's alone."""

from hpc_warden.aws.errors import READ_ERRORS, explain
from hpc_warden.engine.plan import Plan
from hpc_warden.engine.warden import Warden
from hpc_warden.model.facts import ASSETS, TAGS
from hpc_warden.platforms.registry import platforms
from hpc_warden.rules.checks import Proposal


class Namesakes:
    def __init__(self, warden: Warden, plan: Plan) -> None:
        self._warden, self._snapshot = warden, plan.snapshot
        self._listed = {each.arn for each in plan.snapshot.value(ASSETS) if each.is_own and not each.made_by_stack}
        self._doubt: str | None = None

    def doubt_about(self, proposal: Proposal) -> str:
        """Why the resource may be another cluster's too. It lists clusters, so is only asked before a write."""
        if proposal.change.ids[0] not in self._listed:
            return ""
        if self._doubt is None:
            self._doubt = self._look()
        return self._doubt

    def _look(self) -> str:
        target = self._snapshot.target
        entry = self._warden.policy.entry_giving("storage", target, self._snapshot.value(TAGS))
        if entry is None or entry.match.platform:
            return ""
        way_out = "give the entry that lists it a `platform`"
        try:
            aws = self._warden.reader(target)
            for each in platforms().values():
                may_have_one = each.profile.limits.only_cluster in (None, target.name)
                others = each.discover(aws) if may_have_one else ()
                if any(other.name == target.name and other != target for other in others):
                    return f"{each.profile.words.title} has a cluster named {target.name} too; {way_out}"
        except READ_ERRORS as error:
            return f"whether another cluster has this one's name could not be read ({explain(error)}); {way_out}"
        return ""
