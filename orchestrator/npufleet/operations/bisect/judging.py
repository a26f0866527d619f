"""Whether an op's output is wrong, and how. The fewer ops made it, the less drift is honest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from npufleet.inference.agreement.tensors import ERROR_LIMIT, has_dead_slice, wrong_or_drift
from npufleet.models import Op

# One op's rounding stays far below this share of its output's spread.
OWN_LIMIT = 0.1
# After more ops than this, drift alone may flatten a weak channel.
_FEW_OPS = 8
# These choose among equal values as they like, so other indices are no fault. In lower case.
_CHOOSING_OPS = ("arg_max", "arg_min", "argmax", "argmin", "topk", "topk_v2", "nonmaxsuppression")
_CHOOSING_PREFIXES = ("non_max_suppression", "tflite_detection_postprocess")


@dataclass(frozen=True)
class Judgement:
    """`fault` is in words, and None for a right output."""

    error: float | None
    fault: str | None


def limit_after(ops: int, usual: float | None = None) -> float:
    """`usual` is the error that this tensor had with every op right, if that was measured."""
    return min(OWN_LIMIT * math.sqrt(ops), ERROR_LIMIT) if usual is None else OWN_LIMIT + 2 * usual


def judge_output(op: Op, expected: Any, got: Any, ops: int = 1, usual: float | None = None) -> Judgement:
    """Judge the values as they are stored, which `ops` ops made from the same inputs on both sides."""
    step = 1.0 if expected.dtype.kind in "iu" and expected.dtype.itemsize <= 2 else None
    got = got.reshape(expected.shape) if got.size == expected.size else got
    difference = wrong_or_drift(expected, got, step, limit=limit_after(ops, usual))
    name, fault = op.name.lower(), None
    if difference.state == "garbage":
        fault = "it gives NaN or infinity" if got.size == expected.size else "its output has the wrong size"
    elif difference.state == "dead":
        fault = "its output is constant"
    elif name in _CHOOSING_OPS or name.startswith(_CHOOSING_PREFIXES):
        return Judgement(difference.error, None)
    elif difference.state == "wrong" or (ops <= _FEW_OPS and has_dead_slice(expected, got, step)):
        fault = (
            _constant_slices(expected, got) or f"its error is {difference.error:.0%} of its output's spread"
        )
    return Judgement(difference.error, fault)


def _constant_slices(expected: Any, got: Any) -> str | None:
    """Name the channels that are constant on the backend only. They are last in TFLite, second in ONNX."""
    for axis in dict.fromkeys((expected.ndim - 1, 1)) if expected.ndim > 1 else ():
        length = expected.shape[axis]
        ours, theirs = (np.moveaxis(side, axis, 0).reshape(length, -1) for side in (expected, got))
        flat = (theirs == theirs[:, :1]).all(axis=1)
        lost = np.flatnonzero(flat & (ours != ours[:, :1]).any(axis=1))
        if lost.size and flat[lost[0] :].all():
            return f"the last {length - lost[0]} of its {length} channels are constant"
        if lost.size:
            return f"{lost.size} of its {length} channels are constant"
    return None
