"""The file formats, by name."""

from collections.abc import Callable

from msgspec import Struct

from hpc_warden.report import Report, asff, document, page, spreadsheet


class Format(Struct, frozen=True):
    suffix: str
    content_type: str
    render: Callable[[Report], str]


FORMATS = {
    "json": Format("json", "application/json", document.render),
    "html": Format("html", "text/html; charset=utf-8", page.render),
    "csv": Format("csv", "text/csv; charset=utf-8", spreadsheet.render),
    "asff": Format("asff.json", "application/json", asff.render),
}
