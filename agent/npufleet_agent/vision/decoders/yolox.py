"""YOLOX, whose boxes are an offset from a cell's corner and the logarithm of a size, in cells."""

from __future__ import annotations

import numpy as np

from npufleet_agent.layout import LevelSpec
from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.decoders.candidates import (
    are_corners,
    cells,
    confident,
    from_logarithm,
    gathered,
    suppressed,
)
from npufleet_agent.vision.decoders.objects import Objects, in_pixels
from npufleet_agent.vision.geometry import corners
from npufleet_agent.vision.records import Array, Json
from npufleet_agent.vision.tensors import Features

# No box is e to this power cells wide, so a larger size is in pixels.
_LARGEST_LOGARITHM = 10


def decode(outputs: HeadOutputs) -> Json:
    return suppressed(gathered(outputs, _level), outputs)


def _level(outputs: HeadOutputs, level: LevelSpec, parts: dict[str, Features]) -> Objects:
    columns, scores, class_ids = confident(parts, outputs, lone_class_counts=True)
    boxes = parts["boxes"].rows(columns)
    decoded = outputs.head["decoded"]
    if _look_decoded(parts["boxes"], level, outputs.size) if decoded is None else decoded:
        boxes = in_pixels(boxes if are_corners(parts["boxes"]) else corners(boxes), outputs.size)
    else:
        cell, stride, _ = cells(level["grids"], columns, outputs.size)
        boxes = corners(np.concatenate([boxes[:, :2] + cell, from_logarithm(boxes[:, 2:])], axis=1) * stride)
    return Objects(boxes, scores, class_ids)


def _look_decoded(part: Features, level: LevelSpec, size: Array) -> bool:
    """Finished boxes have sizes in pixels, or centres in 0..1 that follow their cells."""
    boxes = part.rows()
    cell, stride, _ = cells(level["grids"], np.arange(len(boxes)), size)
    from_cell = np.abs(boxes[:, :2] - (cell + 0.5) * stride / size)
    return bool(boxes[:, 2:].max() > _LARGEST_LOGARITHM or np.median(from_cell) < 0.1)
