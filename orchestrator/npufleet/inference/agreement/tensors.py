"""Tells a wrong tensor from one that has only drifted, whatever it means."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from npufleet.inference.agreement.measures import Limits, Measure, bias

# One tensor is wrong when its RMS error, over the reference's spread, passes this. Noise and zeros give 1.
ERROR_LIMIT = 0.5
# No difference of so few quantization steps counts, whatever the spread.
SLACK_STEPS = 4
# Fewer values than this drift together, so what they have in common is no bias.
_MANY_VALUES = 32
# A slice that spans this many steps, or has this many different floats, is not flattened by rounding.
_LIVELY_VALUES = 16

State = Literal["agrees", "dead", "garbage", "wrong"]


@dataclass(frozen=True)
class TensorDifference:
    """`error` is the RMS difference over `spread`, the reference's own. None was not measured."""

    state: State
    error: float | None = None
    max_difference: float | None = None
    spread: float | None = None


def wrong_or_drift(
    expected: Any, got: Any, step: float | None = None, *, slack: float = 0.0, limit: float = ERROR_LIMIT
) -> TensorDifference:
    """Judge one tensor's real values against a reference's. The state is `agrees` if it only drifted.

    `step` is its quantization step, if it has one. No difference within `slack` counts.
    """
    if got.size != expected.size or (np.isfinite(expected).ravel() & ~np.isfinite(got).ravel()).any():
        return TensorDifference("garbage")
    if not expected.size:
        return TensorDifference("agrees")
    ours, theirs = finite(expected), finite(got)
    slack = max(slack, SLACK_STEPS * (step or 0))
    difference = theirs - ours
    largest = float(np.abs(difference).max())
    # A lone or constant value has no spread, so its size stands in.
    spread = float(ours.std()) or float(np.abs(ours).max()) or 1e-6
    error = float(np.sqrt(np.mean(np.square(difference), dtype=np.float64))) / spread
    state: State = "wrong" if largest > slack and error > limit else "agrees"
    if np.ptp(theirs) == 0 and np.ptp(ours) > slack:
        state = "dead"
    return TensorDifference(state, error, largest, spread)


def has_dead_slice(expected: Any, got: Any, step: float | None) -> bool:
    """Find a constant row or channel. An output may join large values with small, whose loss barely shows."""
    for axis, length in enumerate(expected.shape if expected.shape == got.shape else ()):
        if length < 2 or expected.size < _LIVELY_VALUES * length:
            continue
        ours, theirs = (np.moveaxis(side, axis, 0).reshape(length, -1) for side in (expected, got))
        for row in ours[(theirs == theirs[:, :1]).all(axis=1)].astype(np.float64):
            steps = np.ptp(row) / step if step else len(np.unique(row))
            # One score that lights up on one side only is drift.
            if steps >= _LIVELY_VALUES and (np.abs(row - np.median(row)) > 0.2).sum() > 2:
                return True
    return False


@dataclass(frozen=True)
class Trend:
    """What one tensor's differences have in common: a change of scale, and an offset over the spread."""

    gain: float
    offset: float


def trend(expected: Any, got: Any) -> Trend | None:
    """Give None where too few values carry the tensor for a trend to be told from their drift."""
    ours, theirs = finite(expected), finite(got)
    if ours.size != theirs.size or ours.size < _MANY_VALUES:
        return None
    energy = np.square(ours - ours.mean(), dtype=np.float64)
    if not energy.any() or energy.sum() ** 2 < _MANY_VALUES * np.square(energy).sum():
        return None
    spread = float(np.sqrt(energy.mean()))
    return Trend(float(theirs.std()) / spread - 1, float(theirs.mean() - ours.mean()) / spread)


def measure_trends(what: str, trends: Sequence[Trend], limits: Limits) -> Iterator[Measure]:
    gains, offsets = [[each.gain] for each in trends], [[each.offset] for each in trends]
    yield from bias("tensor-scale", gains, limits.tensor_bias, f"the scale of {what} changes by {{}}")
    yield from bias(
        "tensor-offset", offsets, limits.tensor_bias, f"the mean of {what} moves by {{}} of the spread"
    )


def pooled_error(differences: Sequence[TensorDifference]) -> float | None:
    """Join several inputs' errors, so that an input with next to nothing in it weighs little."""
    known = [(each.error, each.spread) for each in differences if each.error is not None and each.spread]
    if not known:
        return None
    errors, spreads = np.array(known).T
    return float(np.linalg.norm(errors * spreads) / np.linalg.norm(spreads))


def finite(values: Any) -> Any:
    """Flatten the values, with 0 in the place of NaN and infinity."""
    real = np.asarray(values, np.float64).ravel()
    return real if np.isfinite(real).all() else np.nan_to_num(real, posinf=0, neginf=0)
