"""Models whose output is a picture, or a map of one value such as depth. Their tensors come back too."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from npufleet.models.families.base import (
    Clues,
    Conventions,
    Guess,
    Head,
)
from npufleet.models.families.tracing import Output
from npufleet_agent.layout import HeadSpec

_LEAST_SIDE = 8


def recognise(clues: Clues) -> Head | None:
    output = clues.outputs[0]
    if clues.size is None or not (clues.family or all(one.shape == output.shape for one in clues.outputs)):
        return None
    for axis, channels, grid in _readings(output):
        zoom = _zoom(grid, clues.size)
        if zoom is None or not (clues.family or zoom >= (1 if channels == 3 else 0.25)):
            continue
        family = clues.family or ("image" if channels == 3 or zoom > 1 else "heatmap")
        if family == "image" or channels == 1:
            decoding = HeadSpec(kind=family, levels=[{"parts": {"pixels": output.part(axis)}}])
            what = "a picture" if family == "image" else "a map, such as depth"
            hint = "If it scores classes, pass --family semantic."
            # The tensors come back either way, so only the picture rests on this.
            guesses = () if clues.family else (Guess(f"the output is {what}", hint, confirmed=True),)
            backbone = family == "heatmap" and clues.channels_first
            conventions = Conventions(side=512, pixels="imagenet" if backbone else "0..1", pixels_vary=True)
            return Head("raw", family, None, decoding, guesses, conventions)
    return None


def _readings(output: Output) -> Iterator[tuple[int | None, int | None, Sequence[int | None]]]:
    """The channels' axis, their count and the grid."""
    shape = output.shape
    if len(shape) == 3 and None not in shape[1:]:
        yield None, 1, shape[1:]
    for axis, grid in ((3, shape[1:3]), (1, shape[2:])) if len(shape) == 4 else ():
        if shape[axis] in (1, 3):
            yield axis, shape[axis], grid


def _zoom(grid: Sequence[int | None], size: tuple[int, int]) -> float | None:
    """How much larger than the input the grid is, if it has the input's proportions."""
    height, width = grid[0] or size[1], grid[1] or size[0]
    alike = math.isclose(width / size[0], height / size[1], rel_tol=0.05)
    return width / size[0] if alike and min(width, height) >= _LEAST_SIDE else None
