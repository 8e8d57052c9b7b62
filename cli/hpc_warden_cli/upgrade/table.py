"""The estate by version, for a terminal or as JSON."""

import json
from collections import Counter
from dataclasses import replace

from rich.cells import cell_len, set_cell_size
from rich.console import Console

from hpc_warden.report import Report, document, upgrades
from hpc_warden.text import printable
from hpc_warden_cli import output, tables
from hpc_warden_cli.options import Options
from hpc_warden_cli.scope import Scope
from hpc_warden_cli.tables import gaps
from hpc_warden_cli.tables.folding import View, grouped
from hpc_warden_cli.upgrade import again

_HEADINGS = {"behind": "Behind", "unknown": "Not known", "exempt": "Behind, but exempt", "current": "Current"}
_GAP = "  "
# One long name must not push every other row off the screen.
_WIDEST_NAME = 24
_NAME = upgrades.COLUMNS[0]


def show(report: Report, options: Options, scope: Scope, form: str) -> None:
    if form == "json":
        whole = document.public(report)
        fields = {key: whole[key] for key in ("schema", "generated_at", "version", "policy", "upgrades", "unread")}
        output.write(json.dumps(fields, indent=1) + "\n", None)
        return
    console, rows = output.console(), upgrades.rows(report.clusters)
    # It has no --verbose, since its table is one row for each cluster whatever their number.
    view = View("upgrade", replace(options, verbose=True), scope)
    counts = Counter(row.standing for row in rows)
    gaps.headline(console, report, view, [f"{number:,} {name}" for name, number in counts.items()] or ["nothing to do"])
    if rows:
        _table(console, rows)
    gaps.show(console, report, view)
    if counts.keys() - {"current"}:
        console.line()
        way = f"hpc-warden upgrade CLUSTER{again.for_the_estate(options)}"
        tables.paragraph(console, f"`{way}` gives the steps for one.")


def _table(console: Console, rows: list[upgrades.Row]) -> None:
    """The columns that do not fit go on a second line."""
    cells = {row.target: dict(zip(upgrades.COLUMNS, map(printable, row.cells), strict=True)) for row in rows}
    widths = {
        column: max(len(column), *(cell_len(each[column]) for each in cells.values())) for column in upgrades.COLUMNS
    }
    if _width_of(widths) > console.width:
        used = {column: width for column, width in widths.items() if any(each[column] for each in cells.values())}
        widths = _fitted(used, console.width)
    tables.heading(console, _line({column: column for column in widths}, widths))
    for standing, members in grouped(rows, lambda row: row.standing).items():
        tables.heading(console, _HEADINGS[standing])
        for row in members:
            _row(console, cells[row.target], widths)


def _width_of(widths: dict[str, int]) -> int:
    return sum(widths.values()) + len(_GAP) * (len(widths) - 1)


def _fitted(widths: dict[str, int], room: int) -> dict[str, int]:
    """The first columns, as many as there is room for."""
    fitted = widths | {_NAME: min(widths[_NAME], _WIDEST_NAME)}
    while len(fitted) > 1 and _width_of(fitted) > room:
        fitted.popitem()
    return fitted


def _row(console: Console, cells: dict[str, str], widths: dict[str, int]) -> None:
    if cell_len(cells[_NAME]) > widths[_NAME]:
        console.print(cells[_NAME], soft_wrap=True)
        cells = cells | {_NAME: " "}
    console.print(_line(cells, widths), soft_wrap=True)
    rest = [f"{column}: {cell}" for column, cell in cells.items() if cell and column not in widths]
    tables.paragraph(console, ". ".join(rest), indent=4)


def _line(cells: dict[str, str], widths: dict[str, int]) -> str:
    return _GAP.join(set_cell_size(cells[column] or "-", width) for column, width in widths.items()).rstrip()
