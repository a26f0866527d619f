"""Where a photo lies in the model's input, and overlaps between boxes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from npufleet_agent.vision.records import Array


@dataclass(frozen=True)
class PhotoFit:
    """The photo, resized to `width` x `height`, has its corner at (`left`, `top`) of the input.

    A letterbox makes those positive and a crop negative.
    """

    photo_width: int
    photo_height: int
    input_width: int
    input_height: int
    width: int
    height: int
    left: int
    top: int

    def to_photo(self, points: Array, clipped: bool = True) -> Array:
        """Map (x, y) pairs in the last axis from input pixels to photo pixels, clipped to the photo."""
        size = np.array([self.photo_width, self.photo_height])
        moved = (points - np.array([self.left, self.top])) * (size / np.array([self.width, self.height]))
        inside: Array = np.clip(moved, 0, size) if clipped else moved
        return inside

    def boxes_to_photo(self, boxes: Array) -> Array:
        return self.to_photo(boxes.reshape(-1, 2, 2)).reshape(-1, 4)


def place(
    photo_size: tuple[int, int], input_size: tuple[int, int], resize: str, centred: bool = True
) -> PhotoFit:
    width, height = input_size
    if resize != "stretch":
        gain = (min if resize == "letterbox" else max)(width / photo_size[0], height / photo_size[1])
        width, height = max(1, round(photo_size[0] * gain)), max(1, round(photo_size[1] * gain))
    left, top = int((input_size[0] - width) / 2), int((input_size[1] - height) / 2)
    if resize == "letterbox" and not centred:
        left = top = 0
    return PhotoFit(*photo_size, *input_size, width, height, left, top)


def corners(centred: Array) -> Array:
    """Rows of centre x, centre y, width, height become x1, y1, x2, y2."""
    centre, half = centred[:, :2], centred[:, 2:] / 2
    return np.concatenate([centre - half, centre + half], axis=1)


def suppress(boxes: Array, scores: Array, class_ids: Array, iou: float, limit: int) -> Array:
    """Non-maximum suppression within each class: the rows to keep, best first."""
    # Quantized scores often tie, and a stable sort settles ties alike on every version of numpy.
    order = np.argsort(-scores, kind="stable")
    edges, class_ids = np.ascontiguousarray(boxes[order].T, dtype=np.float64), class_ids[order]
    areas = (edges[2] - edges[0]) * (edges[3] - edges[1])
    kept: list[int] = []
    alive = np.ones(len(order), dtype=bool)
    for best in range(len(order)):
        if not alive[best]:
            continue
        kept.append(best)
        if len(kept) == limit:
            break
        rivals = (alive & (class_ids == class_ids[best])).nonzero()[0]
        theirs, own = edges.take(rivals, axis=1), edges[:, best, None]
        sides = np.maximum(np.minimum(theirs[2:], own[2:]) - np.maximum(theirs[:2], own[:2]), 0)
        shared = sides[0] * sides[1]
        alive[rivals] = shared <= iou * (areas[rivals] + areas[best] - shared)
    return order[kept]
