"""Models that choose their own boxes: SSD, MoveNet MultiPose, and YOLO that needs no NMS after it."""

from __future__ import annotations

import numpy as np

from npufleet_agent.vision.decoders.base import HeadOutputs, ImplausibleError
from npufleet_agent.vision.decoders.objects import (
    Objects,
    detections,
    in_pixels,
    keypoints_at,
    settled_levels,
)
from npufleet_agent.vision.records import Json
from npufleet_agent.vision.tensors import Features


def decode(outputs: HeadOutputs) -> Json:
    head, size, parts = outputs.head, outputs.size, settled_levels(outputs)[0]
    scores = parts["scores"].scores(parts["scores"].raw[0])
    if head.get("unconfirmed"):
        _check(parts)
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


def _check(parts: dict[str, Features]) -> None:
    if not all(np.isfinite(part.raw).all() for part in parts.values()):
        return  # A broken runtime says nothing about the family.
    # What follows the counted rows is left over from earlier inputs, or was never written.
    rows = slice(max(0, round(float(parts["count"].rows()[0, 0]))) if "count" in parts else None)
    scores, class_ids = parts["scores"].rows(rows), parts["classes"].rows(rows)
    if scores.max(initial=0) > 1.05:
        raise ImplausibleError(f"its scores would reach {scores.max():.3g}")
    if np.abs(class_ids - np.rint(class_ids)).max(initial=0) > max(0.01, parts["classes"].spec["scale"] or 0):
        raise ImplausibleError("its class ids would not be whole numbers")
