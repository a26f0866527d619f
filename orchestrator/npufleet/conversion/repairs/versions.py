"""Lowers the op versions, opset and IR version that nothing in a model needs. Old runtimes refuse them."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from npufleet.conversion.repairs.job import RepairJob
from npufleet.models.tflite.edit import TfliteGraph
from npufleet.platforms.op_support import runtime_limits, version

if TYPE_CHECKING:
    from npufleet.models.onnx.edit import OnnxGraph

_NEWER_OPTIONS = ("ellipsisMask", "newAxisMask", "offset")


def lower_tflite(job: RepairJob, graph: TfliteGraph) -> str | None:
    lowered = lower_op_versions(graph, runtime_limits().tflite_plain)
    return f"Lowered the versions of {', '.join(lowered)} to those that they need." if lowered else None


def lower_op_versions(graph: TfliteGraph, names: Collection[str]) -> list[str]:
    """Give each plain op of these kinds the version that it needs, and name the kinds that changed."""
    lowered, plain = set(), runtime_limits().tflite_plain
    for op in graph.ops_named(*names):
        name = graph.op_name(op)
        needed = plain[name][graph.dtype(op.outputs[0]) == "int8"]
        if graph.op_version(op) > max(plain[name]) and _is_plain(graph, op):
            op.opcodeIndex = graph.op_code(name, needed)
            lowered.add(name)
    return sorted(lowered)


def _is_plain(graph: TfliteGraph, op: Any) -> bool:
    """Whether it has one common type, at most four dimensions, no groups and no newer option."""
    tensors, dtype = (
        [tensor for tensor in (*op.inputs, *op.outputs) if tensor >= 0],
        graph.dtype(op.outputs[0]),
    )
    shapes = [graph.tensors[tensor].shape for tensor in tensors]
    return (
        dtype in ("float32", "int8", "uint8", "int32")
        and {graph.dtype(tensor) for tensor in tensors} <= {dtype, "int32"}
        and max(map(len, shapes)) <= 4
        and not any(getattr(op.builtinOptions, option, 0) for option in _NEWER_OPTIONS)
        and (graph.op_name(op) != "CONV_2D" or shapes[0][3:] == shapes[1][3:])
    )


def lower_onnx(job: RepairJob, graph: OnnxGraph) -> str | None:
    from npufleet.models.onnx.versions import lower_ir_version, lower_opset

    file = job.model.file
    limits = runtime_limits().onnxruntime[".".join(map(str, version(job.needs.runtime, 2)))]
    stated, done = file.opsets.get("ai.onnx", 0), []
    # Short of what the oldest runtime loads, a lower opset still suits more of them.
    opset = next((opset for opset in range(limits.opset, stated) if lower_opset(graph, opset)), None)
    if opset:
        done.append(f"the opset from {stated} to {opset}")
    if lower_ir_version(graph):
        done.append(f"the IR version from {file.ir_version} to {graph.model.ir_version}")
    return f"Lowered {' and '.join(done)}." if done else None
