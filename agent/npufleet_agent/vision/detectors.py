"""Reads objects out of a detector's outputs. Candidates are filtered by score before they are dequantized."""

from __future__ import annotations

import numpy as np

from npufleet_agent.vision.geometry import corners, suppress
from npufleet_agent.vision.records import Array, Json, Objects
from npufleet_agent.vision.tensors import Part, sigmoid, softmax

MAX_DETECTIONS = 300
_MAX_CANDIDATES = 30_000
# Coordinates in 0..1 overshoot a little, and a coarse scale rounds them up further.
_LARGEST_FRACTION = 4.0
_VISIBLE = 0.2


def settled(head: Json, level: Json, parts: dict[str, Part]) -> dict[str, Part]:
    """Where the file cannot tell the scores from a `rival` part of their shape, the values do."""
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


def from_candidates(
    head: Json, levels: list[dict[str, Part]], size: Array, conf: float, iou: float
) -> Objects:
    """YOLO heads that give a box and class scores for every cell of their grids."""
    found = [_level(head, level, parts, size, conf) for level, parts in zip(head["levels"], levels)]
    fields = zip(*((one.boxes, one.scores, one.class_ids, one.coefficients, one.keypoints) for one in found))
    boxes, scores, class_ids, coefficients, keypoints = fields
    objects = Objects(
        np.concatenate(boxes),
        np.concatenate(scores),
        np.concatenate(class_ids),
        None if coefficients[0] is None else np.concatenate(coefficients),
        None if keypoints[0] is None else np.concatenate(keypoints),
    )
    return objects.take(suppress(objects.boxes, objects.scores, objects.class_ids, iou, MAX_DETECTIONS))


def _level(head: Json, level: Json, parts: dict[str, Part], size: Array, conf: float) -> Objects:
    columns, scores, class_ids = _confident(parts, head["logits"], conf)
    boxes = parts["boxes"].rows(columns)
    keypoints = _keypoints(head, parts, columns)
    if level.get("grids"):
        cell, stride, anchor = _cells(level["grids"], columns, size)
        if level.get("anchors"):
            boxes = _anchored(boxes, head["logits"], cell, stride, np.array(level["anchors"])[anchor])
        else:
            if keypoints is not None:
                _place_keypoints(keypoints, cell, stride, binned=boxes.shape[1] > 4)
            boxes = _from_distances(boxes, cell, stride)
    else:
        boxes = _in_pixels(boxes if _are_corners(parts["boxes"]) else corners(boxes), size)
        if keypoints is not None:
            keypoints[..., :2] = _in_pixels(keypoints[..., :2], size)
    coefficients = parts["coefficients"].rows(columns) if "coefficients" in parts else None
    return Objects(boxes, scores, class_ids, coefficients, keypoints)


def _confident(parts: dict[str, Part], logits: bool, conf: float) -> tuple[Array, Array, Array]:
    """The columns that score above `conf`, with their scores and classes."""

    def probability(part: Part, raw: Array) -> Array:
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


def _in_pixels(points: Array, size: Array) -> Array:
    """Exporters give (x, y) pairs in 0..1 or in pixels, and do not say which."""
    if not points.size or points.max() > _LARGEST_FRACTION:
        return points
    scaled: Array = points * np.tile(size, points.shape[-1] // 2)
    return scaled


def _are_corners(boxes: Part) -> bool:
    """A head made for NMS-free use gives x1, y1, x2, y2, where others give the centre and size.

    Candidates cover the input, so their sizes are mostly less than their centres' coordinates.
    """
    sample = boxes.raw[:, :: max(1, boxes.raw.shape[1] // 256)]
    greater, less = sample[2:] > sample[:2], sample[2:] < sample[:2]
    return bool(sample.shape[1] >= 16 and greater.mean() > 0.5 and less.mean() < 0.02)


def _keypoints(head: Json, parts: dict[str, Part], columns: Array) -> Array | None:
    if "keypoints" not in parts:
        return None
    count, values = head["keypoints"]
    return parts["keypoints"].rows(columns).reshape(len(columns), count, values)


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


def from_rows(head: Json, parts: dict[str, Part], size: Array, conf: float) -> Objects:
    """Models that choose their own boxes: SSD, MoveNet MultiPose, and YOLO with or without NMS inside."""
    scores = parts["scores"].scores(parts["scores"].raw[0])
    if "count" in parts:
        scores = scores[: max(0, round(float(parts["count"].rows()[0, 0])))]
    columns = np.flatnonzero(scores > conf)
    columns = columns[np.argsort(-scores[columns], kind="stable")]
    boxes = parts["boxes"].rows(columns)
    keypoints = _keypoints(head, parts, columns)
    if head["y_first"]:
        boxes = boxes[:, [1, 0, 3, 2]]
    if keypoints is not None:
        keypoints[..., :2] = _in_pixels(keypoints[..., [1, 0] if head["y_first"] else [0, 1]], size)
    class_ids = parts["classes"].rows(columns)[:, 0] if "classes" in parts else np.zeros(len(columns))
    return Objects(
        _in_pixels(boxes, size),
        scores[columns],
        np.rint(class_ids).astype(np.int64),
        parts["coefficients"].rows(columns) if "coefficients" in parts else None,
        keypoints,
    )


def from_keypoints(parts: dict[str, Part], size: Array, conf: float) -> Objects:
    """MoveNet SinglePose gives only keypoints. The score is their mean; the box spans the visible ones."""
    keypoints = parts["keypoints"].rows()[:, [1, 0, 2]] * np.append(size, 1)
    visible = keypoints[:, 2] >= min(_VISIBLE, np.median(keypoints[:, 2]))
    points = keypoints[visible, :2]
    box = np.concatenate([points.min(axis=0), points.max(axis=0)])
    scores = keypoints[:, 2].mean(keepdims=True)
    person = Objects(box[None], scores, np.zeros(1, np.int64), None, keypoints[None])
    return person.take(np.flatnonzero(scores > conf))
