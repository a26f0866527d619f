"""Finds the range of values that each tensor's 256 levels must cover."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from npufleet.conversion.float_graph import POOL_FILLER
from npufleet.conversion.tracing import TensorTrace
from npufleet.errors import DeployError
from npufleet.models.tflite.edit import TfliteGraph
from npufleet_agent.layout import Layout, head_of
from npufleet_agent.vision.records import Array

Range = tuple[float, float]

# x * sigmoid(x) is within 0.003 of zero below this, so levels spent there are lost.
_SILU_FLOOR = -8.0
# Logits of scores of 0.0003 and 0.98.
_LOGIT_FLOOR, _LOGIT_REACH = -8.0, 4.0
_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED")
# A float's first bits are its bin, so bins are about 2% wide and need no range beforehand.
_DROPPED_BITS = 18
_BINS = 1 << (32 - _DROPPED_BITS)
# The shares of its extremes at which a range may end.
_SHARES = np.geomspace(0.1, 1, 32)


class Histogram:
    """The values that one tensor has held."""

    def __init__(self) -> None:
        self.low, self.high = 0.0, 0.0
        self._counts = np.zeros(_BINS, np.float32)
        self._sums: Array = np.zeros(())
        self._inputs = 0

    @property
    def channel_means(self) -> Array:
        """The mean of each channel, where the tensor is a grid of features."""
        return self._sums / self._inputs

    def add(self, values: Array) -> None:
        if values.ndim == 4:
            self._sums, self._inputs = self._sums + values.mean(axis=(0, 1, 2)), self._inputs + 1
        self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))
        self._counts += np.bincount(values.ravel().view(np.uint32) >> _DROPPED_BITS, minlength=_BINS)

    def best_range(self, low: float, high: float) -> Range:
        """Find the range, within this one, in which clipping and rounding add the least squared error."""
        # The first bin of each sign holds the zeros, which every range gives exactly.
        bins = np.setdiff1d(np.flatnonzero(self._counts), [0, _BINS // 2]).astype(np.uint32)
        middles = (bins << _DROPPED_BITS | 1 << _DROPPED_BITS - 1).astype(np.uint32).view(np.float32)
        values, counts = np.clip(middles.astype(float), low, high), self._counts[bins].astype(float)
        if not bins.size:
            return low, high
        lows, highs = low * _SHARES[:, None], high * _SHARES[:, None]
        below, above = np.minimum(values - lows, 0) ** 2 @ counts, np.maximum(values - highs, 0) ** 2 @ counts
        errors = below[:, None] + above + counts.sum() * ((highs.T - lows) / 255) ** 2 / 12
        best_low, best_high = np.unravel_index(errors.argmin(), errors.shape)
        return float(lows[best_low, 0]), float(highs[best_high, 0])


def measure_tensors(trace: TensorTrace, feeds: Iterable[Sequence[Array]]) -> dict[str, Histogram]:
    """Gather each float tensor's values over all inputs, by name. Raises DeployError."""
    measured: dict[str, Histogram] = defaultdict(Histogram)
    tensors = [trace.file.tensors[index] for index in trace.computed()]
    for feed in feeds:
        trace.run(feed)
        for tensor in tensors:
            if tensor.dtype != "float32" or not (values := trace.values(tensor.index)).size:
                continue
            if not values.min() > POOL_FILLER:
                values = np.where(values <= POOL_FILLER, np.float32(0), values)
            if not np.isfinite(values).all():
                raise DeployError(
                    f"the tensor {tensor.name!r} holds NaN or infinity during calibration",
                    "Check --mean and --std, or end the model before that tensor with --cut-at.",
                )
            measured[tensor.name].add(values)
    return dict(measured)


def choose_ranges(
    graph: TfliteGraph, layout: Layout, measured: Mapping[str, Histogram], are_photos: bool
) -> dict[str, Range]:
    """Start from each tensor's extremes. Narrow where that loses less, and widen where more will come."""
    ranges = {name: (values.low, values.high) for name, values in measured.items()}
    for name in ranges.keys() & map(graph.name, _gated(graph)):
        ranges[name] = max(ranges[name][0], _SILU_FLOOR), ranges[name][1]
    for name in ranges.keys() & map(graph.name, _features(graph)):
        ranges[name] = measured[name].best_range(*ranges[name])
    for position, alone in _logit_outputs(layout).items():
        name = graph.name(graph.outputs[position])
        low, high = ranges[name]
        # A stride at which no photo has an object would otherwise never score above its best so far.
        ranges[name] = max(low, _LOGIT_FLOOR) if alone else low, max(high, _LOGIT_REACH)
    if are_photos and (image := layout["image"]) and graph.name(graph.inputs[0]) in ranges:
        mean, std = np.array(image["mean"]), np.array(image["std"])
        ranges[graph.name(graph.inputs[0])] = float((-mean / std).min()), float(((255 - mean) / std).max())
    return ranges


def _gated(graph: TfliteGraph) -> Iterator[int]:
    """The tensors that only a sigmoid or a SiLU reads."""
    for op in graph.ops_named("LOGISTIC"):
        tensor, pair = op.inputs[0], {op.inputs[0], op.outputs[0]}
        others = [reader for reader in graph.consumers(tensor) if reader is not op]
        in_silu = all(graph.op_name(reader) == "MUL" and set(reader.inputs) == pair for reader in others)
        if in_silu and tensor not in graph.outputs:
            yield tensor


def _features(graph: TfliteGraph) -> set[int]:
    """The tensors that a later layer still works on. In the others, the peaks are the answer."""
    tail = set(graph.outputs)
    for op in reversed(graph.ops):
        name = graph.op_name(op)
        if name == "SOFTMAX" or (name not in _LAYERS and tail.intersection(op.outputs)):
            tail.update(op.inputs)
    return {tensor for op in graph.ops for tensor in op.outputs} - tail


def _logit_outputs(layout: Layout) -> dict[int, bool]:
    """The outputs in which a detector gives logits of scores, and whether each holds nothing else."""
    head = head_of(layout)
    if layout["task"] not in ("detect", "segment", "pose") or not head.get("logits"):
        return {}
    parts = [(name, part["output"]) for level in head["levels"] for name, part in level["parts"].items()]
    others = {output for name, output in parts if name not in ("scores", "objectness")}
    return {output: output not in others for name, output in parts if name in ("scores", "objectness")}
