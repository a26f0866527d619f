"""What the decoders of dense heads share: grids, the choice of candidates by score, and NMS.

Candidates are filtered by score before they are dequantized.
"""

from __future__ import annotations

from typing import Callable

import numpy as np

from npufleet_agent.layout import LevelSpec
from npufleet_agent.vision.decoders.base import HeadOutputs, ImplausibleError
from npufleet_agent.vision.decoders.objects import Objects, detections, settled_levels
from npufleet_agent.vision.geometry import suppress
from npufleet_agent.vision.records import Array, Json
from npufleet_agent.vision.tensors import Features, sigmoid, softmax

MAX_DETECTIONS = 300
_MAX_CANDIDATES = 30_000
# Rounding takes a quantized probability a little outside 0..1.
_SLACK = 0.05


def gathered(
    outputs: HeadOutputs, read_level: Callable[[HeadOutputs, LevelSpec, dict[str, Features]], Objects]
) -> Objects:
    """What `read_level` finds in all of the head's levels."""
    levels = zip(outputs.head["levels"], settled_levels(outputs))
    return Objects.joined([read_level(outputs, level, parts) for level, parts in levels])


def suppressed(objects: Objects, outputs: HeadOutputs) -> Json:
    """The answer's `detections`, without those that a better one overlaps."""
    head = outputs.head
    groups = np.zeros_like(objects.class_ids) if head.get("class_agnostic") else objects.class_ids
    limit = head.get("max_detections", MAX_DETECTIONS)
    kept = suppress(objects.boxes, objects.scores, groups, outputs.iou, limit)
    return detections(objects.take(kept), outputs)


def probability(part: Features, raw: Array, outputs: HeadOutputs) -> Array:
    return sigmoid(part.scores(raw)) if outputs.head["logits"] else np.maximum(part.scores(raw), 0)


def best_class_scores(part: Features, columns: Array, outputs: HeadOutputs) -> Array:
    """The probability of each chosen candidate's best class."""
    if outputs.head["logits"] and outputs.head.get("softmax"):
        best: Array = softmax(part.rows(columns)).max(axis=1)
        return best
    return probability(part, part.raw[:, columns].max(axis=0), outputs)


def above(scores: Array, conf: float) -> Array:
    """The places of the scores above `conf`, or of the best of them if they are too many for NMS."""
    kept = np.flatnonzero(scores > conf)
    if len(kept) > _MAX_CANDIDATES:
        kept = kept[np.argsort(-scores[kept], kind="stable")[:_MAX_CANDIDATES]]
    return kept


def confident(
    parts: dict[str, Features], outputs: HeadOutputs, lone_class_counts: bool = False
) -> tuple[Array, Array, Array]:
    """The columns that score above the threshold, with their scores and classes.

    YOLOv5 does not train the class score of a model with one class, so by default it is left out.
    """
    classes = parts["scores"]
    if outputs.head.get("unconfirmed") and not outputs.head["logits"]:
        check_scores(parts.get("objectness") or classes)
    if "objectness" in parts:
        objectness = probability(parts["objectness"], parts["objectness"].raw[0], outputs)
        columns = np.flatnonzero(objectness > outputs.conf)
        scores = objectness[columns]
        if len(classes.raw) > 1 or lone_class_counts:
            scores = scores * best_class_scores(classes, columns, outputs)
    else:
        scores = probability(classes, classes.raw.max(axis=0), outputs)
        columns = np.arange(len(scores))
    kept = above(scores, outputs.conf)
    return columns[kept], scores[kept], classes.raw[:, columns[kept]].argmax(axis=0)


def check_scores(part: Features) -> None:
    """A detector's scores are probabilities, and nearly all of its candidates are background."""
    sample = _sample(part)
    if not sample.size or not np.isfinite(sample).all():
        return  # A broken runtime says nothing about the family.
    low, high = part.scores(np.array([sample.min(), sample.max()]))
    if low < -_SLACK or high > 1 + _SLACK:
        raise ImplausibleError(f"its scores would run from {low:.3g} to {high:.3g}")
    best = part.scores(sample.max(axis=0))
    if len(best) >= 16 and (best > 0.2).mean() > 0.9:
        raise ImplausibleError("nearly every candidate would be an object")


def check_boxes(part: Features) -> None:
    """Finished boxes end in a size or a far corner, which is not negative as an offset or a logarithm is."""
    sample = _sample(part)[2:]
    if sample.size and np.isfinite(sample).all() and (part.scores(sample) < -_SLACK).mean() > 0.05:
        raise ImplausibleError("many of its boxes would have a negative size")


def cells(grids: list[list[int]], columns: Array, size: Array) -> tuple[Array, Array, Array]:
    """For each column: its cell's (x, y), the cell's size in pixels, and which of the grids it is in."""
    heights, widths = np.array(grids).T
    ends = np.cumsum(heights * widths)
    grid = np.searchsorted(ends, columns, side="right")
    y, x = np.divmod(columns - (ends - heights * widths)[grid], widths[grid])
    stride = 2 ** np.rint(np.log2(size[0] / widths))
    return np.stack([x, y], axis=1), stride[grid][:, None], grid


def distances(sides: Array) -> Array:
    """Each side's distance in cells, which a head gives as a number or as a distribution over bins."""
    bins = sides.shape[1] // 4
    return (softmax(sides.reshape(-1, 4, bins)) * np.arange(bins)).sum(axis=2) if bins > 1 else sides


def from_distances(sides: Array, origin: Array, stride: Array) -> Array:
    """Boxes in pixels, from their left, top, right and bottom sides' distances to a point of the grid."""
    sides = distances(sides)
    boxes: Array = np.concatenate([origin - sides[:, :2], origin + sides[:, 2:]], axis=1) * stride
    return boxes


def from_logarithm(sizes: Array) -> Array:
    grown: Array = np.exp(np.minimum(sizes, 20))
    return grown


def are_corners(boxes: Features) -> bool:
    """Whether boxes are x1, y1, x2, y2, where others give the centre and size, or offsets.

    Candidates cover the input, so their sizes are mostly less than their centres' coordinates.
    """
    sample = _sample(boxes)
    greater, less = sample[2:] > sample[:2], sample[2:] < sample[:2]
    return bool(sample.shape[1] >= 16 and greater.mean() > 0.5 and less.mean() < 0.02)


def _sample(part: Features) -> Array:
    """A few hundred candidates from all over the input."""
    return part.raw[:, :: max(1, part.raw.shape[1] // 256)]
