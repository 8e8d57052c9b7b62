"""Every AWS call goes through here, and comes back as its operation's record."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Generic, TypeVar, cast

import msgspec
from botocore import xform_name
from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError
from msgspec import Struct, structs

from hpc_warden.aws.errors import AWS_ERRORS, CredentialsExpired, OutOfTime, Unreadable, code_of, explain
from hpc_warden.aws.operations import Listing, Operation
from hpc_warden.text import quoted

T = TypeVar("T")

_MIB = 1024**2
_TOKENS = "nextToken", "NextToken"


class Page(Struct, Generic[T], frozen=True):
    items: list[T]
    next_token: str


class _Reply:
    """A remembered reply. Threads that make the same request wait for the first one's answer."""

    def __init__(self) -> None:
        self.asking, self.value = threading.RLock(), cast(object, None)


class Aws(Struct, frozen=True):
    """One account and region, under one set of credentials."""

    account: str
    region: str
    partition: str
    lend: Callable[[str, float], AbstractContextManager[Any]]
    """Gives a service's client, for one request before a deadline."""
    deadline: float = math.inf
    replies: dict[str, Any] | None = None
    pager: Callable[[Listing[Any], dict[str, Any]], Iterator[Any]] | None = None
    """Replaces the usual paging, for a view whose listings resume from a bookmark."""

    def ec2_arn(self, resource_type: str, id_: str) -> str:
        return f"arn:{self.partition}:ec2:{self.region}:{self.account}:{resource_type}/{id_}"

    def until(self, deadline: float) -> "Aws":
        """A view that asks for nothing, not even a page or a retry, once `time.monotonic` is past the deadline."""
        return structs.replace(self, deadline=deadline)

    def remembering(self, replies: dict[str, Any]) -> "Aws":
        """A view that answers a repeated request from `replies`, with the same error if it failed."""
        return structs.replace(self, replies=replies)

    def call(self, operation: Operation[T], /, *, most_bytes: int = _MIB, **parameters: Any) -> T:
        """A streamed body comes back as bytes, and is refused unread if it is longer than `most_bytes`."""
        return self.once((id(operation), parameters), lambda: self._call(operation, parameters, most_bytes))

    def if_exists(self, operation: Operation[T], /, **parameters: Any) -> T | None:
        """Like `call`, but None if the service says that there is no such thing."""
        try:
            return self.call(operation, **parameters)
        except ClientError as error:
            if "NotFound" in code_of(error) or code_of(error) == "NoSuchEntity":
                return None
            raise

    def pages(self, listing: Listing[T], /, **parameters: Any) -> Iterator[T]:
        """The items of every page."""
        if self.pager:
            yield from self.pager(listing, parameters)
        elif self.replies is None:
            yield from self._pages(listing, parameters)
        else:
            yield from self.once((id(listing), parameters), lambda: list(self._pages(listing, parameters)))

    def paged(self, listing: Listing[T], token: str = "", /, **parameters: Any) -> Iterator[Page[T]]:
        """Page by page. Only a listing that pages by `nextToken` or `NextToken` can start from a page's token."""
        self._check_deadline()
        with _calling():
            with self.lend(listing.service, self.deadline) as client:
                paginator = client.get_paginator(xform_name(listing.name))
                if token:
                    members = client.meta.service_model.operation_model(listing.name).input_shape.members
                    parameters |= {name: token for name in _TOKENS if name in members}
                pages = iter(paginator.paginate(**parameters))
            while page := self._next(listing, pages):
                items = [_decode(listing.name, item, listing.item) for item in page.get(listing.key) or ()]
                yield Page(items, next((page[name] for name in _TOKENS if page.get(name)), ""))

    def _next(self, listing: Listing[T], pages: Iterator[dict[str, Any]]) -> dict[str, Any] | None:
        """The client is lent for each page, since the caller may make other calls between two."""
        with self.lend(listing.service, self.deadline):
            return next(pages, None)

    def _pages(self, listing: Listing[T], parameters: dict[str, Any]) -> Iterator[T]:
        return (item for page in self.paged(listing, **parameters) for item in page.items)

    def _call(self, operation: Operation[T], parameters: dict[str, Any], most_bytes: int) -> T:
        self._check_deadline()
        with _calling(), self.lend(operation.service, self.deadline) as client:
            reply = getattr(client, xform_name(operation.name))(**parameters)
            for name in ("Body", "Payload"):
                if name in reply:
                    if reply.get("ContentLength", 0) > most_bytes:
                        reply[name].close()
                        raise Unreadable(f"the file is larger than the limit of {most_bytes // _MIB} MiB")
                    reply[name] = reply[name].read()
        return _decode(operation.name, reply, operation.reply)

    def _check_deadline(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime

    def once(self, question: object, ask: Callable[[], T]) -> T:
        """In a view that remembers, `ask` is called only the first time."""
        if self.replies is None:
            return ask()
        key = repr((self.account, self.region, question))
        reply = self.replies.setdefault(key, _Reply())
        with reply.asking:
            if reply.value is None:
                try:
                    reply.value = ask()
                except AWS_ERRORS as error:
                    reply.value = error
        if isinstance(reply.value, Exception):
            raise reply.value.with_traceback(None)
        return cast(T, reply.value)


def _decode(operation: str, reply: object, record: type[T]) -> T:
    try:
        return msgspec.convert(reply, record)
    except msgspec.ValidationError as error:
        # It names the member and the types, and quotes no value.
        raise Unreadable(f"the reply was not understood ({operation}: {error})") from None


@contextmanager
def _calling() -> Iterator[None]:
    try:
        yield
    except (ClientError, BotoCoreError) as error:
        # If nothing catches it, Lambda logs its text. That stays whole, since EC2 lists a thousand bad ids in it.
        error.args = (quoted(str(error), _MIB),)
        raise
    except ResponseParserError as error:
        error.args = (explain(error),)
        raise
    except RuntimeError as error:
        # That is how botocore reports credentials that have run out, and that it cannot renew.
        if "still expired" not in str(error):
            raise
        raise CredentialsExpired from None
