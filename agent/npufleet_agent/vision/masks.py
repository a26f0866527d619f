"""Masks in COCO's run-length encoding, made without ever holding one at the photo's size.

The runs go down each column of the photo in turn. Down a column, a bilinearly enlarged mask is piecewise
linear, so its runs start and end where that line crosses zero, and those points can be solved for.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from npufleet_agent.vision.geometry import PhotoFit
from npufleet_agent.vision.records import Array, Json
from npufleet_agent.vision.tensors import Features, finite


class _Axis:
    """Relates the photo's pixels `start` to `stop` to the cells `first` to `last` of a coarse grid."""

    def __init__(self, low: float, high: float, gain: float, shift: float, cells: int) -> None:
        self.start, self.stop = math.ceil(low), math.ceil(high)
        self._gain = gain
        origin = gain / 2 + shift - 0.5
        self.first = min(max(math.floor(self.start * gain + origin), 0), cells - 1)
        self.last = min(max(math.ceil((self.stop - 1) * gain + origin), self.first), cells - 1)
        self._origin = origin - self.first
        self.window = slice(self.first, self.last + 1)

    def cells(self) -> Array:
        """Where each pixel's centre lies, in cells from `first`."""
        centres = np.arange(self.start, self.stop) * self._gain + self._origin
        return _within(centres, 0, self.last - self.first)

    def pixels(self, cells: Array) -> Array:
        """The first pixel at or after each position."""
        return _within(np.ceil((cells - self._origin) / self._gain), self.start, self.stop).astype(np.int64)


def _within(values: Array, low: int, high: int) -> Array:
    # On arrays this short, np.clip spends longer on its arguments than on the values.
    bounded: Array = np.minimum(np.maximum(values, low), high)
    return bounded


def _axes(box: Sequence[float], fit: PhotoFit, grid: Sequence[int]) -> tuple[_Axis, _Axis]:
    across, down = grid[1] / fit.input_width, grid[0] / fit.input_height
    return (
        _Axis(box[0], box[2], across * fit.width / fit.photo_width, across * fit.left, grid[1]),
        _Axis(box[1], box[3], down * fit.height / fit.photo_height, down * fit.top, grid[0]),
    )


def instance_mask(coefficients: Array, prototypes: Features, box: Sequence[float], fit: PhotoFit) -> Json:
    """`mask_area` and `mask` of one object. Only the prototypes under its box are dequantized."""
    x, y = _axes(box, fit, prototypes.grid)
    window = prototypes.raw.reshape(-1, *prototypes.grid)[:, y.window, x.window]
    logits = np.ascontiguousarray(np.einsum("k,kyx->yx", coefficients, finite(window, prototypes.spec)).T)
    slopes = np.zeros_like(logits)
    slopes[:-1] = logits[1:] - logits[:-1]
    cells = x.cells()
    before = cells.astype(np.intp)
    columns = slopes.take(before, axis=0)
    columns *= (cells - before).astype(np.float32)[:, None]
    columns += logits.take(before, axis=0)
    return _encoded(columns, x, y, fit)


def class_masks(class_map: Array, fit: PhotoFit) -> list[tuple[int, Json]]:
    """A mask for each class in the map. No two overlap, and together they cover what the model saw."""
    seen = fit.boxes_to_photo(np.array([0, 0, fit.input_width, fit.input_height]))[0].round(6)
    x, y = _axes(seen.tolist(), fit, class_map.shape)
    columns = class_map[y.window, x.window].T[np.rint(x.cells()).astype(np.intp)]
    masks = [
        (int(class_id), _encoded((columns == class_id).astype(np.int8) * 2 - 1, x, y, fit))
        for class_id in np.unique(class_map)
    ]
    return [(class_id, mask) for class_id, mask in masks if mask["mask_area"]]


def _encoded(columns: Array, x: _Axis, y: _Axis, fit: PhotoFit) -> Json:
    """`columns` has a row for each pixel of `x` and a value for each cell of `y`; positive is inside."""
    cells = columns.shape[1]
    inside = np.zeros((len(columns), cells + 2), dtype=bool)
    inside[:, 1:-1] = columns > 0
    changes = (inside[:, 1:] != inside[:, :-1]).ravel().nonzero()[0]
    column, cell = np.divmod(changes, cells + 1)
    above, below = (columns.take(changes - column - back, mode="clip") for back in (1, 0))
    crossing = cell - 1 + above / (above - below + (above == below))
    crossing[cell == 0], crossing[cell == cells] = -np.inf, np.inf
    edges = (x.start + column).astype(np.int64) * fit.photo_height + y.pixels(crossing)
    area = int((edges[1::2] - edges[::2]).sum())
    if (edges[1:] == edges[:-1]).any():
        # Two edges at one pixel are an empty run, or a run that goes on in the next column.
        edges, repeats = np.unique(edges, return_counts=True)
        edges = edges[repeats % 2 == 1]
    total = fit.photo_width * fit.photo_height
    edges = np.concatenate([[0], edges[edges < total], [total]])
    counts = _packed(edges[1:] - edges[:-1], total)
    return {"mask_area": area, "mask": {"size": [fit.photo_height, fit.photo_width], "counts": counts}}


def _packed(runs: Array, longest: int) -> str:
    """COCO's text form: each run less the one two before it, as signed groups of 5 bits."""
    deltas = runs.copy()
    deltas[3:] -= runs[1:-2]
    shifted = deltas >> np.arange(0, longest.bit_length() + 1, 5)[:, None]
    more = (shifted < -16) | (shifted > 15)
    codes = (shifted & 31).astype(np.uint8) + more * np.uint8(32) + np.uint8(48)
    codes[1:] *= more[:-1]
    return str(codes.T.tobytes().translate(None, b"\0").decode("ascii"))


def _unpacked(text: str) -> Array:
    codes = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes < 32)
    starts = np.concatenate([[0], ends[:-1] + 1])
    groups = codes & 31
    groups[ends] -= (groups[ends] & 16) * 2
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, ends - starts + 1))
    runs: Array = np.add.reduceat(groups * (1 << shifts), starts)
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs


def sample_mask(mask: Json, xs: Array, ys: Array) -> Array:
    """Whether the mask covers the photo's pixels at these columns and rows, as [row, column]."""
    edges = np.cumsum(_unpacked(mask["counts"]))
    positions = xs.astype(np.int64)[:, None] * mask["size"][0] + ys
    covered: Array = (np.searchsorted(edges, positions, side="right") & 1).astype(bool).T
    return covered
