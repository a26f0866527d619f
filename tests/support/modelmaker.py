"""Builds small TFLite and ONNX files, and runs any model on this machine's CPU."""

import io
import json
import zipfile
from dataclasses import dataclass

import flatbuffers
import numpy as np


@dataclass(frozen=True)
class T:
    """A tensor. None in `shape` is dynamic; `data` makes it constant; a list of scales is per channel."""

    name: str
    shape: tuple
    dtype: str = "float32"
    scale: float | list | None = None
    zero_point: int = 0
    data: object = None


@dataclass(frozen=True)
class Node:
    """An op between named tensors. In TFLite, a name that is not a builtin's is a custom op's."""

    name: str
    inputs: tuple
    outputs: tuple
    version: int = 1
    options: object = None


def tflite(path, inputs, outputs, ops=None, inner=(), files=None, entries=None):
    """Write a .tflite file. Without `ops`, one opaque op makes the outputs, so it is only fit to be read.

    `files` go into an appended zip (as JSON unless they are text), and `entries` into its metadata table.
    """
    from ai_edge_litert import schema_py_generated as schema

    tensors = [*inputs, *outputs, *inner]
    index = {tensor.name: number for number, tensor in enumerate(tensors)}
    ops = ops or [Node("Opaque", [one.name for one in inputs], [one.name for one in outputs])]
    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
    graph.tensors = [_tflite_tensor(schema, model, tensor) for tensor in tensors]
    graph.inputs, graph.outputs = ([index[one.name] for one in group] for group in (inputs, outputs))
    model.operatorCodes, graph.operators, model.metadata = [], [], []
    for node in ops:
        graph.operators.append(_tflite_op(schema, model, node, index))
    for name, data in (entries or {}).items():
        entry = schema.MetadataT()
        entry.name, entry.buffer = name, _buffer(schema, model, data)
        model.metadata.append(entry)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    stream = io.BytesIO(bytes(builder.Output()))
    if files:
        with zipfile.ZipFile(stream, "a") as archive:
            for name, content in files.items():
                archive.writestr(
                    zipfile.ZipInfo(name), content if isinstance(content, str) else json.dumps(content)
                )
    path.write_bytes(stream.getvalue())
    return path


def _buffer(schema, model, data):
    buffer = schema.BufferT()
    buffer.data = np.frombuffer(data, np.uint8)
    model.buffers.append(buffer)
    return len(model.buffers) - 1


def _tflite_tensor(schema, model, tensor):
    made = schema.TensorT()
    made.name, made.type = tensor.name, getattr(schema.TensorType, tensor.dtype.upper())
    made.shape = [size or 1 for size in tensor.shape]
    if None in tensor.shape:
        made.shapeSignature = [size or -1 for size in tensor.shape]
    if tensor.data is not None:
        made.buffer = _buffer(schema, model, np.asarray(tensor.data, tensor.dtype).tobytes())
    if tensor.scale is not None:
        made.quantization = schema.QuantizationParametersT()
        made.quantization.scale = np.atleast_1d(tensor.scale).tolist()
        made.quantization.zeroPoint = [tensor.zero_point] * len(made.quantization.scale)
    return made


def _tflite_op(schema, model, node, index):
    code, op = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = getattr(schema.BuiltinOperator, node.name, schema.BuiltinOperator.CUSTOM)
    code.deprecatedBuiltinCode, code.version = min(code.builtinCode, 127), node.version
    if code.builtinCode == schema.BuiltinOperator.CUSTOM:
        from flatbuffers import flexbuffers

        code.customCode = node.name
        op.customOptions = list(flexbuffers.Dumps(node.options)) if node.options else None
    elif node.options is not None:
        op.builtinOptions = node.options
        op.builtinOptionsType = getattr(schema.BuiltinOptions, type(node.options).__name__[:-1])
    model.operatorCodes.append(code)
    op.opcodeIndex = len(model.operatorCodes) - 1
    op.inputs, op.outputs = ([index[name] for name in names] for names in (node.inputs, node.outputs))
    return op


def onnx(path, inputs, outputs, ops=None, inner=(), metadata=None, opset=13, ir_version=7):
    """Write an .onnx file; see `tflite`. A node's `options` are its attributes."""
    from onnx import helper, numpy_helper

    def value(tensor):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype))
        return helper.make_tensor_value_info(tensor.name, kind, tensor.shape)

    ops = ops or [Node("Opaque", [one.name for one in inputs], [one.name for one in outputs])]
    constants = [tensor for tensor in inner if tensor.data is not None]
    graph = helper.make_graph(
        [helper.make_node(node.name, node.inputs, node.outputs, **(node.options or {})) for node in ops],
        "graph",
        [value(tensor) for tensor in inputs],
        [value(tensor) for tensor in outputs],
        [numpy_helper.from_array(np.asarray(t.data, t.dtype).reshape(t.shape), t.name) for t in constants],
        value_info=[value(tensor) for tensor in inner if tensor.data is None],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir_version)
    helper.set_model_props(model, {key: str(text) for key, text in (metadata or {}).items()})
    path.write_bytes(model.SerializeToString())
    return path


def runner(model):
    """A function from a loaded model's input tensors to its raw outputs."""
    if model.file.format == "onnx":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(str(model.file.path), options)
        names = [spec["name"] for spec in model.layout["inputs"]]
        return lambda tensors: session.run(None, dict(zip(names, tensors, strict=True)))

    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(model.file.path), num_threads=1)
    interpreter.allocate_tensors()

    def run(tensors):
        for detail, tensor in zip(interpreter.get_input_details(), tensors, strict=True):
            interpreter.set_tensor(detail["index"], tensor)
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]

    return run


def entries(model, paths, pictures=None):
    """Run a loaded model on files, and return what a result's `inputs` would hold."""
    from npufleet_agent.vision import Processor

    processor, run = Processor(json.loads(json.dumps(model.layout)), model.labels), runner(model)
    found = []
    for path in paths:
        prepared = processor.prepare(processor.read(path.read_bytes(), path.name))
        outputs = run(prepared.tensors)
        decoded = processor.decode(prepared, outputs)
        found.append({"input": path.name, **json.loads(json.dumps(decoded, allow_nan=False))})
        if pictures and (picture := processor.draw(prepared, decoded, outputs)):
            (pictures / f"{model.file.path.stem}-{path.stem}.jpg").write_bytes(picture)
    return found
