"""The hpc-warden commands that messages suggest, such as the undo of a change, as their reader can paste them."""

from msgspec import Struct

from hpc_warden.actions.base import JournalledAction
from hpc_warden.model.changes import Entry


def suggested(words: str, store_options: str) -> str:
    """A command to show, aimed at the same store."""
    return f"`hpc-warden {words}{store_options}`"


class Commands(Struct, frozen=True):
    home: str
    """The account whose credentials reach the journal."""
    store_options: str

    def ack(self, id_: str) -> str:
        return f"{suggested(f'ack {id_} --for 3d', self.store_options)} in account {self.home}"

    def status(self) -> str:
        return suggested("status", self.store_options)

    def release(self, entry_id: str) -> str:
        """Ends the hold that the undo of that change left."""
        return suggested(f"resume --change {entry_id}", self.store_options)

    def way_back(self, entry: Entry, action: JournalledAction) -> str:
        if entry.undoes:
            release = self.release(entry.undoes)
            return f"hpc-warden will not redo that change until someone runs {release} in account {self.home}."
        if action.irreversible:
            return f"It cannot be undone: {action.irreversible}."
        undo = suggested(f"undo {entry.id}", self.store_options)
        role = f", adding --role with a role that may make the change in account {entry.target.account}"
        where = f"in account {self.home}{role if entry.target.account != self.home else ''}"
        has_failed = entry.change.state == "failed"
        start = "If the new value is in place all the same, undo it with" if has_failed else "Undo it with"
        return f"{start} {undo}, {where}. What the undo does: {action.effect_of_undo}"
