"""What each cluster tells the others of its AMIs. It is stored, so fields are only ever added."""

from typing import Literal

from msgspec import Struct

from hpc_warden.model.tags import Tags
from hpc_warden.model.targets import Target


def rank(prepaid: bool, parked: bool, idle: bool) -> tuple[bool, bool, bool]:
    """Lower goes first: a group that soon shows whether an AMI boots, and loses least if it does not."""
    return prepaid, parked, idle


class GroupImage(Struct, frozen=True, kw_only=True):
    """A group that a queue uses."""

    name: str
    image: str
    """The AMI that it has, or is being given."""
    proven: bool = False
    failing: bool = False
    """Its own nodes failed to boot on that AMI."""
    idle: bool = False
    parked: bool = False
    prepaid: bool = False
    queue: str = ""
    status: str = ""
    """The service's status, or empty if the group is ready."""
    ready_for: str = ""
    """The approved AMI, if only other clusters can still keep the group from taking it."""
    held: str = ""
    """Why its own cluster keeps it from taking the approved AMI."""

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        return rank(self.prepaid, self.parked, self.idle)

    def waits_for(self, holder: "GroupImage") -> bool:
        """Whether it waits for another group, which has its next AMI already, to prove that."""
        if holder.proven or (holder.parked and not self.parked):
            return False
        # A group that cannot boot has nothing to lose, and an idle one may take weeks.
        return not (self.failing and holder.idle)


class ClusterImages(Struct, frozen=True, kw_only=True):
    """Facts, and no conclusions from the policy, so that a row written under an earlier policy cannot mislead."""

    target: Target
    tags: Tags = {}
    groups: tuple[GroupImage, ...] = ()
    bad: dict[str, str] = {}
    """By AMI, a group whose nodes failed to boot on it."""
    unread: bool = False
    """Its last pass could not read it, so the rest is as an earlier one found it."""

    def once_gone(self) -> "ClusterImages":
        """Deleting the cluster in which an AMI failed does not make it a good one."""
        return ClusterImages(target=self.target, bad=self.bad)


class Trial(Struct, frozen=True):
    """A group's claim to be the first on an AMI. It stands until its cluster's own row shows what came of it."""

    image: str
    target: Target
    group: str
    at: float
    """When the pass that made it began."""
    withdrawn: bool = False
    """The write was not made."""


class Step(Struct, frozen=True, kw_only=True):
    """One group's place in the roll, as `plan` shows it."""

    stage: int | None
    account: str
    region: str
    cluster: str
    group: str
    image: str
    """The approved one."""
    state: Literal["proven", "trying", "next", "waiting"]
    reason: str = ""
