"""What both ways to run a MediaTek .dla share. The file names no tensors, so the layout describes them.

A model that was compiled without conversions takes and gives the MDLA's own form: each innermost row
is padded to 16 bytes, and floats are 16 bits wide. Only a buffer's size tells which form it has.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np

from npufleet_agent.calls import Failure
from npufleet_agent.layout import TensorSpec
from npufleet_agent.protocol import Message
from npufleet_agent.runtimes.base import Runtime

_ROW_BYTES = 16
SOURCE_HINT = "Check that --source names the very file that was given to ncc-tflite."


class Form(NamedTuple):
    """How one tensor lies in its buffer."""

    shape: tuple[int, ...]
    dtype: str
    stored_shape: tuple[int, ...]
    stored_dtype: str

    @property
    def size(self) -> int:
        return int(np.prod(self.stored_shape, dtype=np.int64)) * np.dtype(self.stored_dtype).itemsize

    def pack(self, array: Any) -> bytes:
        stored = np.zeros(self.stored_shape, self.stored_dtype)
        stored[tuple(map(slice, self.shape))] = array
        return stored.tobytes()

    def unpack(self, data: Any) -> Any:
        stored = np.frombuffer(data, self.stored_dtype).reshape(self.stored_shape)
        return stored[tuple(map(slice, self.shape))].astype(self.dtype)


class Dla(Runtime):
    def placement(self) -> Message:
        # It was compiled for the MDLA alone, and it ran on the hardware device.
        return {"partitions": 1, "cpu_ops": []}


def dense(tensor: TensorSpec) -> Form:
    shape = tuple(tensor["shape"])
    return Form(shape, tensor["dtype"], shape, tensor["dtype"])


def forms(
    role: str,
    tensors: Sequence[TensorSpec],
    sizes: Sequence[int],
    padded: bool = False,
    dimensions: Sequence[Sequence[int]] | None = None,
) -> list[Form]:
    """The form of each buffer. `padded` says which is likelier; the runtime reports `dimensions`."""
    if len(sizes) != len(tensors):
        message = f"the .dla has {len(sizes)} {role}(s), and its source has {len(tensors)}"
        raise Failure(message, SOURCE_HINT, "runtime")
    padded = padded or any(dense(tensor).size != size for tensor, size in zip(tensors, sizes))
    found = []
    for index, (tensor, size) in enumerate(zip(tensors, sizes)):
        plain = dense(tensor)
        own = _device_forms(plain, dimensions[index] if dimensions else ())
        fitting = [form for form in ([*own, plain] if padded else [plain]) if form.size == size]
        if not fitting:
            raise Failure(
                f"{role} {index} of the .dla has {size} bytes, which fits no known form of its source's "
                f"{tensor['dtype']} {list(plain.shape)}",
                SOURCE_HINT,
                "runtime",
            )
        found.append(fitting[0])
    return found


def _device_forms(plain: Form, dimensions: Sequence[int]) -> list[Form]:
    shape, found = plain.shape, []
    told = tuple(dimensions[len(dimensions) - len(shape) :])
    for dtype in ["float16", "float32"] if plain.dtype == "float32" else [plain.dtype]:
        if len(told) == len(shape) and all(theirs >= ours for theirs, ours in zip(told, shape)):
            found.append(plain._replace(stored_shape=told, stored_dtype=dtype))
        step = _ROW_BYTES // np.dtype(dtype).itemsize
        rows = (*shape[:-1], *(-(-length // step) * step for length in shape[-1:]))
        found.append(plain._replace(stored_shape=rows, stored_dtype=dtype))
    return found
