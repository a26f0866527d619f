"""Fixes a model's shapes at those that deploy feeds it. Compilers and delegates refuse dynamic ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from npufleet.conversion.repairs.job import RepairJob
from npufleet.conversion.repairs.reference import run_reference
from npufleet.errors import ModelError
from npufleet.models.tflite.edit import TfliteGraph
from npufleet.platforms.checks.runtime import without_kernels

if TYPE_CHECKING:
    from npufleet.models.onnx.edit import OnnxGraph


def widen(job: RepairJob, graph: OnnxGraph) -> str | None:
    if not graph.widen_float16():
        return None
    job.exact = False
    return "Widened float16 to float32."


def fix_onnx(job: RepairJob, graph: OnnxGraph) -> str | None:
    dynamic = any(None in tensor.shape for tensor in job.model.file.inputs)
    if not (dynamic or (job.needs.quantizing and any(op.name == "Shape" for op in job.model.file.ops))):
        return None
    graph.fix_shapes({one.name: shape for one, shape in zip(job.model.file.inputs, _fed(job), strict=True)})
    return _message(job)


def fix_tflite(job: RepairJob, graph: TfliteGraph) -> str | None:
    if not any(None in tensor.shape for tensor in job.model.file.tensors):
        return None
    stored = [graph.tensors[edge].shape for edge in graph.inputs]
    sized_by_values, shape_only = _dependence(graph)
    if without_kernels(job.model.file):
        if stored != _fed(job):
            return None
    elif stored != _fed(job) or shape_only:
        _measure(job, graph, sized_by_values, shape_only)
    cleared = False
    for index, tensor in enumerate(graph.tensors):
        if index not in sized_by_values and tensor.shapeSignature is not None:
            cleared, tensor.shapeSignature = cleared or -1 in tensor.shapeSignature, None
    return _message(job) if cleared else None


def _fed(job: RepairJob) -> list[list[int]]:
    """The inputs' shapes. A photo's size has a convention, but a guess at any other would be for good."""
    layout, file = job.model.layout, job.model.file
    if not layout["image"] and (
        guess := next((finding for finding in job.model.findings if finding.code == "guessed-size"), None)
    ):
        raise ModelError(file.path, f"its shapes cannot be fixed on a guess. {guess.message}", guess.hint)
    return [[size or 1 for size in spec["shape"]] for spec in layout["inputs"]]


def _message(job: RepairJob) -> str:
    return (
        f"Fixed the shapes, for an input of {' and '.join('x'.join(map(str, shape)) for shape in _fed(job))}."
    )


def _dependence(graph: TfliteGraph) -> tuple[set[int], set[int]]:
    """The tensors whose sizes may depend on the input's values, and those computed from fixed sizes alone."""
    varying, sized_by_values, shape_only = set(graph.inputs), set[int](), set[int]()
    for op in graph.ops:
        # Values can set a size only by way of an index or a condition.
        counts = [
            one for one in op.inputs if one in varying and graph.dtype(one) in ("int32", "int64", "bool")
        ]
        name = graph.op_name(op)
        if counts or sized_by_values.intersection(op.inputs) or name in ("WHERE", "UNIQUE", "WHILE", "IF"):
            sized_by_values.update(op.outputs)
            varying.update(op.outputs)
        elif name != "SHAPE" and any(one in varying or graph.tensors[one].isVariable for one in op.inputs):
            varying.update(op.outputs)
        elif name == "SHAPE" or (shape_only.intersection(op.inputs) and not name.startswith("RANDOM")):
            shape_only.update(op.outputs)
        elif name.startswith(("RANDOM", "READ_VARIABLE")):
            varying.update(op.outputs)
    return sized_by_values, shape_only - set(graph.outputs)


def _measure(job: RepairJob, graph: TfliteGraph, sized_by_values: set[int], shape_only: set[int]) -> None:
    """Run the source once, to learn each tensor's shape and the values that follow from shapes alone."""
    file, folded = job.model.file, sorted(shape_only)
    zeros = [np.zeros(shape, tensor.dtype) for tensor, shape in zip(file.inputs, _fed(job), strict=True)]
    run = run_reference(file.path, zeros, folded, job.folder)
    shapes: Sequence[list[int] | None] = run.shapes
    for index, shape in enumerate(shapes[: len(file.tensors)]):
        if shape is not None and index not in sized_by_values and None in file.tensors[index].shape:
            graph.tensors[index].shape = shape
    for index, values in zip(folded, run.values, strict=True):
        constant = graph.add_constant(f"{graph.name(index)}/fixed", values, graph.quantization(index))
        for op in graph.consumers(index):
            op.inputs = [constant if tensor == index else tensor for tensor in op.inputs]
    graph.drop_dead_ops()
