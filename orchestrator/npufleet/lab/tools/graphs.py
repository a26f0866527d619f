"""Cuts, runs and rewrites TFLite files for the lab's stand-ins."""

from __future__ import annotations

import struct
import sys
from typing import TYPE_CHECKING, Any, Sequence

# A simulated board has copies of these two modules beside this one, and may have no npufleet.
if TYPE_CHECKING:
    from npufleet.models.tflite.fields import ModelField, OperatorField, SubGraphField, TensorField
    from npufleet.models.tflite.flatbuffer import FlatTable
else:
    from fields import ModelField, OperatorField, SubGraphField, TensorField
    from flatbuffer import FlatTable

# The constant tensor in which the lab's compilers leave the source model for the simulated NPU.
SOURCE_TENSOR = "npufleet-lab-source"
VERSION_TENSOR = "npufleet-lab-converter"


class MainGraph:
    """A model's main graph. It is read in place, since a board's Python may lack LiteRT's schema."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._graph = FlatTable.root(data).tables(ModelField.SUBGRAPHS)[0]
        tensors = self._graph.tables(SubGraphField.TENSORS)
        self.names = [tensor.text(TensorField.NAME) for tensor in tensors]
        self.shapes = [list(tensor.numbers(TensorField.SHAPE, "i")) for tensor in tensors]

    def cut(self, known: Sequence[int], wanted: Sequence[int]) -> bytes:
        """A model of only the ops that make the tensors `wanted` from the tensors `known`."""
        needed, kept = set(wanted), []
        for op in reversed(self._graph.tables(SubGraphField.OPERATORS)):
            if needed.intersection(op.numbers(OperatorField.OUTPUTS, "i")).difference(known):
                needed.update(op.numbers(OperatorField.INPUTS, "i"))
                kept.append(op.position)
        data = bytearray(self._data)
        start, _ = self._graph.span(SubGraphField.OPERATORS, 4)
        offsets = [op - (start + 4 * place) for place, op in enumerate(reversed(kept))]
        struct.pack_into(f"<{len(kept) + 1}I", data, start - 4, len(kept), *offsets)
        data += bytes(-len(data) % 4)
        for field, tensors in ((SubGraphField.INPUTS, known), (SubGraphField.OUTPUTS, wanted)):
            position = self._graph.locate(field)
            assert position is not None
            struct.pack_into("<I", data, position, len(data) - position)
            data += struct.pack(f"<I{len(tensors)}i", len(tensors), *tensors)
        return bytes(data)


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
