"""Which numbers in the lines of a label file are class ids, and which belong to the names."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence

from npufleet.models.description.vocabularies import UNUSED

Row = tuple[str, str]

PLACEHOLDERS = ("", UNUSED, "???")
_ID, _MARK = r"(?P<id>\d{1,6})", r"(?: *[:,;=|\t]\s*| +- +)"
# Each way to write an id, surest first, and whether a mark sets it apart from the name.
_NOTATIONS = (
    (re.compile(rf"[\"']?{_ID}[\"']?(?:{_MARK}|[.)]\s+)(?P<name>\S.*)"), True),
    (re.compile(rf"(?P<name>.*?\S){_MARK}[\"']?{_ID}(?:\.0+)?[\"']?"), True),
    (re.compile(rf"{_ID}\s+(?P<name>\S.*)"), False),
    (re.compile(rf"(?P<name>.*?\S)\s+{_ID}"), False),
)
_ID_COLUMN = re.compile(r"(class|label|category)?(id|index|idx|number|no)")
_NAME_COLUMNS = (
    "displayname",
    "classname",
    "labelname",
    "categoryname",
    "name",
    "label",
    "class",
    "category",
)
_LONGEST_LINE = 1000


class AmbiguousIdsError(ValueError):
    """The numbers in the lines may be ids, or may not. `line` is one that shows it."""

    def __init__(self, cause: str, line: str) -> None:
        super().__init__(cause)
        self.line = line


def rows_with_ids(lines: Sequence[str]) -> list[Row] | None:
    """Return each line's id and name, or None if the lines are plain names. Raises AmbiguousIdsError."""
    lines = [line for line in lines if line]
    if not lines or max(map(len, lines)) > _LONGEST_LINE:
        return None
    if rows := _table(lines) or _numbered(lines):
        return rows
    rows = _numbered(lines[1:]) if len(lines) > 2 and not re.search(r"\d", lines[0]) else None
    if rows and min(int(number) for number, _ in rows) == 1:
        raise AmbiguousIdsError(
            "has no id, unlike the lines below, so it may be a title or class 0", lines[0]
        )
    if rows is None:
        _check_unmixed(lines)
    return rows


def _check_unmixed(lines: Sequence[str]) -> None:
    """A file in which most lines have a marked id is no list of plain names."""
    for notation, marked in _NOTATIONS:
        matches = {line: notation.fullmatch(line) for line in lines}
        rows = [(found["id"], found["name"]) for found in matches.values() if found]
        odd = [line for line, found in matches.items() if not found]
        if marked and odd and len(rows) > max(len(odd), 2) and len(dict(rows)) == len(rows):
            raise AmbiguousIdsError("has no id, unlike most other lines", odd[0])


def _table(lines: Sequence[str]) -> list[Row] | None:
    """Read the columns that a header names. The header may stand below a title."""
    for start, line in enumerate(lines[:-1][:4]):
        delimiter = next((mark for mark in "\t;,|:" if mark in line), " ")
        ended = (f"{line}\n" for line in lines[start:])
        header, *body = csv.reader(ended, delimiter=delimiter, skipinitialspace=True)
        titles = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
        name = next((titles.index(title) for title in _NAME_COLUMNS if title in titles), None)
        number = next((index for index, title in enumerate(titles) if _ID_COLUMN.fullmatch(title)), None)
        if name is None or number is None:
            continue
        rows: list[Row] = []
        for cells in body:
            # The last column keeps any delimiters in its text.
            last = len(titles) - 1
            cells = [*cells[:last], delimiter.join(cells[last:]), *[""] * last]
            cells[number] = cells[number].strip().removesuffix(".0")
            if not cells[number].isdecimal():
                raise AmbiguousIdsError(f"has no id under '{header[number]}'", lines[start + 1 + len(rows)])
            rows.append((cells[number], cells[name]))
        return rows
    return None


def _numbered(lines: Sequence[str]) -> list[Row] | None:
    doubts = []
    for notation, marked in _NOTATIONS:
        rows = [(found["id"], found["name"]) for line in lines if (found := notation.fullmatch(line))]
        try:
            if len(rows) == len(lines) and _are_ids(rows, marked, lines):
                return rows
        except AmbiguousIdsError as doubt:
            doubts.append(doubt)
    if doubts:
        raise doubts[0]
    return None


def _are_ids(rows: Sequence[Row], marked: bool, lines: Sequence[str]) -> bool:
    """Ids start at 0 or 1, leave few gaps, and stand beside names that differ without them."""
    numbers = [int(number) for number, _ in rows]
    names = [name.lower().removesuffix("s") for _, name in rows if name.lower() not in PLACEHOLDERS]
    highest = lines[numbers.index(max(numbers))]
    if marked:
        # Such names as "16:9" and "2,5 mm" hold a mark too.
        worded = all(re.match(r"[\"']?[^\W\d]", name) for name in names)
        if min(numbers) > 1 and worded:
            raise AmbiguousIdsError("has a number that may be an id, but no id is 0 or 1", highest)
        return min(numbers) <= 1 and (worded or len(set(numbers)) == len(numbers))
    if min(numbers) > 1 or 0 < 2 * len(set(names)) <= len(names):
        return False
    in_order = numbers == list(range(len(numbers)))
    if max(numbers) > 2 * len(numbers) or (not in_order and len(set(names)) < 0.9 * len(names)):
        raise AmbiguousIdsError("has a number that may be its id, or part of its name", highest)
    return True
