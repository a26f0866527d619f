"""Edits a .tflite file's main graph, through LiteRT's object API."""

from __future__ import annotations

import copy
import functools
import io
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npufleet.errors import DeployError, ModelError
from npufleet.local_paths import write_file
from npufleet.models.graph import Tensor

# Metadata that goes by tensors' numbers, or says where the weights lie.
_POSITIONAL_METADATA = (b"OfflineMemoryAllocation", b"buffer_location")
_WEIGHT_ALIGNMENT = 16


def schema() -> ModuleType:
    """LiteRT's generated classes, which take half a second to import."""
    try:
        from ai_edge_litert import schema_py_generated
    except ImportError as error:
        raise DeployError(
            "Editing a .tflite file needs ai-edge-litert, which is not installed on this computer.",
            "Install it with pip. It has no wheel for Intel Macs; use another computer there.",
        ) from error
    module: ModuleType = schema_py_generated
    return module


class TfliteGraph:
    """A model in memory. Tensors go by their index, which is the reader's until `prune` renumbers them.

    `tensors` and `ops` are LiteRT's own objects. Copies share weights, options and quantization, so
    replace those rather than change them.
    """

    def __init__(self, model: Any, appended: Mapping[str, bytes]) -> None:
        self.model = model
        self.appended = dict(appended)
        self._main = model.subgraphs[0]
        self.tensors: list[Any] = self._main.tensors
        self.ops: list[Any] = self._main.operators
        self.inputs: list[int] = self._main.inputs
        self.outputs: list[int] = self._main.outputs

    @classmethod
    def load(cls, path: Path) -> TfliteGraph:
        """Read a file, with the weights that follow its FlatBuffer and the zip that exporters append."""
        classes, data = schema(), path.read_bytes()
        try:
            model = classes.ModelT.InitFromPackedBuf(data, 0)
        except Exception as error:  # The generated code raises whatever malformed bytes lead it to.
            raise ModelError(path, "is damaged: its graph cannot be read", "Export it again.") from error
        if getattr(model, "externalBuffers", None):
            raise ModelError(path, "its weights are in another file", "Export it as one file.")
        model.buffers = model.buffers or [classes.BufferT()]
        for buffer in model.buffers:
            if buffer.offset > 1:
                buffer.data = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
        for graph in model.subgraphs:
            graph.tensors, graph.operators = graph.tensors or [], graph.operators or []
            graph.inputs, graph.outputs = _numbers(graph.inputs), _numbers(graph.outputs)
            for tensor in graph.tensors:
                tensor.shape = _numbers(tensor.shape)
            for op in graph.operators:
                op.inputs, op.outputs = _numbers(op.inputs), _numbers(op.outputs)
                if (start := op.largeCustomOptionsOffset) > 1:
                    op.customOptions = np.frombuffer(data, np.uint8, op.largeCustomOptionsSize, start)
                op.largeCustomOptionsOffset = op.largeCustomOptionsSize = 0
        return cls(model, _appended_files(data))

    def copy(self) -> TfliteGraph:
        model = copy.copy(self.model)
        model.buffers, model.operatorCodes = list(model.buffers), list(model.operatorCodes or ())
        model.metadata = copy.deepcopy(model.metadata)
        model.signatureDefs = copy.deepcopy(model.signatureDefs)
        model.subgraphs = [copy.copy(graph) for graph in model.subgraphs]
        for graph in model.subgraphs:
            graph.inputs, graph.outputs = list(graph.inputs), list(graph.outputs)
            graph.tensors = [copy.copy(tensor) for tensor in graph.tensors]
            graph.operators = [copy.copy(op) for op in graph.operators]
            for op in graph.operators:
                op.inputs, op.outputs = list(op.inputs), list(op.outputs)
        return TfliteGraph(model, self.appended)

    def save(self, path: Path) -> None:
        """Write one whole file, with the weights inside its FlatBuffer, where old runtimes look for them."""
        import flatbuffers

        model = copy.copy(self.model)
        model.buffers = [_AlignedBuffer(buffer) for buffer in model.buffers]
        builder = flatbuffers.Builder(1024)
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        whole = io.BytesIO(builder.Output())
        if self.appended:
            with zipfile.ZipFile(whole, "a") as archive:
                for name, content in self.appended.items():
                    archive.writestr(zipfile.ZipInfo(name), content)
        write_file(path, whole.getvalue())

    def name(self, tensor: int) -> str:
        return bytes(self.tensors[tensor].name or b"").decode("utf-8", "replace")

    def dtype(self, tensor: int) -> str:
        return _name_in(schema().TensorType, self.tensors[tensor].type).lower()

    def quantization(self, tensor: int) -> tuple[float, int] | None:
        """The scale and zero point of a tensor that has exactly one of each."""
        found = self.tensors[tensor].quantization
        if found is None or found.scale is None or len(found.scale) != 1 or "int" not in self.dtype(tensor):
            return None
        return float(found.scale[0]), next(iter(_numbers(found.zeroPoint)), 0)

    def constant(self, tensor: int) -> NDArray[Any] | None:
        """A constant's values. None for other tensors, and for sparse or packed ones."""
        found = self.tensors[tensor]
        data = self.model.buffers[found.buffer].data
        if data is None or not len(data) or found.sparsity or self.dtype(tensor) not in np.sctypeDict:
            return None
        return np.frombuffer(data, self.dtype(tensor)).reshape(found.shape)

    def real_values(self, tensor: Tensor) -> NDArray[Any] | None:
        """The real numbers that one of the file's constants stands for."""
        values, (scale, zero_point) = self.constant(tensor.index), self.quantization(tensor.index) or (1, 0)
        return None if values is None else (values.astype(np.float64) - zero_point) * scale

    def op_name(self, op: Any) -> str:
        code = self.model.operatorCodes[op.opcodeIndex]
        name = _name_in(schema().BuiltinOperator, max(code.builtinCode, code.deprecatedBuiltinCode))
        return bytes(code.customCode or b"").decode("utf-8", "replace") if name == "CUSTOM" else name

    def op_version(self, op: Any) -> int:
        return int(self.model.operatorCodes[op.opcodeIndex].version)

    def ops_named(self, *names: str) -> list[Any]:
        return [op for op in self.ops if self.op_name(op) in names]

    def producer(self, tensor: int) -> Any | None:
        return next((op for op in self.ops if tensor in op.outputs), None)

    def consumers(self, tensor: int) -> list[Any]:
        return [op for op in self.ops if tensor in op.inputs]

    def add_tensor(
        self, name: str, shape: Sequence[int], dtype: str, quantization: tuple[Any, Any] | None = None
    ) -> int:
        tensor = schema().TensorT()
        tensor.name, tensor.shape = name.encode(), [int(size) for size in shape]
        self.tensors.append(tensor)
        self.retype(len(self.tensors) - 1, dtype, quantization)
        return len(self.tensors) - 1

    def add_constant(
        self, name: str, values: NDArray[Any], quantization: tuple[Any, Any] | None = None, axis: int = 0
    ) -> int:
        index = self.add_tensor(name, values.shape, values.dtype.name)
        self.retype(index, values.dtype.name, quantization, axis)
        buffer = schema().BufferT()
        buffer.data = np.frombuffer(values.tobytes(), np.uint8)
        self.model.buffers.append(buffer)
        self.tensors[index].buffer = len(self.model.buffers) - 1
        return index

    def retype(self, tensor: int, dtype: str, quantization: tuple[Any, Any] | None, axis: int = 0) -> None:
        """`quantization` is a scale and a zero point, or a list of each that runs along `axis`."""
        found = self.tensors[tensor]
        found.type, found.quantization = getattr(schema().TensorType, dtype.upper()), None
        if quantization:
            found.quantization = schema().QuantizationParametersT()
            found.quantization.scale = np.array(quantization[0], np.float32, ndmin=1)
            found.quantization.zeroPoint = np.array(quantization[1], np.int64, ndmin=1)
            found.quantization.quantizedDimension = axis if len(found.quantization.scale) > 1 else 0

    def new_op(
        self, name: str, inputs: Sequence[int], outputs: Sequence[int], version: int = 1, options: Any = None
    ) -> Any:
        """A builtin op, to be put among `ops`. `options` is the schema's object, as Conv2DOptionsT."""
        op = schema().OperatorT()
        op.inputs, op.outputs, op.builtinOptions = list(inputs), list(outputs), options
        op.opcodeIndex = self.op_code(name, version)
        if options is not None:
            op.builtinOptionsType = getattr(schema().BuiltinOptions, type(options).__name__[:-1])
        return op

    def op_code(self, name: str, version: int) -> int:
        """The `opcodeIndex` for a builtin op of this version."""
        number, codes = getattr(schema().BuiltinOperator, name), self.model.operatorCodes
        for index, code in enumerate(codes):
            if (max(code.builtinCode, code.deprecatedBuiltinCode), code.version) == (number, version):
                return index
        code = schema().OperatorCodeT()
        code.builtinCode, code.deprecatedBuiltinCode, code.version = number, min(number, 127), version
        codes.append(code)
        return len(codes) - 1

    def replace_op(self, old: Any, new: Iterable[Any]) -> None:
        place = self.ops.index(old)
        self.ops[place : place + 1] = new

    def replace_edge(self, old: int, new: int) -> None:
        """Make another tensor the input or output that `old` was, in the signatures too."""
        for edges in (self.inputs, self.outputs):
            edges[:] = [new if tensor == old else tensor for tensor in edges]
        for signature in self._signatures():
            for entry in (*(signature.inputs or ()), *(signature.outputs or ())):
                if entry.tensorIndex == old:
                    entry.tensorIndex = new

    def cut(self, outputs: Sequence[int], inputs: Sequence[int] = ()) -> None:
        """Keep only what computes `outputs`. `inputs` are fed from outside, ahead of the model's own."""
        self.outputs[:] = outputs
        self.ops[:] = self._needed_ops(inputs)
        read = {*outputs, *(tensor for op in self.ops for tensor in op.inputs)}
        self.inputs[:] = [*inputs, *(own for own in self.inputs if own in read and own not in inputs)]
        self.prune()

    def drop_description(self) -> None:
        """Forget the labels and preprocessing, which are not true of a part of the model."""
        self.appended.clear()
        self.model.metadata = [
            entry for entry in self.model.metadata or () if entry.name == b"min_runtime_version"
        ]

    def drop_dead_ops(self) -> None:
        """Drop the ops that no output needs. Tensors keep their numbers."""
        self.ops[:] = self._needed_ops(self.inputs)

    def prune(self) -> None:
        """Drop the ops, tensors, op codes and weights that no output needs, and renumber the rest."""
        self.drop_dead_ops()
        used = {*self.inputs, *self.outputs}
        for op in self.ops:
            used.update(op.inputs, op.outputs, _numbers(op.intermediates))
        numbers = {-1: -1, **_keep(self.tensors, used - {-1})}
        for signature in self._signatures():
            signature.inputs = self._signature_entries(signature.inputs, self.inputs, numbers)
            signature.outputs = self._signature_entries(signature.outputs, self.outputs, numbers)
        for op in self.ops:
            op.inputs, op.outputs = [numbers[old] for old in op.inputs], [numbers[old] for old in op.outputs]
            op.intermediates = [numbers[old] for old in _numbers(op.intermediates)] or None
        for edges in (self.inputs, self.outputs):
            edges[:] = [numbers[old] for old in edges]
        self._prune_shared_tables()

    def _needed_ops(self, fed: Collection[int]) -> list[Any]:
        made_by = {tensor: op for op in self.ops for tensor in op.outputs if tensor not in fed}
        # An op with no output works on a variable, which is its first input, or sets them all up.
        effects = [op for op in self.ops if not op.outputs]
        needed, waiting = {id(op) for op in effects if not op.inputs}, list(self.outputs)
        while waiting:
            tensor = waiting.pop()
            for op in (made_by.get(tensor), *(op for op in effects if op.inputs[:1] == [tensor])):
                if op is not None and id(op) not in needed:
                    needed.add(id(op))
                    waiting += op.inputs
        return [op for op in self.ops if id(op) in needed]

    def _signatures(self) -> list[Any]:
        return [signature for signature in self.model.signatureDefs or () if signature.subgraphIndex == 0]

    def _signature_entries(self, old: Any, edges: Sequence[int], numbers: Mapping[int, int]) -> list[Any]:
        """An edge keeps its key. A new one takes its tensor's name, made unique."""
        keys = {entry.tensorIndex: entry.name for entry in old or () if entry.tensorIndex in edges}
        entries = []
        for edge in edges:
            entry = schema().TensorMapT()
            entry.tensorIndex = numbers[edge]
            if edge not in keys:
                name = self.tensors[numbers[edge]].name
                keys[edge] = name if name and name not in keys.values() else b"tensor_%d" % numbers[edge]
            entry.name = keys[edge]
            entries.append(entry)
        return entries

    def _prune_shared_tables(self) -> None:
        model = self.model
        ops = [op for graph in model.subgraphs for op in graph.operators]
        numbers = _keep(model.operatorCodes or [], {op.opcodeIndex for op in ops})
        for op in ops:
            op.opcodeIndex = numbers[op.opcodeIndex]
        model.metadata = [entry for entry in model.metadata or () if entry.name not in _POSITIONAL_METADATA]
        model.metadataBuffer = None
        holders = [*model.metadata, *(tensor for graph in model.subgraphs for tensor in graph.tensors)]
        numbers = _keep(model.buffers, {0, *(holder.buffer for holder in holders)})
        for holder in holders:
            holder.buffer = numbers[holder.buffer]


class _AlignedBuffer:
    """Packs weights on the boundary that the schema asks for, which its Python classes ignore."""

    def __init__(self, buffer: Any) -> None:
        self._buffer = buffer

    def Pack(self, builder: Any) -> Any:
        if self._buffer.data is not None:
            builder.Prep(_WEIGHT_ALIGNMENT, len(self._buffer.data))
        return self._buffer.Pack(builder)


def _keep(items: list[Any], used: Collection[int]) -> dict[int, int]:
    """Drop the items that are not used, and return the others' new numbers."""
    kept = sorted(used)
    items[:] = [items[old] for old in kept]
    return {old: new for new, old in enumerate(kept)}


def _numbers(vector: Any) -> list[int]:
    return [] if vector is None else [int(number) for number in vector]


@functools.cache
def _name_in(enumeration: type, number: int) -> str:
    return next((name for name, value in vars(enumeration).items() if value == number), f"UNKNOWN_{number}")


def _appended_files(data: bytes) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {entry.filename: archive.read(entry) for entry in archive.infolist()}
    except Exception:  # There is no zip, or a damaged one, which the runtimes and our reader ignore too.
        return {}
