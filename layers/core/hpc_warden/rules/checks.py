"""What a check is, what it is given and what it may say."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from msgspec import Struct

from hpc_warden.actions.base import Action
from hpc_warden.model.changes import Change
from hpc_warden.model.facts import CLUSTER, GROUPS, QUEUES
from hpc_warden.model.findings import Finding, Rule
from hpc_warden.model.resources import Resource
from hpc_warden.model.rolls import Trial
from hpc_warden.model.snapshot import Fact
from hpc_warden.model.verdicts import Census, Checked, Existing, Gone, Healthy, Quiet, Superseded
from hpc_warden.rules.profile import Profile
from hpc_warden.rules.situation import Evidence, Situation

T = TypeVar("T")


class Proposal(Struct):
    """An action that a check calls for, and the change that it is shown and stored as."""

    action: Action
    change: Change
    fixes: tuple[str, ...] = ()
    """The ids of the findings that it would end."""
    why: str = ""
    """For its announcement, where no such finding says it."""
    notice: str = ""
    """The id of a finding that its owner must have heard of a day before."""
    staged: bool = False
    """It is held by the rest of the estate, and by nothing in its own cluster."""
    trial: Trial | None = None
    """The claim that it must make first, since no group has proved its AMI."""


Verdict = Finding | Proposal | Healthy | Superseded | Gone | Existing | Checked | Census | Quiet
Verdicts = Iterable[Verdict]


class Context(Situation):
    def __init__(self, evidence: Evidence, profile: Profile) -> None:
        super().__init__(evidence)
        self.words, self.abilities = profile.words, profile.abilities
        self.limits, self.advice = profile.limits, profile.advice

    def entries(self, fact: Fact[dict[str, T]]) -> Mapping[str, T]:
        """For a fact that is read resource by resource, so that each entry is complete even if the fact is not.

        Verdicts on those count, whatever else was not read. The check must draw nothing from an entry's absence.
        """
        return self.peek(fact)

    def resources(self) -> list[Resource]:
        """The cluster with its queues and groups, as far as they were read."""
        cluster = self.use(CLUSTER)
        return [*([cluster] if cluster else []), *self.use(QUEUES), *self.use(GROUPS)]

    def group_labels(self) -> dict[str, str]:
        """By id. Nodes outside any group, whose id is empty, are reported under the cluster."""
        return {"": self.target.name} | {group.id: group.label for group in self.need(GROUPS)}

    def propose(
        self, action: Action, rules: Iterable[Rule], resource: str, *, held: str = "", fixes: Iterable[str] = ()
    ) -> Proposal:
        """An exemption from any of the `rules` holds it. `held` is the check's own reason not to make it now."""
        change = action.change(self.target, resource, (rule.id for rule in rules), held)
        return Proposal(action, change, tuple(fixes))


class Check(Struct, frozen=True):
    id: str
    """Stored with its findings, which only it can close, so it never changes."""
    run: Callable[[Context], Verdicts]
    rules: tuple[Rule, ...]


def check(id_: str, *rules: Rule) -> Callable[[Callable[[Context], Verdicts]], Check]:
    """Declares a check, with the rules that it may raise.

    If a fact that it asks for was not read in full, its findings stand, but it closes none and proposes nothing.
    """
    return lambda run: Check(id_, run, rules)
