"""YOLOv2, v3 and v4, whose sizes are the logarithm of a ratio to an anchor."""

from __future__ import annotations

import numpy as np

from npufleet_agent.layout import LevelSpec
from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.decoders.candidates import (
    cells,
    confident,
    from_logarithm,
    gathered,
    suppressed,
)
from npufleet_agent.vision.decoders.objects import Objects
from npufleet_agent.vision.geometry import corners
from npufleet_agent.vision.records import Json
from npufleet_agent.vision.tensors import Features, sigmoid


def decode(outputs: HeadOutputs) -> Json:
    return suppressed(gathered(outputs, _level), outputs)


def _level(outputs: HeadOutputs, level: LevelSpec, parts: dict[str, Features]) -> Objects:
    columns, scores, class_ids = confident(parts, outputs)
    offsets = parts["boxes"].rows(columns)
    cell, stride, anchor = cells(level["grids"], columns, outputs.size)
    centre = ((sigmoid(offsets[:, :2]) - 0.5) * outputs.head["scale_xy"] + 0.5 + cell) * stride
    sides = from_logarithm(offsets[:, 2:]) * np.array(level["anchors"])[anchor]
    return Objects(corners(np.concatenate([centre, sides], axis=1)), scores, class_ids)
