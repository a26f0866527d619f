"""Removes the transposes that a conversion from channels-first leaves around slices, joins and sums."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from npufleet.models.tflite.edit import TfliteGraph

_ELEMENTWISE = {"ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "LOGISTIC", "TANH", "HARD_SWISH"}
_ELEMENTWISE |= {"RELU", "RELU6", "LEAKY_RELU"}
# Their further inputs are constants with an entry for each axis.
_BY_AXIS = {"SLICE", "STRIDED_SLICE", "PAD", "PADV2"}


def fold_transposes(graph: TfliteGraph) -> int:
    """Let each stretch between a transpose and its inverse work in the outer order. Count those removed."""
    before = len(graph.ops_named("TRANSPOSE"))
    for op in graph.ops_named("TRANSPOSE"):
        order = _order(graph, op)
        if order and op in graph.ops and (stretch := _stretch(graph, op.outputs[0], order)):
            _reorder(graph, stretch, np.argsort(order).tolist())
    graph.prune()
    return before - len(graph.ops_named("TRANSPOSE"))


def _order(graph: TfliteGraph, op: Any) -> list[int] | None:
    order = graph.constant(op.inputs[1]) if graph.op_name(op) == "TRANSPOSE" else None
    return None if order is None else [int(axis) for axis in order]


def _stretch(graph: TfliteGraph, start: int, order: list[int]) -> set[int] | None:
    """Find the tensors in the same order as `start`, if transposes are their only way in and out."""
    inverse = np.argsort(order).tolist()
    found, outside, waiting = set(), set[int](), [start]
    while waiting:
        if (tensor := waiting.pop()) in found:
            continue
        found.add(tensor)
        producer = graph.producer(tensor)
        if producer is None or tensor in graph.outputs or len(graph.tensors[tensor].shape) != len(order):
            return None
        for op, border in ((producer, order), *((op, inverse) for op in graph.consumers(tensor))):
            if _order(graph, op) == border:
                outside.update({op.inputs[0], op.outputs[0]} - {tensor})
            elif _is_indifferent(graph, op):
                waiting += [other for other in (*op.inputs, *op.outputs) if graph.constant(other) is None]
            else:
                return None
    return None if found & outside else found


def _is_indifferent(graph: TfliteGraph, op: Any) -> bool:
    """Whether the op can work in any order of axes."""
    name, options = graph.op_name(op), op.builtinOptions
    if name == "STRIDED_SLICE" and (options.ellipsisMask or options.newAxisMask or options.shrinkAxisMask):
        return False
    if name in _BY_AXIS:
        return all(graph.constant(tensor) is not None for tensor in op.inputs[1:])
    return name in _ELEMENTWISE or name == "CONCATENATION"


def _reorder(graph: TfliteGraph, stretch: set[int], axes: list[int]) -> None:
    for tensor in stretch:
        graph.tensors[tensor].shape = [graph.tensors[tensor].shape[axis] for axis in axes]
    for op in [op for op in graph.ops if stretch.intersection((*op.inputs, *op.outputs))]:
        if graph.op_name(op) == "TRANSPOSE":
            _bypass(graph, op)
        else:
            _reorder_op(graph, op, axes)


def _bypass(graph: TfliteGraph, op: Any) -> None:
    source, result = op.inputs[0], op.outputs[0]
    graph.replace_op(op, [])
    for reader in graph.consumers(result):
        reader.inputs = [source if tensor == result else tensor for tensor in reader.inputs]
    if result in graph.outputs:
        graph.tensors[source].name = graph.tensors[result].name
        graph.replace_edge(result, source)


def _reorder_op(graph: TfliteGraph, op: Any, axes: list[int]) -> None:
    name = graph.op_name(op)
    for slot, tensor in enumerate(op.inputs):
        values = graph.constant(tensor)
        if values is None or values.size == 1:
            continue
        if name in _BY_AXIS and slot:
            values = values[axes]
        else:
            values = values.reshape((1,) * (len(axes) - values.ndim) + values.shape).transpose(axes)
        op.inputs[slot] = graph.add_constant(graph.name(tensor), values)
    options = op.builtinOptions = copy.copy(op.builtinOptions)
    if name == "CONCATENATION":
        options.axis = axes.index(options.axis % len(axes))
    elif name == "STRIDED_SLICE":
        options.beginMask, options.endMask = (
            sum((mask >> old & 1) << new for new, old in enumerate(axes))
            for mask in (options.beginMask, options.endMask)
        )
