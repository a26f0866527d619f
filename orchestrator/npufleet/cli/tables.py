"""Tables, and the cells that several commands share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from npufleet.cli.terminal import console, text
from npufleet.results.records import Backend, Npu, Result

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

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


class RightAligned(str):
    """The heading of a column of figures."""


def right(*headings: str) -> list[str]:
    return [RightAligned(heading) for heading in headings]


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]], caption: str | None = None) -> None:
    """Draw a table. A cell of None shows as a dash."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(
            text(heading), justify="right" if isinstance(heading, RightAligned) else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(
            *(cell if isinstance(cell, Text) else text("-" if cell is None else cell) for cell in row)
        )
    show_line(table)
    if caption:
        console().print(text(caption, "dim"))
    show_line("")


def show_report_table(table: ReportTable) -> None:
    """Draw a table that the reports have too."""

    def cell(field: Field) -> Text:
        shown = text(field.text or "-", _TONE_STYLES.get(field.tone, ""))
        shown += text(" (simulated)" if field.simulated else "", "not bold magenta")
        return shown + text(f" ({field.aside})" if field.aside else "", "not bold dim")

    headings = [cell(field).plain for field in table.headings]
    for index, numeric in enumerate(table.numeric):
        if numeric and not any(row[index].aside for row in table.rows):
            headings[index] = RightAligned(headings[index])
    show_table(headings, [list(map(cell, row)) for row in table.rows], table.caption)


def show_line(line: Table | Text | str) -> None:
    from rich.table import Table

    console().print(text(line) if isinstance(line, str) else line, soft_wrap=not isinstance(line, Table))


def board_cell(result: Result) -> Text:
    cell = text(result.board or "-", "bold")
    return cell + text(" (simulated)", "not bold magenta") if result.simulated else cell


def status_cell(result: Result, when_ok: str = "ok") -> Text:
    return text(when_ok if result.status == "ok" else result.status, _STATUS_STYLES[result.status])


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
