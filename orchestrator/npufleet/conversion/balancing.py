"""Evens out the channels ahead of depthwise convolutions. No output changes.

A tensor's channels share one scale, so a faint one gets few levels, and a depthwise filter then magnifies
its rounding. Here the layer before makes such a channel stronger, and the filter is weakened to match.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npufleet.conversion.tracing import TensorTrace
from npufleet.models.tflite.edit import TfliteGraph, schema
from npufleet_agent.vision.records import Array

# Scaling their input by a positive number scales their output alike.
_PROPORTIONAL = ("RELU", "LEAKY_RELU", "PAD")
# A faint channel keeps this much room for inputs that were not seen.
_HEADROOM = 1.5
_MOST_GAIN = 32
# Layers whose typical channel would gain less are left alone.
_WORTHWHILE_GAIN = 1.5


@dataclass(frozen=True)
class Chain:
    """`layer` feeds `depthwise` and nothing else. `sigmoid` is that of a SiLU between them."""

    layer: Any
    sigmoid: Any | None
    depthwise: Any


def find_chains(graph: TfliteGraph) -> list[Chain]:
    return list(filter(None, (_chain(graph, op) for op in graph.ops_named("DEPTHWISE_CONV_2D"))))


def _chain(graph: TfliteGraph, depthwise: Any) -> Chain | None:
    def maker(tensor: int, readers: int = 1) -> tuple[Any, str | None]:
        op = graph.producer(tensor)
        private = op and len(graph.consumers(tensor)) == readers and tensor not in graph.outputs
        return op, graph.op_name(op) if private else None

    sigmoid, (op, name) = None, maker(depthwise.inputs[0])
    while name in _PROPORTIONAL:
        op, name = maker(op.inputs[0])
    if name == "MUL" and _is_proportional(op):
        for tensor, gate in (op.inputs, op.inputs[::-1]):
            found, kind = maker(gate)
            if kind == "LOGISTIC" and found.inputs == [tensor]:
                sigmoid, (op, name) = found, maker(tensor, readers=2)
                break
    if name not in ("CONV_2D", "DEPTHWISE_CONV_2D") or not _is_proportional(op):
        return None
    weights = [tensor for tensor in (*op.inputs[1:], depthwise.inputs[1]) if tensor >= 0]
    return (
        None if any(graph.constant(tensor) is None for tensor in weights) else Chain(op, sigmoid, depthwise)
    )


def _is_proportional(op: Any) -> bool:
    kinds = schema().ActivationFunctionType
    return not op.builtinOptions or op.builtinOptions.fusedActivationFunction in (kinds.NONE, kinds.RELU)


def balance_channels(
    graph: TfliteGraph, chains: Sequence[Chain], trace: TensorTrace, feeds: Iterable[Sequence[Array]]
) -> int:
    """`trace` runs the graph as it is now. Count the layers that were changed."""
    peaks: list[Any] = [0.0] * len(chains)
    for feed in feeds:
        trace.run(feed)
        for place, chain in enumerate(chains):
            peaks[place] = np.maximum(
                peaks[place], np.abs(trace.values(chain.layer.outputs[0])).max((0, 1, 2))
            )
    changed = 0
    for chain, peak in zip(chains, peaks, strict=True):
        wanted = np.clip(peak.max() / _HEADROOM / np.maximum(peak, 1e-12), 1, _MOST_GAIN)
        # A dead channel gains nothing, and the others' inverses are exact in int8.
        gains = np.where(peak > 0, 127 / np.ceil(127 / wanted), 1)
        if np.median(gains) >= _WORTHWHILE_GAIN:
            _apply(graph, chain, gains)
            changed += 1
    return changed


def _apply(graph: TfliteGraph, chain: Chain, gains: Array) -> None:
    layer, depthwise = chain.layer, chain.depthwise
    _scale(graph, layer, 1, gains[:, None, None, None] if graph.op_name(layer) == "CONV_2D" else gains)
    if len(layer.inputs) > 2 and layer.inputs[2] >= 0:
        _scale(graph, layer, 2, gains)
    _scale(
        graph, depthwise, 1, np.repeat(1 / gains, graph.tensors[depthwise.inputs[1]].shape[3] // len(gains))
    )
    if chain.sigmoid:
        # The sigmoid must still see the true values.
        raised = layer.outputs[0]
        name = f"{graph.name(raised)}/restored"
        restored = graph.add_tensor(name, graph.tensors[raised].shape, "float32")
        weights = graph.add_constant(f"{name}/weights", (1 / gains).astype(np.float32)[None, None, None])
        bias = graph.add_constant(f"{name}/bias", np.zeros(len(gains), np.float32))
        options = schema().DepthwiseConv2DOptionsT()
        options.strideW = options.strideH = options.depthMultiplier = 1
        restoring = graph.new_op("DEPTHWISE_CONV_2D", [raised, weights, bias], [restored], 1, options)
        chain.sigmoid.inputs = [restored]
        graph.replace_op(chain.sigmoid, [restoring, chain.sigmoid])


def _scale(graph: TfliteGraph, op: Any, slot: int, factors: Array) -> None:
    values = graph.constant(op.inputs[slot])
    assert values is not None
    op.inputs[slot] = graph.add_constant(graph.name(op.inputs[slot]), (values * factors).astype(np.float32))
