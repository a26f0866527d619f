"""How the stored answers for the same photos differ between two runs, in plain words."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from npufleet.results.boxes import area, iou
from npufleet.results.records import ClassScore, Detection, InputResult, Segment
from npufleet.results.things import class_name

# Boxes that overlap less are two objects, and up to the second figure one that moved.
_SAME_OBJECT_IOU, _SAME_PLACE_IOU = 0.5, 0.8
# Of a score, of a mask's area, and of a box's side for a point.
_NOTABLE = 0.1
_SAME_COSINE = 0.99
_SEEN_KEYPOINT = 0.5


@dataclass(frozen=True)
class PhotoChange:
    input: str
    outcome: Literal["same", "changed", "not-compared", "broken", "fixed", "still-failing", "missing", "new"]
    changes: tuple[str, ...] = ()


def compare_photos(base: Sequence[InputResult], new: Sequence[InputResult]) -> tuple[PhotoChange, ...]:
    """Pair the photos by name, and those of one name, such as a video's frames, in their order."""
    before, after = _by_name(base), _by_name(new)
    return tuple(_compared(name, before.get(name), after.get(name)) for name in before | after)


def _by_name(photos: Sequence[InputResult]) -> dict[str, InputResult]:
    seen: Counter[str] = Counter()
    found = {}
    for photo in photos:
        seen[photo.input] += 1
        found[photo.input if seen[photo.input] == 1 else f"{photo.input} #{seen[photo.input]}"] = photo
    return found


def _compared(name: str, base: InputResult | None, new: InputResult | None) -> PhotoChange:
    if base is None or new is None:
        return PhotoChange(name, "missing" if base else "new")
    if base.status != "ok":
        return PhotoChange(name, "fixed" if new.status == "ok" else "still-failing")
    if new.status != "ok":
        return PhotoChange(name, "broken", (new.error.message,) if new.error else ())
    if base.detections is not None and new.detections is not None:
        changes = _objects(base.detections, new.detections)
    elif base.classes and new.classes:
        changes = _best_class(base.classes[0], new.classes[0])
    elif base.segments is not None and new.segments is not None:
        changes = _segments(base.segments, new.segments)
    elif base.embedding and new.embedding and len(base.embedding) == len(new.embedding):
        changes = _embedding(base.embedding, new.embedding)
    else:
        return PhotoChange(name, "not-compared", ("no decoded answers of one kind",))
    told = tuple(words if count == 1 else f"{words} x{count}" for words, count in Counter(changes).items())
    return PhotoChange(name, "changed" if told else "same", told)


def _objects(base: Sequence[Detection], new: Sequence[Detection]) -> Iterator[str]:
    lost, gained = dict(enumerate(base)), dict(enumerate(new))
    overlaps = sorted(
        (class_name(before) != class_name(after), -overlap, first, second)
        for first, before in lost.items()
        for second, after in gained.items()
        if (overlap := iou(before, after)) >= _SAME_OBJECT_IOU
    )
    pairs = [
        (lost.pop(first), gained.pop(second))
        for *_, first, second in overlaps
        if first in lost and second in gained
    ]
    yield from (f"lost {class_name(found)}" for found in lost.values())
    yield from (f"gained {class_name(found)}" for found in gained.values())
    for before, after in pairs:
        yield from _best_class(before, after)
        if iou(before, after) < _SAME_PLACE_IOU or _points_moved(before, after):
            yield f"{class_name(after)} moved"
        elif _resized(before.mask_area, after.mask_area):
            yield f"{class_name(after)}'s mask changed"


def _points_moved(base: Detection, new: Detection) -> bool:
    moves = [
        math.dist(before[:2], after[:2])
        for before, after in zip(base.keypoints or (), new.keypoints or (), strict=False)
        if all(score is None or score >= _SEEN_KEYPOINT for score in (before[2], after[2]))
    ]
    if new.corners:
        moves += [min(math.dist(corner, other) for other in new.corners) for corner in base.corners or ()]
    return max(moves, default=0) > _NOTABLE * math.sqrt(area(base.box))


def _best_class(base: ClassScore | Detection, new: ClassScore | Detection) -> Iterator[str]:
    if class_name(base) != class_name(new):
        yield f"{class_name(base)} -> {class_name(new)}"
    elif base.score is not None and new.score is not None and abs(new.score - base.score) > _NOTABLE:
        yield f"{class_name(new)} {base.score:.2f} -> {new.score:.2f}"


def _segments(base: Sequence[Segment], new: Sequence[Segment]) -> Iterator[str]:
    before, after = ({class_name(segment): segment.mask_area for segment in side} for side in (base, new))
    for name in before | after:
        if name not in before or name not in after:
            yield f"{'lost' if name in before else 'gained'} {name}"
        elif _resized(before[name], after[name]):
            yield f"{name} {before[name]} -> {after[name]} px"


def _resized(base: int | None, new: int | None) -> bool:
    return base is not None and new is not None and abs(new - base) > _NOTABLE * base


def _embedding(base: Sequence[float], new: Sequence[float]) -> Iterator[str]:
    lengths = math.hypot(*base) * math.hypot(*new)
    cosine = sum(one * other for one, other in zip(base, new, strict=True)) / lengths if lengths else 0
    if base != new and cosine < _SAME_COSINE:
        yield f"cosine similarity {cosine:.3f}"
