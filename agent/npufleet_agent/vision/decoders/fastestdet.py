"""FastestDet, whose one grid gives each box's size as a share of the input."""

from __future__ import annotations

import numpy as np

from npufleet_agent.layout import LevelSpec
from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.decoders.candidates import (
    above,
    best_class_scores,
    cells,
    gathered,
    probability,
    suppressed,
)
from npufleet_agent.vision.decoders.objects import Objects
from npufleet_agent.vision.geometry import corners
from npufleet_agent.vision.records import Json
from npufleet_agent.vision.tensors import Features, sigmoid

_OBJECTNESS_WEIGHT = 0.6


def decode(outputs: HeadOutputs) -> Json:
    return suppressed(gathered(outputs, _level), outputs)


def _level(outputs: HeadOutputs, level: LevelSpec, parts: dict[str, Features]) -> Objects:
    objectness = probability(parts["objectness"], parts["objectness"].raw[0], outputs)
    best = best_class_scores(parts["scores"], np.arange(len(objectness)), outputs)
    scores = objectness**_OBJECTNESS_WEIGHT * best ** (1 - _OBJECTNESS_WEIGHT)
    columns = above(scores, outputs.conf)
    offsets = parts["boxes"].rows(columns)
    cell, _, _ = cells(level["grids"], columns, outputs.size)
    centre = (np.tanh(offsets[:, :2]) + cell) / level["grids"][0][::-1]
    boxes = corners(np.concatenate([centre, sigmoid(offsets[:, 2:])], axis=1) * np.tile(outputs.size, 2))
    return Objects(boxes, scores[columns], parts["scores"].raw[:, columns].argmax(axis=0))
