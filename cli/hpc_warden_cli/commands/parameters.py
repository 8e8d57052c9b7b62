"""Options that several commands take, the checks of what is typed, and the examples in the help."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import click

_DUTIES = ("tags", "mappings", "versions")
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86400}
_LONGEST_REASON = 500


def examples(*commands: str) -> str:
    """For a command's epilog. Click leaves a paragraph that starts with \\b unwrapped."""
    title = "Examples:" if len(commands) > 1 else "Example:"
    return "\n".join(["\b", title, *(f"  hpc-warden {command}" for command in commands)])


def pairs(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    if wrong := [each for each in given if each and "=" not in each[1:]]:
        raise click.BadParameter(f"{wrong[0][:80]!r} is not KEY=VALUE")
    return dict(each.split("=", 1) for each in given if each) if given else None


def like(pattern: str, expectation: str) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    def checked(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(pattern, text):
            raise click.BadParameter(f"{text[:80]!r} is not {expectation}")
        return text

    return checked


def _duties(_context: click.Context, _parameter: click.Parameter, text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in _DUTIES]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(_DUTIES)}")
    return names


def _seconds(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([1-9][0-9]{0,3})([mhd])", text.strip().lower())):
        raise click.BadParameter("give 1 to 9999 minutes, hours or days, like 30m, 2h or 7d")
    return int(found[1]) * _UNIT_SECONDS[found[2]]


def _since(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return time.time() - (_seconds(context, parameter, text) or 0)
    except click.BadParameter:
        return _date(text)


def _date(text: str) -> float:
    try:
        start = datetime.fromisoformat(text.strip())
        at = (start if start.tzinfo else start.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        raise click.BadParameter("give a time back, like 30m, 12h or 90d, or a date, like 2027-01-31") from None
    if not 0 <= at <= time.time():
        raise click.BadParameter(f"{text} is {'before 1970' if at < 0 else 'in the future'}; dates are in UTC")
    return at


def short_text(_context: click.Context, _parameter: click.Parameter, text: str) -> str:
    if len(text) > _LONGEST_REASON:
        raise click.BadParameter(f"it is longer than the limit of {_LONGEST_REASON} characters")
    from hpc_warden.text import printable

    return printable(text)


def format_option(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--format", "form", type=click.Choice(names, case_sensitive=False), default="table")


only_option = click.option("--only", default=",".join(_DUTIES), callback=_duties, help="Duties, separated by commas.")
fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(["info", "warning", "critical", "never"], case_sensitive=False),
    default="warning",
    help="The least severity that gives exit code 1.",
)
reason_option = click.option("--reason", default="", callback=short_text, help="Kept in the history.")
since_option = click.option(
    "--since",
    metavar="WHEN",
    callback=_since,
    help="Like 30m, 12h or 90d, or a date in UTC.",
)
for_option = click.option(
    "--for", "seconds", metavar="DURATION", callback=_seconds, help="Like 30m, 2h or 7d. Default: no end."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
timeout_option = click.option(
    "--timeout", type=click.FloatRange(0), default=45, help="Minutes to wait for the outcome."
)
output_option = click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file, not standard output."
)
