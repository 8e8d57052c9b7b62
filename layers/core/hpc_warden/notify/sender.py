"""Sends messages for one run of the notifier, so that a destination that fails delays no other."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from hpc_warden.aws.errors import AWS_ERRORS, explain
from hpc_warden.model.findings import CHANNELS, EVENTS
from hpc_warden.notify.addresses import Unconfirmed
from hpc_warden.notify.channels import Channels, Message
from hpc_warden.policy import Notifications
from hpc_warden.store import Store
from hpc_warden.store.records import Fault

_FAULTS = "faults"
# With a cold start and a destination that hangs, well within the function's timeout.
_WORK_SECONDS = 22


def faults_in(store: Store) -> dict[str, Fault]:
    """The destinations whose last message did not get through."""
    return store.setting(_FAULTS, dict[str, Fault]) or {}


def is_tidy(store: Store, channels: Channels, policy: Notifications) -> bool:
    """Nobody is left to invite, and nothing is kept for a route that has gone. It only reads, and needs no lease."""
    try:
        is_in_order = channels.addresses.is_up_to_date(policy.addresses)
    except AWS_ERRORS:
        return False
    return is_in_order and faults_in(store).keys() <= {*CHANNELS, *policy.destinations}


class Sender:
    def __init__(self, store: Store, channels: Channels, policy: Notifications, started: float) -> None:
        self._store, self._channels, self._addresses = store, channels, policy.addresses
        self._deadline = started + _WORK_SECONDS
        self.destinations = {*CHANNELS, *policy.destinations}
        self._stored = faults_in(store)
        self._faults = {name: fault for name, fault in self._stored.items() if name in self.destinations}
        # One that failed last time may hang again, so it is only tried once the others have had theirs.
        self._suspects = set(self._faults)
        self._open = self.destinations - self._suspects
        self.sent = 0
        self.broken: dict[str, str] = {}
        """Those that failed in this run, with the reason. An address that is only unconfirmed is not among them."""

    @property
    def can_send(self) -> bool:
        return bool(self._open) and self.has_time

    @property
    def has_time(self) -> bool:
        return time.time() < self._deadline

    def is_open(self, destination: str) -> bool:
        return destination in self._open

    def turn_to_suspects(self) -> None:
        """From now on, sends only to the destinations that failed in an earlier run."""
        self._open, self._suspects = self._suspects, set()

    def send(self, destination: str, write: Callable[[], Message]) -> bool:
        if not (self.is_open(destination) and self.has_time):
            return False
        try:
            self._channels.send(destination, write())
        except AWS_ERRORS as error:
            self._note_fault(destination, error)
            return False
        self._faults.pop(destination, None)
        self.sent += 1
        return True

    def send_events(self, messages: Sequence[Message]) -> Iterator[int]:
        """Yields the position of each that went out."""
        if not (self.is_open(EVENTS) and self.has_time):
            return
        try:
            for position in self._channels.put_events(messages):
                self._faults.pop(EVENTS, None)
                self.sent += 1
                yield position
        except AWS_ERRORS as error:
            self._note_fault(EVENTS, error)

    def invite_addresses(self) -> bool:
        """False if some are left to do."""
        book = self._channels.addresses
        # Another run may have invited them since they were listed.
        book.forget()
        for address in self._addresses:
            if not self.has_time:
                return False
            try:
                book.invite(address)
            except AWS_ERRORS as error:
                self._note_fault(address, error)
        # Nothing is addressed to the others any more, so this only tidies up.
        with suppress(*AWS_ERRORS):
            book.keep_only(self._addresses)
        book.forget()
        return self.broken.keys().isdisjoint(self._addresses)

    def _note_fault(self, destination: str, error: Exception) -> None:
        earlier = self._faults.get(destination)
        self._faults[destination] = Fault(explain(error), earlier.since if earlier else time.time())
        self._open.discard(destination)
        self._suspects.discard(destination)
        if not isinstance(error, Unconfirmed):
            self.broken[destination] = explain(error)

    def store_faults(self) -> None:
        if self._faults != self._stored:
            self._store.set(_FAULTS, self._faults or None)
