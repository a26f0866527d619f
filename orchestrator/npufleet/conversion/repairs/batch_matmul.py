"""Replaces a BATCH_MATMUL of two matrices, one of them constant. ncc-tflite 6 crashes on it."""

from __future__ import annotations

import numpy as np

from npufleet.conversion.repairs.job import RepairJob
from npufleet.models.tflite.edit import TfliteGraph, schema
from npufleet.text.words import plural

_VERSIONS = {"float32": 1, "int8": 4}


def replace(job: RepairJob, graph: TfliteGraph) -> str | None:
    count = 0
    for op in graph.ops_named("BATCH_MATMUL"):
        (data, matrix), options = op.inputs, op.builtinOptions or schema().BatchMatMulOptionsT()
        weights, dtype = graph.constant(matrix), graph.dtype(data)
        if weights is None or weights.ndim != 2 or len(graph.tensors[data].shape) != 2 or options.adjX:
            continue
        if dtype not in _VERSIONS or {weights.dtype.name, graph.dtype(op.outputs[0])} != {dtype}:
            continue
        own, fed = graph.quantization(matrix), graph.quantization(data)
        # FULLY_CONNECTED takes int8 weights only if they are symmetric.
        if dtype == "int8" and not (own and fed and own[1] == 0):
            continue
        rows, name = weights if options.adjY else weights.T, graph.name(matrix)
        bias = np.zeros(len(rows), np.int32 if own else np.float32)
        inputs = [
            data,
            graph.add_constant(f"{name}/rows", rows, own),
            graph.add_constant(f"{name}/bias", bias, own and fed and (own[0] * fed[0], 0)),
        ]
        dense = schema().FullyConnectedOptionsT()
        graph.replace_op(op, [graph.new_op("FULLY_CONNECTED", inputs, op.outputs, _VERSIONS[dtype], dense)])
        # The two integer kernels round apart, by one step in a few values.
        job.exact = job.exact and dtype == "float32"
        count += 1
    return f"Replaced {plural(count, 'BATCH_MATMUL op')} with FULLY_CONNECTED." if count else None
