"""The CLI's store: the same rows as the stack's table, in a local SQLite file."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from hpc_warden.store import Store
from hpc_warden.store.rows import FORMAT, Key, Row
from hpc_warden.text import digest
from hpc_warden_cli.options import Stop

_TABLE = "CREATE TABLE IF NOT EXISTS rows (pk, sk, body, revision, format, PRIMARY KEY (pk, sk))"
_PUT = "INTO rows VALUES (?, ?, ?, ?, ?)"


def local_store(path: Path | None, *, create: bool) -> Store:
    """Without `create`, a journal that does not exist reads as empty and stays absent."""
    # An emulator's history must not count against the real account's budget and guards.
    endpoint = os.environ.get("AWS_ENDPOINT_URL")
    path = path or Path(click.get_app_dir("hpc-warden"), f"journal-{digest(endpoint)}.db" if endpoint else "journal.db")
    try:
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
        return Store(FileRows(str(path) if create or path.exists() else ":memory:"))
    except (OSError, sqlite3.Error) as error:
        raise Stop(f"cannot open the journal {path}: {error}; choose another with --journal") from None


class FileRows:
    def __init__(self, path: str) -> None:
        self._database = sqlite3.connect(path, timeout=30, check_same_thread=False)
        self._lock = threading.Lock()
        self._database.execute(_TABLE)

    def _select(self, condition: str, *values: Any) -> Iterator[Row]:
        with self._lock:
            query = f"SELECT pk, sk, body, revision, format FROM rows WHERE {condition} ORDER BY pk, sk"
            found = self._database.execute(query, values).fetchall()
        return (Row((pk, sk), body, revision, format=format_) for pk, sk, body, revision, format_ in found)

    def get(self, key: Key) -> Row | None:
        return next(self._select("pk = ? AND sk = ?", *key), None)

    def query(self, partition: str, start: str = "") -> Iterator[Row]:
        return self._select("pk = ? AND sk >= ?", partition, start)

    def prefixed(self, partition: str, prefix: str) -> Iterator[Row]:
        return self._select("pk = ? AND instr(sk, ?) = 1", partition, prefix)

    def scan(self, *prefixes: str, start: str = "") -> Iterator[Row]:
        wanted = " OR ".join(["instr(sk, ?) = 1"] * len(prefixes))
        return self._select(f"({wanted}) AND sk >= ?", *prefixes, start)

    def swap(self, row: Row) -> bool:
        with self._lock, self._database as database:
            if row.revision == 1:
                return database.execute(f"INSERT OR IGNORE {_PUT}", (*row.key, row.body, 1, FORMAT)).rowcount == 1
            update = "UPDATE rows SET body = ?, revision = ?, format = ? WHERE pk = ? AND sk = ? AND revision = ?"
            return database.execute(update, (row.body, row.revision, FORMAT, *row.key, row.revision - 1)).rowcount == 1

    def write(self, rows: Sequence[Row] = (), delete: Sequence[Key] = ()) -> None:
        with self._lock, self._database as database:
            database.executemany("DELETE FROM rows WHERE pk = ? AND sk = ?", delete)
            database.executemany(f"REPLACE {_PUT}", [(*row.key, row.body, row.revision, FORMAT) for row in rows])
