"""Models that choose their own boxes: SSD, MoveNet MultiPose, and YOLO that needs no NMS after it."""

from __future__ import annotations

import numpy as np

from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.decoders.objects import (
    Objects,
    detections,
    in_pixels,
    keypoints_at,
    settled_levels,
)
from npufleet_agent.vision.records import Json


def decode(outputs: HeadOutputs) -> Json:
    head, size, parts = outputs.head, outputs.size, settled_levels(outputs)[0]
    scores = parts["scores"].scores(parts["scores"].raw[0])
    if "count" in parts:
        scores = scores[: max(0, round(float(parts["count"].rows()[0, 0])))]
    columns = np.flatnonzero(scores > outputs.conf)
    columns = columns[np.argsort(-scores[columns], kind="stable")]
    boxes = parts["boxes"].rows(columns)
    keypoints = keypoints_at(head, parts, columns)
    if head["y_first"]:
        boxes = boxes[:, [1, 0, 3, 2]]
    if keypoints is not None:
        keypoints[..., :2] = in_pixels(keypoints[..., [1, 0] if head["y_first"] else [0, 1]], size)
    class_ids = parts["classes"].rows(columns)[:, 0] if "classes" in parts else np.zeros(len(columns))
    objects = Objects(
        in_pixels(boxes, size),
        scores[columns],
        np.rint(class_ids).astype(np.int64),
        parts["coefficients"].rows(columns) if "coefficients" in parts else None,
        keypoints,
    )
    return detections(objects, outputs)
