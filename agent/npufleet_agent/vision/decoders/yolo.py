"""YOLO heads from v5 on, which give a box and class scores for every cell of their grids."""

from __future__ import annotations

import numpy as np

from npufleet_agent.layout import LevelSpec
from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.decoders.candidates import (
    are_corners,
    cells,
    check_boxes,
    confident,
    from_distances,
    gathered,
    suppressed,
)
from npufleet_agent.vision.decoders.objects import Objects, in_pixels, keypoints_at
from npufleet_agent.vision.geometry import corners
from npufleet_agent.vision.records import Array, Json
from npufleet_agent.vision.tensors import Features, sigmoid


def decode(outputs: HeadOutputs) -> Json:
    return suppressed(gathered(outputs, _level), outputs)


def _level(outputs: HeadOutputs, level: LevelSpec, parts: dict[str, Features]) -> Objects:
    head, size = outputs.head, outputs.size
    columns, scores, class_ids = confident(parts, outputs)
    boxes = parts["boxes"].rows(columns)
    keypoints = keypoints_at(head, parts, columns)
    if level.get("grids"):
        cell, stride, anchor = cells(level["grids"], columns, size)
        if level.get("anchors"):
            boxes = _anchored(boxes, bool(head["logits"]), cell, stride, np.array(level["anchors"])[anchor])
        else:
            if keypoints is not None:
                _place_keypoints(keypoints, cell, stride, binned=boxes.shape[1] > 4)
            boxes = from_distances(boxes, cell + 0.5, stride)
    else:
        if head.get("unconfirmed"):
            check_boxes(parts["boxes"])
        boxes = in_pixels(boxes if are_corners(parts["boxes"]) else corners(boxes), size)
        if keypoints is not None:
            keypoints[..., :2] = in_pixels(keypoints[..., :2], size)
    coefficients = parts["coefficients"].rows(columns) if "coefficients" in parts else None
    return Objects(boxes, scores, class_ids, coefficients, keypoints)


def _anchored(offsets: Array, logits: bool, cell: Array, stride: Array, anchor: Array) -> Array:
    doubled = 2 * (sigmoid(offsets) if logits else offsets)
    centre = (doubled[:, :2] - 0.5 + cell) * stride
    return corners(np.concatenate([centre, doubled[:, 2:] ** 2 * anchor], axis=1))


def _place_keypoints(keypoints: Array, cell: Array, stride: Array, binned: bool) -> None:
    # YOLO26 dropped the bins, and with them the doubled offset from the cell's corner.
    offsets = keypoints[..., :2] * 2 if binned else keypoints[..., :2] + 0.5
    keypoints[..., :2] = (offsets + cell[:, None]) * stride[:, None]
    keypoints[..., 2:] = sigmoid(keypoints[..., 2:])
