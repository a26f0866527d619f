"""Makes the lab's compilers refuse or miscompile the ops that `SimulatedBoard.behave` names."""

from __future__ import annotations

import copy
import json
import sys
from typing import Any

import graphs
import lab_files
import numpy as np


def miscompiled(source: bytes) -> bytes:
    """The model that the simulated NPU will run for this source. Exits if it has an op to refuse."""
    faults = json.loads(lab_files.setting("op_faults") or "{}")
    if not faults:
        return source
    model = graphs.unpacked(source)
    graph = model.subgraphs[0]
    for op in list(graph.operators):
        for tensor in list(op.outputs):
            kind = faults.get(graph.tensors[tensor].name.decode())
            if kind == "refused":
                sys.exit("error: the simulated compiler was told to refuse an op")
            if kind == "wrong":
                _clear_upper_channels(model, op, tensor)
    return graphs.packed_with(model, {})


def _clear_upper_channels(model: Any, op: Any, output: int) -> None:
    """Put a multiplication by ones and zeros between an op and its output."""
    from ai_edge_litert import schema_py_generated as schema

    graph = model.subgraphs[0]
    sound, mask = copy.deepcopy(graph.tensors[output]), copy.deepcopy(graph.tensors[output])
    sound.name, mask.name = sound.name + b"/sound", mask.name + b"/mask"
    channels, is_float = sound.shape[-1], sound.type == schema.TensorType.FLOAT32
    ones = (np.arange(channels) < channels // 2).astype(np.float32 if is_float else np.uint8)
    buffer = schema.BufferT()
    buffer.data = np.frombuffer(ones.tobytes(), np.uint8)
    mask.shape, mask.shapeSignature, mask.buffer = [channels], None, len(model.buffers)
    if not is_float:
        mask.quantization.scale, mask.quantization.zeroPoint = [1.0], [0]
    code, multiply = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.MUL
    multiply.opcodeIndex = len(model.operatorCodes)
    multiply.inputs, multiply.outputs = [len(graph.tensors), len(graph.tensors) + 1], [output]
    op.outputs = [len(graph.tensors) if tensor == output else tensor for tensor in op.outputs]
    model.buffers.append(buffer)
    model.operatorCodes.append(code)
    graph.tensors += [sound, mask]
    graph.operators.insert(graph.operators.index(op) + 1, multiply)
