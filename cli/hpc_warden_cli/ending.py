"""Two things can fail under any command at any moment: its credentials, and the place where its output goes."""

import errno
import io
import os
import sys
from contextlib import suppress
from typing import Any

import click

from hpc_warden_cli.options import BAD_USAGE, UNREAD, Stop

_EXPIRED = "hpc-warden.expired"
_WRITE_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF


class Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        _prepare_output()
        try:
            return super().main(*arguments, **options)
        except OSError as error:
            stop = _stop_for(error)
            with suppress(OSError):
                stop.show()
            _drop_what_cannot_be_written()
            sys.exit(stop.exit_code)

    def invoke(self, context: click.Context) -> Any:
        """A command may have shrugged off the call that found the credentials expired, as it does one for a price."""
        try:
            return super().invoke(context)
        except Stop as stop:
            if _EXPIRED not in context.meta or stop.exit_code == UNREAD:
                raise
            stop.show()
        except SystemExit:
            if _EXPIRED not in context.meta:
                raise
        raise Stop(
            f"the AWS credentials expired, or could not be renewed, while this ran ({context.meta[_EXPIRED]}); "
            "sign in again, and run it again",
            UNREAD,
        )


def note_expiry(context: click.Context, cause: str) -> None:
    context.meta.setdefault(_EXPIRED, cause)


def _prepare_output() -> None:
    if not isinstance(stream := sys.stdout, io.TextIOWrapper):
        return
    # Under PYTHONUNBUFFERED, a write that only partly fits loses the rest without an error.
    if isinstance(stream.buffer, io.RawIOBase):
        buffered = io.BufferedWriter(io.FileIO(stream.fileno(), "w", closefd=False))
        stream = sys.stdout = io.TextIOWrapper(buffered, stream.encoding)
    # Names come from other people, and the stream's encoding may lack their letters.
    stream.reconfigure(errors="backslashreplace")


def _stop_for(error: OSError) -> Stop:
    if error.errno in _WRITE_ERRORS and error.filename is None:
        return Stop(f"cannot write the output: {error.strerror}", BAD_USAGE)
    return Stop(str(error), UNREAD)


def _drop_what_cannot_be_written() -> None:
    """Python flushes both streams as it exits, and would report the same error again."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
