"""YOLO's oriented boxes: a centre, a size and an angle in radians, clockwise in the picture."""

from __future__ import annotations

import numpy as np

from npufleet_agent.layout import LevelSpec
from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.decoders.candidates import (
    MAX_DETECTIONS,
    cells,
    confident,
    distances,
    gathered,
)
from npufleet_agent.vision.decoders.objects import Objects, detections, in_pixels
from npufleet_agent.vision.records import Array, Json
from npufleet_agent.vision.tensors import Features, sigmoid

_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def decode(outputs: HeadOutputs) -> Json:
    objects = gathered(outputs, _level)
    return detections(objects.take(_suppress(objects, outputs.iou)), outputs)


def decode_rows(outputs: HeadOutputs) -> Json:
    """For a model that has chosen its boxes itself."""
    parts = outputs.levels[0]
    scores = parts["scores"].scores(parts["scores"].raw[0])
    columns = np.flatnonzero(scores > outputs.conf)
    columns = columns[np.argsort(-scores[columns], kind="stable")]
    boxes, angles = in_pixels(parts["boxes"].rows(columns), outputs.size), parts["angles"].rows(columns)
    class_ids = np.rint(parts["classes"].rows(columns)[:, 0]).astype(np.int64)
    return detections(_objects(boxes, angles, scores[columns], class_ids), outputs)


def _level(outputs: HeadOutputs, level: LevelSpec, parts: dict[str, Features]) -> Objects:
    columns, scores, class_ids = confident(parts, outputs)
    boxes, angles = parts["boxes"].rows(columns), parts["angles"].rows(columns)
    if not level.get("grids"):
        return _objects(in_pixels(boxes, outputs.size), angles, scores, class_ids)
    # YOLO26 dropped the bins, and with them the sigmoid on the angle.
    if boxes.shape[1] > 4:
        angles = (sigmoid(angles) - 0.25) * np.pi
    sides = distances(boxes)
    cell, stride, _ = cells(level["grids"], columns, outputs.size)
    centre = cell + 0.5 + _turned((sides[:, None, 2:] - sides[:, None, :2]) / 2, angles)[:, 0]
    boxes = np.concatenate([centre, sides[:, :2] + sides[:, 2:]], axis=1) * stride
    return _objects(boxes, angles, scores, class_ids)


def _turned(points: Array, angles: Array) -> Array:
    x, y, cos, sin = points[..., 0], points[..., 1], np.cos(angles), np.sin(angles)
    return np.stack([x * cos - y * sin, x * sin + y * cos], axis=-1)


def _objects(boxes: Array, angles: Array, scores: Array, class_ids: Array) -> Objects:
    points = boxes[:, None, :2] + _turned(_CORNERS * boxes[:, None, 2:], angles)
    upright = np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)
    return Objects(upright, scores, class_ids, corners=points)


def _suppress(objects: Objects, iou: float) -> Array:
    """NMS by ProbIoU, as these models are trained: each box is a Gaussian with its own spread."""
    assert objects.corners is not None
    points = objects.corners.astype(np.float64)
    centres = points.mean(axis=1)
    spokes = points - centres[:, None]
    spreads = np.einsum("nki,nkj->nij", spokes, spokes) / 12 + np.eye(2) * 1e-6
    volumes = np.sqrt(_determinant(spreads))
    waiting = np.argsort(-objects.scores, kind="stable")
    kept: list[int] = []
    while len(waiting) and len(kept) < MAX_DETECTIONS:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        mixed, (x, y) = (spreads[waiting] + spreads[best]) / 2, (centres[waiting] - centres[best]).T
        volume = _determinant(mixed)
        apart = (mixed[:, 1, 1] * x * x - 2 * mixed[:, 0, 1] * x * y + mixed[:, 0, 0] * y * y) / volume
        distance = apart / 8 + np.log(volume / (volumes[waiting] * volumes[best])) / 2
        overlap = 1 - np.sqrt(1 - np.exp(-np.maximum(distance, 0)))
        waiting = waiting[(overlap <= iou) | (objects.class_ids[waiting] != objects.class_ids[best])]
    return np.array(kept, np.int64)


def _determinant(matrices: Array) -> Array:
    positive: Array = np.maximum(matrices[:, 0, 0] * matrices[:, 1, 1] - matrices[:, 0, 1] ** 2, 1e-12)
    return positive
