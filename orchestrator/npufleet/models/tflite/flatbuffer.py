"""A FlatBuffers reader that checks every bound.

The `tflite` package checks none, so a file cut short parses, and it has no schema for TFLITE_METADATA.
Fields are given by their position in the schema, which fields.py names.

The lab copies this file to its simulated boards, so it is Python 3.8 and imports nothing of the project.
"""

from __future__ import annotations

import mmap
import struct
from typing import Any, Union

Data = Union[bytes, mmap.mmap]


class FlatBufferError(Exception):
    """The bytes are cut short or malformed."""


class FlatTable:
    def __init__(self, data: Data, position: int) -> None:
        self._data = data
        self.position = position
        vtable = position - _unpack(data, "<i", position)[0]
        length = _unpack(data, "<H", vtable)[0]
        if length < 4 or length % 2:
            raise FlatBufferError(f"the table at byte {position} is malformed")
        self._offsets = _unpack(data, f"<{min(length // 2 - 2, 16)}H", vtable + 4)

    @classmethod
    def root(cls, data: Data) -> FlatTable:
        return cls(data, _follow(data, 0))

    def number(self, field: int, code: str, default: int = 0) -> int:
        """`code` is the `struct` letter of the field's type."""
        position = self.locate(field)
        return default if position is None else int(_unpack(self._data, "<" + code, position)[0])

    def span(self, field: int, item_bytes: int = 1) -> tuple[int, int]:
        """Where a vector starts, and how many items it has."""
        position = self.locate(field)
        if position is None:
            return 0, 0
        start = _follow(self._data, position) + 4
        count = _unpack(self._data, "<I", start - 4)[0]
        check_bounds(self._data, start, count * item_bytes)
        return start, count

    def numbers(self, field: int, code: str) -> tuple[Any, ...]:
        start, count = self.span(field, struct.calcsize("<" + code))
        return struct.unpack_from(f"<{count}{code}", self._data, start)

    def blob(self, field: int) -> bytes:
        start, count = self.span(field)
        return self._data[start : start + count]

    def text(self, field: int) -> str:
        return self.blob(field).decode("utf-8", "replace")

    def table(self, field: int) -> FlatTable | None:
        position = self.locate(field)
        return None if position is None else FlatTable(self._data, _follow(self._data, position))

    def tables(self, field: int) -> list[FlatTable]:
        start, count = self.span(field, 4)
        return [FlatTable(self._data, _follow(self._data, start + 4 * item)) for item in range(count)]

    def locate(self, field: int) -> int | None:
        """Where a field is stored, or None if it was left out."""
        offset = self._offsets[field] if field < len(self._offsets) else 0
        return self.position + offset if offset else None


def check_bounds(data: Data, start: int, length: int) -> None:
    if start < 0 or start + length > len(data):
        raise FlatBufferError(f"it has {len(data):,} bytes but refers to byte {start + length:,}")


def _unpack(data: Data, layout: str, position: int) -> tuple[int, ...]:
    check_bounds(data, position, struct.calcsize(layout))
    return struct.unpack_from(layout, data, position)


def _follow(data: Data, position: int) -> int:
    return position + _unpack(data, "<I", position)[0]
