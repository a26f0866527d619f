"""What the checks need to know of a graph: how it computes, where it splits, and where its head starts."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from npufleet.models.graph import RESHAPING_OPS, ModelFile, Op, Tensor, producers
from npufleet.text.words import short_list

Arithmetic = Literal["integer", "dynamic-range", "float16", "float32"]

# The convolutions and dense layers, each with the positions of its activations and its weights.
_LAYERS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "CONV_3D"), (0, 1)),
    "TRANSPOSE_CONV": (2, 1),
    **dict.fromkeys(("Conv", "ConvTranspose", "Gemm", "MatMul", "FusedConv"), (0, 1)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger", "DynamicQuantizeMatMul", "MatMulNBits"), (0, 1)),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (0, 3)),
}
_ONNX_INTEGER_OPS = ("QLinear", "QGemm", "DynamicQuantize", "ConvInteger", "MatMulInteger", "MatMulNBits")
_INDICES_SHOWN = 6


def operands(file: ModelFile, op: Op) -> tuple[Tensor, Tensor] | None:
    """The activations and weights of a convolution or dense layer; None for any other op."""
    slots = _LAYERS.get(op.name)
    if slots is None or max(slots) >= len(op.inputs) or min(op.inputs[slot] for slot in slots) < 0:
        return None
    return file.tensors[op.inputs[slots[0]]], file.tensors[op.inputs[slots[1]]]


def layers_by_arithmetic(file: ModelFile) -> dict[Arithmetic, list[Op]]:
    """Judged by what enters each layer, since file names and the types of inputs and outputs mislead."""
    made_by = producers(file)
    layers: dict[Arithmetic, list[Op]] = defaultdict(list)
    for op in file.ops:
        if pair := operands(file, op):
            layers[_arithmetic(file, made_by, op, *pair)].append(op)
    return dict(layers)


def arithmetic(file: ModelFile) -> Arithmetic | None:
    """That of most layers. None if there are none to see, as in a compiled file."""
    layers = {} if file.compiled_for else layers_by_arithmetic(file)
    return max(layers, key=lambda kind: len(layers[kind]), default=None)


def _arithmetic(
    file: ModelFile, made_by: Mapping[int, Op], op: Op, data: Tensor, weights: Tensor
) -> Arithmetic:
    feeder = made_by[data.index].name if data.index in made_by else None
    if feeder == "DynamicQuantizeLinear":
        return "dynamic-range"
    if "int" in data.dtype or feeder == "DequantizeLinear" or op.name.startswith(("QLinear", "QGemm")):
        return "integer"
    widening = made_by.get(weights.index)
    if widening and widening.name in ("DEQUANTIZE", "DequantizeLinear") and widening.inputs:
        weights = file.tensors[widening.inputs[0]]
    if "int" in weights.dtype:
        return "dynamic-range"
    return "float16" if "float16" in (data.dtype, weights.dtype) else "float32"


def onnx_integer_ops(file: ModelFile) -> list[str]:
    """The kinds of op that compute in integers themselves, and not between a Quantize and a Dequantize."""
    return sorted({op.name for op in file.ops if op.name.startswith(_ONNX_INTEGER_OPS)})


def grouped_convolutions(file: ModelFile) -> list[Op]:
    """The CONV_2D ops whose filters each see only some of the channels."""
    layers = ((op, pair) for op in file.ops if op.name == "CONV_2D" and (pair := operands(file, op)))
    return [op for op, (data, weights) in layers if data.shape[3:] not in ((None,), (), weights.shape[3:])]


def tensors_of(file: ModelFile, op: Op) -> list[Tensor]:
    return [file.tensors[index] for index in (*op.inputs, *op.outputs) if index >= 0]


def size_bytes(tensor: Tensor) -> int:
    """A dynamic size counts as 1, and a type of no known width as one byte."""
    bits = re.search(r"\d+", tensor.dtype)
    return math.prod(size or 1 for size in tensor.shape) * (int(bits[0]) if bits else 8) // 8


def count_partitions(file: ModelFile, on_cpu: Collection[int]) -> int:
    return len(partition_ops(file, on_cpu))


def partition_ops(file: ModelFile, on_cpu: Collection[int]) -> tuple[tuple[int, ...], ...]:
    """The ops of each part that a delegate gets if it refuses these ops.

    TFLite takes turns: all the ready ops of one side, then all those of the other.
    """
    turn_of: dict[int, int] = {}
    delegated: dict[int, list[int]] = defaultdict(list)
    first_on_cpu = bool(file.ops) and file.ops[0].index in on_cpu
    for op in file.ops:
        turn = max((turn_of.get(tensor, 0) for tensor in op.inputs if tensor >= 0), default=0)
        turn += (turn + ((op.index in on_cpu) != first_on_cpu)) % 2
        turn_of.update(dict.fromkeys(op.outputs, turn))
        if op.index not in on_cpu:
            delegated[turn].append(op.index)
    return tuple(tuple(delegated[turn]) for turn in sorted(delegated))


def listed(ops: Iterable[Op], most_names: int | None = None) -> str:
    """Ops by name, with their indices: `TOPK_V2 (op 4), CAST (ops 5, 7)`."""
    indices: dict[str, list[int]] = defaultdict(list)
    for op in ops:
        indices[op.name].append(op.index)
    parts = [
        f"{name} (op{'s' if len(found) > 1 else ''} {short_list(map(str, found), _INDICES_SHOWN)})"
        for name, found in indices.items()
    ]
    return short_list(parts, most_names or len(parts))


def last_convolutions(file: ModelFile, output: Tensor) -> list[Tensor]:
    """The outputs of the convolutions from which a detection head computes `output`, in graph order."""
    made_by = producers(file)
    found: dict[int, Tensor] = {}
    waiting, seen = [output.index], set()
    while waiting:
        op = made_by.get(waiting.pop())
        if op is None or op.index in seen or op.name.lower() == "shape":
            continue
        seen.add(op.index)
        if op.name in ("Conv", "CONV_2D") and not _averages_bins(made_by, op):
            found[op.index] = file.tensors[op.outputs[0]]
        else:
            waiting += op.inputs
    return [found[index] for index in sorted(found)]


def _averages_bins(made_by: Mapping[int, Op], convolution: Op) -> bool:
    """YOLO turns a softmax over distances into one distance with a convolution, which is part of the head."""
    op: Op | None = convolution
    for _ in made_by:
        op = made_by.get(op.inputs[0]) if op and op.inputs else None
        if op is None or op.name.lower() not in RESHAPING_OPS:
            break
    return op is not None and op.name.lower() == "softmax"
