"""What the rules report."""

from typing import Any, Literal

from msgspec import Struct, field, to_builtins

from hpc_warden.model.spend import Usage

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")

# A "state" lasts until a read shows that it is over. A "series" of failures can only be seen to stop.
# An "event" is told once, with no reminder and no recovery.
Nature = Literal["state", "series", "event"]
Ending = Literal["recovered", "subsided", "expired", "superseded", "deleted", "unchecked"]

# The stack's own destinations. A route adds email addresses and topic ARNs.
EMAIL, CHAT, EVENTS = CHANNELS = "email", "chat", "events"

# Starts the id of each rule, and of each check, that is a site's own.
SITE = "site."

_PRIVATE = (
    *("check", "cause", "nature", "urgent", "patience", "kind", "terms", "remind_after"),
    *("headline", "began_at", "shared", "usage"),
)


def is_above(severity: Severity, other: Severity) -> bool:
    return SEVERITIES.index(severity) > SEVERITIES.index(other)


class Rule(Struct, frozen=True):
    id: str
    severity: Severity
    fires: str
    why: str
    urgent: bool = False
    """Announced at once, not in the daily digest."""
    about: Literal["queue", "group"] = "group"
    """Whose owner is told, where a finding gives only a name that a queue and a group share."""


class Details(Struct, frozen=True):
    nodes: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()
    omitted: int = 0
    """How many more names there were than a stored finding has room for."""

    @property
    def names(self) -> set[str]:
        return {*self.nodes, *self.jobs}


class SharedCause(Struct, frozen=True):
    """What a failure may have in common with others, in any cluster."""

    key: str
    words: str = ""
    """Names the common cause, such as one AMI. If it is empty, the failures merely have similar messages."""


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    rule: str
    severity: Severity
    platform: str
    account: str
    region: str
    cluster: str
    resource: str
    summary: str
    why: str
    remedy: str
    details: Details = field(default_factory=Details)
    owner: str = ""
    exempt: str = ""
    """The reason that the policy gives, when an exemption covers this finding."""
    check: str = ""
    """The check that raised it, and so the only one that can close it."""
    cause: str = ""
    """A digest of each of its causes, with spaces between. A new cause is announced anew."""
    nature: Nature = "state"
    urgent: bool = False
    announce_after: int = field(default=0, name="patience")
    """Seconds that it must last before it is announced."""
    remind_after: int | None = None
    """Seconds between its reminders, or 0 for none, in place of what the policy says."""
    kind: str = ""
    """Tells its resource from another of the same name, as a queue from a group."""
    terms: tuple[str, ...] = ()
    """What it is about within the resource, such as tag keys or alarms. Each must be seen healthy for it to recover."""
    headline: str = ""
    """What follows the cluster's name in a subject, such as "node group gpu failed to update"."""
    began_at: float | None = None
    """When it began, if the service shows that."""
    shared: SharedCause | None = None
    usage: tuple[Usage, ...] = ()
    """What would no longer be paid for if it were put right."""
    monthly_usd: float | None = None
    """The list price of `usage`. None if any part of it has no single clear price."""

    def public(self) -> dict[str, Any]:
        """The documented fields, without those that only steer messages."""
        fields: dict[str, Any] = to_builtins(self)
        return {name: value for name, value in fields.items() if name not in _PRIVATE}

    @property
    def causes(self) -> frozenset[str]:
        return frozenset(self.cause.split())

    @property
    def size(self) -> int:
        """How many nodes and jobs it is about."""
        return len(self.details.nodes) + len(self.details.jobs) + self.details.omitted

    @property
    def is_about_versions(self) -> bool:
        return self.rule.startswith("versions.")

    @property
    def rank(self) -> tuple[int, bool, str, str, str, str, str, str]:
        """Sorts what needs attention first to the front."""
        weight = -SEVERITIES.index(self.severity)
        return weight, not self.urgent, self.account, self.region, self.cluster, self.rule, self.resource, self.id


class Unread(Struct, frozen=True, order=True):
    account: str
    region: str
    platform: str
    cluster: str
    section: str
    reason: str
