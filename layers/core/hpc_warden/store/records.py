"""What is stored, beside the model's own types. Every later release must open these, so fields are only ever added."""

from datetime import date
from typing import Literal

from msgspec import Struct, field

from hpc_warden.model import Target
from hpc_warden.model.changes import Change, Entry, Hold
from hpc_warden.model.findings import Ending, Finding, Severity
from hpc_warden.model.memory import Memory, Occurrence
from hpc_warden.model.recall import Recalled
from hpc_warden.model.resources import State
from hpc_warden.model.spend import RunRate
from hpc_warden.model.upgrades import Upgrade
from hpc_warden.text import duration, moment

# How a finding was told: by itself, with others of one cause, or in the summary of what was already broken.
Form = Literal["single", "outage", "summary"]


class Told(Struct, frozen=True, omit_defaults=True):
    """The last thing that one destination was told about a finding."""

    edition: int
    at: float
    open: bool
    incident: str = ""
    """The id that those messages carried, by which a pager matches the end to the beginning."""
    form: Form = "single"
    severity: Severity = "info"
    updates: int = 0
    """How many `changed` messages there have been in a row."""
    pager: bool = False
    """Kept here, since the route may have stopped matching by the time that the page has to be closed."""


class Worst(Struct, frozen=True):
    """What has been news about a finding, so that going back and forth within it is not."""

    severity: Severity
    size: int
    causes: tuple[str, ...]


class Flapping(Struct, frozen=True):
    spells: int
    spell_began_at: float
    longest_calm: float
    """In seconds, between two spells."""


class Ack(Struct, frozen=True):
    at: float
    by: str
    note: str = ""
    until: float | None = None

    def holds_at(self, now: float) -> bool:
        return self.until is None or now < self.until


class FindingRecord(Struct, frozen=True, kw_only=True):
    """A finding's life. It is also the outbox: what a destination is owed follows from comparing it with `told`."""

    finding: Finding
    opened_at: float
    """When a pass first raised it. If it flaps, the first spell's."""
    edition: int = 1
    """Goes up with each event: a reopening, a new cause, a higher severity or a spread."""
    news_at: float = 0
    """When it last opened, closed or went up an edition."""
    muted: bool = False
    """Its cluster has failed, which is all that the stack's own topics need to hear."""
    closed_at: float | None = None
    ending: Ending | None = None
    told: dict[str, Told] = {}
    missed: tuple[float, float] | None = None
    """When an earlier spell began and ended, if it reopened before people had been told of that."""
    began_at: float | None = None
    """When it began, for one that was there before its cluster was watched."""
    stale_editions: int = 0
    """How many of the latest editions told people nothing new."""
    turn: Literal["", "worse", "new cause", "spreading"] = ""
    """What the latest news was."""
    worst: Worst | None = None
    came_back: bool = False
    """It opened soon after it had ended, though perhaps for another cause."""
    flapping: Flapping | None = None
    routes: dict[str, bool] = {}
    """The destinations that the policy's routes give it, and whether each is a pager."""
    group: str = ""
    """Findings of one group may be told in one message."""
    ack: Ack | None = None
    lasted: bool = False
    """It had to last before it was announced, and the notifier has set out to announce it."""

    @property
    def since(self) -> float:
        return self.began_at or self.opened_at

    @property
    def is_over(self) -> bool:
        """For people: it has closed, or the policy exempts it."""
        return bool(self.closed_at or self.finding.exempt)

    @property
    def ended_at(self) -> float:
        """For one that is over."""
        return self.closed_at or self.news_at

    @property
    def spell_began_at(self) -> float:
        return self.flapping.spell_began_at if self.flapping else self.opened_at


class Ended(Struct, frozen=True, kw_only=True):
    """A finding that has closed. It is kept as long as the journal."""

    finding: Finding
    opened_at: float
    closed_at: float
    ending: Ending
    spells: int = 1

    @property
    def is_incident(self) -> bool:
        """It was a failure, and not drift."""
        return self.finding.urgent and not self.finding.exempt

    @property
    def period(self) -> str:
        lasted = duration(self.closed_at - self.opened_at) + (f" in {self.spells:,} spells" if self.spells > 1 else "")
        return f"{moment(self.opened_at)} to {moment(self.closed_at)} ({lasted}; {self.ending})"


class Fault(Struct, frozen=True):
    """Why a destination's messages are waiting."""

    reason: str
    since: float


class Schedule(Struct, frozen=True):
    """A target that is watched, and when its next pass is due."""

    target: Target
    due_at: float
    passed_at: float = 0
    critical: int = 0
    warning: int = 0
    unread: bool = False
    hides_rolls: bool = False
    """It is an account, and what was not read of it may hold a cluster that can be rolled."""
    swept_at: float = 0
    """When the sweep last asked for a pass that was then made."""
    watched_since: float = 0
    """From then on, each of its findings and each lapse in its passes is on record."""
    waiting_since: float = 0
    """When the oldest change was made whose outcome no read has shown yet."""


class Software(Struct, frozen=True):
    product: str
    version: str
    end_of_life: date | None


class QueueView(Struct, frozen=True):
    name: str
    state: State | None
    """None when it is declared and does not exist."""
    live: tuple[str, ...]
    declared: tuple[str, ...] | None
    """None when the policy does not name it. Globs are resolved."""
    drifted: bool
    """A finding says that it holds the wrong groups, or is missing."""
    unmatched: tuple[str, ...] = ()
    """The declared names and globs for which there is no group."""

    @property
    def is_troubled(self) -> bool:
        return self.drifted or bool(self.unmatched) or self.state != "ready"


class GroupView(Struct, frozen=True):
    name: str
    home: str
    state: State
    nodes: int
    image: str


class TagCount(Struct, frozen=True):
    owner: str
    taggable: int
    tagged: int


class Untagged(Struct, frozen=True):
    """A resource that lacks a required tag, or all of a group's nodes and attachments that lack the same ones."""

    owner: str
    name: str
    what: str
    """The words before its name, such as "queue" or "2 nodes of"."""
    keys: tuple[str, ...]
    """Those that are missing or have no valid value."""
    count: int
    ids: tuple[str, ...] = ()
    """The first few, for nodes and attachments."""


class Overview(Struct, frozen=True, kw_only=True):
    """A cluster as the report draws it."""

    target: Target
    status: str = ""
    owner: str = ""
    owners: dict[str, str] = {}
    """By name, the queues and groups whose owner is not the cluster's."""
    software: Software | None = None
    upgrade: Upgrade | None = None
    """None for an account, and in a row that an earlier release stored."""
    queues: tuple[QueueView, ...] = ()
    undrawn_queues: int = 0
    """How many more there are than the row has room for."""
    groups: tuple[GroupView, ...] = ()
    taggable: int | None = None
    """How many resources should carry the required tags; None when that could not be read."""
    tagged: int = 0
    others_tags: tuple[TagCount, ...] = ()
    """The part of those two counts that is not the cluster's owner's."""
    untagged: tuple[Untagged, ...] = ()
    """As many as the row has room for."""
    run_rate: RunRate | None = None
    held: tuple[Change, ...] = ()
    unread: dict[str, str] = {}

    def owner_of(self, resource: str) -> str:
        return self.owners.get(resource, self.owner)

    @property
    def tag_counts(self) -> tuple[TagCount, ...]:
        """For each owner. Empty when the tags could not be read."""
        if self.taggable is None:
            return ()
        taggable = self.taggable - sum(each.taggable for each in self.others_tags)
        tagged = self.tagged - sum(each.tagged for each in self.others_tags)
        return (TagCount(self.owner, taggable, tagged), *self.others_tags) if taggable else self.others_tags


class Pause(Struct, frozen=True):
    at: float
    reason: str = ""
    until: float | None = None
    by: str = ""
    cluster: str = ""
    """This and the next two are globs. One that is empty covers all."""
    platform: str = ""
    account: str = ""

    @property
    def is_estate_wide(self) -> bool:
        return not (self.cluster or self.platform or self.account)


class Past(Struct, kw_only=True):
    """All that is stored about one target."""

    findings: dict[str, FindingRecord] = {}
    holds: dict[str, Hold] = {}
    """By subject."""
    journal: list[Entry] = []
    """The last day's entries, oldest first."""
    memory: Memory = field(default_factory=Memory)
    occurrences: dict[str, Occurrence] = {}
    overview: Overview | None = None
    recalled: Recalled | None = None
    last_pass: Schedule | None = None
    """The schedule that it left. This copy lets a pass begin with one read. Earlier releases did not store it."""
