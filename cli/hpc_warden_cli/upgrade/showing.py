"""A guide, for a terminal or as JSON."""

import json

import msgspec
from rich.console import Console

from hpc_warden.model import Target
from hpc_warden.text import printable
from hpc_warden_cli import output
from hpc_warden_cli.tables import heading, paragraph
from hpc_warden_cli.upgrade.files import Saved
from hpc_warden_cli.upgrade.guide import Guide, Step

_STYLES = {"done": "green", "now": "bold cyan", "waiting": "yellow", "blocked": "bold red", "later": "dim"}


def show(guide: Guide, name: str, target: Target | None, saved: list[Saved], form: str) -> None:
    """`target` is None for a file."""
    if form == "json":
        output.write(_as_json(guide, name, target, saved), None)
        return
    console = output.console()
    place = f"  ({target.platform}, {target.account}, {target.region})" if target else ""
    heading(console, f"{name}{place}")
    is_moving = guide.target not in ("", guide.version)
    paragraph(console, f"{guide.version or 'Unknown version'} -> {guide.target}" if is_moving else guide.version)
    _paragraphs(console, guide.summary)
    if guide.steps:
        heading(console, "Steps")
    for number, step in enumerate(guide.steps, 1):
        _step(console, number, step)
    _points(console, "Could not be read, so not known to be fine", guide.unread)
    _points(console, "In the way", guide.blockers)
    _points(console, "Warnings", guide.warnings)
    _points(console, "Confirm for yourself first", guide.confirm)
    _points(console, "Files", list(map(_file, saved)))
    if guide.command:
        # No option of the AWS CLI names an account, and in another it would fail or find a namesake.
        is_for_aws = guide.command.startswith("aws ")
        heading(
            console, f"Run now, with credentials for account {target.account}" if target and is_for_aws else "Run now"
        )
        console.print(printable(guide.command), soft_wrap=True)


def _as_json(guide: Guide, name: str, target: Target | None, saved: list[Saved]) -> str:
    place = {part: getattr(target, part) if target else None for part in ("account", "region", "platform")}
    # The files' content is left out, because it may hold secrets.
    files = [{"path": str(each.path), "earlier": each.earlier and str(each.earlier)} for each in saved]
    document = {"schema": 1, **place, "cluster": name, **msgspec.to_builtins(guide), "files": files}
    return json.dumps(document, indent=1) + "\n"


def _file(saved: Saved) -> str:
    kept = f" (the one that was there differed, and is kept as {saved.earlier})" if saved.earlier else ""
    return f"{saved.path}{kept}"


def _step(console: Console, number: int, step: Step) -> None:
    state, label = f"  {step.state:<8}", f"{number}. "
    indent = len(state + label)
    paragraph(console, label + step.title, state, indent, start_style=_STYLES[step.state])
    _paragraphs(console, step.text, indent)


def _points(console: Console, title: str, points: list[str]) -> None:
    if points:
        heading(console, title)
    for point in points:
        first, _, rest = point.partition("\n")
        paragraph(console, first, "  - ", 4)
        _paragraphs(console, rest, 4)


def _paragraphs(console: Console, text: str, indent: int = 0) -> None:
    for line in text.splitlines():
        paragraph(console, line, indent=indent)
