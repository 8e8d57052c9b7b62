"""`--format table`. This module has the rows, headings and paragraphs of which every command's text is made."""

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from hpc_warden_cli.terminal import wrapped

_STYLES = {
    **dict.fromkeys(("critical", "failed"), "bold red"),
    **dict.fromkeys(("warning", "held", "pause", "hold", "waiting"), "yellow"),
    **dict.fromkeys(("info", "planned", "sent", "next", "trying"), "cyan"),
    **dict.fromkeys(("applied", "proven"), "green"),
    "unread": "bold magenta",
}
_BADGE_WIDTH = 9
# Below this, the column of badges would take too much of every line.
_NARROW = 72


def paragraph(
    console: Console, text: str, start: str = "", indent: int = 0, *, style: str = "none", start_style: str = "none"
) -> None:
    """`start` begins the first line, in place of the indent."""
    body = "".join(f"{line}\n" for line in wrapped(text, console.width, indent, start))
    lead = start.rstrip()
    # Rich's own wrapping would break commands, and its tables take minutes over thousands of rows.
    segments = [Segment(lead, Style.parse(start_style)), Segment(body[len(lead) :], Style.parse(style))]
    console.print(Segments(segments), crop=False)


def heading(console: Console, text: str) -> None:
    console.line()
    paragraph(console, text, style="bold")


def row(console: Console, badge: str, title: str, text: str = "", aside: str = "") -> None:
    start = f"  {badge:<{_BADGE_WIDTH}} "
    paragraph(console, title, start, _indent(console), start_style=_STYLES.get(badge, "none"))
    detail(console, text)
    detail(console, aside, style="dim")


def detail(console: Console, text: str, style: str = "none") -> None:
    """More of the row above."""
    if text:
        paragraph(console, text, indent=_indent(console), style=style)


def _indent(console: Console) -> int:
    return 4 if console.width < _NARROW else _BADGE_WIDTH + 3
