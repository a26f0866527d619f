"""An ONNX file without its large weights. protobuf itself would copy them all into memory."""

from __future__ import annotations

import mmap
from typing import Any

from npufleet.models.graph import DamageError

_LARGE_BYTES = 256 << 10
# By onnx.proto's field numbers: the graph's initializers, and its nodes' attribute tensors.
_TENSOR: dict[int, Any] = {}
_WAYS_TO_TENSORS = {7: {5: _TENSOR, 1: {5: {5: _TENSOR}}}}
# Above every field that onnx.proto defines.
_UNKNOWN_FIELD = 100
_FIXED_BYTES = {1: 8, 5: 4}


def without_weights(data: mmap.mmap) -> bytes:
    return _slim(data, 0, len(data), _WAYS_TO_TENSORS)


def _slim(data: mmap.mmap, at: int, end: int, ways: dict[int, Any]) -> bytes:
    if end - at <= _LARGE_BYTES:
        return data[at:end]
    kept = []
    while at < end:
        start = at
        key, after_key = _varint(data, at, end)
        number, wire_type = key >> 3, key & 7
        if wire_type not in (0, 2, *_FIXED_BYTES):
            raise DamageError("it does not parse as ONNX")
        value, body = (0, after_key) if wire_type in _FIXED_BYTES else _varint(data, after_key, end)
        size = value if wire_type == 2 else _FIXED_BYTES.get(wire_type, 0)
        at = body + size
        if at > end:
            raise DamageError("it does not parse as ONNX")
        if size > _LARGE_BYTES and number in ways:
            inner = _slim(data, body, at, ways[number])
            kept += [data[start:after_key], _as_varint(len(inner)), inner]
        elif size <= _LARGE_BYTES or not (ways is _TENSOR or number > _UNKNOWN_FIELD):
            kept.append(data[start:at])
    return b"".join(kept)


def _varint(data: mmap.mmap, at: int, end: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : min(at + 10, end)]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise DamageError("it does not parse as ONNX")


def _as_varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _as_varint(value >> 7)
