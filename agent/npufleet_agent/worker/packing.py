"""Arrays as plain bytes, for the link."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from npufleet_agent.protocol import Message

if TYPE_CHECKING:
    from npufleet_agent.runtimes.base import Arrays


def pack(arrays: Arrays) -> tuple[list[Message], bytes]:
    described = [{"dtype": array.dtype.name, "shape": list(array.shape)} for array in arrays]
    return described, b"".join(array.tobytes() for array in arrays)


def unpack(described: list[Message], data: bytes) -> Arrays:
    """Raises ValueError or TypeError where the description does not fit the bytes."""
    arrays = []
    offset = 0
    for tensor in described:
        count = int(np.prod(tensor["shape"], dtype=np.int64))
        array = np.frombuffer(data, np.dtype(tensor["dtype"]), count, offset)
        arrays.append(array.reshape(tensor["shape"]))
        offset += array.nbytes
    return arrays
