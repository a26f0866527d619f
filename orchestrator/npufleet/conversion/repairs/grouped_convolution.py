"""Replaces grouped convolutions, which make a file's CONV_2D version 6. NeuroPilot 6 lists only 1 to 5."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from npufleet.conversion.repairs.job import RepairJob
from npufleet.conversion.repairs.versions import lower_op_versions
from npufleet.models.tflite.edit import TfliteGraph, schema
from npufleet.text.words import plural

# For each type of activations and weights, the versions of CONV_2D and DEPTHWISE_CONV_2D, and of the others.
_VERSIONS = {"float32": (1, 1), "uint8": (1, 1), "int8": (3, 2)}
_SHARED_OPTIONS = (
    *("padding", "strideW", "strideH", "dilationWFactor", "dilationHFactor"),
    "fusedActivationFunction",
)


def ungroup(job: RepairJob, graph: TfliteGraph) -> str | None:
    depthwise = split = 0
    for op in graph.ops_named("CONV_2D"):
        data, weights = graph.tensors[op.inputs[0]], graph.constant(op.inputs[1])
        dtype = graph.dtype(op.inputs[0])
        if weights is None or len(data.shape) != 4 or data.shape[3] <= weights.shape[3]:
            continue
        if dtype not in _VERSIONS or weights.dtype.name != dtype:
            continue
        if weights.shape[3] == 1:
            graph.replace_op(op, [_depthwise(graph, op, weights)])
            depthwise += 1
        elif all(graph.constant(bias) is not None for bias in op.inputs[2:] if bias >= 0):
            graph.replace_op(op, _per_group(graph, op, data.shape[3] // weights.shape[3]))
            split += 1
    if not depthwise + split:
        return None
    lower_op_versions(graph, ["CONV_2D"])
    ways = {"DEPTHWISE_CONV_2D": depthwise, "one CONV_2D for each group": split}
    done = (f"{plural(count, 'grouped CONV_2D op')} with {way}" for way, count in ways.items() if count)
    return f"Replaced {', and '.join(done)}."


def _depthwise(graph: TfliteGraph, op: Any, weights: NDArray[Any]) -> Any:
    options = schema().DepthwiseConv2DOptionsT()
    for name in _SHARED_OPTIONS:
        setattr(options, name, getattr(op.builtinOptions, name))
    options.depthMultiplier = len(weights) // graph.tensors[op.inputs[0]].shape[3]
    name, scales = f"{graph.name(op.inputs[1])}/depthwise", _scales(graph, op.inputs[1], slice(None))
    turned = graph.add_constant(name, weights.transpose(3, 1, 2, 0), scales, axis=3)
    dilated = max(options.dilationWFactor, options.dilationHFactor) > 1
    version = max(_VERSIONS[weights.dtype.name][0], 2 if dilated else 1)
    inputs = [op.inputs[0], turned, *op.inputs[2:]]
    return graph.new_op("DEPTHWISE_CONV_2D", inputs, op.outputs, version, options)


def _per_group(graph: TfliteGraph, op: Any, groups: int) -> list[Any]:
    (data, *constants), (result,) = op.inputs, op.outputs
    convolving, moving = _VERSIONS[graph.dtype(data)]
    pieces, results = (
        [_channels(graph, tensor, group, groups) for group in range(groups)] for tensor in (data, result)
    )
    splitting, joining = schema().SplitOptionsT(), schema().ConcatenationOptionsT()
    splitting.numSplits, joining.axis = groups, 3
    axis = graph.add_constant(f"{graph.name(data)}/axis", np.array(3, np.int32))
    ops = [graph.new_op("SPLIT", [axis, data], pieces, moving, splitting)]
    for group in range(groups):
        own = [_filters(graph, tensor, group, groups) if tensor >= 0 else -1 for tensor in constants]
        inputs = [pieces[group], *own]
        ops.append(graph.new_op("CONV_2D", inputs, [results[group]], convolving, op.builtinOptions))
    return [*ops, graph.new_op("CONCATENATION", results, [result], moving, joining)]


def _channels(graph: TfliteGraph, tensor: int, group: int, groups: int) -> int:
    *sizes, channels = graph.tensors[tensor].shape
    name, shape = f"{graph.name(tensor)}/group{group}", [*sizes, channels // groups]
    return graph.add_tensor(name, shape, graph.dtype(tensor), graph.quantization(tensor))


def _filters(graph: TfliteGraph, tensor: int, group: int, groups: int) -> int:
    """One group's share of the weights or of the bias."""
    values = graph.constant(tensor)
    assert values is not None
    share = slice(group * len(values) // groups, (group + 1) * len(values) // groups)
    return graph.add_constant(
        f"{graph.name(tensor)}/group{group}", values[share], _scales(graph, tensor, share)
    )


def _scales(graph: TfliteGraph, tensor: int, share: slice) -> tuple[Any, Any] | None:
    found = graph.tensors[tensor].quantization
    if found is None or found.scale is None or len(found.scale) <= 1:
        return graph.quantization(tensor)
    return found.scale[share], np.broadcast_to(found.zeroPoint, len(found.scale))[share]
