"""Lays out rows of text in a terminal's width, so that no word, figure or path is broken."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

_GAP = 2
# Prose is not squeezed below this. The table is split instead.
_NARROWEST_PROSE = 24


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[Text]
    is_right_aligned: bool = False

    @property
    def width(self) -> int:
        return max(cell_len(line) for text in self._texts for line in text.expandtabs().split("\n"))

    @property
    def least_width(self) -> int:
        longest_word = max((cell_len(word) for text in self._texts for word in text.split()), default=0)
        return min(self.width, max(longest_word, cell_len(self.heading), _NARROWEST_PROSE))

    @property
    def _texts(self) -> list[str]:
        return [self.heading, *(cell.plain for cell in self.cells)]


def fits(columns: Sequence[Column], width: int) -> bool:
    return _total([column.width for column in columns]) <= width


def lines(columns: Sequence[Column], screen: Console) -> Iterator[Text]:
    """Prose wraps. Columns that still do not fit go in a further table, with the first column again."""
    first, *rest = columns
    panels = [[first]]
    for column in rest:
        needed = _total([each.least_width for each in (*panels[-1], column)])
        if len(panels[-1]) > 1 and needed > screen.width:
            panels.append([first])
        panels[-1].append(column)
    for index, panel in enumerate(panels):
        yield from [Text()] * bool(index)
        widths = _widths(panel, screen.width)
        yield from _row([Text(column.heading, "bold") for column in panel], panel, widths, screen)
        yield Text(("-" if screen.options.ascii_only else "─") * min(_total(widths), screen.width))
        for cells in zip(*(column.cells for column in panel), strict=True):
            yield from _row(cells, panel, widths, screen)


def between_words(line: Text, width: int) -> list[Text]:
    """Break a line of several styles. Unlike rich's own wrapping, this leaves a longer word whole."""
    parts = textwrap.wrap(
        line.plain,
        width,
        expand_tabs=False,
        drop_whitespace=False,
        break_long_words=False,
        break_on_hyphens=False,
    )
    pieces = line.divide(list(accumulate(map(len, parts)))[:-1])
    for piece in pieces:
        piece.rstrip()
    first, *rest = pieces
    return [first, *(piece[len(piece) - len(piece.plain.lstrip()) :] for piece in rest if piece.plain)]


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _widths(columns: Sequence[Column], width: int) -> list[int]:
    widths, least = [column.width for column in columns], [column.least_width for column in columns]
    for _ in range(_total(widths) - width):
        if loose := [index for index in range(len(widths)) if widths[index] > least[index]]:
            widths[max(loose, key=widths.__getitem__)] -= 1
    return widths


def _row(
    cells: Sequence[Text], columns: Sequence[Column], widths: Sequence[int], screen: Console
) -> Iterator[Text]:
    wrapped = [list(cell.wrap(screen, width)) for cell, width in zip(cells, widths, strict=True)]
    # A word that is too long for the screen passes its edge alone.
    if 0 < (excess := _total(widths) - screen.width) <= widths[-1] - _NARROWEST_PROSE:
        room = widths[-1] - excess
        wrapped[-1] = [part for line in cells[-1].split() for part in between_words(line, room)]
    for parts in zip_longest(*wrapped):
        line = Text()
        for part, column, width in zip(parts, columns, widths, strict=True):
            shown = part or Text()
            shown.rstrip()
            shown.align("right" if column.is_right_aligned else "left", width)
            line += shown + " " * _GAP
        line.rstrip()
        yield line
