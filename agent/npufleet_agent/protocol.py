"""Frames: two big-endian lengths, a JSON object, and raw bytes.

The host sends `{"call": "prefix.function", "args": {...}}`. Each call is answered, in order, by
`{"value": ...}` or `{"error": {...}}`. Both ends also send `{"beat": true}` to show that they live.
"""

from __future__ import annotations

import json
import struct
from typing import Any, Callable, Dict, Tuple

Message = Dict[str, Any]
Frame = Tuple[Message, bytes]

MAX_MESSAGE_BYTES = 16 << 20
MAX_BLOB_BYTES = 128 << 20
CHUNK_BYTES = 256 << 10
BLOCK_BYTES = 1 << 20

_LENGTHS = struct.Struct(">II")


class ProtocolError(Exception):
    """The other end sent something that is not a frame."""


def encode(message: Message, blob: bytes = b"") -> bytes:
    text = json.dumps(message, separators=(",", ":")).encode()
    if len(text) > MAX_MESSAGE_BYTES or len(blob) > MAX_BLOB_BYTES:
        raise ProtocolError(f"{len(text) + len(blob)} bytes are too many for one message")
    return b"".join((_LENGTHS.pack(len(text), len(blob)), text, blob))


def read_frame(read: Callable[[int], bytes]) -> Frame:
    """Read one frame through `read`, which may return short. Raises EOFError when the input ends."""
    text_size, blob_size = _LENGTHS.unpack(read_exactly(read, _LENGTHS.size))
    if text_size > MAX_MESSAGE_BYTES or blob_size > MAX_BLOB_BYTES:
        raise ProtocolError(f"a frame claims {text_size + blob_size} bytes")
    try:
        message = json.loads(read_exactly(read, text_size))
    except (ValueError, RecursionError):
        raise ProtocolError("a frame does not hold JSON") from None
    if not isinstance(message, dict):
        raise ProtocolError("a frame does not hold a JSON object")
    return message, read_exactly(read, blob_size)


def read_exactly(read: Callable[[int], bytes], size: int) -> bytes:
    pieces = []
    while size:
        piece = read(min(size, CHUNK_BYTES))
        if not piece:
            raise EOFError
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)
