"""The attributes by which the page's links name a view, and its lists know which rows are in it."""

from collections.abc import Iterable
from urllib.parse import quote, urlencode

from hpc_warden.model import Target
from hpc_warden.text import digest, printable


def view(part: str, fallback: str = "", **filters: str) -> dict[str, str]:
    """A link to a part of the page, with filters. Without scripts nothing is filtered, and it goes to `fallback`."""
    query = urlencode({name: printable(value) for name, value in filters.items()}, quote_via=quote)
    return {"href": f"#{fallback or part}", "data-view": f"{part}?{query}" if query else part}


def facets(**values: str | Iterable[str]) -> dict[str, str]:
    """A row's values for each filter, one a line. No printable text holds a line break."""
    lines = {name: [value] if isinstance(value, str) else list(value) for name, value in values.items()}
    return {f"data-{name}": "\n".join(map(printable, found)) for name, found in lines.items() if found}


def anchor(target: Target) -> str:
    """It is the same in every report, so a link to a cluster works in tomorrow's."""
    return f"cluster-{digest(target.key)}"
