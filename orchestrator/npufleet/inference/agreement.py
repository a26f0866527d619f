"""Whether two runs of one input gave the same answer. Rounding drift passes; a dead or garbage part fails."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from npufleet.results import codes
from npufleet.results.records import Detection, Evidence, InputResult
from npufleet.results.verification import Agreement, PartComparison
from npufleet_agent.layout import Layout, TensorSpec, head_of

# A part is wrong when its error, over the reference's spread, passes this. Noise and zeros give 1 or more.
_ERROR_LIMIT = 0.5
# Scores are mostly zero, so the few that are not decide their error.
_SCORE_ERROR_LIMIT = 0.8
# No difference this small counts, whatever the spread: in quantization steps, and for a detector's scores.
_SLACK_STEPS = 4
_SCORE_SLACK = 0.2
# How far a classifier's best score may move.
_CLASS_SLACK = 0.25
# An object this far above the score threshold must be found by both sides.
_SURE_MARGIN = 0.25
_SAME_PLACE_IOU = 0.5
# One this far above it may not even vanish in a crowd, unless another box takes its place.
_PLAIN_MARGIN = 0.4
_NEARBY_IOU = 0.3
# For the objects that both sides found: the median overlap of their boxes, and the share of their
# confident keypoints that may lie further off than a fraction of the box's diagonal.
_TYPICAL_IOU = 0.75
_STRAY_KEYPOINTS, _STRAY_DISTANCE = 0.2, 0.2
# A slice that spans this many steps, or has this many different floats, is not flattened by rounding.
_LIVELY_VALUES = 16
_SCORE_PARTS = ("scores", "objectness")


@dataclass(frozen=True)
class Answer:
    """One input's outputs, as `Processor.slices` names them, and as decoded."""

    layout: Layout
    parts: dict[str, Any]
    result: InputResult


def compare(
    pairs: Sequence[tuple[Answer, Answer]], reference: Literal["board", "host"], conf: float | None
) -> Agreement:
    """Each pair is one input's answer from the reference CPU, then from the backend under test."""
    parts = [part for cpu, tested in pairs for part in _parts(cpu, tested)]
    faults = [_part_fault(part) for part in parts if part.state != "agrees"]
    telling = [(cpu, tested) for cpu, tested in pairs if _shared_something(cpu, tested)]
    for cpu, tested in pairs:
        faults += [
            Evidence("results-differ", f"On {cpu.result.input}, {words}.")
            for words in _decoded_faults(cpu, tested, conf)
        ]
    if faults:
        return Agreement(
            verdict="mismatch", reference=reference, evidence=tuple(faults[:20]), parts=tuple(parts)
        )
    if not telling:
        nothing = Evidence(
            codes.NOTHING_FOUND, "The CPU found nothing clear in the input, so agreeing with it shows little."
        )
        return Agreement(verdict="inconclusive", reference=reference, evidence=(nothing,), parts=tuple(parts))
    names = ", ".join(dict.fromkeys(part.part.partition(".")[0] for part in parts))
    worst = max((part.error or 0 for part in parts), default=0)
    whose = "the board's CPU" if reference == "board" else "this computer's CPU"
    evidence = [
        Evidence(
            "outputs-agree",
            f"Compared with {whose}: {names}. The largest error is {worst:.1%} of the spread.",
            {"error": worst},
        ),
    ]
    if pairs[0][0].layout["task"] != "raw":
        words = f"The decoded results agree on {len(telling)} input(s) in which the CPU found something."
        evidence.append(Evidence("results-agree", words))
    return Agreement(verdict="match", reference=reference, evidence=tuple(evidence), parts=tuple(parts))


def _parts(cpu: Answer, tested: Answer) -> Iterator[PartComparison]:
    head = head_of(cpu.layout)
    for index, (name, expected) in enumerate(cpu.parts.items()):
        output = _output_of(cpu.layout, name, index)
        # After a selection inside the model, rounding can pick another row or place altogether.
        ordered = head.get("kind") not in ("rows", "keypoints") or name == "prototypes"
        is_score = name.partition(".")[0] in _SCORE_PARTS and not head.get("logits")
        slack = max(_SLACK_STEPS * (output["scale"] or 0), _SCORE_SLACK if is_score and "kind" in head else 0)
        state, error, difference = _state(expected, tested.parts.get(name), ordered, slack, is_score)
        unnamed = state == "agrees" and cpu.layout["task"] == "raw"
        if unnamed and _has_dead_slice(expected, tested.parts[name], output["scale"]):
            state = "dead"
        if name == "classes" and state != "garbage":
            # Class ids are names, not amounts; the decoded results judge them.
            state, error, difference = "agrees", None, None
        if state == "dead" and head.get("kind") == "rows" and not ordered and not _sure(cpu, None):
            state = "agrees"
        yield PartComparison(
            input=cpu.result.input,
            output=output["name"],
            part=name,
            state=state,
            error=error,
            max_difference=difference,
        )


def _state(
    expected: Any, got: Any, ordered: bool, slack: float, is_score: bool
) -> tuple[Literal["agrees", "dead", "garbage", "wrong"], float | None, float | None]:
    if got is None or (ordered and got.size != expected.size):
        return "garbage", None, None
    expected, got = expected.astype(np.float64).ravel(), got.astype(np.float64).ravel()
    if np.isfinite(got).all() < np.isfinite(expected).all():
        return "garbage", None, None
    expected, got = (np.nan_to_num(values, posinf=0, neginf=0) for values in (expected, got))
    if not expected.size or not got.size:
        return "agrees", None, None
    dead = np.ptp(got) == 0 and np.ptp(expected) > slack
    if not ordered:
        return "dead" if dead else "agrees", None, None
    difference = float(np.abs(got - expected).max())
    # A lone or constant value has no spread, so its size stands in.
    spread = float(expected.std()) or float(np.abs(expected).max()) or 1e-6
    error = float(np.sqrt(np.mean((got - expected) ** 2))) / spread
    wrong = difference > slack and error > (_SCORE_ERROR_LIMIT if is_score else _ERROR_LIMIT)
    return "dead" if dead else "wrong" if wrong else "agrees", round(error, 4), float(f"{difference:.4g}")


def _has_dead_slice(expected: Any, got: Any, scale: float | None) -> bool:
    """An output of no known family may also join large values with small ones, whose loss barely shows."""
    for axis, length in enumerate(expected.shape if expected.shape == got.shape else ()):
        if length < 2 or expected.size < _LIVELY_VALUES * length:
            continue
        ours, theirs = (np.moveaxis(side, axis, 0).reshape(length, -1) for side in (expected, got))
        for row in ours[(theirs == theirs[:, :1]).all(axis=1)].astype(np.float64):
            steps = np.ptp(row) / scale if scale else len(np.unique(row))
            # One score that lights up on one side only is drift.
            if steps >= _LIVELY_VALUES and (np.abs(row - np.median(row)) > _SCORE_SLACK).sum() > 2:
                return True
    return False


def _output_of(layout: Layout, part: str, index: int) -> TensorSpec:
    if layout["task"] != "raw":
        name, _, level = part.partition(".")
        head = head_of(layout)
        index = (
            head["prototypes"] if name == "prototypes" else head["levels"][int(level or 0)]["parts"][name]
        )["output"]
    return layout["outputs"][index]


def _part_fault(part: PartComparison) -> Evidence:
    what = (
        f"output '{part.output}'"
        if part.part == part.output
        else f"the {part.part} of output '{part.output}'"
    )
    words = {
        "dead": "a constant, where the CPU's values vary",
        "garbage": "NaN, infinity or the wrong size",
        "wrong": f"values that differ from the CPU's by {part.error or 0:.0%} of their spread",
    }[part.state]
    return Evidence(
        f"output-{part.state}",
        f"On {part.input}, {what} gave {words}.",
        {"output": part.output, "part": part.part},
    )


def _shared_something(answer: Answer, tested: Answer) -> bool:
    """Two empty answers are equal, and prove nothing."""
    result = answer.result
    if result.detections is not None:
        return any(_same(one, other) for one in result.detections for other in tested.result.detections or ())
    if result.segments is not None:
        share, equal = _foreground(answer, tested)
        return share >= 0.01 and equal >= 0.5
    for index, (name, part) in enumerate(answer.parts.items()):
        span = np.ptp(part) if part.size > 1 else np.abs(part).sum()
        if span > 2 * _SLACK_STEPS * (_output_of(answer.layout, name, index)["scale"] or 0):
            return True
    return False


def _sure(answer: Answer, conf: float | None, margin: float = _SURE_MARGIN) -> list[Detection]:
    floor = (head_of(answer.layout).get("conf", 0) if conf is None else conf) + margin
    return [found for found in answer.result.detections or () if found.score >= min(floor, 0.98)]


def _decoded_faults(cpu: Answer, tested: Answer, conf: float | None) -> Iterator[str]:
    ours, theirs = cpu.result, tested.result
    if ours.detections is not None:
        yield from _unpaired(cpu, theirs.detections or (), conf, "lost")
        yield from _unpaired(tested, ours.detections, conf, "added")
        yield from _drifted(cpu, tested, conf)
    elif ours.classes:
        best = ours.classes[0]
        lead = (best.score or 0) - ((ours.classes[1].score or 0) if len(ours.classes) > 1 else 0)
        rival = theirs.classes[0] if theirs.classes else None
        if rival is None or (rival.class_id != best.class_id and lead > 2 * _SCORE_SLACK):
            yield f"the best class is {rival.label if rival else 'none'} where the CPU's is {best.label}"
        elif abs((rival.score or 0) - (best.score or 0)) > _CLASS_SLACK:
            yield f"the best score is {rival.score or 0:.2f} where the CPU's is {best.score or 0:.2f}"
    elif ours.segments:
        share, equal = _foreground(cpu, tested)
        # A small region may flip as a whole, and a third of a large one if the model wavers over it.
        if (share >= 0.05 and equal < 0.25) or (share * (1 - equal) > 0.05 and equal < 0.5):
            yield f"only {equal:.0%} of the pixels outside the background have the CPU's class"


def _unpaired(side: Answer, others: Sequence[Detection], conf: float | None, verb: str) -> Iterator[str]:
    """In a crowd, rounding decides which of two overlapping boxes survives, so a quarter may differ."""
    sure, plain = _sure(side, conf), _sure(side, conf, _PLAIN_MARGIN)
    alone = [found for found in sure if not any(_same(found, other) for other in others)]
    vanished = [
        found
        for found in alone
        if found in plain and all(_iou(found, other) < _NEARBY_IOU for other in others)
    ]
    if vanished or len(alone) > len(sure) // 4:
        example = (vanished or alone)[0].label
        yield f"{len(alone)} of {len(sure)} clear object(s) were {verb}, such as a {example}"


def _drifted(cpu: Answer, tested: Answer, conf: float | None) -> Iterator[str]:
    """Rounding moves an object here and there. A fault moves most of them, though each is still found."""
    clear = [*_sure(cpu, conf), *_sure(tested, conf)]
    pairs = []
    for ours in cpu.result.detections or ():
        alike = [other for other in tested.result.detections or () if _same(ours, other)]
        theirs = max(alike, key=functools.partial(_iou, ours), default=None)
        if theirs and (ours in clear or theirs in clear):
            pairs.append((ours, theirs))
    if not pairs:
        return
    gap = statistics.median(abs(ours.score - theirs.score) for ours, theirs in pairs)
    if gap > _SCORE_SLACK:
        yield f"the objects' scores are typically {gap:.2f} off the CPU's"
    overlap = statistics.median(_iou(*pair) for pair in pairs)
    # A box that is drawn around keypoints jumps when one of them crosses the threshold.
    if overlap < _TYPICAL_IOU and head_of(cpu.layout)["kind"] != "keypoints":
        yield f"the boxes typically overlap the CPU's by only {overlap:.0%}"
    strays = [distance > _STRAY_DISTANCE for pair in pairs for distance in _keypoint_distances(*pair)]
    if sum(strays) > max(_STRAY_KEYPOINTS * len(strays), 2):
        yield f"{sum(strays)} of {len(strays)} clear keypoints are far from the CPU's"


def _foreground(cpu: Answer, tested: Answer) -> tuple[float, float]:
    """The share of pixels that either side puts outside the CPU's commonest class, and of those, equal."""
    expected, got = _class_map(cpu).ravel(), _class_map(tested).ravel()
    if expected.size != got.size:
        return 1.0, 0.0
    classes, counts = np.unique(expected, return_counts=True)
    outside = (expected != classes[counts.argmax()]) | (got != classes[counts.argmax()])
    return float(outside.mean()), float((expected == got)[outside].mean()) if outside.any() else 1.0


def _class_map(answer: Answer) -> Any:
    if "classes" in answer.parts:
        return answer.parts["classes"]
    scores = answer.parts["scores"]
    return (
        scores.argmax(axis=1)
        if scores.shape[1] > 1
        else scores > (0 if head_of(answer.layout)["logits"] else 0.5)
    )


def _same(one: Detection, other: Detection) -> bool:
    if one.class_id != other.class_id:
        return False
    distances = _keypoint_distances(one, other)
    if len(distances) >= 3:
        return statistics.median(distances) <= 0.1
    areas = sorted([one.mask_area or 0, other.mask_area or 0])
    return areas[1] <= 4 * areas[0] + 100 and _iou(one, other) >= _SAME_PLACE_IOU


def _keypoint_distances(one: Detection, other: Detection) -> list[float]:
    """For each keypoint of which `one` is confident, in diagonals of its box."""
    diagonal = math.dist(one.box[:2], one.box[2:]) or 1.0
    pairs = zip(one.keypoints or (), other.keypoints or (), strict=False)
    return [math.dist(ours[:2], theirs[:2]) / diagonal for ours, theirs in pairs if (ours[2] or 0) >= 0.5]


def _iou(one: Detection, other: Detection) -> float:
    a, b = one.box, other.box
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return shared / union if union else 1.0
