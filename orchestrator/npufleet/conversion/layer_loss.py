"""Finds the layers at which quantization adds the most error."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from npufleet.conversion.tracing import TensorTrace, relative_error
from npufleet.models import Tensor
from npufleet.results.conversion import LayerLoss
from npufleet_agent.vision.records import Array

_SHOWN = 5


def worst_layers(floats: Path, integers: Path, feeds: Iterable[Sequence[Array]]) -> tuple[LayerLoss, ...]:
    """Run both files, and rank the ops by how far their output's error exceeds that of their inputs."""
    exact, rounded = TensorTrace(floats), TensorTrace(integers)
    file = rounded.file
    twins = {exact.file.tensors[index].name: index for index in exact.computed()}
    shared = [file.tensors[index] for index in rounded.computed() if file.tensors[index].name in twins]
    errors: dict[int, list[float]] = defaultdict(list)
    for feed in feeds:
        exact.run(feed)
        rounded.run([_stored(values, tensor) for values, tensor in zip(feed, file.inputs, strict=True)])
        for tensor in shared:
            expected, got = exact.values(twins[tensor.name]), _real(rounded.values(tensor.index), tensor)
            if expected.shape == got.shape:
                # The lowest values were cut off on purpose where they make no difference further on.
                floor = _real(np.array(-128), tensor) if tensor.dtype == "int8" else -np.inf
                errors[tensor.index].append(relative_error(np.maximum(expected, floor), got))
    error = {tensor: sum(found) / len(found) for tensor, found in errors.items()}
    losses = []
    for op in file.ops:
        before, made = max((error.get(tensor, 0.0) for tensor in op.inputs), default=0.0), op.outputs[0]
        after = error.setdefault(made, before)
        if after > before:
            added = math.sqrt(after**2 - before**2)
            losses.append(LayerLoss(op.name, file.tensors[made].name, round(added, 4), round(after, 4)))
    return tuple(sorted(losses, key=lambda loss: -loss.added_error)[:_SHOWN])


def _real(stored: Array, tensor: Tensor) -> Array:
    return (stored.astype(np.float32) - (tensor.zero_point or 0)) * tensor.scale if tensor.scale else stored


def _stored(real: Array, tensor: Tensor) -> Array:
    if not tensor.scale:
        return real
    return np.asarray(np.clip(np.rint(real / tensor.scale) + (tensor.zero_point or 0), -128, 127), np.int8)
