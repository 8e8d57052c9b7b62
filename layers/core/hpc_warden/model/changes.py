"""What the rules want changed, and the journal's record of an attempt."""

from typing import Any, Literal

from msgspec import Struct, structs, to_builtins

from hpc_warden.model.targets import Target

Duty = Literal["tags", "mappings", "versions"]
DUTIES: tuple[Duty, ...] = ("tags", "mappings", "versions")

_OUTCOME_SECONDS = 10 * 60

ChangeState = Literal["planned", "held", "sent", "applied", "failed"]


class Change(Struct, frozen=True, kw_only=True):
    """An action as it is shown and stored. Only the action's own class reads `ids`, `before` and `after`."""

    id: str
    duty: Duty
    action: str
    platform: str
    account: str
    region: str
    cluster: str
    resource: str
    ids: tuple[str, ...]
    before: dict[str, Any]
    after: dict[str, Any]
    state: ChangeState = "planned"
    reason: str = ""
    rules: tuple[str, ...] = ()
    """The rules that it satisfies; an exemption from any of them holds it."""
    by: str = ""
    """The ARN of whoever made it."""

    def public(self) -> dict[str, Any]:
        """To users, a change that is sent and not yet confirmed is still only planned."""
        fields: dict[str, Any] = to_builtins(self)
        unconfirmed = {"state": "planned", "reason": "sent, and not confirmed yet"} if self.state == "sent" else {}
        return {name: value for name, value in fields.items() if name != "rules"} | unconfirmed

    @property
    def is_about_tags(self) -> bool:
        """Tag changes are many and harmless, so lists put them last."""
        return self.duty == "tags"

    def became(self, state: ChangeState, reason: str = "") -> "Change":
        return structs.replace(self, state=state, reason=reason)


class Entry(Struct, frozen=True, kw_only=True):
    """One journalled write. It is `sent` until a later read shows how it ended."""

    id: str
    at: float
    target: Target
    change: Change
    undoes: str = ""
    refused: bool = False
    """The service turned it down, so nothing changed."""
    accepted: bool = False
    """The service accepted the write. Only a command sets this; a pass records it in `Memory.written`."""
    owner: str = ""
    why: str = ""
    untold: tuple[str, ...] = ()
    """The destinations that have yet to hear of it. So the journal is its own outbox, and no change goes untold."""
    routed: bool = False
    """The notifier has added the routes' destinations to `untold`. A command may not know the deployed routes."""

    @property
    def announce_at(self) -> float:
        """A change gets one message, so that waits a while for a read to show how the change ended."""
        return self.at + (_OUTCOME_SECONDS if self.change.state == "sent" else 0)


class Hold(Struct, frozen=True):
    """Left by an undo, so that the next pass does not redo the change."""

    subject: str
    entry: str
    at: float
