"""One read of a target, as typed facts, and the way to ask for one."""

from enum import Enum, auto
from typing import Any, Generic, TypeVar, cast

from msgspec import Struct

from hpc_warden.model.recall import Recall
from hpc_warden.model.targets import Target

T = TypeVar("T")

# The sections under which a target is unread as a whole.
WHOLE_ACCOUNT, WHOLE_CLUSTER = "account", "cluster"


class Fact(Generic[T]):
    """A typed key for one part of a target."""

    def __init__(self, section: str, empty: T, *, bulky: bool = False) -> None:
        """`section` is its name in reports, when it is unread. A `bulky` fact grows with a cluster's nodes or jobs."""
        self.section, self.empty, self.bulky = section, empty, bulky

    def __repr__(self) -> str:
        return f"Fact({self.section!r})"


class FactState(Enum):
    READ = auto()
    PARTLY_READ = auto()
    UNREAD = auto()
    NOT_DUE = auto()
    NOT_APPLICABLE = auto()


class Bookmarks(Struct, frozen=True):
    """Where unfinished reads stopped, in the last pass and in this one."""

    earlier: dict[str, str] = {}
    new: dict[str, str] = {}


class Snapshot:
    """A fact that the platform does not supply does not apply to it."""

    def __init__(
        self, target: Target, cursors: dict[str, float] | None = None, bookmarks: dict[str, str] | None = None
    ) -> None:
        self.target = target
        self.gone = False
        self.cursors = dict(cursors or {})
        self.bookmarks = Bookmarks(dict(bookmarks or {}))
        self.recall: Recall | None = None
        """The cache of slow-moving values. Only the stack's own passes have one."""
        self.unread: dict[str, str] = {}
        """The reason for each section that failed. What is only unread because it builds on one is not listed."""
        self.sections: dict[str, FactState] = {}
        self.facts: dict[Fact[Any], tuple[FactState, Any]] = {}

    def set(self, fact: Fact[T], value: T, state: FactState = FactState.READ) -> None:
        self.facts[fact] = state, value

    def state(self, fact: Fact[Any]) -> FactState:
        if WHOLE_ACCOUNT in self.unread or WHOLE_CLUSTER in self.unread:
            return FactState.UNREAD
        return self.facts[fact][0] if fact in self.facts else FactState.NOT_APPLICABLE

    def value(self, fact: Fact[T]) -> T:
        """As much as was read. Whoever draws a conclusion from its being empty must ask `lacks` too."""
        return cast(T, self.facts[fact][1]) if fact in self.facts else fact.empty

    def applies(self, fact: Fact[Any]) -> bool:
        return self.state(fact) is not FactState.NOT_APPLICABLE

    def lacks(self, *facts: Fact[Any]) -> bool:
        return any(self.state(fact) not in (FactState.READ, FactState.NOT_APPLICABLE) for fact in facts)


class Missing(Exception):
    """Ends a check, or the reading of a fact, that needs what is not there."""

    def __init__(self, state: FactState) -> None:
        super().__init__(state.name)
        self.state = state


class Inquiry:
    """Asking for a fact is what records the dependency on it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.target = snapshot.target
        self.complete = True
        """All that was asked for had been read in full."""
        self.lacked: set[FactState] = set()
        """The states of the facts that were asked for and not read in full."""

    def use(self, fact: Fact[T]) -> T:
        """As much of the fact as was read; nothing, if it does not apply."""
        if self._snapshot.lacks(fact):
            self.complete = False
            self.lacked.add(self._snapshot.state(fact))
        return self._snapshot.value(fact)

    def need(self, fact: Fact[T]) -> T:
        """The whole fact. Without it, the work at hand ends here."""
        value, state = self.use(fact), self._snapshot.state(fact)
        if state is not FactState.READ:
            raise Missing(state)
        return value

    def peek(self, fact: Fact[T]) -> T:
        """Like `use`, but records no dependency. For wording, or where its absence only makes the caller say more."""
        return self._snapshot.value(fact)

    @property
    def unread(self) -> dict[str, str]:
        """The reason for each section that failed."""
        return self._snapshot.unread

    def applies(self, fact: Fact[Any]) -> bool:
        return self._snapshot.applies(fact)

    def was_read(self, fact: Fact[Any]) -> bool:
        return self._snapshot.state(fact) is FactState.READ
