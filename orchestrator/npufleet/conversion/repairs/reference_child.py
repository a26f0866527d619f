"""The child process of reference.py: `MODEL TENSORS.npz`, with the wanted tensors as JSON on its input."""

from __future__ import annotations

import json
import sys
from typing import Any

import numpy as np


def _run_tflite(path: str, inputs: list[Any], wanted: list[int]) -> tuple[list[Any], list[Any]]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        path, experimental_op_resolver_type=OpResolverType.BUILTIN_REF, experimental_preserve_all_tensors=True
    )
    edges = [detail["index"] for detail in interpreter.get_input_details()]
    for edge, values in zip(edges, inputs, strict=True):
        interpreter.resize_tensor_input(edge, values.shape)
    interpreter.allocate_tensors()
    for edge, values in zip(edges, inputs, strict=True):
        interpreter.set_tensor(edge, values)
    interpreter.invoke()
    shapes = {detail["index"]: detail["shape"].tolist() for detail in interpreter.get_tensor_details()}
    return [interpreter.get_tensor(index) for index in wanted], list(map(shapes.get, range(max(shapes) + 1)))


def _run_onnx(path: str, inputs: list[Any], wanted: list[str]) -> tuple[list[Any], list[Any]]:
    import onnx
    import onnxruntime

    model = onnx.load(path, format="protobuf")
    outputs = {value.name for value in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name not in outputs)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [edge.name for edge in session.get_inputs()]
    return session.run(wanted, dict(zip(names, inputs, strict=True))), []


def main(model: str, exchange: str) -> None:
    with np.load(exchange) as arrays:
        inputs = [arrays[f"arr_{place}"] for place in range(len(arrays))]
    with open(model, "rb") as file:
        run = _run_tflite if file.read(8)[4:] == b"TFL3" else _run_onnx
    values, shapes = run(model, inputs, json.load(sys.stdin))
    np.savez(exchange, *values, shapes=json.dumps(shapes))


if __name__ == "__main__":
    main(*sys.argv[1:])
