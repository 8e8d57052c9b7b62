"""The order of an AMI roll across the estate. `rollout` has the order within a cluster. Pure."""

import math
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property

from msgspec import Struct, structs

from hpc_warden.model import Target
from hpc_warden.model.rolls import ClusterImages, GroupImage, Step, Trial
from hpc_warden.policy import Policy
from hpc_warden.rules.coverage import UNREAD
from hpc_warden.rules.images import IMAGE
from hpc_warden.rules.rollout import awaited_proof, is_cleared, stopped_by

# A cluster with no stage goes after all that have one.
_LAST = math.inf


class Estate(Struct, frozen=True, kw_only=True):
    clusters: list[ClusterImages]
    trials: list[Trial] = []
    undone: dict[str, str] = {}
    """By AMI, the undo that holds it, in words."""
    unknown: list[Target] = []
    """Clusters that could not be read, and accounts that could not be listed."""
    awaited: list[Target] = []
    """Those whose first pass is yet to come."""

    def with_fresh(self, fresh: Iterable[ClusterImages]) -> "Estate":
        newer = {cluster.target: cluster for cluster in fresh}
        unread = [target for target, cluster in newer.items() if cluster.unread]
        return structs.replace(
            self,
            clusters=list(({cluster.target: cluster for cluster in self.clusters} | newer).values()),
            unknown=[*(target for target in self.unknown if target not in newer), *unread],
            awaited=[target for target in self.awaited if target not in newer],
        )


class _Member(Struct, frozen=True):
    """A group for which the policy approves an AMI."""

    target: Target
    stage: float
    group: GroupImage
    wanted: str

    @property
    def label(self) -> str:
        return f"{self.target.name}/{self.group.name}"

    @property
    def is_rolled(self) -> bool:
        return self.group.image == self.wanted


def _name(target: Target) -> str:
    return f"account {target.account}" if target.is_account else f"{target.name} ({target.account}, {target.region})"


class Stages:
    def __init__(self, estate: Estate, policy: Policy, now: float) -> None:
        self._estate, self._policy, self._now = estate, policy, now
        self._unknown = set(estate.unknown)
        self._stage_of: dict[Target, float] = {}
        self._members: dict[tuple[Target, str], _Member] = {}
        for cluster in estate.clusters:
            self._add_members(cluster)
        self._trials = {trial.image: trial for trial in estate.trials}
        self._proven = {group.image for cluster in estate.clusters for group in cluster.groups if group.proven}
        self._waits_of_stage: dict[float, str] = {}

    def _add_members(self, cluster: ClusterImages) -> None:
        target, declared = cluster.target, self._policy.declared(cluster.target, cluster.tags)
        for group in cluster.groups:
            self._stage_of[target] = stage = _LAST if declared.stage is None else declared.stage
            wanted = declared.image_for(group.name)
            # A group whose AMI is chosen at launch cannot be rolled.
            if not (wanted and group.image):
                continue
            if not self._policy.exemption(target, cluster.tags, IMAGE.id, group.name, self._now):
                self._members[target, group.name] = _Member(target, stage, group, wanted)

    def is_proven(self, image: str) -> bool:
        return image in self._proven

    def is_stopped(self, target: Target, group: str) -> bool:
        member = self._members.get((target, group))
        return member is not None and member.wanted in self._stopped

    def begin_trial(self, trial: Trial) -> None:
        """For a plan, in which no claim is really made."""
        self._trials[trial.image] = trial

    def wait(self, target: Target, group: str) -> str:
        """Why the rest of the estate keeps this group from its approved AMI, if it does."""
        member = self._members.get((target, group))
        if member and not member.is_rolled and (reason := self._turn(member)):
            return reason
        # Its row is then an old one, which may lack this group or show it as rolled.
        return f"the roll waits until all of {target.name} can be read" if target in self._unknown else ""

    def _turn(self, member: _Member) -> str:
        return self._stopped.get(member.wanted) or self._earlier_stage(member.stage) or self._first_trial(member)

    @cached_property
    def _stopped(self) -> dict[str, str]:
        """By AMI."""
        reasons = {image: f"the roll is stopped, because {undo}" for image, undo in self._estate.undone.items()}
        for cluster in self._estate.clusters:
            groups = {group.name for group in cluster.groups}
            for image, group in cluster.bad.items():
                if not is_cleared(image, group, groups, self._proven):
                    reasons[image] = stopped_by(f"{cluster.target.name}/{group}", image)
        return reasons

    def _earlier_stage(self, stage: float) -> str:
        if stage not in self._waits_of_stage:
            self._waits_of_stage[stage] = self._unfinished(stage) or self._unseen(stage)
        return self._waits_of_stage[stage]

    def _unfinished(self, stage: float) -> str:
        earlier = [member for member in self._in_order if member.stage < stage and member.target not in self._unknown]
        can_prove = {member.target for member in earlier if not member.group.parked}
        for member in earlier:
            start, group = f"the roll waits for stage {member.stage}", member.group
            if stopped := self._stopped.get(member.wanted):
                return f"{start}, where {stopped}"
            if group.parked and member.target in can_prove:
                continue
            if not member.is_rolled:
                why = f": {group.held}" if group.held else ""
                return f"{start}, where {member.label} is not on {member.wanted} yet{why}"
            if not group.proven:
                return f"{start}, {awaited_proof(group, member.label)}"
        return ""

    def _unseen(self, stage: float) -> str:
        for target in self._estate.awaited:
            return f"the roll waits for the first read of {_name(target)}"
        for target in self._estate.unknown:
            if self._may_come_before(target, stage):
                return f"the roll waits for {_name(target)}, which was not read and may hold an earlier stage"
        return ""

    def _may_come_before(self, target: Target, stage: float) -> bool:
        if self._policy.exemption(target, {}, UNREAD.id, target.name, self._now):
            return False
        matches = (entry.match for entry in self._policy.clusters if entry.stage is not None and entry.stage < stage)
        if target.is_account:
            return any(fnmatchcase(target.account, match.account) for match in matches)
        return any(structs.replace(match, tags={}).covers(target, {}) for match in matches)

    def _first_trial(self, member: _Member) -> str:
        """An unproven AMI goes to one group, and to the one that is best placed to prove it."""
        if member.wanted in self._proven:
            return ""
        if self._first_stage < member.stage <= self._first_stage_with_a_cluster:
            return f"stage {self._first_stage} has no cluster to try {member.wanted}; correct its entry, or remove it"
        for holder in self._holders.get(member.wanted, ()):
            if holder.stage <= member.stage and member.group.waits_for(holder.group):
                return f"the roll waits {awaited_proof(holder.group, holder.label)}"
        trial = self._trials.get(member.wanted)
        if trial and trial.target != member.target:
            return tried_first(trial)
        best = self._best_placed.get((member.stage, member.wanted))
        if best and best.target != member.target and best.group.rank < member.group.rank:
            return f"{best.label} tries {member.wanted} first"
        return ""

    @cached_property
    def _first_stage(self) -> float:
        return min((entry.stage for entry in self._policy.clusters if entry.stage is not None), default=_LAST)

    @cached_property
    def _first_stage_with_a_cluster(self) -> float:
        return min(self._stage_of.values(), default=_LAST)

    @cached_property
    def _holders(self) -> dict[str, list[_Member]]:
        """By AMI, the groups that have been rolled to it."""
        holders = defaultdict(list)
        for member in self._in_order:
            if member.is_rolled:
                holders[member.wanted].append(member)
        return holders

    @cached_property
    def _best_placed(self) -> dict[tuple[float, str], _Member]:
        ready = (
            each for each in self._in_order if each.group.ready_for == each.wanted and each.target not in self._unknown
        )
        return {(member.stage, member.wanted): member for member in reversed(list(ready))}

    @cached_property
    def _in_order(self) -> list[_Member]:
        """By stage, then each cluster's groups together, those of the best placed first."""
        best: dict[Target, tuple[bool, ...]] = {}

        def place(member: _Member) -> tuple[bool, ...]:
            return not member.is_rolled, *member.group.rank

        for member in self._members.values():
            best[member.target] = min(place(member), best.get(member.target, place(member)))
        return sorted(
            self._members.values(),
            key=lambda each: (each.stage, best[each.target], each.target.name, each.target.key, place(each)),
        )

    def order(self) -> Iterable[tuple[Target, str]]:
        return [(member.target, member.group.name) for member in self._in_order]

    def steps(self) -> list[Step]:
        """Empty once no group is left to roll."""
        if all(member.is_rolled for member in self._in_order):
            return []
        return [self._step(member) for member in self._in_order]

    def _step(self, member: _Member) -> Step:
        target, group = member.target, member.group
        step = Step(
            stage=None if member.stage == _LAST else int(member.stage),
            account=target.account,
            region=target.region,
            cluster=target.name,
            group=group.name,
            image=member.wanted,
            state="proven",
        )
        if not member.is_rolled:
            reason = self.wait(target, group.name) or group.held
            return structs.replace(step, state="waiting" if reason else "next", reason=reason)
        reason = self._stopped.get(member.wanted) or f"on trial {awaited_proof(group, group.name)}"
        return step if group.proven else structs.replace(step, state="trying", reason=reason)


def tried_first(trial: Trial) -> str:
    return f"{trial.target.name}/{trial.group} tries {trial.image} first"
