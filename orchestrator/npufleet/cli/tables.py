"""Tables, and the cells that several commands share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from npufleet.cli.display import display
from npufleet.cli.terminal import console, short_list, text, wrapped
from npufleet.results import codes
from npufleet.results.records import Backend, Npu, Result

if TYPE_CHECKING:
    from rich.text import Text

    from npufleet.cli import grid
    from npufleet.report.tables import Field
    from npufleet.report.tables import Table as ReportTable

_STATUS_STYLES = {"ok": "green", "failed": "bold red", "unreachable": "red", "skipped": "dim"}
_VERDICT_STYLES = {
    "proven": "bold green",
    "delegated": "green",
    "gpu": "cyan",
    "cpu": "yellow",
    "unknown": "yellow",
}
_TONE_STYLES = {
    **dict.fromkeys(("ok", "best", "proven", "delegated"), "green"),
    **dict.fromkeys(("failed", "unreachable"), "red"),
    **dict.fromkeys(("warning", "unknown"), "yellow"),
    "name": "bold",
    "skipped": "dim",
}
_LONGEST_PATH_START = 20
_SIMULATED = " (simulated)"
_SIMULATED_TIMES = "A simulated board's times are this computer's."


class RightAligned(str):
    """The heading of a column of figures."""


def right(*headings: str) -> list[str]:
    return [RightAligned(heading) for heading in headings]


def show_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    caption: str | None = None,
    *,
    footnotes: Mapping[str, str] | None = None,
    spare: Sequence[str] = (),
) -> None:
    """Draw a table. A cell of None shows as a dash, and a column that holds nothing is left out.

    On a narrow terminal the `spare` columns give way, in their order. A column's footnote goes with it.
    """
    from npufleet.cli import grid

    screen, columns = console(), _filled_columns(headings, list(rows))
    if not columns:
        return
    starred = []
    if not grid.fits(columns, screen.width) and any(_SIMULATED in cell.plain for cell in columns[0].cells):
        columns[0] = replace(columns[0], cells=list(map(_starred, columns[0].cells)))
        starred.append("* Simulated.")
        caption = caption and caption.replace(_SIMULATED_TIMES, "Such a board's times are this computer's.")
    if not grid.fits(columns, screen.width) and not display().verbose:
        columns = [_with_short_paths(column) if column.heading == "Path" else column for column in columns]
    for name in () if display().verbose else spare:
        if not grid.fits(columns, screen.width):
            columns = [column for column in columns if column.heading != name]
    screen.print(text("\n").join(grid.lines(columns, screen)), soft_wrap=True)
    notes = dict.fromkeys((footnotes or {}).get(column.heading, "") for column in columns)
    if said := " ".join(filter(None, [*notes, *starred, caption])):
        show_prose(said, "dim")
    show_line("")


def _filled_columns(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> list[grid.Column]:
    from rich.text import Text

    from npufleet.cli import grid

    columns = []
    for index, heading in enumerate(headings):
        values = [row[index] if index < len(row) else "" for row in rows]
        cells = [cell if isinstance(cell, Text) else text("-" if cell is None else cell) for cell in values]
        if any(value is not None and cell.plain for value, cell in zip(values, cells, strict=True)):
            columns.append(grid.Column(text(heading).plain, cells, isinstance(heading, RightAligned)))
    return columns


def _with_short_paths(column: grid.Column) -> grid.Column:
    """Keep the last three parts of each long path, such as current/NAME/model.tflite."""
    ends = (cell.plain.rsplit("/", 3) for cell in column.cells)
    cells = [
        text("/".join(["...", *parts[1:]])) if len(parts[0]) > _LONGEST_PATH_START and parts[1:] else cell
        for cell, parts in zip(column.cells, ends, strict=True)
    ]
    return replace(column, cells=cells)


def _starred(cell: Text) -> Text:
    return text("*", "not bold magenta").join(cell.split(_SIMULATED, allow_blank=True))


def show_report_table(table: ReportTable) -> None:
    """Draw a table that the reports have too."""

    def cell(field: Field) -> Text:
        shown = text(field.text or "-", _TONE_STYLES.get(field.tone, ""))
        shown += text(_SIMULATED if field.simulated else "", "not bold magenta")
        return shown + text(f" ({field.aside})" if field.aside else "", "not bold dim")

    headings = [cell(field).plain for field in table.headings]
    for index, numeric in enumerate(table.numeric):
        if numeric and not any(row[index].aside for row in table.rows):
            headings[index] = RightAligned(headings[index])
    rows = [[cell(field) if field.text or field.aside else None for field in row] for row in table.rows]
    show_table(headings, rows, table.caption)


def show_line(line: Text | str) -> None:
    console().print(text(line) if isinstance(line, str) else line, soft_wrap=True)


def show_prose(prose: str, style: str = "", indent: str = "") -> None:
    """Print lines that break between words."""
    width = console().width
    for line in prose.split("\n"):
        show_line(text(wrapped(indent + line, width, indent), style))


def show_boards(results: Sequence[Result]) -> None:
    """The heading of what several boards share."""
    names = [result.board or "-" for result in results]
    if all(result.simulated for result in results):
        show_prose(short_list(names) + _SIMULATED, "bold")
    else:
        show_prose(short_list(board_cell(result).plain for result in results), "bold")


def board_cell(result: Result) -> Text:
    cell = text(result.board or "-", "bold")
    return cell + text(_SIMULATED, "not bold magenta") if result.simulated else cell


def status_cell(result: Result, when_ok: str = "ok") -> Text:
    if result.status == "ok" and any(finding.code == codes.NPU_NOT_USED for finding in result.findings):
        return text("NPU missed" if when_ok == "ok" else f"{when_ok}, NPU missed", "bold yellow")
    return text(when_ok if result.status == "ok" else result.status, _STATUS_STYLES[result.status])


def simulated_times(results: Iterable[Result]) -> str | None:
    return _SIMULATED_TIMES if any(one.simulated for one in results) else None


def backend_cell(backend: Backend | None) -> str | None:
    if backend is None:
        return None
    return (
        backend.name
        if backend.accelerator in (None, backend.name)
        else f"{backend.name} ({backend.accelerator})"
    )


def verdict_cell(npu: Npu | None) -> Text | None:
    if npu is None:
        return None
    cell = text(npu.verdict, _VERDICT_STYLES[npu.verdict])
    if npu.delegated_ops and npu.total_ops:
        cell += text(f" {npu.delegated_ops}/{npu.total_ops} ops", "none")
    return cell


def milliseconds(value: float | None) -> str | None:
    if value is None:
        return None
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def size(count: int | None) -> str | None:
    if count is None:
        return None
    for unit, step in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= step:
            return f"{count / step:.1f} {unit}"
    return f"{count} B"


def short_hash(digest: str | None) -> str | None:
    return digest and digest[:12]
