"""botocore's clients. All roles share them, so memory and open files do not grow with the number of accounts."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore.config import Config
from botocore.credentials import Credentials
from msgspec import Struct

from hpc_warden.aws.errors import OutOfTime

# Together they stay under 256 open files, which is what macOS gives a process. Lambda gives 1,024.
_MOST_AT_ONCE, _MOST_CONNECTIONS = 64, 144


class _Kept(Struct):
    client: Any
    users: int = 0
    connections: int = 0
    """The most users that it has had at once since it was last closed."""


class _Request(threading.local):
    """What the call in this thread is made with."""

    credentials: Credentials | None = None
    deadline = math.inf


class Clients:
    def __init__(self, session: boto3.Session) -> None:
        self._session = session
        self._kept: dict[tuple[str, str, bool], _Kept] = {}
        """The most recently used comes last."""
        self._lock, self._turns = threading.Lock(), threading.BoundedSemaphore(_MOST_AT_ONCE)
        self._request = _Request()

    @contextmanager
    def lend(self, service: str, region: str, credentials: Credentials | None, deadline: float) -> Iterator[Any]:
        """A client that signs with these credentials, or else the session's, and sends nothing after the deadline."""
        with self._turns:
            kept = self._take(service, region, for_roles=credentials is not None)
            outer = self._request.credentials, self._request.deadline
            self._request.credentials, self._request.deadline = credentials, deadline
            try:
                yield kept.client
            finally:
                self._request.credentials, self._request.deadline = outer
                with self._lock:
                    kept.users -= 1

    def _take(self, service: str, region: str, *, for_roles: bool) -> _Kept:
        key = service, region, for_roles
        # A session is not thread-safe; its clients are.
        with self._lock:
            kept = self._kept.pop(key) if key in self._kept else _Kept(self._new(service, region, for_roles))
            self._kept[key] = kept
            kept.users += 1
            if kept.users > kept.connections:
                kept.connections = kept.users
                self._close_the_least_used()
        return kept

    def _close_the_least_used(self) -> None:
        """A client that has been closed connects again when it is next used. A call under way is not disturbed."""
        excess = sum(kept.connections for kept in self._kept.values()) - _MOST_CONNECTIONS
        for kept in self._kept.values():
            if excess > 0 and kept.connections > kept.users:
                kept.client.close()
                excess -= kept.connections - kept.users
                kept.connections = kept.users

    def _new(self, service: str, region: str, for_roles: bool) -> Any:
        # Keys that AWS refuses, so that a role's call can never go out as the session's own identity.
        keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"} if for_roles else {}
        # Its stubs take only a literal service name.
        make_client: Callable[..., Any] = self._session.client
        client = make_client(service, region, config=_config(service), **keys)
        client.meta.events.register("before-sign", self._before_each_attempt)
        return client

    def _before_each_attempt(self, request: Any, **_: object) -> None:
        """Every page and every retry comes through here."""
        if time.monotonic() > self._request.deadline:
            raise OutOfTime
        if credentials := self._request.credentials:
            request.context.setdefault("signing", {})["request_credentials"] = credentials


def _config(service: str) -> Config:
    attempts = int(os.environ.get("AWS_MAX_ATTEMPTS", "5"))
    if service in ("sns", "events", "pricing"):
        # A destination or a price that hangs must not hold up the rest. The next run tries again.
        retries: Any = {"mode": "standard", "total_max_attempts": min(attempts, 2)}
        return Config(retries=retries, connect_timeout=2, read_timeout=4)
    return Config(
        retries={"mode": "standard", "total_max_attempts": attempts},
        connect_timeout=5,
        # The Slurm probe may take its whole minute.
        read_timeout=70 if service == "lambda" else 20,
        max_pool_connections=_MOST_AT_ONCE,
    )
