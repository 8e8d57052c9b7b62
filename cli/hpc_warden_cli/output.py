"""Results go to standard output or a file, progress to standard error."""

import io
import os
import secrets
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from hpc_warden.report import Report
from hpc_warden.report.formats import FORMATS
from hpc_warden_cli import terminal
from hpc_warden_cli.options import Stop

Table = Callable[[Report, Console], None]

_LOG_SECONDS = 5


def console(*, errors: bool = False) -> Console:
    return _console(terminal.columns(), stderr=errors)


def _console(width: int, **settings: Any) -> Console:
    """With markup and emoji off, since it prints other people's text. Rich heeds a width only beside a height."""
    return Console(width=width, height=24, markup=False, emoji=False, highlight=False, **settings)


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal; elsewhere, a line every few seconds."""
    errors, logged_at = console(errors=True), time.monotonic()
    columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=errors, transient=True, redirect_stdout=False)
    task = bar.add_task(title, total=None)

    def advance(done: int, total: int) -> None:
        nonlocal logged_at
        bar.update(task, completed=done, total=total)
        if not errors.is_terminal and time.monotonic() - logged_at >= _LOG_SECONDS:
            errors.print(f"{title}: {done} of {total}")
            logged_at = time.monotonic()

    with bar if errors.is_terminal else nullcontext():
        yield advance


def confirm(question: str, command: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        raise Stop(f"no answer, so nothing was changed; pass --yes to {command} without being asked") from None


def check_writable(path: Path | None) -> None:
    """Before the work, so that its result is not lost."""
    if path is None:
        return
    file = _regular_file(path)
    if file and not os.access(file.parent, os.W_OK):
        raise Stop(f"cannot write {path}: its folder is missing or not writable")
    if path.exists() and not os.access(path, os.W_OK):
        raise Stop(f"cannot write {path}: it is read-only")


def write(text: str, path: Path | None, *, private: bool = False) -> None:
    """A file that is there keeps its permissions. A new one that is `private` is for its owner alone."""
    if path is None:
        click.echo(text.encode(), nl=False)
        return
    check_writable(path)
    try:
        if file := _regular_file(path):
            replace_file(file, text.encode(), private=private)
        else:
            path.write_bytes(text.encode())
    except OSError as error:
        raise Stop(f"cannot write {path}: {error.strerror}") from None
    click.echo(f"Wrote {path}", err=True)


def _regular_file(path: Path) -> Path | None:
    """The file that is to be made or replaced, behind any links. None for a device, a pipe or an open descriptor."""
    try:
        # /dev/stdout may lead to a regular file, but whoever opened that file would not see a new one.
        if path.match("/dev/std*") or path.match("/dev/fd/*") or path.match("/proc/*/fd/*"):
            return None
        return path.resolve() if stat.S_ISREG(path.stat().st_mode) else None
    except FileNotFoundError:
        return path.resolve()
    except OSError as error:
        raise Stop(f"cannot write {path}: {error.strerror}") from None


def replace_file(file: Path, data: bytes, *, private: bool = False) -> None:
    """All or nothing: the old file stays until the whole of the new one is on the disk."""
    old = file.stat() if file.exists() else None
    temporary = file.with_name(f".hpc-warden-{secrets.token_hex(8)}")
    try:
        # A private file's new content is never readable by others, even for a moment.
        temporary.touch(0o600 if old or private else 0o666, exist_ok=False)
        with temporary.open("wb") as new:
            new.write(data)
            new.flush()
            os.fsync(new.fileno())
        if old:
            _keep_access(temporary, old)
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)


def _keep_access(file: Path, old: os.stat_result) -> None:
    if sys.platform != "win32":
        # Anyone in the group may keep the group, but only root may keep another's ownership.
        with suppress(PermissionError):
            os.chown(file, -1, old.st_gid)
            os.chown(file, old.st_uid, -1)
    file.chmod(stat.S_IMODE(old.st_mode))


def emit(report: Report, form: str, path: Path | None, table: Table) -> None:
    if form == "table":
        draw(partial(table, report), path)
    else:
        write(FORMATS[form].render(report), path)


def draw(table: Callable[[Console], None], path: Path | None) -> None:
    if path is None:
        table(console())
        return
    buffer = io.StringIO()
    table(_console(terminal.columns(for_a_file=True), file=buffer, force_terminal=False))
    write(buffer.getvalue(), path)
