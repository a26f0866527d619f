"""The priors of well-known SSDs, as rows of centre x, centre y, width and height in 0..1."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from npufleet.models.families.grids import Grid, grid_at
from npufleet_agent.vision.records import Array

_ULTRAFACE_SIDES = {8: (10, 16, 24), 16: (32, 48), 32: (64, 96), 64: (128, 192, 256)}
# MediaPipe's detectors, as priors for each cell of each stride.
_BLAZE_GRIDS = ({8: 2, 16: 6}, {16: 2, 32: 6}, {4: 1}, {8: 2, 16: 2, 32: 6})


def _on_grid(grid: Grid, sizes: Sequence[tuple[float, float]]) -> Array:
    y, x, index = np.indices((*grid, len(sizes))).reshape(3, -1)
    return np.column_stack([(x + 0.5) / grid[1], (y + 0.5) / grid[0], np.array(sizes)[index]])


def tensorflow_priors(size: tuple[int, int]) -> Array:
    """Those of the Object Detection API's SSD and SSDLite configurations: six layers, scales 0.2 to 0.95."""
    scales = [*np.linspace(0.2, 0.95, 6), 1.0]
    across, down = min(size) / size[0], min(size) / size[1]
    layers = []
    for layer, scale in enumerate(scales[:-1]):
        shapes = [(scale, ratio) for ratio in (1, 2, 0.5, 3, 0.3333)] + [
            (math.sqrt(scale * scales[layer + 1]), 1)
        ]
        if layer == 0:
            shapes = [(0.1, 1), (scale, 2), (scale, 0.5)]
        sizes = [(side * ratio**0.5 * across, side / ratio**0.5 * down) for side, ratio in shapes]
        layers.append(_on_grid(grid_at(size, 16 << layer), sizes))
    return np.concatenate(layers)


def ultraface_priors(size: tuple[int, int]) -> Array:
    layers = [
        _on_grid(grid_at(size, stride), [(side / size[0], side / size[1]) for side in sides])
        for stride, sides in _ULTRAFACE_SIDES.items()
    ]
    clipped: Array = np.minimum(np.concatenate(layers), 1)
    return clipped


def blaze_priors(size: tuple[int, int]) -> Iterator[Array]:
    """Each of MediaPipe's arrangements. Every prior is as large as the input."""
    for counts in _BLAZE_GRIDS:
        yield np.concatenate(
            [_on_grid(grid_at(size, stride), [(1, 1)] * count) for stride, count in counts.items()]
        )
