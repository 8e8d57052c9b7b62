"""Visits every account, and every cluster found in one, in parallel."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from threading import Lock
from typing import Generic, TypeVar

from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden_cli import output

T = TypeVar("T")

THREADS = 64


class Walk(Generic[T]):
    def __init__(self, read: Callable[[Target], T | None], members: Callable[[T], Iterable[Target]]) -> None:
        """`read` returns None for a target that is to be left out."""
        self._read, self._members = read, members
        self._pool, self._lock = ThreadPoolExecutor(THREADS), Lock()
        self._started: dict[Target, Future[T | None]] = {}

    def start(self, targets: Iterable[Target]) -> None:
        """A read may call this, so that what it has found need not wait for its end."""
        with self._lock:
            for target in targets:
                if target not in self._started:
                    self._started[target] = self._pool.submit(self._read, target)

    def run(self, warden: Warden) -> dict[Target, T]:
        """What `read` gave for each target, in order."""
        found: dict[Target, T] = {}
        seen = set(map(Target.of_account, warden.accounts()))
        try:
            with output.progress("Reading accounts and clusters") as advance:
                running = self._running(seen)
                while running:
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        target = running.pop(future)
                        if (result := future.result()) is not None:
                            found[target], new = result, set(self._members(result)) - seen
                            running |= self._running(new)
                            seen |= new
                    advance(len(seen) - len(running), len(seen))
        finally:
            self._pool.shutdown(wait=False, cancel_futures=True)
        return {target: found[target] for target in sorted(found)}

    def _running(self, targets: set[Target]) -> dict[Future[T | None], Target]:
        self.start(targets)
        return {self._started[target]: target for target in targets}
