"""Changes the types of tensors, and not their values: no float edges, and uint8 in place of int8."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from npufleet.conversion.repairs.job import RepairJob
from npufleet.models.tflite.edit import TfliteGraph
from npufleet.text.words import plural

if TYPE_CHECKING:
    from npufleet.models.onnx.edit import OnnxGraph


def strip_floats(job: RepairJob, graph: TfliteGraph) -> str | None:
    """Drop the QUANTIZE after a float input and the DEQUANTIZE before a float output."""
    inputs = outputs = 0
    for edge in list(graph.inputs):
        readers = graph.consumers(edge)
        if graph.dtype(edge) != "float32" or edge in graph.outputs or len(readers) != 1:
            continue
        if graph.op_name(readers[0]) == "QUANTIZE" and graph.quantization(readers[0].outputs[0]):
            graph.replace_op(readers[0], [])
            _take_over(graph, edge, readers[0].outputs[0])
            inputs += 1
    for edge in list(graph.outputs):
        op = graph.producer(edge)
        if op is None or graph.op_name(op) != "DEQUANTIZE" or op.inputs[0] in (*graph.inputs, *graph.outputs):
            continue
        if graph.quantization(op.inputs[0]):
            _take_over(graph, edge, op.inputs[0])
            outputs += 1
    if not inputs + outputs:
        return None
    graph.drop_dead_ops()
    edges = (plural(count, noun) for noun, count in (("input", inputs), ("output", outputs)) if count)
    return f"Made {' and '.join(edges)} integer, since the ops that convert floats stay on the CPU."


def _take_over(graph: TfliteGraph, edge: int, inner: int) -> None:
    """The edge's name goes along, since applications and deploy's recognition go by it."""
    old, new = graph.tensors[edge], graph.tensors[inner]
    old.name, new.name = new.name, old.name
    graph.replace_edge(edge, inner)


def to_uint8(job: RepairJob, graph: OnnxGraph) -> str | None:
    """Move the zero point of each int8 activation up by 128, where DequantizeLinear alone reads it."""
    from onnx import numpy_helper

    body = graph.model.graph
    edges = {value.name for value in body.output}
    changed = set()
    for node in body.node:
        if (
            node.op_type != "QuantizeLinear"
            or node.output[0] in edges
            or graph.constant(node.input[0]) is not None
        ):
            continue
        pair = [node, *(other for other in body.node if node.output[0] in other.input)]
        if any(other.op_type != "DequantizeLinear" for other in pair[1:]):
            continue
        zeros = [graph.constant(one.input[2]) if len(one.input) > 2 else None for one in pair]
        if any(zero is None or zero.dtype != np.int8 for zero in zeros):
            continue
        for place, (one, zero) in enumerate(zip(pair, zeros, strict=True)):
            one.input[2] = f"{node.output[0]}/uint8_zero_point_{place}"
            moved = np.asarray(np.asarray(zero, np.int16) + 128, np.uint8)
            body.initializer.append(numpy_helper.from_array(moved, one.input[2]))
        changed.add(node.output[0])
    if not changed:
        return None
    for value in body.value_info:
        if value.name in changed:
            value.type.tensor_type.elem_type = body.initializer[-1].data_type
    return f"Made {plural(len(changed), 'int8 activation')} uint8, which the NNAPI provider wants."
