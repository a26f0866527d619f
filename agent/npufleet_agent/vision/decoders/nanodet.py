"""NanoDet, whose boxes are four distributions over distances from a point of each cell."""

from __future__ import annotations

from npufleet_agent.layout import LevelSpec
from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.decoders.candidates import (
    cells,
    confident,
    from_distances,
    gathered,
    suppressed,
)
from npufleet_agent.vision.decoders.objects import Objects
from npufleet_agent.vision.records import Json
from npufleet_agent.vision.tensors import Features


def decode(outputs: HeadOutputs) -> Json:
    return suppressed(gathered(outputs, _level), outputs)


def _level(outputs: HeadOutputs, level: LevelSpec, parts: dict[str, Features]) -> Objects:
    columns, scores, class_ids = confident(parts, outputs)
    cell, stride, _ = cells(level["grids"], columns, outputs.size)
    boxes = from_distances(parts["boxes"].rows(columns), cell + outputs.head["cell_centre"], stride)
    return Objects(boxes, scores, class_ids)
