"""Landmark models, which give the points of the one face, hand or body that fills their input."""

from __future__ import annotations

import numpy as np

from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.decoders.candidates import (
    probability,
)
from npufleet_agent.vision.decoders.objects import Objects, detections, in_pixels
from npufleet_agent.vision.records import Json
from npufleet_agent.vision.tensors import sigmoid


def decode(outputs: HeadOutputs) -> Json:
    """The box spans the points. The score is the subject's presence, or 1 if the model takes it as given."""
    parts = outputs.levels[0]
    values = parts["points"].rows().reshape(outputs.head["keypoints"])
    points = in_pixels(values[:, :2], outputs.size)
    if values.shape[1] > 3:
        # After x and y come the depth and then, in BlazePose, the logit of being visible.
        points = np.concatenate([points, sigmoid(values[:, 3:4])], axis=1)
    scores = np.ones(1)
    if "presence" in parts:
        scores = probability(parts["presence"], parts["presence"].raw[0], outputs)
    box = np.concatenate([points[:, :2].min(axis=0), points[:, :2].max(axis=0)])
    subject = Objects(box[None], scores, np.zeros(1, np.int64), None, points[None])
    return detections(subject.take(np.flatnonzero(scores > outputs.conf)), outputs)
