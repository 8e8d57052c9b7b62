"""What one pass tells the next. It is stored, so fields are only ever added."""

from typing import Literal

from msgspec import Struct

OccurrenceKind = Literal["refusal", "acceptance", "launch", "bootstrap", "termination", "job", "node", "error"]
ImageVerdict = Literal["proven", "bad"]
ImageVerdicts = dict[str, ImageVerdict]


def verdict_key(image: str, group: str) -> str:
    return f"{image} {group}"


class Slot(Struct, frozen=True, array_like=True):
    """The jobs that a tally has counted in one stretch of time."""

    first: float
    last: float
    jobs: int
    count: int
    """The same, but with each array counted by its tasks."""


class Occurrence(Struct, frozen=True, kw_only=True):
    """A failure that leaves no lasting state to read. Its id is the natural one, so seeing it twice is harmless."""

    id: str
    kind: OccurrenceKind
    at: float
    resource: str
    """The group's id or alias, the queue's name, or what a refused call named."""
    cause: str
    subject: str = ""
    """The node or job that it happened to."""
    detail: str = ""
    count: int = 1
    """0 for an array job that was cancelled, whose tasks then do not count either."""
    region: str = ""
    launched_at: float = 0
    """When the node that died was launched, if that is known."""
    slots: tuple[Slot, ...] = ()
    """Only for a tally, which stands for many jobs of one queue and cause. Oldest first."""
    sample: tuple[str, ...] = ()
    """Some of a tally's jobs."""


class Memory(Struct, frozen=True, kw_only=True):
    changing_since: dict[str, float] = {}
    cursors: dict[str, float] = {}
    bookmarks: dict[str, str] = {}
    """Where each read stopped that the last pass did not finish."""
    images: ImageVerdicts = {}
    """How each AMI has fared in each group, keyed "AMI GROUP"."""
    node_ended_at: float = 0
    """When a node of a group last ended, which EC2 shows for only an hour."""
    written: dict[str, tuple[float, ...]] = {}
    """When each change was made in the last week."""
    stacks: dict[str, tuple[str, float]] = {}
    """By a digest of its id: the stack that owns a resource, and when that was read. For advice, never for a write."""
    watched_since: float = 0
    """When the first pass was. For a stack that began on 0.1, the first pass after its update."""
    owner_tags: dict[str, tuple[dict[str, str], float]] = {}
    """By resource: its own owner and cost center tags, and when they were read. Only where that costs a call."""

    def verdict_on(self, image: str, group: str) -> ImageVerdict | None:
        return self.images.get(verdict_key(image, group))

    def found(self, verdict: ImageVerdict) -> list[tuple[str, str]]:
        """Each AMI that has that verdict, with the group in which it earned it."""
        keys = (key.partition(" ") for key, stored in self.images.items() if stored == verdict)
        return [(image, group) for image, _, group in keys]
