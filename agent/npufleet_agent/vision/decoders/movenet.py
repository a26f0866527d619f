"""MoveNet SinglePose, which gives only keypoints. MultiPose gives rows."""

from __future__ import annotations

import numpy as np

from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.decoders.objects import (
    Objects,
    detections,
)
from npufleet_agent.vision.records import Json

_VISIBLE = 0.2


def decode(outputs: HeadOutputs) -> Json:
    """The score is the keypoints' mean, and the box spans the visible ones."""
    keypoints = outputs.levels[0]["keypoints"].rows()[:, [1, 0, 2]] * np.append(outputs.size, 1)
    visible = keypoints[:, 2] >= min(_VISIBLE, np.median(keypoints[:, 2]))
    points = keypoints[visible, :2]
    box = np.concatenate([points.min(axis=0), points.max(axis=0)])
    scores = keypoints[:, 2].mean(keepdims=True)
    person = Objects(box[None], scores, np.zeros(1, np.int64), None, keypoints[None])
    return detections(person.take(np.flatnonzero(scores > outputs.conf)), outputs)
