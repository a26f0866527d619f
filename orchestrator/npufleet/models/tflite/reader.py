"""Reads a .tflite file's main graph and its metadata."""

from __future__ import annotations

import functools
import math
import struct
import zipfile
from dataclasses import replace
from typing import Any, Literal

from npufleet.models.description.metadata import parse_value
from npufleet.models.graph import MOST_VALUES, DamageError, ModelFile, Op, Signature, Tensor
from npufleet.models.schemas import schema_module
from npufleet.models.tflite.fields import (
    AssociatedFileField,
    BufferField,
    MetadataField,
    ModelField,
    ModelMetadataField,
    NormalizationField,
    OperatorCodeField,
    OperatorField,
    ProcessUnitField,
    QuantizationField,
    SignatureField,
    SubGraphField,
    SubGraphMetadataField,
    TensorField,
    TensorMapField,
    TensorMetadataField,
)
from npufleet.models.tflite.flatbuffer import Data, FlatBufferError, FlatTable, check_bounds

SSD_POSTPROCESS = "TFLite_Detection_PostProcess"

_DTYPES = (
    *("float32", "float16", "int32", "uint8", "int64", "string", "bool", "int16", "complex64", "int8"),
    *("float64", "complex128", "uint64", "resource", "variant", "uint32", "uint16", "int4", "bfloat16"),
)
_COMPILED_OPS: dict[str, Literal["ethos-u", "neutron"]] = {
    "ethos-u": "ethos-u",
    "NeutronGraph": "neutron",
    "NeutronOp": "neutron",
}
_STRUCT_CODES = {"float32": "f", "float16": "e", "int32": "i", "int16": "h", "int8": "b", "uint8": "B"}
_CUSTOM = 32
_NORMALIZATION_OPTIONS = 1
_AXIS_AND_VALUE_LABELS = (2, 3)
_APPENDED_TEXT = (".txt", ".json", ".yaml", ".yml", ".names")
_MAX_APPENDED_BYTES = 4 << 20


def read_tflite(file: ModelFile, data: Data) -> ModelFile:
    model = FlatTable.root(data)
    buffers = [_buffer_span(table, data) for table in model.tables(ModelField.BUFFERS)]
    graphs = model.tables(ModelField.SUBGRAPHS)
    if not graphs:
        raise DamageError("it holds no graph")
    graph = graphs[0]
    tables = graph.tables(SubGraphField.TENSORS)
    tensors = tuple(_tensor(index, table, buffers, data) for index, table in enumerate(tables))
    codes = [_op_code(table) for table in model.tables(ModelField.OPERATOR_CODES)]
    ops = tuple(
        _op(index, table, codes, len(tensors))
        for index, table in enumerate(graph.tables(SubGraphField.OPERATORS))
    )
    metadata = _appended_files(file, data) | _entries(model, buffers, data)
    return replace(
        file,
        inputs=tuple(_item(tensors, index) for index in graph.numbers(SubGraphField.INPUTS, "i")),
        outputs=tuple(_item(tensors, index) for index in graph.numbers(SubGraphField.OUTPUTS, "i")),
        ops=ops,
        tensors=tensors,
        metadata=metadata,
        min_runtime_version=metadata.get("min_runtime_version"),
        compiled_for=next((_COMPILED_OPS[op.name] for op in ops if op.name in _COMPILED_OPS), None),
        signatures=tuple(_signature(table, len(graphs)) for table in model.tables(ModelField.SIGNATURE_DEFS)),
        # Recurrent ops keep their state in variable tensors. Other variables may be in any subgraph.
        stateful=any(table.number(TensorField.IS_VARIABLE, "B") for table in tables)
        or any(name == "ASSIGN_VARIABLE" for name, _, _ in codes),
    )


def _signature(table: FlatTable, subgraph_count: int) -> Signature:
    inputs = {
        entry.number(TensorMapField.TENSOR_INDEX, "I"): entry.text(TensorMapField.NAME)
        for entry in table.tables(SignatureField.INPUTS)
    }
    subgraph = _item(range(subgraph_count), table.number(SignatureField.SUBGRAPH_INDEX, "I"))
    return Signature(table.text(SignatureField.KEY), subgraph, inputs)


def _item(items: Any, index: int) -> Any:
    if not 0 <= index < len(items):
        raise DamageError(f"it refers to entry {index} of a table of {len(items)}")
    return items[index]


def _buffer_span(buffer: FlatTable, data: Data) -> tuple[int, int]:
    # Newer converters put the weights after the FlatBuffer. An offset of 1 is their placeholder.
    offset, size = buffer.number(BufferField.OFFSET, "Q"), buffer.number(BufferField.SIZE, "Q")
    if offset <= 1:
        return buffer.span(BufferField.DATA)
    check_bounds(data, offset, size)
    return offset, size


def _tensor(index: int, table: FlatTable, buffers: list[tuple[int, int]], data: Data) -> Tensor:
    kind, buffer = table.number(TensorField.TYPE, "B"), table.number(TensorField.BUFFER, "I")
    dtype = _DTYPES[kind] if kind < len(_DTYPES) else "unknown"
    shape = table.numbers(TensorField.SHAPE_SIGNATURE, "i") or table.numbers(TensorField.SHAPE, "i")
    quantization = table.table(TensorField.QUANTIZATION)
    scale, zero_point, scales = None, None, 0
    if quantization and "int" in dtype:
        scales = quantization.span(QuantizationField.SCALE, 4)[1]
        if scales == 1 and 0 < (value := quantization.numbers(QuantizationField.SCALE, "f")[0]) < math.inf:
            scale, zero_point = value, next(iter(quantization.numbers(QuantizationField.ZERO_POINT, "q")), 0)
    start, size_bytes = _item(buffers, buffer) if buffer else (0, 0)
    stored = _few_numbers(data, start, size_bytes, dtype) if scales <= 1 else ()
    return Tensor(
        name=table.text(TensorField.NAME),
        shape=tuple(None if size < 0 else size for size in shape),
        dtype=dtype,
        scale=scale,
        zero_point=zero_point,
        index=index,
        constant=size_bytes > 0,
        per_channel=scales > 1,
        values=tuple((number - (zero_point or 0)) * (scale or 1.0) for number in stored),
    )


def _few_numbers(data: Data, start: int, size_bytes: int, dtype: str) -> tuple[float, ...]:
    code = _STRUCT_CODES.get(dtype)
    count = size_bytes // struct.calcsize(code) if code else 0
    return struct.unpack_from(f"<{count}{code}", data, start) if 0 < count <= MOST_VALUES else ()


@functools.cache
def _builtin_names() -> dict[int, str]:
    codes = vars(schema_module("tflite", "BuiltinOperator").BuiltinOperator)
    return {code: name for name, code in codes.items() if not name.startswith("_")}


def _op_code(table: FlatTable) -> tuple[str, bool, int]:
    # The code moved to a wider field, and converters fill either or both.
    code = max(
        table.number(OperatorCodeField.DEPRECATED_BUILTIN_CODE, "b"),
        table.number(OperatorCodeField.BUILTIN_CODE, "i"),
    )
    name = (
        table.text(OperatorCodeField.CUSTOM_CODE)
        if code == _CUSTOM
        else _builtin_names().get(code, f"BUILTIN_{code}")
    )
    return name, code == _CUSTOM, table.number(OperatorCodeField.VERSION, "i", 1)


def _op(index: int, table: FlatTable, codes: list[tuple[str, bool, int]], tensor_count: int) -> Op:
    name, custom, version = _item(codes, table.number(OperatorField.OPCODE_INDEX, "I"))
    inputs, outputs = table.numbers(OperatorField.INPUTS, "i"), table.numbers(OperatorField.OUTPUTS, "i")
    if not all(-1 <= tensor < tensor_count for tensor in inputs + outputs):
        raise DamageError(f"op {index} uses a tensor that does not exist")
    options = _ssd_options(table.blob(OperatorField.CUSTOM_OPTIONS)) if name == SSD_POSTPROCESS else {}
    return Op(index, name, custom, version, inputs, outputs, options)


def _ssd_options(blob: bytes) -> dict[str, int]:
    from flatbuffers import flexbuffers

    try:
        options = flexbuffers.GetRoot(blob).AsMap
        keys = ("num_classes", "max_detections", "max_classes_per_detection")
        return {key: int(options[key].AsInt) for key in keys}
    except Exception:  # The library raises whatever malformed bytes lead it to.
        return {}


def _entries(model: FlatTable, buffers: list[tuple[int, int]], data: Data) -> dict[str, Any]:
    """Entries whose form we do not know are listed with the value None."""
    entries: dict[str, Any] = {}
    for table in model.tables(ModelField.METADATA):
        name = table.text(MetadataField.NAME)
        start, size = _item(buffers, table.number(MetadataField.BUFFER, "I"))
        entries.setdefault(name, None)
        if name == "min_runtime_version":
            version = data[start : start + size].partition(b"\0")[0].decode("ascii", "replace")
            entries[name] = version or entries[name]
        elif name == "TFLITE_METADATA":
            entries[name] = _description(data[start : start + size])
    return entries


def _description(blob: bytes) -> dict[str, Any] | None:
    try:
        root = FlatTable.root(blob)
        found: dict[str, Any] = {
            "name": root.text(ModelMetadataField.NAME),
            "author": root.text(ModelMetadataField.AUTHOR),
            "license": root.text(ModelMetadataField.LICENSE),
        }
        for graph in root.tables(ModelMetadataField.SUBGRAPH_METADATA)[:1]:
            inputs = graph.tables(SubGraphMetadataField.INPUT_TENSOR_METADATA)
            units = [
                unit for tensor in inputs[:1] for unit in tensor.tables(TensorMetadataField.PROCESS_UNITS)
            ]
            for unit in units:
                kind = unit.number(ProcessUnitField.OPTIONS_TYPE, "B")
                if kind == _NORMALIZATION_OPTIONS and (options := unit.table(ProcessUnitField.OPTIONS)):
                    mean = options.numbers(NormalizationField.MEAN, "f")
                    std = options.numbers(NormalizationField.STD, "f")
                    if all(map(math.isfinite, mean + std)):
                        found.update(mean=list(mean), std=list(std))
            found["label_files"] = [
                attached.text(AssociatedFileField.NAME)
                for tensor in graph.tables(SubGraphMetadataField.OUTPUT_TENSOR_METADATA)
                for attached in tensor.tables(TensorMetadataField.ASSOCIATED_FILES)
                if attached.number(AssociatedFileField.TYPE, "b") in _AXIS_AND_VALUE_LABELS
            ]
    except FlatBufferError:
        return None
    return found


def _appended_files(file: ModelFile, data: Data) -> dict[str, Any]:
    """The text files of the zip that exporters append. The runtimes ignore it, so damage is no error."""
    if data.rfind(b"PK\x05\x06", max(0, len(data) - 66_000)) < 0:
        return {}
    try:
        with zipfile.ZipFile(file.path) as archive:
            return {
                entry.filename: parse_value(archive.read(entry).decode("utf-8-sig", "replace"))
                for entry in archive.infolist()[:64]
                if entry.filename.lower().endswith(_APPENDED_TEXT) and entry.file_size <= _MAX_APPENDED_BYTES
            }
    except Exception:  # zipfile and its codecs have no common error.
        return {}
