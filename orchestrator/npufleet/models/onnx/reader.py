"""Reads an .onnx file."""

from __future__ import annotations

import math
import mmap
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from npufleet.errors import ModelError
from npufleet.models.description.metadata import parse_value
from npufleet.models.graph import MOST_VALUES, DamageError, ModelFile, Op, Shape, Tensor
from npufleet.models.onnx.protobuf import without_weights
from npufleet.models.schemas import schema_module

_DTYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "string",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    16: "bfloat16",
    21: "uint4",
    22: "int4",
}
_EXTERNAL = 1
_STRUCT_CODES = {1: "f", 2: "B", 3: "b", 4: "H", 5: "h", 6: "i", 10: "e", 11: "d"}
_FLOAT16 = 10


def read_onnx(file: ModelFile, data: mmap.mmap) -> ModelFile:
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    model = schema_module("onnx", "onnx_ml_pb2").ModelProto()
    try:
        model.ParseFromString(without_weights(data))
    except (DecodeError, UnicodeDecodeError) as error:
        raise DamageError("it does not parse as ONNX") from error
    graph = model.graph
    if not (model.opset_import and graph.output):
        raise DamageError("it lacks its graph or its opsets")
    _refuse_external_data(file, graph)
    opsets = {_text(entry.domain) or "ai.onnx": entry.version for entry in model.opset_import}
    tensors = _tensors(graph)
    _mark_quantized(graph, tensors)
    _add_values(graph, tensors)
    inputs = (tensors[value.name] for value in graph.input)
    return replace(
        file,
        inputs=tuple(tensor for tensor in inputs if not tensor.constant),
        outputs=tuple(tensors[value.name] for value in graph.output),
        ops=tuple(_op(index, node, tensors, opsets) for index, node in enumerate(graph.node)),
        tensors=tuple(tensors.values()),
        metadata={_text(entry.key): parse_value(_text(entry.value)) for entry in model.metadata_props},
        ir_version=model.ir_version,
        opsets=opsets,
    )


def tensor_shapes(file: ModelFile, input_shapes: Sequence[Shape]) -> Mapping[str, Shape]:
    """The computed tensors' shapes once the inputs have these, as far as ONNX's shape inference can tell."""
    import onnx

    with file.path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        model = onnx.ModelProto.FromString(without_weights(data))
    wanted = {tensor.name: shape for tensor, shape in zip(file.inputs, input_shapes, strict=True)}
    for value in model.graph.input:
        for dim, size in zip(value.type.tensor_type.shape.dim, wanted.get(value.name, ()), strict=False):
            dim.dim_value = size or 1
    del model.graph.value_info[:]
    try:
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError):
        return {}
    return {value.name: _typed(value)[0] for value in (*model.graph.value_info, *model.graph.output)}


def _text(value: str | bytes) -> str:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    return value if isinstance(value, str) else value.decode("utf-8", "replace")


def _refuse_external_data(file: ModelFile, graph: Any) -> None:
    for weights in graph.initializer:
        if weights.data_location == _EXTERNAL:
            where = next((entry.value for entry in weights.external_data if entry.key == "location"), "")
            raise ModelError(
                file.path,
                f"its weights are in another file ({where!r}), and a model must be one file",
                "Join them in Python: onnx.save(onnx.load('model.onnx'), 'whole.onnx')",
            )


def _typed(value: Any) -> tuple[Shape, str]:
    kind = value.type.tensor_type
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in kind.shape.dim)
    return shape, _DTYPES.get(kind.elem_type, "unknown")


def _constants(graph: Any) -> dict[str, Any]:
    constants = {weights.name: weights for weights in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.output and node.attribute:
            constants[node.output[0]] = node.attribute[0].t
    return constants


def _tensors(graph: Any) -> dict[str, Tensor]:
    constants = _constants(graph)
    types = {value.name: _typed(value) for value in (*graph.value_info, *graph.input, *graph.output)}
    for name, weights in constants.items():
        types[name] = tuple(weights.dims), _DTYPES.get(weights.data_type, "unknown")
    for node in graph.node:
        for name in (*node.input, *node.output):
            if name:
                types.setdefault(name, ((), "unknown"))
    return {
        name: Tensor(_text(name), shape, dtype, index=index, constant=name in constants)
        for index, (name, (shape, dtype)) in enumerate(types.items())
    }


def _mark_quantized(graph: Any, tensors: dict[str, Tensor]) -> None:
    """ONNX keeps scales on the ops that quantize and dequantize; copy them to the integer tensors."""
    constants = _constants(graph)
    for node in graph.node:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear") or len(node.input) < 2:
            continue
        name = next(iter(node.output), "") if node.op_type == "QuantizeLinear" else node.input[0]
        if name not in tensors or node.input[1] not in constants:
            continue
        zero = constants.get(node.input[2]) if len(node.input) > 2 else None
        scales = constants[node.input[1]]
        tensor = replace(tensors[name], per_channel=math.prod(scales.dims) > 1)
        if tensor.dtype == "unknown" and zero is not None:
            tensor = replace(tensor, dtype=_DTYPES.get(zero.data_type, "unknown"))
        if not tensor.per_channel and 0 < (scale := _scalar(scales)) < math.inf:
            zero_point = 0.0 if zero is None else _scalar(zero)
            if zero_point.is_integer():
                tensor = replace(tensor, scale=scale, zero_point=int(zero_point))
        tensors[name] = tensor


def _add_values(graph: Any, tensors: dict[str, Tensor]) -> None:
    for name, constant in _constants(graph).items():
        tensor = tensors[name]
        if math.prod(constant.dims) <= MOST_VALUES and not tensor.per_channel:
            zero_point, scale = tensor.zero_point or 0, tensor.scale or 1.0
            real = ((number - zero_point) * scale for number in _first_numbers(constant))
            tensors[name] = replace(tensor, values=tuple(real))


def _scalar(constant: Any) -> float:
    """The constant's first value; NaN if it has none, or is of a type that scales seldom have."""
    return next(iter(_first_numbers(constant)), math.nan)


def _first_numbers(constant: Any) -> list[float]:
    code = _STRUCT_CODES.get(constant.data_type)
    if code is None:
        return []
    stored = constant.raw_data
    if constant.data_type == _FLOAT16 and constant.int32_data:
        stored = b"".join(struct.pack("<H", bits & 0xFFFF) for bits in constant.int32_data[:MOST_VALUES])
    count = min(len(stored) // struct.calcsize(code), MOST_VALUES)
    listed = constant.float_data or constant.int32_data or constant.double_data
    return list(map(float, struct.unpack_from(f"<{count}{code}", stored) or listed[:MOST_VALUES]))


def _op(index: int, node: Any, tensors: dict[str, Tensor], opsets: dict[str, int]) -> Op:
    domain = _text(node.domain) or "ai.onnx"
    return Op(
        index=index,
        name=_text(node.op_type),
        custom=not domain.startswith("ai.onnx"),
        version=opsets.get(domain, 1),
        inputs=tuple(tensors[name].index if name else -1 for name in node.input),
        outputs=tuple(tensors[name].index if name else -1 for name in node.output),
    )
