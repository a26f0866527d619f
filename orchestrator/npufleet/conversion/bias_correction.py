"""Takes out of each layer's bias the mean error that rounding its weights will add."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from npufleet.conversion.calibration import Histogram
from npufleet.models.tflite.edit import TfliteGraph


def correct_biases(graph: TfliteGraph, measured: Mapping[str, Histogram], per_tensor: bool) -> None:
    """Activations seldom average zero, so the weights' rounding errors shift a whole output channel."""
    for op in graph.ops_named("CONV_2D", "DEPTHWISE_CONV_2D"):
        values = measured.get(graph.name(op.inputs[0]))
        if values is None or len(op.inputs) < 3 or op.inputs[2] < 0:
            continue
        weights, bias, means = (
            graph.constant(op.inputs[1]),
            graph.constant(op.inputs[2]),
            values.channel_means,
        )
        if weights is None or bias is None:
            continue
        is_depthwise = graph.op_name(op) == "DEPTHWISE_CONV_2D"
        filters = np.moveaxis(weights, 3, 0) if is_depthwise else weights
        steps = np.abs(filters).max(None if per_tensor else (1, 2, 3), keepdims=True) / 127
        errors = np.rint(filters / np.maximum(steps, 1e-30)) * steps - filters
        # Each filter reads one group of channels: all of them, a part, or a single one.
        width = 1 if is_depthwise else filters.shape[3]
        groups = means.reshape(-1, width)
        read = np.repeat(groups, len(filters) // len(groups), axis=0)
        shift = (errors.reshape(len(filters), -1, width).sum(axis=1) * read).sum(axis=1)
        name = f"{graph.name(op.outputs[0])}/corrected_bias"
        op.inputs[2] = graph.add_constant(name, (bias - shift).astype(np.float32))
