"""YOLO heads, which give a box and class scores for every cell of their grids.

Candidates are filtered by score before they are dequantized.
"""

from __future__ import annotations

import numpy as np

from npufleet_agent.layout import HeadSpec, LevelSpec
from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.decoders.objects import (
    Objects,
    detections,
    in_pixels,
    keypoints_at,
    settled_levels,
)
from npufleet_agent.vision.geometry import corners, suppress
from npufleet_agent.vision.records import Array, Json
from npufleet_agent.vision.tensors import Features, sigmoid, softmax

_MAX_DETECTIONS = 300
_MAX_CANDIDATES = 30_000


def decode(outputs: HeadOutputs) -> Json:
    head = outputs.head
    levels = zip(head["levels"], settled_levels(outputs))
    found = [_level(head, level, parts, outputs.size, outputs.conf) for level, parts in levels]
    fields = zip(*((one.boxes, one.scores, one.class_ids, one.coefficients, one.keypoints) for one in found))
    boxes, scores, class_ids, coefficients, keypoints = fields
    objects = Objects(
        np.concatenate(boxes),
        np.concatenate(scores),
        np.concatenate(class_ids),
        None if coefficients[0] is None else np.concatenate(coefficients),
        None if keypoints[0] is None else np.concatenate(keypoints),
    )
    kept = suppress(objects.boxes, objects.scores, objects.class_ids, outputs.iou, _MAX_DETECTIONS)
    return detections(objects.take(kept), outputs)


def _level(head: HeadSpec, level: LevelSpec, parts: dict[str, Features], size: Array, conf: float) -> Objects:
    logits = bool(head["logits"])
    columns, scores, class_ids = _confident(parts, logits, conf)
    boxes = parts["boxes"].rows(columns)
    keypoints = keypoints_at(head, parts, columns)
    if level.get("grids"):
        cell, stride, anchor = _cells(level["grids"], columns, size)
        if level.get("anchors"):
            boxes = _anchored(boxes, logits, cell, stride, np.array(level["anchors"])[anchor])
        else:
            if keypoints is not None:
                _place_keypoints(keypoints, cell, stride, binned=boxes.shape[1] > 4)
            boxes = _from_distances(boxes, cell, stride)
    else:
        boxes = in_pixels(boxes if _are_corners(parts["boxes"]) else corners(boxes), size)
        if keypoints is not None:
            keypoints[..., :2] = in_pixels(keypoints[..., :2], size)
    coefficients = parts["coefficients"].rows(columns) if "coefficients" in parts else None
    return Objects(boxes, scores, class_ids, coefficients, keypoints)


def _confident(parts: dict[str, Features], logits: bool, conf: float) -> tuple[Array, Array, Array]:
    """The columns that score above `conf`, with their scores and classes."""

    def probability(part: Features, raw: Array) -> Array:
        return sigmoid(part.scores(raw)) if logits else np.maximum(part.scores(raw), 0)

    classes = parts["scores"]
    if "objectness" in parts:
        objectness = probability(parts["objectness"], parts["objectness"].raw[0])
        columns = np.flatnonzero(objectness > conf)
        scores = objectness[columns]
        # YOLOv5 does not train the class score of a model with one class.
        if len(classes.raw) > 1:
            scores = scores * probability(classes, classes.raw[:, columns].max(axis=0))
    else:
        scores = probability(classes, classes.raw.max(axis=0))
        columns = np.arange(len(scores))
    kept = np.flatnonzero(scores > conf)
    if len(kept) > _MAX_CANDIDATES:
        kept = kept[np.argsort(-scores[kept], kind="stable")[:_MAX_CANDIDATES]]
    return columns[kept], scores[kept], classes.raw[:, columns[kept]].argmax(axis=0)


def _are_corners(boxes: Features) -> bool:
    """A head made for NMS-free use gives x1, y1, x2, y2, where others give the centre and size.

    Candidates cover the input, so their sizes are mostly less than their centres' coordinates.
    """
    sample = boxes.raw[:, :: max(1, boxes.raw.shape[1] // 256)]
    greater, less = sample[2:] > sample[:2], sample[2:] < sample[:2]
    return bool(sample.shape[1] >= 16 and greater.mean() > 0.5 and less.mean() < 0.02)


def _cells(grids: list[list[int]], columns: Array, size: Array) -> tuple[Array, Array, Array]:
    """For each column: its cell's (x, y), the cell's size in pixels, and which of the grids it is in."""
    heights, widths = np.array(grids).T
    ends = np.cumsum(heights * widths)
    grid = np.searchsorted(ends, columns, side="right")
    y, x = np.divmod(columns - (ends - heights * widths)[grid], widths[grid])
    stride = 2 ** np.rint(np.log2(size[0] / widths))
    return np.stack([x, y], axis=1), stride[grid][:, None], grid


def _from_distances(sides: Array, cell: Array, stride: Array) -> Array:
    """Each side's distance from the cell's centre is a number, or a distribution over bins."""
    bins = sides.shape[1] // 4
    if bins > 1:
        sides = (softmax(sides.reshape(-1, 4, bins)) * np.arange(bins)).sum(axis=2)
    boxes: Array = np.concatenate([cell + 0.5 - sides[:, :2], cell + 0.5 + sides[:, 2:]], axis=1) * stride
    return boxes


def _anchored(offsets: Array, logits: bool, cell: Array, stride: Array, anchor: Array) -> Array:
    doubled = 2 * (sigmoid(offsets) if logits else offsets)
    centre = (doubled[:, :2] - 0.5 + cell) * stride
    return corners(np.concatenate([centre, doubled[:, 2:] ** 2 * anchor], axis=1))


def _place_keypoints(keypoints: Array, cell: Array, stride: Array, binned: bool) -> None:
    # YOLO26 dropped the bins, and with them the doubled offset from the cell's corner.
    offsets = keypoints[..., :2] * 2 if binned else keypoints[..., :2] + 0.5
    keypoints[..., :2] = (offsets + cell[:, None]) * stride[:, None]
    keypoints[..., 2:] = sigmoid(keypoints[..., 2:])
