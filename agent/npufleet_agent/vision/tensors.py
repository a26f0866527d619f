"""Quantized numbers, and the parts of an output that a layout names."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from npufleet_agent.layout import LevelSpec, PartSpec, TensorSpec
from npufleet_agent.vision.records import Array

# Far beyond any score or coordinate, and small enough that a product of two stays finite in float32.
_HUGE = 1e15


def quantize(real: Array, spec: TensorSpec) -> Array:
    dtype: np.dtype[Any] = np.dtype(spec["dtype"])
    if dtype.kind not in "iu":
        return real.astype(dtype)
    if spec["scale"]:
        real = np.rint(real / spec["scale"]) + (spec["zero_point"] or 0)
    limits = np.iinfo(dtype)
    stored: Array = np.clip(np.rint(real), limits.min, limits.max).astype(dtype)
    return stored


def dequantize(raw: Array, spec: TensorSpec) -> Array:
    """Real values. What is not quantized comes back as it is, with any NaN."""
    if not spec["scale"] or raw.dtype.kind not in "iu":
        return raw
    real = raw.astype(np.float32)
    real -= spec["zero_point"] or 0
    real *= spec["scale"]
    return real


def finite(raw: Array, spec: TensorSpec, nan: float = 0.0) -> Array:
    """Real values as float32 that are safe to compute with."""
    real = dequantize(raw, spec).astype(np.float32, copy=False)
    if raw.dtype.kind == "f":
        real = np.clip(real, -_HUGE, _HUGE)
        real[np.isnan(real)] = nan
    return real


def sigmoid(logits: Array) -> Array:
    scores: Array = 1 / (1 + np.exp(-np.clip(logits, -60, 60)))
    return scores


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    scores: Array = powers / powers.sum(axis=-1, keepdims=True)
    return scores


class Features:
    """Some features of an output, for the first image of the batch. Nothing is copied or dequantized yet.

    `raw` has a row for each feature and a column for each candidate; `grid` is the columns' own shape.
    """

    def __init__(self, part: PartSpec, outputs: list[Array], specs: list[TensorSpec]) -> None:
        self.spec = specs[part["output"]]
        output = outputs[part["output"]]
        if part["axis"] is None:
            features = output[0][None]
        else:
            features = (
                np.moveaxis(output, -1, 0)
                if part["axis"] < 0
                else np.moveaxis(output[0], part["axis"] - 1, 0)
            )
        features = features[part["start"] : part["stop"]]
        self.grid = features.shape[1:]
        self.raw: Array = features.reshape(len(features), math.prod(self.grid))

    def rows(self, columns: Array | slice = slice(None)) -> Array:
        """Real values, with a row for each chosen candidate."""
        return finite(self.raw[:, columns].T, self.spec)

    def scores(self, raw: Array) -> Array:
        """The real values of `raw`, where NaN loses to every other."""
        return finite(raw, self.spec, nan=-_HUGE)


def parts_of(level: LevelSpec, outputs: list[Array], specs: list[TensorSpec]) -> dict[str, Features]:
    return {name: Features(part, outputs, specs) for name, part in level["parts"].items()}
