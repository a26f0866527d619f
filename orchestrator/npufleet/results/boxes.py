"""The geometry of detected boxes."""

from __future__ import annotations

from collections.abc import Sequence

from npufleet.results.records import Detection


def area(box: Sequence[float]) -> float:
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def iou(one: Detection, other: Detection) -> float:
    a, b = one.box, other.box
    shared = area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))
    union = area(a) + area(b) - shared
    return shared / union if union else 1.0
