"""Records to JSON data, and back."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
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
        items = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {
            field.name: to_data(item)
            for field, item in items
            if field.metadata != HIDDEN and not (field.metadata == IF_SET and item is None)
        }
    return str(value)


def from_data(kind: type[Record], data: Any) -> Record:
    """Check JSON data against a record's types, ignoring unknown fields. Raises ValueError."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as fault:
        raise ValueError(str(fault)) from None
