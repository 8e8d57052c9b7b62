"""Which files of a folder are a site's rules."""

import hashlib
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

MOST_FILES, MOST_BYTES = 1000, 10 * 2**20
_LEFT_OUT = ".*", "__pycache__", "*~", "test_*.py", "conftest.py", "tests"


class RulesError(Exception):
    """Says why a folder of rules cannot be used."""


def _is_wanted(name: str) -> bool:
    return not any(fnmatchcase(name, pattern) for pattern in _LEFT_OUT)


def _raise(error: OSError) -> None:
    raise error


def _holds_our_files(folder: Path) -> bool:
    """Not a virtual environment, or a link that leads back to a folder above it."""
    is_a_loop = folder.is_symlink() and any(above.resolve() == folder.resolve() for above in folder.parents)
    return not (is_a_loop or (folder / "pyvenv.cfg").exists())


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = sorted(name for name in folders if _is_wanted(name) and _holds_our_files(Path(parent, name)))
        yield from (Path(parent, name) for name in sorted(names) if _is_wanted(name))


def contents(folder: Path) -> dict[str, bytes]:
    """All that is shipped, by relative path: the rules, and the modules and data that they may use."""
    found: dict[str, bytes] = {}
    size = 0
    try:
        for path in filter(Path.is_file, _walk(folder)):
            size += path.stat().st_size
            if len(found) == MOST_FILES or size > MOST_BYTES:
                limit = f"{MOST_FILES:,} files or {MOST_BYTES // 2**20} MiB"
                raise RulesError(f"{folder} holds more than {limit}; keep the rules in a folder of their own")
            found[path.relative_to(folder).as_posix()] = path.read_bytes()
    except OSError as error:
        raise RulesError(f"{error.filename}: {error.strerror}") from None
    return found


def rule_files(folder: Path) -> list[Path]:
    """Those that are loaded. They may import the others."""
    return sorted(path for path in folder.glob("[!_]*.py") if _is_wanted(path.name))


def nested_rule_files(folder: Path) -> list[Path]:
    """Those in subfolders that declare a rule, and so only count if one of the loaded files imports them."""
    nested = (path for path in _walk(folder) if path.parent != folder and path.suffix == ".py" and path.is_file())
    return [path for path in nested if re.search(rb"^@rule\(", path.read_bytes(), re.MULTILINE)]


def digest_of(files: dict[str, bytes]) -> str:
    """It does not change when git converts line endings."""
    whole = hashlib.sha256()
    for name, data in sorted(files.items()):
        whole.update(os.fsencode(name) + b"\0" + hashlib.sha256(data.replace(b"\r\n", b"\n")).digest())
    return whole.hexdigest()[:16]
