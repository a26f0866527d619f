"""Counts a model's parameters, and the multiply-adds of one inference."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from npufleet.models.checks.graph import operands
from npufleet.models.graph import RESHAPING_OPS, ModelFile, Op, Shape, Tensor, producers
from npufleet.models.onnx.reader import tensor_shapes

# These run graphs of their own, which are not read.
_CONTROL_FLOW = {"if", "while", "loop", "scan", "call", "stablehlo_composite", "stablehlo_while"}
_RECURRENT = {"lstm", "rnn", "gru", "svdf", "unidirectional_sequence_lstm", "unidirectional_sequence_rnn"}
_RECURRENT |= {"bidirectional_sequence_lstm", "bidirectional_sequence_rnn"}
# Where a quantized ONNX layer has its bias. Its other constants are scales and zero points.
_BIAS_SLOTS = {"QLinearConv": 8, "QGemm": 6, "QLinearMatMul": None, "DynamicQuantizeMatMul": 4}
_BIAS_SLOTS |= {"ConvInteger": None, "MatMulInteger": None, "TRANSPOSE_CONV": 3}
_PACKED = "MatMulNBits"


def count_parameters(file: ModelFile) -> int | None:
    """The weights and biases of its layers, and its tables of embeddings. None if some are out of sight."""
    if _hides_layers(file):
        return None
    made_by = producers(file)
    stored = {
        _stored(file, made_by, tensor) for op in file.ops for tensor in _learnt(file, op) if tensor >= 0
    }
    return sum(math.prod(size or 1 for size in tensor.shape) for tensor in stored if tensor.constant)


def count_multiply_adds(file: ModelFile, input_shapes: Sequence[Shape]) -> int | None:
    """Those of its convolutions, matrix products and recurrent layers. None if a size is not known."""
    if _hides_layers(file):
        return None
    layers = [op for op in file.ops if operands(file, op) or op.name.lower() in (*_RECURRENT, "batch_matmul")]
    if file.format == "onnx":
        inferred = tensor_shapes(file, input_shapes) if layers else {}
        shapes = [inferred.get(tensor.name) or tensor.shape for tensor in file.tensors]
    else:
        # TFLite runs a dynamic batch as 1.
        shapes = [tensor.shape and (tensor.shape[0] or 1, *tensor.shape[1:]) for tensor in file.tensors]
    known = {
        index: [size or 0 for size in shape] for index, shape in enumerate(shapes) if shape and all(shape)
    }
    try:
        return sum(_multiply_adds(file, op, known) for op in layers)
    except LookupError:
        return None


def _hides_layers(file: ModelFile) -> bool:
    return bool(file.compiled_for) or any(
        op.name.lower() in _CONTROL_FLOW
        or op.name == _PACKED
        or (op.custom and _is_layer(op.name) and not operands(file, op))
        for op in file.ops
    )


def _is_layer(name: str) -> bool:
    return any(word in name.lower() for word in ("conv", "matmul", "gemm", "connected", "attention", "lstm"))


def _learnt(file: ModelFile, op: Op) -> Sequence[int]:
    if pair := operands(file, op):
        slot = _BIAS_SLOTS.get(op.name, 2)
        return (pair[1].index, *(op.inputs[slot : slot + 1] if slot else ()))
    if op.name.lower() in (*_RECURRENT, "batch_matmul", "embedding_lookup"):
        return op.inputs[1:]
    return op.inputs[:1] if op.name.lower() == "gather" else ()


def _stored(file: ModelFile, made_by: Mapping[int, Op], tensor: int) -> Tensor:
    """Weights may pass through ops that widen or transpose them."""
    for _ in range(4):
        op = made_by.get(tensor)
        if op and op.inputs and op.name.lower() in (*RESHAPING_OPS, "densify"):
            tensor = op.inputs[0]
    return file.tensors[tensor]


def _multiply_adds(file: ModelFile, op: Op, shapes: Mapping[int, Sequence[int]]) -> int:
    """Raises LookupError where a shape that it needs is not known."""
    if op.name.lower() in _RECURRENT:
        # Each step uses each matrix once. ONNX stacks the directions in a first axis, also of its biases.
        matrices = op.inputs[1:3] if file.format == "onnx" else op.inputs[1:]
        weights = [shapes[one] for one in matrices if one >= 0 and file.tensors[one].constant]
        steps = math.prod(shapes[op.inputs[0]][:-1])
        return steps * sum(math.prod(shape) for shape in weights if len(shape) > 1)
    pair = operands(file, op) or (file.tensors[op.inputs[0]], file.tensors[op.inputs[1]])
    kernel = shapes[pair[1].index]
    if op.name in ("TRANSPOSE_CONV", "ConvTranspose"):
        return (
            math.prod(shapes[pair[0].index])
            * math.prod(kernel)
            // kernel[-1 if file.format == "tflite" else 0]
        )
    result = shapes[op.outputs[0]]
    if "matmul" in op.name.lower() or "gemm" in op.name.lower():
        # Either side may be transposed, but the weights' last two sizes are the inner one and the result's.
        return math.prod(result) * math.prod(kernel[-2:]) // (result[-1] if len(kernel) > 1 else 1)
    channels = kernel[-1] if op.name in ("DEPTHWISE_CONV_2D", "CONV_3D") else kernel[0]
    return math.prod(result) * math.prod(kernel) // channels
