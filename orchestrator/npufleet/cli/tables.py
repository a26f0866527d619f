"""Tables, and the cells that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from npufleet.cli.display import display
from npufleet.cli.terminal import console, text, wrapped
from npufleet.results.records import Backend, Npu, Result, missed_npu
from npufleet.text.names import short_path, short_tensor
from npufleet.text.words import short_list

if TYPE_CHECKING:
    from rich.text import Text

    from npufleet.cli import grid
    from npufleet.report.tables import Field
    from npufleet.report.tables import Table as ReportTable

R = TypeVar("R", bound=Result)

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
_BESIDE_TENSOR = 46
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

    On a narrow terminal a column of paths goes below the table, and then the `spare` columns give way, in
    their order. A column's footnote goes with it.
    """
    from npufleet.cli import grid

    screen, columns = console(), _filled_columns(headings, list(rows))
    if not columns:
        return
    boards = [cell.plain.removesuffix(_SIMULATED) for cell in columns[0].cells]
    starred, paths = [], []
    if not grid.fits(columns, screen.width) and (marked := list(map(_with_stars, columns))) != columns:
        columns, starred = marked, ["* Simulated."]
        caption = caption and caption.replace(_SIMULATED_TIMES, "Such a board's times are this computer's.")
    for name in () if display().verbose else ("Path", *spare):
        if not grid.fits(columns, screen.width):
            paths += [column for column in columns if column.heading == name == "Path"]
            columns = [column for column in columns if column.heading != name]
    screen.print(text("\n").join(grid.lines(columns, screen)), soft_wrap=True)
    notes = dict.fromkeys((footnotes or {}).get(column.heading, "") for column in columns)
    if said := " ".join(filter(None, [*notes, *starred, caption])):
        show_prose(said, "dim")
    show_line("")
    for column in paths:
        held = zip(boards, (cell.plain for cell in column.cells), strict=True)
        show_paths("Path", [(board, path) for board, path in held if path != "-"])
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


def show_paths(label: str, held: Sequence[tuple[str, str]]) -> None:
    """List boards' paths, each once. BOARD stands for the name, in paths that differ only by that."""
    width, boards = console().width, {board for board, _ in held}
    indent = " " * (len(label) - len(label.lstrip()) + 2)
    patterns: dict[str, list[tuple[str, str]]] = {}
    for board, path in held:
        patterns.setdefault(path.replace(f"/{board}/", "/BOARD/"), []).append((board, path))
    for pattern, holders in patterns.items():
        names = [board for board, _ in holders]
        path = pattern if len({path for _, path in holders}) > 1 else holders[0][1]
        path = path if display().verbose else short_path(path, width - len(indent))
        lead = wrapped(
            label + ("" if set(names) == boards else f" on {short_list(names)}") + ":", width, indent
        )
        has_room = len(f"{lead.splitlines()[-1]} {path}") <= width
        show_line(f"{lead} {path}" if has_room else f"{lead}\n{indent}{path}")


def _with_stars(column: grid.Column) -> grid.Column:
    star = text("*", "not bold magenta")
    cells = [
        star.join(cell.split(_SIMULATED, allow_blank=True)) if _SIMULATED in cell.plain else cell
        for cell in column.cells
    ]
    return replace(column, heading=column.heading.replace(_SIMULATED, "*"), cells=cells)


def show_report_table(table: ReportTable, spare: Sequence[str] = ()) -> None:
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
    show_table(headings, rows, table.caption, spare=spare)


def show_line(line: Text | str) -> None:
    console().print(text(line) if isinstance(line, str) else line, soft_wrap=True)


def show_prose(prose: str, style: str = "", indent: str = "") -> None:
    """Print lines that break between words."""
    width = console().width
    for line in prose.split("\n"):
        show_line(text(wrapped(indent + line, width, indent), style))


def show_wrapped(line: Text) -> None:
    """Print a line of several styles, broken between words. Further lines are indented."""
    from npufleet.cli import grid

    width = console().width
    first, *rest = [line] if len(line) <= width else grid.between_words(line, width - 2)
    show_line(text("\n  ").join([first, *rest]))


def board_list(results: Sequence[Result], every: bool = False) -> Text:
    """The boards that share something. Only with `every` is a long list whole."""
    are_all = all(result.simulated for result in results)
    names = [result.board or "-" if are_all else board_cell(result).plain for result in results]
    listed = text(", ".join(names) if every else short_list(names), "bold")
    return listed + text(_SIMULATED * are_all, "not bold magenta")


def alike(results: Iterable[R], key: Callable[[R], object]) -> list[list[R]]:
    """Group the results that would be shown the same. With -v, each stands alone."""
    groups: list[tuple[object, list[R]]] = []
    for result in results:
        shown = object() if display().verbose else key(result)
        if same := next((group for known, group in groups if known == shown), None):
            same.append(result)
        else:
            groups.append((shown, [result]))
    return [group for _, group in groups]


def board_cell(result: Result) -> Text:
    cell = text(result.board or "-", "bold")
    return cell + text(_SIMULATED, "not bold magenta") if result.simulated else cell


def status_cell(result: Result, when_ok: str = "ok") -> Text:
    if result.status == "ok" and missed_npu(result):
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


def tensor_cell(name: str) -> str:
    """A tensor's name, in the room that an op's kind and a few figures leave."""
    return name if display().verbose else short_tensor(name, max(console().width - _BESIDE_TENSOR, 0))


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
