"""What the decoders of detectors share: found objects, and their way into the answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npufleet_agent.layout import HeadSpec, LevelSpec
from npufleet_agent.vision.decoders.base import HeadOutputs, rounded_score
from npufleet_agent.vision.masks import instance_mask
from npufleet_agent.vision.records import Array, Json
from npufleet_agent.vision.tensors import Features

# Coordinates in 0..1 overshoot a little, and a coarse scale rounds them up further.
_LARGEST_FRACTION = 4.0


@dataclass(frozen=True)
class Objects:
    """What a detector found, one row each, in the pixels of the model's input."""

    boxes: Array
    scores: Array
    class_ids: Array
    coefficients: Array | None = None
    keypoints: Array | None = None
    corners: Array | None = None

    def take(self, rows: Array) -> Objects:
        taken: list[Any] = [None if field is None else field[rows] for field in vars(self).values()]
        return Objects(*taken)

    @staticmethod
    def joined(groups: Sequence[Objects]) -> Objects:
        fields = zip(*(vars(group).values() for group in groups))
        joined: list[Any] = [None if field[0] is None else np.concatenate(field) for field in fields]
        return Objects(*joined)


def detections(objects: Objects, outputs: HeadOutputs) -> Json:
    """The answer's `detections`, in the photo's pixels, with their masks and keypoints."""
    fit, prototypes = outputs.fit, outputs.prototypes
    boxes = fit.boxes_to_photo(objects.boxes).round(1)
    entries = []
    for row in np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1)):
        found = outputs.named(int(objects.class_ids[row]))
        found.update(score=rounded_score(objects.scores[row]), box=boxes[row].tolist())
        if prototypes is not None and objects.coefficients is not None:
            found.update(instance_mask(objects.coefficients[row], prototypes, found["box"], fit))
        if objects.keypoints is not None:
            points = objects.keypoints[row]
            scores = [rounded_score(point[2]) if len(point) > 2 else None for point in points]
            places = fit.to_photo(points[:, :2]).round(1).tolist()
            found["keypoints"] = [[x, y, score] for (x, y), score in zip(places, scores)]
        if objects.corners is not None:
            found["corners"] = fit.to_photo(objects.corners[row], clipped=False).round(1).tolist()
        entries.append(found)
    return {"detections": entries}


def settled_levels(outputs: HeadOutputs) -> list[dict[str, Features]]:
    """Where the file cannot tell the scores from a `rival` part of their shape, the values do."""
    return [_settled(outputs.head, *pair) for pair in zip(outputs.head["levels"], outputs.levels)]


def _settled(head: HeadSpec, level: LevelSpec, parts: dict[str, Features]) -> dict[str, Features]:
    rival = level.get("rival")
    if rival is None:
        return parts
    step = 1 if rival == "classes" else max(1, parts[rival].raw.shape[1] // 256)
    scores, other = (parts[name].rows(slice(None, None, step)) for name in ("scores", rival))
    if rival == "classes":
        swapped = scores.max(initial=0) > 1.01 or (_whole(scores) and not _whole(other))
    elif head["logits"]:
        swapped = other.mean() < scores.mean()
    else:
        # Nearly every candidate is background.
        swapped = np.abs(other).mean() < np.abs(scores).mean()
    return {**parts, "scores": parts[rival], rival: parts["scores"]} if swapped else parts


def _whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())


def in_pixels(points: Array, size: Array) -> Array:
    """Exporters give (x, y) pairs in 0..1 or in pixels, and do not say which."""
    if not points.size or points.max() > _LARGEST_FRACTION:
        return points
    scaled: Array = points * np.tile(size, points.shape[-1] // 2)
    return scaled


def keypoints_at(head: HeadSpec, parts: dict[str, Features], columns: Array) -> Array | None:
    if "keypoints" not in parts:
        return None
    count, values = head["keypoints"]
    return parts["keypoints"].rows(columns).reshape(len(columns), count, values)
