"""Reads a command's text as its user would."""

import re

from rich.cells import cell_len

_ALONE = re.compile(r" *((?:aws|pcluster|hpc-warden|pip) .* --.*)")


def prose(text):
    return " ".join(text.split())


def commands(text):
    """Those between backticks within a line, and those that stand alone."""
    found = []
    for line in text.splitlines():
        assert line.count("`") % 2 == 0, line
        alone = "`" not in line and _ALONE.fullmatch(line)
        found += [alone[1]] if alone else re.findall(r"`([^`]+)`", line)
    return found


def too_wide(text, columns):
    """Only a command, or a single word such as an ARN, may be wider than the terminal."""
    wide = (line for line in text.splitlines() if cell_len(line) > columns)
    return [line for line in wide if len(line.split()) > 1 and ("`" in line or not _ALONE.fullmatch(line))]
