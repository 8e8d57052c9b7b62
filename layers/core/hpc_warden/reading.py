"""One read of a target, fact by fact, so that a fact that fails leaves the others standing."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar, TypeVarTuple

from msgspec import Struct

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import READ_ERRORS, explain
from hpc_warden.model import Target
from hpc_warden.model.facts import TAGS
from hpc_warden.model.snapshot import Fact, FactState, Inquiry, Missing, Snapshot
from hpc_warden.policy import ClusterPolicy, Policy

if TYPE_CHECKING:
    from hpc_warden.aws.shared_replies import SharedReplies

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# Half the reconciler's timeout, so that a slow read leaves gaps and still stores the rest.
READ_SECONDS = 150


class Depth(Struct, frozen=True, kw_only=True):
    """How much a read takes on."""

    timed: bool = False
    """It must end within a function's timeout."""
    brief: bool = False
    """Bulky facts are left out."""
    owners: bool = False
    """The tags of queues and groups are read for their owners, even where no tag policy calls for them."""
    until: Callable[[Snapshot], bool] | None = None
    """Once this holds, the remaining facts are left out."""
    billing: bool = False
    """Cost Explorer is asked, which charges for requests."""
    probes_of: str = ""
    """The deployed stack, whose Slurm probes are asked."""
    ask_slurm: bool = False
    """slurmrestd is asked from here."""
    waste: Callable[[str, str], bool] | None = None
    """Given a platform and a cluster, whether to look for its waste. Both are empty for waste outside any cluster."""
    on_members: Callable[[Sequence[Target]], None] | None = None
    """Is told of an account's clusters as soon as they are listed, before its waste is read."""
    shared_replies: "SharedReplies | None" = None
    """Lets clusters reuse one another's replies. Only for a command that writes nothing."""
    deadline: float = math.inf
    """The deadline of the enclosing read, if there is one, by `time.monotonic`."""


class Reading(Inquiry):
    """What a platform is given to fill a snapshot. One fact may `need` or `use` those that were read before it."""

    def __init__(self, aws: Aws, snapshot: Snapshot, policy: Policy, now: float, depth: Depth) -> None:
        super().__init__(snapshot)
        self.aws, self.policy, self.now, self.depth = aws, policy, now, depth
        self.cursors, self.bookmarks = snapshot.cursors, snapshot.bookmarks
        self.deadline = min(depth.deadline, time.monotonic() + (READ_SECONDS if depth.timed else math.inf))
        self._section = ""

    @property
    def declared(self) -> ClusterPolicy:
        tags = self.use(TAGS) if self.policy.matches_on_tags else {}
        return self.policy.declared(self.target, tags)

    def mark_gone(self) -> None:
        self._snapshot.gone = True

    def set(self, fact: Fact[T], value: T) -> None:
        """For a fact that is already in hand."""
        self._snapshot.set(fact, value)

    def read(self, fact: Fact[T], read: Callable[["Reading"], T], section: str = "") -> None:
        """`read` must not return a generator: one failed page must fail the fact."""
        self._section, self.complete = section or fact.section, True
        # The target itself is read whatever the time. Its facts are not.
        self.aws = self.aws.until(self.deadline)
        try:
            has_enough = self.depth.until is not None and self.depth.until(self._snapshot)
            if has_enough or (fact.bulky and self.depth.brief):
                raise Missing(FactState.NOT_DUE)
            value = read(self)
            state = FactState.READ if self.complete else FactState.PARTLY_READ
        except Missing as missing:
            value, state = fact.empty, missing.state
            if state is FactState.PARTLY_READ or (state is FactState.NOT_APPLICABLE and not self.complete):
                state = FactState.UNREAD
        except READ_ERRORS as error:
            value, state = fact.empty, FactState.UNREAD
            self.note_gap(explain(error))
        self._snapshot.set(fact, value, state)
        if self._snapshot.sections.get(self._section) in (None, FactState.READ, FactState.NOT_APPLICABLE):
            self._snapshot.sections[self._section] = state

    def attempt(self, read: Callable[[*Ts], T], *arguments: *Ts) -> T | None:
        """For one piece of the fact at hand. None if it fails, which leaves the fact partly read."""
        try:
            return read(*arguments)
        except READ_ERRORS as error:
            self.note_gap(explain(error))
            return None

    def note_gap(self, reason: str) -> None:
        """The fact at hand is only partly read."""
        self.complete = False
        self._snapshot.unread.setdefault(self._section, reason)

    @contextmanager
    def sharing_time(self, share: float) -> Iterator[None]:
        """What is read inside may use only this share of the time left, so that it cannot starve what follows."""
        whole, now = self.deadline, time.monotonic()
        self.deadline = min(whole, now + (whole - now) * share)
        self.aws = self.aws.until(self.deadline)
        try:
            yield
        finally:
            self.deadline, self.aws = whole, self.aws.until(whole)

    def recall(
        self,
        key: str,
        kind: type[T],
        read: Callable[[], T],
        stamp: str = "",
        is_lasting: Callable[[T], bool] = lambda _: True,
    ) -> T:
        """In a quiet pass, what `read` gave within the hour, unless the stamp has changed. It is stored, as JSON.

        Never for what shows a failure, or may hold a secret. `read` raises unless it has the whole value.
        """
        recall = self._snapshot.recall
        return recall.value(key, kind, read, stamp, is_lasting) if recall else read()

    @property
    def sharing(self) -> Aws:
        """For a request that other clusters of this account and region are likely to make too."""
        return self.depth.shared_replies.view(self.aws) if self.depth.shared_replies else self.aws

    def bookmark(self, name: str) -> str:
        """The key of one of the bookmarks of the fact at hand."""
        return f"{self._section} {name}"

    def wait_until_due(self, scope: str = "") -> None:
        """Ends the fact at hand as not due, if an earlier pass has put it off and the `scope` has not changed."""
        current = self._due_key(scope)
        for outdated in [key for key in self.cursors if key.startswith(f"{self._section} of ") and key != current]:
            del self.cursors[outdated]
        if self.now < self.cursors.get(current, 0):
            raise Missing(FactState.NOT_DUE)

    def is_put_off(self, fact: Fact[T]) -> bool:
        return self._snapshot.state(fact) is FactState.NOT_DUE and self.now < self.cursors.get(fact.section, 0)

    def put_off(self, seconds: float, scope: str = "") -> None:
        """`scope` names what was read, for a fact that is due at once when that changes."""
        self.cursors[self._due_key(scope)] = self.now + seconds

    def _due_key(self, scope: str) -> str:
        return f"{self._section} of {scope}" if scope else self._section
