"""SSDs without their post-processing, whose boxes and points are offsets from a prior each."""

from __future__ import annotations

import numpy as np

from npufleet_agent.layout import LevelSpec
from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.decoders.candidates import (
    above,
    are_corners,
    from_logarithm,
    gathered,
    suppressed,
)
from npufleet_agent.vision.decoders.objects import Objects, in_pixels
from npufleet_agent.vision.geometry import corners
from npufleet_agent.vision.priors import unpack_priors
from npufleet_agent.vision.records import Array, Json
from npufleet_agent.vision.tensors import Features, sigmoid, softmax


def decode(outputs: HeadOutputs) -> Json:
    return suppressed(gathered(outputs, _level), outputs)


def _level(outputs: HeadOutputs, level: LevelSpec, parts: dict[str, Features]) -> Objects:
    head = outputs.head
    columns, scores, class_ids = _confident(parts["scores"], outputs)
    order = [1, 0, 3, 2] if head["y_first"] else [0, 1, 2, 3]
    boxes = parts["boxes"].rows(columns)[:, order]
    cornered = head["decoded"] is not False and are_corners(parts["boxes"])
    if cornered or head["decoded"]:
        return Objects(in_pixels(boxes if cornered else corners(boxes), outputs.size), scores, class_ids)
    priors = unpack_priors(level["priors"])[columns] * np.tile(outputs.size, 2)
    scales = np.array(head["box_scales"])[order]
    offsets = boxes / scales
    centre = priors[:, :2] + offsets[:, :2] * priors[:, 2:]
    sides = (from_logarithm(offsets[:, 2:]) if head["log_sizes"] else offsets[:, 2:]) * priors[:, 2:]
    points = None
    if "points" in parts:
        moves = parts["points"].rows(columns).reshape(len(columns), *head["keypoints"]) / scales[:2]
        points = priors[:, None, :2] + moves * priors[:, None, 2:]
    return Objects(corners(np.concatenate([centre, sides], axis=1)), scores, class_ids, None, points)


def _confident(part: Features, outputs: HeadOutputs) -> tuple[Array, Array, Array]:
    """The columns that score above the threshold, with their scores and classes.

    Where each class has its own NMS, one column may be found as several classes.
    """
    head, background = outputs.head, outputs.head["background"]
    logits = head["logits"]
    if logits is None:
        logits = part.scores(np.array([part.raw.min()]))[0] < -0.5
    if logits and head["softmax"]:
        columns, scores = np.arange(part.raw.shape[1]), softmax(part.rows())[:, background:]
    else:
        best = part.scores(part.raw[background:].max(axis=0))
        columns = np.flatnonzero((sigmoid(best) if logits else best) > outputs.conf)
        scores = part.scores(part.raw[background:, columns].T)
        scores = sigmoid(scores) if logits else scores
    if head.get("class_agnostic"):
        rows = above(scores.max(axis=1), outputs.conf)
        classes = scores[rows].argmax(axis=1)
    else:
        rows, classes = np.divmod(above(scores.ravel(), outputs.conf), scores.shape[1])
    return columns[rows], scores[rows, classes], classes + head["first_class"]
