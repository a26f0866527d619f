"""The geometry of `bisect`'s plot: the error along a model's graph, in a box of 100 x 100."""

from __future__ import annotations

from dataclasses import dataclass

from npufleet.results.bisection import Culprit, LayerError
from npufleet.results.encoding import from_data
from npufleet.results.stored import StoredResult

# An error of 1 is that of noise, so more than this would only flatten the rest.
_MOST_ERROR = 2.0
_LEAST_TOP = 0.1


@dataclass(frozen=True)
class _StoredLayers:
    total_ops: int
    layers: tuple[LayerError, ...]
    culprit: Culprit | None = None


@dataclass(frozen=True)
class ErrorCurve:
    """`line` is the error as it builds up, and `bars` each op's own. `mark` is the culprit's place."""

    result: StoredResult
    line: str
    bars: str
    top: str
    last_op: int
    culprit: Culprit | None
    mark: float | None


def error_curve(result: StoredResult) -> ErrorCurve | None:
    try:
        found = from_data(_StoredLayers, result.rest)
    except ValueError:
        return None
    errors = {layer.index: layer.error for layer in found.layers if layer.error is not None}
    own = {layer.index: layer.own_error for layer in found.layers if layer.own_error}
    if not errors:
        return None
    last_op = max(found.total_ops - 1, 1)
    top = min(max(_LEAST_TOP, *errors.values(), *own.values()), _MOST_ERROR)

    def across(index: int) -> float:
        return round(100 * min(max(index, 0), last_op) / last_op, 2)

    def height(error: float) -> float:
        return round(100 - 100 * min(error, top) / top, 1)

    return ErrorCurve(
        result,
        " ".join(f"{across(index)},{height(error)}" for index, error in sorted(errors.items())),
        "".join(f"M{across(index)} 100V{height(error)}" for index, error in own.items()),
        f"{top:.0%}",
        last_op,
        found.culprit,
        across(found.culprit.index) if found.culprit else None,
    )
