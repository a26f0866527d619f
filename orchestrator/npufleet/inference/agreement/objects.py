"""Compares detected objects as the user sees them: boxes by place, masks by overlap, every keypoint."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from npufleet.inference.agreement.answer import Answer, Pair
from npufleet.inference.agreement.measures import Limit, Limits, Measure, bias, gap, share
from npufleet.results.boxes import area, iou
from npufleet.results.records import Detection
from npufleet.text.names import file_name
from npufleet.text.words import plural
from npufleet_agent.layout import head_of
from npufleet_agent.vision.masks import sample_mask

# How far above the score threshold an object is clear, and how far it is beyond doubt.
_CLEAR_MARGIN, _SURE_MARGIN = 0.25, 0.4
_SAME_PLACE_IOU = 0.3
# One in so many sure objects may vanish, or enough photos would fail any backend.
_SURE_PER_VANISHED = 40
_VISIBLE_KEYPOINT = 0.5
# A keypoint that is further off, in diagonals of its box, counts as this far.
_FAR_KEYPOINT = 0.5
_MASK_SAMPLES = 48
# A smaller input cannot be expected to show an object that is under so many of its pixels across.
_SMALLEST_PIXELS = 32

_Match = tuple[Detection, Detection]


def measure_objects(pairs: Sequence[Pair], limits: Limits) -> list[Measure]:
    """Give no measure if neither side finds an object."""
    matches = [_matches(*pair) for pair in pairs]
    count = sum(map(len, matches))

    def each(difference: Callable[[Detection, Detection], float | None]) -> list[list[float]]:
        values = [[difference(*match) for match in photo] for photo in matches]
        return [[value for value in photo if value is not None] for photo in values]

    over = f"over {plural(count, 'object')}"
    measures = [
        *_unmatched(pairs, limits, "lost"),
        *_unmatched([(tested, reference) for reference, tested in pairs], limits, "added"),
        *bias("score-bias", each(_score_change), limits.score_bias, f"scores change by {{}} {over}"),
        *gap(
            "score-gap",
            each(lambda ours, theirs: abs(theirs.score - ours.score)),
            limits.score_gap,
            "a score differs by {} on average",
            ".3f",
        ),
        *gap("mask-gap", each(_mask_gap), limits.mask_gap, "masks fall {} short of a full overlap"),
        *gap("corner-gap", each(_corner_gap), limits.keypoint_gap, "corners are off by {} of the diagonal"),
        *_keypoints(matches, limits),
    ]
    # A box that is drawn around keypoints jumps when one of them crosses the threshold.
    if not _is_one_pose(pairs[0][0]):
        gaps = each(lambda ours, theirs: 1 - iou(ours, theirs))
        measures += gap("box-gap", gaps, limits.box_gap, "boxes fall {} short of a full overlap")
        changes = [[_box_change(*match) for match in photo] for photo in matches]
        for index, (name, words) in enumerate(_BOX_CHANGES):
            samples = [[change[index] for change in photo] for photo in changes]
            measures += bias(name, samples, limits.box_bias, words)
    return measures


def shares_an_object(reference: Answer, tested: Answer) -> bool:
    return any(ours.score > reference.threshold for ours, _ in _matches(reference, tested))


def _is_one_pose(answer: Answer) -> bool:
    return head_of(answer.layout).get("kind") == "keypoints"


def _above(answer: Answer, margin: float) -> list[Detection]:
    floor = min(answer.threshold + margin, 0.98)
    return [found for found in answer.decoded.detections or () if found.score > floor]


def _partner(found: Detection, other: Answer) -> Detection | None:
    """Find the same object in the other answer, even under the threshold."""
    alike = [
        (overlap - abs(rival.score - found.score) / 2, index, rival)
        for index, rival in enumerate(other.decoded.detections or ())
        if rival.class_id == found.class_id or (found.label and rival.label == found.label)
        if (overlap := iou(found, rival)) >= _SAME_PLACE_IOU or _is_one_pose(other)
    ]
    return max(alike)[2] if alike else None


def _matches(reference: Answer, tested: Answer) -> list[_Match]:
    """Start from both sides, since objects chosen for one side's high scores would seem to fall."""
    forward = [(ours, _partner(ours, tested)) for ours in _above(reference, 0)]
    backward = [(_partner(theirs, reference), theirs) for theirs in _above(tested, 0)]
    found = {(id(ours), id(theirs)): (ours, theirs) for ours, theirs in forward + backward if ours and theirs}
    return list(found.values())


def _unmatched(pairs: Sequence[Pair], limits: Limits, verb: str) -> Iterator[Measure]:
    clear = [
        [found for found in _above(side, _CLEAR_MARGIN) if _large_enough(found, side, other)]
        for side, other in pairs
    ]
    alone = [
        [float(_partner(found, other) is None) for found in photo]
        for photo, (_, other) in zip(clear, pairs, strict=True)
    ]
    words = f"clear objects {verb}: {int(sum(map(sum, alone)))} of {sum(map(len, clear))}, or {{}}"
    yield from share(f"objects-{verb}", alone, limits.lost_objects, words)
    sure = [(found, side, other) for side, other in pairs for found in _above(side, _SURE_MARGIN)]
    vanished = [(found, side) for found, side, other in sure if _leaves_no_trace(found, other)]
    if vanished and not limits.may_vanish:
        found, side = vanished[0]
        words = (
            f"very clear objects {verb} outright: {{}} of {len(sure)}, such as a {found.label}"
            f" of {found.score:.2f} in {file_name(side.name)}"
        )
        # Under a half, so that it is printed as the whole number that passes.
        allowed = len(sure) // _SURE_PER_VANISHED + 0.4
        yield Measure(f"objects-{verb}-outright", len(vanished), allowed, words, ".0f")


def _leaves_no_trace(found: Detection, other: Answer) -> bool:
    """Two classes may vie for one object, but hardly for one that scores near 1."""
    if _partner(found, other):
        return False
    rivals = [rival for rival in other.decoded.detections or () if iou(found, rival) >= _SAME_PLACE_IOU]
    return not rivals or found.score > 0.85


def _large_enough(found: Detection, side: Answer, other: Answer) -> bool:
    ours, theirs = side.prepared.fit, other.prepared.fit
    if ours is None or theirs is None or theirs.width >= ours.width:
        return True
    return math.sqrt(area(found.box)) * theirs.width / theirs.photo_width >= _SMALLEST_PIXELS


def _score_change(ours: Detection, theirs: Detection) -> float:
    """A weak score moves by much of itself, so it is measured against a middling one."""
    return (theirs.score - ours.score) / max(ours.score, theirs.score, 0.5)


_BOX_CHANGES = (
    ("box-shift-x", "boxes move right by {} of their width"),
    ("box-shift-y", "boxes move down by {} of their height"),
    ("box-width", "boxes' widths change by {}"),
    ("box-height", "boxes' heights change by {}"),
)


def _box_change(ours: Detection, theirs: Detection) -> list[float]:
    first, second = (np.reshape(found.box, (2, 2)) for found in (ours, theirs))
    size = np.maximum(np.maximum(first[1] - first[0], second[1] - second[0]), 1e-6)
    moved = second - first
    return [*(moved.mean(axis=0) / size), *((moved[1] - moved[0]) / size)]


def _mask_gap(ours: Detection, theirs: Detection) -> float | None:
    if ours.mask is None or theirs.mask is None:
        return None if ours.mask is theirs.mask else 1.0
    low, high = np.minimum(ours.box[:2], theirs.box[:2]), np.maximum(ours.box[2:], theirs.box[2:])
    xs, ys = np.linspace(low, high, _MASK_SAMPLES, endpoint=False).T.astype(np.int64)
    first, second = sample_mask(ours.mask, xs, ys), sample_mask(theirs.mask, xs, ys)
    union = int((first | second).sum())
    return 1 - int((first & second).sum()) / union if union else None


def _corner_gap(ours: Detection, theirs: Detection) -> float | None:
    """A box turned by a right angle lists the same corners in another order, so each takes the nearest."""
    if not ours.corners or not theirs.corners:
        return None
    nearest = [min(math.dist(corner, other) for other in theirs.corners) for corner in ours.corners]
    return float(np.mean(nearest)) / (math.dist(ours.corners[0], ours.corners[2]) or 1.0)


def _keypoints(matches: Sequence[Sequence[_Match]], limits: Limits) -> Iterator[Measure]:
    moves = [[_keypoint_moves(*match) for match in photo] for photo in matches]
    distances = [
        [{index: min(math.hypot(*move), _FAR_KEYPOINT) for index, move in pose.items()} for pose in photo]
        for photo in moves
    ]
    unit = "of their object's diagonal"
    for axis, (name, way) in enumerate([("keypoint-shift-x", "right"), ("keypoint-shift-y", "down")]):
        shifts = [
            [float(np.median([move[axis] for move in pose.values()])) for pose in photo if pose]
            for photo in moves
        ]
        yield from bias(name, shifts, limits.keypoint_bias, f"keypoints move {way} by {{}} {unit}")
    means = [[float(np.mean(list(pose.values()))) for pose in photo if pose] for photo in distances]
    yield from gap("keypoint-gap", means, limits.keypoint_gap, f"keypoints are off by {{}} {unit}")
    # One limb may jump on one photo, so a single keypoint has twice the room.
    single = Limit(limits.keypoint_gap.floor * 2, limits.keypoint_gap.allowance * 2)
    each = [
        measure
        for index in {index for photo in distances for pose in photo for index in pose}
        for measure in gap(
            "worst-keypoint",
            [[pose[index] for pose in photo if index in pose] for photo in distances],
            single,
            f"keypoint {index}, the worst, is off by {{}} of its object's diagonal",
        )
    ]
    yield from sorted(each, key=lambda measure: measure.excess)[-1:]
    scores = [[change for match in photo for change in _visibility_change(*match)] for photo in matches]
    yield from bias("keypoint-scores", scores, limits.score_bias, "keypoints' scores change by {}")


def _keypoint_moves(ours: Detection, theirs: Detection) -> dict[int, tuple[float, float]]:
    """Give the move of each keypoint that the reference sees, in diagonals of its box."""
    diagonal = math.dist(ours.box[:2], ours.box[2:]) or 1.0
    points = enumerate(zip(ours.keypoints or (), theirs.keypoints or (), strict=False))
    return {
        index: ((second[0] - first[0]) / diagonal, (second[1] - first[1]) / diagonal)
        for index, (first, second) in points
        if first[2] is None or first[2] >= _VISIBLE_KEYPOINT
    }


def _visibility_change(ours: Detection, theirs: Detection) -> list[float]:
    first, second = (sum(point[2] or 0 for point in found.keypoints or ()) for found in (ours, theirs))
    return [(second - first) / max(first, second)] if first or second else []
