"""Records to JSON data, and back."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import msgspec

Record = TypeVar("Record")

# Field metadata: leave the field out where it is None, as it does not apply; or always.
IF_SET = {"shown": "if set"}
HIDDEN = {"shown": "never"}


def to_data(value: Any) -> Any:
    """Plain JSON data. NaN and infinity become None."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [to_data(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): to_data(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {name: to_data(item) for name, item in _shown_fields(value)}
    return str(value)


def json_pieces(value: Any, depth: int) -> Iterator[str]:
    """The JSON text of `to_data`, of which only one part, `depth` levels down, is in memory at a time."""
    if depth and isinstance(value, tuple):
        brackets, parts = "[]", (("", item) for item in value)
    elif depth and dataclasses.is_dataclass(value):
        brackets, parts = "{}", ((f'"{name}": ', item) for name, item in _shown_fields(value))
    else:
        yield json.dumps(to_data(value))
        return
    yield brackets[0]
    for index, (key, item) in enumerate(parts):
        yield ", " + key if index else key
        yield from json_pieces(item, depth - 1)
    yield brackets[1]


def _shown_fields(record: Any) -> Iterator[tuple[str, Any]]:
    for field in dataclasses.fields(record):
        item = getattr(record, field.name)
        if field.metadata != HIDDEN and not (field.metadata == IF_SET and item is None):
            yield field.name, item


def from_data(kind: type[Record], data: Any) -> Record:
    """Check JSON data against a record's types, ignoring unknown fields. Raises ValueError."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as fault:
        raise ValueError(str(fault)) from None
