"""Turns a delivery of events into at most one request for a pass over each cluster that they concern."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import msgspec
from msgspec import Struct

from hpc_warden.aws import envelope
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.envelope import Event, Malformed
from hpc_warden.aws.errors import AWS_ERRORS, MISSHAPEN, RoleUnavailable, explain
from hpc_warden.engine.warden import Warden
from hpc_warden.engine.work import WorkQueue
from hpc_warden.model import Target
from hpc_warden.model.changes import DUTIES
from hpc_warden.model.memory import Occurrence
from hpc_warden.platforms.events import Signal
from hpc_warden.platforms.registry import platforms
from hpc_warden.text import quoted

_THREADS = 16
# A search through 2,000 stacks takes about as many calls.
_MOST_LOOK_UPS = 20

_ByPlatform = dict[str, list[Target]]


class _Hint(Struct, frozen=True):
    message: str
    platform: str
    signal: Signal


def take_in(warden: Warden, queue: WorkQueue, name: str, messages: Mapping[str, str], now: float) -> dict[str, str]:
    """Returns the messages that must be tried again, by id, with the reason."""
    hints, failed = _hints(warden, {f"{name}-{duty}" for duty in DUTIES}, messages)
    known: dict[tuple[str, str], _ByPlatform] = defaultdict(lambda: defaultdict(list))
    for target in (schedule.target for schedule in warden.store.schedules()):
        known[target.account, target.region][target.platform].append(target)
    # One place after another, a delivery that spans hundreds of accounts would outlast the function's timeout.
    with ThreadPoolExecutor(_THREADS) as pool:
        placed = [pool.submit(_Place(warden, *place, known[place]).take, some) for place, some in hints.items()]
    noted: dict[Target, list[Occurrence]] = defaultdict(list)
    for found, errors in (place.result() for place in placed):
        failed |= errors
        for target, occurrences in found.items():
            noted[target] += occurrences
    for target, occurrences in noted.items():
        warden.store.note(target, occurrences)
    queue.send(list(noted), now)
    return failed


def _hints(
    warden: Warden, own_roles: Collection[str], messages: Mapping[str, str]
) -> tuple[dict[tuple[str, str], list[_Hint]], dict[str, str]]:
    """By account and region, with the messages that could not be read."""
    hints: dict[tuple[str, str], list[_Hint]] = defaultdict(list)
    malformed, accounts = {}, set(warden.accounts())
    for id_, body in messages.items():
        try:
            event = envelope.decode(body)
            if event.account in accounts and event.region in warden.regions:
                signals = _signals(event, own_roles)
                wanted = (_Hint(id_, name, signal) for name, signal in signals if _is_wanted(warden, signal.occurrence))
                hints[event.account, event.region] += wanted
        except Malformed as error:
            malformed[id_] = explain(error)
    return hints, malformed


def _signals(event: Event, own_roles: Collection[str]) -> list[tuple[str, Signal]]:
    """Each with its platform."""
    try:
        issuer = event.detail.get("userIdentity", {}).get("sessionContext", {}).get("sessionIssuer", {})
        return [] if issuer.get("userName") in own_roles else list(_read(event))
    except (*MISSHAPEN, msgspec.ValidationError, RecursionError) as error:
        source = quoted(event.source, 40)
        raise Malformed(f"a {source} event lacks a field, or has one of the wrong type") from error


def _read(event: Event) -> Iterator[tuple[str, Signal]]:
    for name, platform in platforms().items():
        read = platform.events.get(event.source)
        for signal in read(event) if read else ():
            # What is stored must read back, whatever types the event held.
            msgspec.convert(msgspec.to_builtins(signal.occurrence), Occurrence | None)
            yield name, signal


def _is_wanted(warden: Warden, occurrence: Occurrence | None) -> bool:
    if occurrence is None or occurrence.kind != "job":
        return True
    return warden.policy.notifications.failed_jobs.threshold(occurrence.resource) is not None


class _Place:
    """One account and region, whose events share every read."""

    def __init__(self, warden: Warden, account: str, region: str, known: _ByPlatform) -> None:
        self._warden, self._account, self._region, self._known = warden, account, region, known
        self._searched: dict[Callable[[Aws], Iterable[Target]], list[Target]] = {}

    def take(self, hints: Sequence[_Hint]) -> tuple[dict[Target, list[Occurrence]], dict[str, str]]:
        """The targets that they concern, with what to note of each, and the messages to try again."""
        noted: dict[Target, list[Occurrence]] = defaultdict(list)
        failed = {}
        matched = [(hint, self._known_targets(hint)) for hint in hints]
        look_ups = {hint.signal.look_up for hint, targets in matched if hint.signal.look_up and not targets}
        for hint, targets in matched:
            signal = hint.signal
            try:
                for target in targets or self._find(signal, may_look_up=len(look_ups) <= _MOST_LOOK_UPS):
                    occurrences = noted[target]
                    if signal.occurrence and self._counts(signal, target):
                        occurrences.append(signal.occurrence)
            except AWS_ERRORS as error:
                failed[hint.message] = explain(error)
        return noted, failed

    def _known_targets(self, hint: _Hint) -> list[Target]:
        if hint.signal.target:
            return [hint.signal.target]
        return list(filter(hint.signal.concerns, self._known[hint.platform]))

    def _find(self, signal: Signal, *, may_look_up: bool) -> list[Target]:
        if signal.search is None or (aws := self._reader()) is None:
            return []
        if signal.look_up and may_look_up:
            candidates = signal.look_up.find(aws, signal.look_up.reference)
        elif signal.search in self._searched:
            candidates = self._searched[signal.search]
        else:
            candidates = self._searched[signal.search] = list(signal.search(aws))
        found = list(filter(signal.concerns, candidates))
        return found or ([Target.of_account(self._account)] if signal.or_the_account else [])

    def _counts(self, signal: Signal, target: Target) -> bool:
        if signal.counts is None:
            return True
        aws = self._reader()
        return aws is not None and signal.counts(aws, target)

    def _reader(self) -> Aws | None:
        if isinstance(self._session, Aws):
            return self._session
        if isinstance(self._session, RoleUnavailable) and self._session.denied:
            # That is the account's coverage finding; retrying each of its events would only fill the dead letters.
            return None
        raise self._session.with_traceback(None)

    @cached_property
    def _session(self) -> Aws | Exception:
        """Asked for once, even if that fails."""
        try:
            return self._warden.access.acting("read", self._account, self._region).remembering({})
        except AWS_ERRORS as error:
            return error
