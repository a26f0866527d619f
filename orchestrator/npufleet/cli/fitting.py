"""Fits the reports' tables to a terminal's width, so that no name or figure is broken across lines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from npufleet.report.tables import Field, Table

_GAP = 2
# A longer note, such as a failure's reason, wraps.
_WIDEST_NOTE = 30


def in_panels(table: Table, width: int) -> list[Table]:
    """The columns in as many tables as they need, each with the first column again."""
    widths = _widths(table)
    # The first column's note may go on a line of its own.
    first = _GAP + max(max(len(row[0].plain), len(row[0].aside) + 2) for row in (table.headings, *table.rows))
    panels: list[list[int]] = [[]]
    for index in range(1, len(widths)):
        if panels[-1] and first + sum(widths[column] for column in (*panels[-1], index)) > width + _GAP:
            panels.append([])
        panels[-1].append(index)
    return _captioned([_columns(table, [0, *panel]) for panel in panels])


def in_sections(table: Table, width: int, spare: Sequence[str]) -> list[Table]:
    """A table that is too wide gives up its first column for titles, then the `spare` ones in order."""
    if sum(_widths(table)) <= width + _GAP or not table.rows:
        return [replace(table, title="")]
    widths, kept = _widths(table), list(range(1, len(table.headings)))
    for name in spare:
        if sum(widths[column] for column in kept) > width + _GAP:
            kept = [column for column in kept if table.headings[column].text != name]
    sections: dict[str, list[Sequence[Field]]] = {}
    for row in table.rows:
        sections.setdefault(row[0].text, []).append(row)
    return _captioned(
        [replace(_columns(replace(table, rows=rows), kept), title=title) for title, rows in sections.items()]
    )


def _widths(table: Table) -> list[int]:
    return [
        _GAP
        + max(
            len(cell.plain) + (min(len(cell.aside), _WIDEST_NOTE) + 3) * bool(cell.aside) for cell in column
        )
        for column in zip(table.headings, *table.rows, strict=True)
    ]


def _columns(table: Table, kept: Sequence[int]) -> Table:
    headings, *rows = ([row[index] for index in kept] for row in (table.headings, *table.rows))
    return Table("", headings, rows, table.caption)


def _captioned(tables: list[Table]) -> list[Table]:
    return [*(replace(table, caption="") for table in tables[:-1]), tables[-1]]
