"""Reads and cuts TFLite files in place. Field numbers are those of TFLite's schema.fbs."""

from __future__ import annotations

import struct
import sys
from typing import Any, Sequence

# The constant tensor in which the lab's compilers leave the source model for the simulated NPU.
SOURCE_TENSOR = "npufleet-lab-source"
VERSION_TENSOR = "npufleet-lab-converter"
_TENSORS, _INPUTS, _OUTPUTS, _OPERATORS = range(4)


class Graph:
    """A model's main graph."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._root = self._follow(0)
        self._graph = self._tables(self._root, 2)[0]
        self._ops = self._tables(self._graph, _OPERATORS)
        tensors = self._tables(self._graph, _TENSORS)
        self.names = [self._text(tensor, 3) for tensor in tensors]
        self.shapes = [self._numbers(tensor, 0) for tensor in tensors]
        self.inputs = self._numbers(self._graph, _INPUTS)

    def cut(self, known: Sequence[int], wanted: Sequence[int]) -> bytes:
        """A model of only the ops that make the tensors `wanted` from the tensors `known`."""
        needed, kept = set(wanted), []
        for op in reversed(self._ops):
            if needed.intersection(self._numbers(op, 2)).difference(known):
                needed.update(self._numbers(op, 1))
                kept.append(op)
        data = bytearray(self._data)
        start, _ = self._vector(self._graph, _OPERATORS)
        offsets = [op - (start + 4 * place) for place, op in enumerate(reversed(kept))]
        struct.pack_into(f"<{len(kept) + 1}I", data, start - 4, len(kept), *offsets)
        data += bytes(-len(data) % 4)
        for field, tensors in ((_INPUTS, known), (_OUTPUTS, wanted)):
            position = self._field(self._graph, field)
            struct.pack_into("<I", data, position, len(data) - position)
            data += struct.pack(f"<I{len(tensors)}i", len(tensors), *tensors)
        return bytes(data)

    def _follow(self, position: int) -> int:
        return position + int(struct.unpack_from("<I", self._data, position)[0])

    def _field(self, table: int, field: int) -> int:
        vtable = table - struct.unpack_from("<i", self._data, table)[0]
        if 4 + 2 * field >= struct.unpack_from("<H", self._data, vtable)[0]:
            return 0
        offset = int(struct.unpack_from("<H", self._data, vtable + 4 + 2 * field)[0])
        return offset and table + offset

    def _vector(self, table: int, field: int) -> tuple[int, int]:
        position = self._field(table, field)
        if not position:
            return 0, 0
        start = self._follow(position)
        return start + 4, struct.unpack_from("<I", self._data, start)[0]

    def _tables(self, table: int, field: int) -> list[int]:
        start, count = self._vector(table, field)
        return [self._follow(start + 4 * item) for item in range(count)]

    def _numbers(self, table: int, field: int) -> list[int]:
        start, count = self._vector(table, field)
        return list(struct.unpack_from(f"<{count}i", self._data, start))

    def _text(self, table: int, field: int) -> str:
        start, count = self._vector(table, field)
        return self._data[start : start + count].decode(errors="replace")


def interpreter(model: bytes) -> Any:
    """The two TFLite packages cannot share a process, so one that is loaded wins."""
    import importlib.util

    names = sorted(("tflite_runtime", "ai_edge_litert"), key=lambda name: name not in sys.modules)
    module = importlib.import_module(next(filter(importlib.util.find_spec, names)) + ".interpreter")
    made = module.Interpreter(model_content=model, num_threads=1)
    made.allocate_tensors()
    return made


def compute(model: Any, inputs: Sequence[bytes]) -> list[Any]:
    """Run an interpreter on each input's bytes."""
    import numpy as np

    for detail, data in zip(model.get_input_details(), inputs):
        model.set_tensor(detail["index"], np.frombuffer(data, detail["dtype"]).reshape(detail["shape"]))
    model.invoke()
    return [model.get_tensor(detail["index"]) for detail in model.get_output_details()]


def unpacked(model: bytes) -> Any:
    from ai_edge_litert import schema_py_generated as schema

    return schema.ModelT.InitFromPackedBuf(model, 0)


def packed_with(model: Any, constants: dict[str, bytes]) -> bytes:
    """An unpacked model as a file, with further constant tensors that no op reads."""
    import flatbuffers
    import numpy as np
    from ai_edge_litert import schema_py_generated as schema

    for name, data in constants.items():
        buffer, tensor = schema.BufferT(), schema.TensorT()
        buffer.data = np.frombuffer(data, np.uint8)
        tensor.name, tensor.shape, tensor.type = name, [len(data)], schema.TensorType.UINT8
        tensor.buffer = len(model.buffers)
        model.buffers.append(buffer)
        model.subgraphs[0].tensors.append(tensor)
    builder = flatbuffers.Builder(1 << 20)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
