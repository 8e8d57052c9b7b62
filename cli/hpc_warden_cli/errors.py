"""Turns what can go wrong outside hpc-warden into one line."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
import click
import msgspec
from botocore.exceptions import CredentialRetrievalError, LoginError, SSOError, TokenRetrievalError

from hpc_warden.aws.errors import AWS_ERRORS, explain
from hpc_warden_cli.ending import note_expiry
from hpc_warden_cli.options import UNREAD, Stop

# The last is EC2's word for it.
_EXPIRED_CODES = "ExpiredToken", "ExpiredTokenException", "RequestExpired"
_NOT_RENEWED = CredentialRetrievalError, LoginError, SSOError, TokenRetrievalError


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except AWS_ERRORS as error:
        raise Stop(explain(error), UNREAD) from None
    except sqlite3.Error as error:
        raise Stop(f"cannot use the journal: {error}; --journal chooses another file", UNREAD) from None
    except msgspec.DecodeError as error:
        raise Stop(f"a row of the journal is damaged: {error}", UNREAD) from None


def watch_for_expiry(session: boto3.Session) -> None:
    """Tells the running command, whichever thread makes the call and whatever it then does with the error."""
    if (running := click.get_current_context(silent=True)) is None:
        return

    def refused(parsed: dict[str, Any], **_: object) -> None:
        if (code := parsed.get("Error", {}).get("Code")) in _EXPIRED_CODES:
            note_expiry(running, code)

    def not_sent(exception: Exception, **_: object) -> None:
        if isinstance(exception, _NOT_RENEWED):
            note_expiry(running, explain(exception))
        elif isinstance(exception, RuntimeError) and "still expired" in str(exception):
            note_expiry(running, "no newer ones were found")

    session.events.register("after-call", refused)
    session.events.register("after-call-error", not_sent)
