"""Rewrites a float TFLite graph into ops that quantize well and that NPUs take. No value changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from npufleet.conversion.tracing import TensorTrace
from npufleet.models.tflite.edit import TfliteGraph, schema

# Below this a value stands for minus infinity.
POOL_FILLER = -1e30
# A matrix for more channels would cost more time than it saves.
_MOST_SHUFFLED_CHANNELS = 1024


def pin_shapes(graph: TfliteGraph, trace: TensorTrace) -> None:
    """State the shapes of a run. onnx2tf marks sizes of a static model as dynamic, which vela refuses."""
    for tensor in trace.computed():
        graph.tensors[tensor].shape = list(trace.values(tensor).shape)
    for entry in graph.tensors:
        entry.shapeSignature = None


def widen_weights(graph: TfliteGraph) -> int:
    """Store as float32 the weights that float ops keep in float16 or int8, and count them."""
    floating = [op for op in graph.ops if op.outputs and graph.dtype(op.outputs[0]) == "float32"]
    narrow = {
        tensor
        for op in floating
        for tensor in op.inputs
        if tensor >= 0 and graph.dtype(tensor) in ("float16", "int8")
    }
    widened = {tensor: values for tensor in narrow if (values := _real_values(graph, tensor)) is not None}
    for tensor, values in widened.items():
        wide = graph.add_constant(graph.name(tensor), values.astype(np.float32))
        for op in graph.consumers(tensor):
            if graph.op_name(op) == "DEQUANTIZE":
                graph.tensors[op.outputs[0]].buffer = graph.tensors[wide].buffer
                graph.replace_op(op, [])
            else:
                op.inputs = [wide if own == tensor else own for own in op.inputs]
    return len(widened)


def _real_values(graph: TfliteGraph, tensor: int) -> Any:
    values, stated = graph.constant(tensor), graph.tensors[tensor].quantization
    if values is None or values.dtype.kind == "f" or stated is None or stated.scale is None:
        return values
    shape = [-1 if axis == stated.quantizedDimension else 1 for axis in range(values.ndim)]
    return (values - np.reshape(stated.zeroPoint, shape)) * np.reshape(stated.scale, shape)


def soften_pool_padding(graph: TfliteGraph, ranges: Mapping[str, tuple[float, float]]) -> None:
    """A max pool is padded with the lowest float, which no int8 scale holds. Its input's lowest will do."""
    for op in graph.ops_named("PADV2"):
        filler = graph.constant(op.inputs[2])
        if filler is None or filler.min() > POOL_FILLER:
            continue
        if low := ranges[graph.name(op.inputs[0])][0]:
            op.inputs[2] = graph.add_constant(
                f"{graph.name(op.outputs[0])}/filler", np.array([low], np.float32)
            )
        else:
            graph.replace_op(op, [graph.new_op("PAD", op.inputs[:2], op.outputs)])


def shuffle_by_convolution(graph: TfliteGraph) -> int:
    """Turn each GATHER of channels, as in ShuffleNet, into a 1x1 convolution. Few NPUs take a GATHER."""
    gathers = [op for op in graph.ops_named("GATHER") if _picked_channels(graph, op) is not None]
    for op in gathers:
        source, picked = op.inputs[0], _picked_channels(graph, op)
        earlier = graph.producer(source)
        if earlier and (first := _picked_channels(graph, earlier)) is not None:
            op.inputs = [earlier.inputs[0], graph.add_constant("channels", first[picked])]
    graph.prune()
    gathers = [op for op in gathers if op in graph.ops]
    for op in gathers:
        picked, name = _picked_channels(graph, op), graph.name(op.outputs[0])
        matrix = np.eye(graph.tensors[op.inputs[0]].shape[3], dtype=np.float32)[picked]
        weights = graph.add_constant(f"{name}/weights", matrix[:, None, None, :])
        bias = graph.add_constant(f"{name}/bias", np.zeros(len(picked), np.float32))
        options = schema().Conv2DOptionsT()
        options.strideW = options.strideH = 1
        graph.replace_op(op, [graph.new_op("CONV_2D", [op.inputs[0], weights, bias], op.outputs, 1, options)])
    return len(gathers)


def _picked_channels(graph: TfliteGraph, op: Any) -> Any:
    if graph.op_name(op) != "GATHER" or graph.dtype(op.inputs[0]) != "float32":
        return None
    shape, picked = graph.tensors[op.inputs[0]].shape, graph.constant(op.inputs[1])
    options = op.builtinOptions
    if len(shape) != 4 or shape[3] > _MOST_SHUFFLED_CHANNELS or picked is None or picked.ndim != 1:
        return None
    return picked if options and options.axis in (3, -1) and not options.batchDims else None


def halve_by_pooling(graph: TfliteGraph) -> int:
    """A bilinear resize to half the size is the mean of four pixels. The Ethos-U resizes only upwards."""
    halved = 0
    for op in graph.ops_named("RESIZE_BILINEAR"):
        before, after = (graph.tensors[tensor].shape[1:3] for tensor in (op.inputs[0], op.outputs[0]))
        if (
            op.builtinOptions
            and op.builtinOptions.halfPixelCenters
            and before == [2 * side for side in after]
        ):
            options = schema().Pool2DOptionsT()
            options.strideW = options.strideH = options.filterWidth = options.filterHeight = 2
            options.padding = schema().Padding.VALID
            graph.replace_op(op, [graph.new_op("AVERAGE_POOL_2D", op.inputs[:1], op.outputs, 1, options)])
            halved += 1
    return halved


def transpose_output(graph: TfliteGraph, position: int, axes: Sequence[int]) -> None:
    old = graph.outputs[position]
    shape = [graph.tensors[old].shape[axis] for axis in axes]
    new = graph.add_tensor(graph.name(old), shape, graph.dtype(old))
    order = graph.add_constant("axes", np.array(axes, np.int32))
    graph.ops.append(graph.new_op("TRANSPOSE", [old, order], [new]))
    graph.replace_edge(old, new)


def name_uniquely(graph: TfliteGraph) -> None:
    """The quantizer finds tensors by name. Inputs and outputs keep theirs."""
    taken: set[str] = set()
    for tensor in dict.fromkeys((*graph.inputs, *graph.outputs, *range(len(graph.tensors)))):
        name = graph.name(tensor)
        while not name or name in taken:
            name += f"#{tensor}"
        graph.tensors[tensor].name = name.encode()
        taken.add(name)
