"""Divides a finding's text, in which backticks mark commands and other code."""

import re
from collections.abc import Iterator

from msgspec import Struct

_NEXT_STEP = re.compile(r"(?<=\.) (?=\d\. [A-Z])")
# A program and its arguments, unlike a policy's `aliases` or `overwrite: true`.
_COMMAND = re.compile(r"\S*[^\s:] \S")
_PUNCTUATION = re.compile(r"^[.,;](?= |$)")


class Paragraph(Struct):
    spans: list[str] = []
    """Words and code by turns."""
    command: str = ""
    """It follows on a line of its own."""


def spans(text: str) -> list[str]:
    """Words and code by turns. If a backtick has no partner, it is all words."""
    return [text] if text.count("`") % 2 else text.split("`")


def paragraphs(remedy: str) -> Iterator[Paragraph]:
    """One ends at each command, and before each numbered step."""
    current = Paragraph()
    for number, span in enumerate(spans(remedy)):
        is_code = number % 2 == 1
        if is_code and _COMMAND.match(span):
            yield Paragraph(current.spans, span)
            current = Paragraph()
        elif is_code:
            current.spans.append(span)
        else:
            first, *steps = _NEXT_STEP.split(span)
            # The full stop after a command would begin the next line.
            current.spans.append(first if current.spans or number == 0 else _PUNCTUATION.sub("", first).lstrip())
            for step in steps:
                yield current
                current = Paragraph([step])
    yield current
