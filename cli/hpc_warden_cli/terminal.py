"""Fits text to the terminal, and never breaks a command across lines."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

import click
from rich.cells import cell_len, chop_cells

from hpc_warden.text import printable

_USUAL_WIDTH = 80
_LEAST_WIDTH = 30

# A backtick opens a command only at the start of a word, and closes it only at the end of one. So a stray one in
# somebody's name or tag does not turn the commands after it into prose.
_ENDS_A_WORD = r"[\s.,;:)]|$"
_COMMAND = rf"(?<![^\s(])`(?:[^`]|(?<=[^\s(])`(?!{_ENDS_A_WORD}))++`(?={_ENDS_A_WORD})"
# These too read badly in halves.
_MOMENT = r"\d{4}-\d\d-\d\d \d\d:\d\d UTC"
_PLACE = r"\((?:\w+, )?\d{12}, [\w-]+\)"
_WORD = re.compile(rf"( *+)((?:{_COMMAND}|{_MOMENT}|{_PLACE}|\S)+)")
_PUNCTUATED_COMMAND = re.compile(rf"\(?({_COMMAND})[.,;:)]*")


def columns(*, for_a_file: bool = False) -> int:
    """COLUMNS, or else the terminal's width. A pipe goes by the terminal too, since it often leads to a pager."""
    given = os.environ.get("COLUMNS", "")
    if re.fullmatch("[1-9][0-9]{0,5}", given):
        return max(int(given), _LEAST_WIDTH)
    for descriptor in () if for_a_file else (1, 2):
        with suppress(OSError):
            return max(os.get_terminal_size(descriptor).columns or _USUAL_WIDTH, _LEAST_WIDTH)
    return _USUAL_WIDTH


def say(*paragraphs: str, errors: bool = False) -> None:
    """Plain sentences, wrapped to fit. An empty paragraph is left out."""
    for paragraph in paragraphs:
        for line in wrapped(paragraph, columns()):
            click.echo(line, err=errors)


def wrapped(text: str, width: int, indent: int = 0, start: str = "") -> list[str]:
    """`start` begins the first line, in place of the indent. Only an unbreakable piece makes a line too wide."""
    margin, room = " " * indent, width - indent
    lines = [start or margin]
    for gap, word in _words(printable(text), room):
        if cell_len(lines[-1] + gap + word) <= width:
            lines[-1] += gap + word if lines[-1] != margin or len(lines) == 1 else word
        elif cell_len(word) > room and (command := _PUNCTUATED_COMMAND.fullmatch(word)):
            # Whoever copies the whole line must not get backticks, which a shell would run, or a full stop.
            lines += [_alone(command[1][1:-1], width, indent + 2), margin]
        else:
            lines.append(_alone(word, width, indent))
    return [line.rstrip() for line in lines if line.strip()]


def _words(text: str, room: int) -> Iterator[tuple[str, str]]:
    """Each with the spaces before it."""
    for gap, word in _WORD.findall(text.rstrip()):
        # Chinese and Japanese have no spaces to break at. Any other long word may be an id that someone will copy.
        is_breakable = cell_len(word) > max(room, len(word)) and "`" not in word
        first, *rest = chop_cells(word, room) if is_breakable else [word]
        yield gap, first
        yield from (("", piece) for piece in rest)


def _alone(piece: str, width: int, indent: int) -> str:
    """It gives up some of its indent, if that makes it fit."""
    spare = width - cell_len(piece)
    return " " * (spare if 0 <= spare < indent else indent) + piece
