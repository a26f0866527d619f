"""Compares two backends' outputs of one file, part by part: boxes, scores, keypoints and so on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from npufleet.inference.agreement.answer import Answer, Pair
from npufleet.inference.agreement.decoded import is_covered
from npufleet.inference.agreement.measures import DRIFT, Limit, Measure
from npufleet.inference.agreement.noise import Noise
from npufleet.inference.agreement.tensors import (
    ERROR_LIMIT,
    SLACK_STEPS,
    TensorDifference,
    Trend,
    has_dead_slice,
    measure_trends,
    pooled_error,
    trend,
    wrong_or_drift,
)
from npufleet.results.records import Evidence
from npufleet.results.verification import PartComparison
from npufleet.text.names import file_name
from npufleet_agent.layout import Layout, TensorSpec, head_of

# Scores are mostly zero, so the few that are not decide their error, and may all be weak.
_SCORE_PARTS = ("scores", "objectness")
_SCORE_ERROR = Limit(0.4, 0.4)
_SCORE_SLACK = 0.2
# What one input among many may reach: an error of 1 is that of zeros.
_LONE_ERROR_LIMIT = 0.9
_LONE_SCORE_SLACK = 0.5
# After a selection inside the model, rounding can pick another row or place altogether.
_SELECTING_HEADS = ("rows", "batch-rows", "oriented-rows", "keypoints")


@dataclass(frozen=True)
class PartsReport:
    """`faults` are those that one input shows beyond doubt, and `measures` cover all inputs together."""

    comparisons: tuple[PartComparison, ...]
    faults: tuple[Evidence, ...]
    measures: tuple[Measure, ...]


@dataclass(frozen=True)
class _Part:
    """One part on one input."""

    input: str
    output: TensorSpec
    name: str
    difference: TensorDifference
    trend: Trend | None = None
    # The limit for all inputs together, or None if it differs too little for any to apply.
    limit: Limit | None = None

    @property
    def what(self) -> str:
        output = f"output '{self.output['name']}'"
        return output if self.name == self.output["name"] else f"the {self.name} of {output}"


def compare_parts(pairs: Sequence[Pair], noise: Noise) -> PartsReport:
    by_name = defaultdict(list)
    for pair in pairs:
        for part in _parts(*pair):
            by_name[part.name].append(part)
    comparisons, faults, measures = [], [], list[Measure]()
    for parts in by_name.values():
        if error := _error_measure(parts):
            measures.append(error := noise.fit(error))
        trends = [part.trend for part in parts if part.trend]
        measures += map(noise.fit, measure_trends(parts[0].what, trends, DRIFT))
        for part in parts:
            difference = part.difference
            if difference.state != "agrees":
                faults.append(_fault(part))
            elif error and (difference.error or 0) > error.limit and not error.passed:
                difference = replace(difference, state="wrong")
            comparisons.append(_record(part, difference))
    return PartsReport(tuple(comparisons), tuple(faults), tuple(measures))


def is_lively(answer: Answer) -> bool:
    """Say whether some output varies by more than rounding could hide."""
    for index, (name, part) in enumerate(answer.parts().items()):
        real = part.astype(np.float64)
        span = np.ptp(real) if real.size > 1 else np.abs(real).sum()
        if span > 2 * SLACK_STEPS * (_output_of(answer.layout, name, index)["scale"] or 0):
            return True
    return False


def is_selected(layout: Layout, part: str) -> bool:
    """Say whether the model itself chose this part's rows, and their order."""
    return head_of(layout).get("kind") in _SELECTING_HEADS and part != "prototypes"


def _parts(reference: Answer, tested: Answer) -> Iterator[_Part]:
    head, theirs, covered = head_of(reference.layout), tested.parts(), is_covered(reference)
    for index, (name, expected) in enumerate(reference.parts().items()):
        output, got, meaning = _output_of(reference.layout, name, index), theirs[name], name.partition(".")[0]
        step = output["scale"]
        # Class ids are names, and a presence is one value with no spread. The decoded results judge them,
        # as they do selected rows.
        if covered and (is_selected(reference.layout, name) or meaning in ("classes", "presence")):
            yield _Part(reference.name, output, name, _unordered(reference, meaning, expected, got, step))
            continue
        is_score = covered and meaning in _SCORE_PARTS and not head.get("logits")
        if is_score and reference.layout["task"] == "semantic":
            # A photo with no region in it leaves a map of scores next to no spread, so overlap judges it.
            difference = wrong_or_drift(expected, got, step, slack=_SCORE_SLACK, limit=np.inf)
            yield _Part(reference.name, output, name, difference)
            continue
        searches = is_score and "kind" in head
        slack = _LONE_SCORE_SLACK if searches else _SCORE_SLACK if is_score else 0.0
        difference = wrong_or_drift(expected, got, step, slack=slack, limit=_LONE_ERROR_LIMIT)
        if is_score and not searches and wrong_or_drift(expected, got, step).state == "dead":
            difference = replace(difference, state="dead")
        if difference.state == "agrees" and not is_score and has_dead_slice(expected, got, step):
            difference = replace(difference, state="dead")
        counts = (difference.max_difference or 0) > max(SLACK_STEPS * (step or 0), _SCORE_SLACK * searches)
        limit = _SCORE_ERROR if is_score else Limit(ERROR_LIMIT, 0) if covered else DRIFT.tensor_error
        common = None if is_score else trend(expected, got)
        yield _Part(reference.name, output, name, difference, common, limit if counts else None)


def _unordered(
    reference: Answer, meaning: str, expected: Any, got: Any, step: float | None
) -> TensorDifference:
    if np.isfinite(got).all() < np.isfinite(expected).all():
        return TensorDifference("garbage")
    sure = any(found.score > reference.threshold + 0.25 for found in reference.decoded.detections or ())
    if sure and meaning != "classes" and got.size and expected.size:
        dead = np.ptp(got) == 0 and np.ptp(expected) > max(SLACK_STEPS * (step or 0), _SCORE_SLACK)
        return TensorDifference("dead" if dead else "agrees")
    return TensorDifference("agrees")


def _error_measure(parts: Sequence[_Part]) -> Measure | None:
    error = pooled_error([part.difference for part in parts])
    limit = next((part.limit for part in parts if part.limit), None)
    if error is None or limit is None:
        return None
    words = f"the error in {parts[0].what} is {{}} of the spread"
    return Measure("tensor-error", error, limit.at(len(parts)), words, floor=limit.floor)


def _output_of(layout: Layout, part: str, index: int) -> TensorSpec:
    if layout["task"] != "raw":
        name, _, level = part.partition(".")
        head = head_of(layout)
        index = (
            head["prototypes"] if name == "prototypes" else head["levels"][int(level or 0)]["parts"][name]
        )["output"]
    return layout["outputs"][index]


def _record(part: _Part, difference: TensorDifference) -> PartComparison:
    error, largest = difference.error, difference.max_difference
    return PartComparison(
        input=part.input,
        output=part.output["name"],
        part=part.name,
        state=difference.state,
        error=None if error is None else round(error, 4),
        max_difference=None if largest is None else float(f"{largest:.4g}"),
    )


def _fault(part: _Part) -> Evidence:
    state, error = part.difference.state, part.difference.error
    if state == "wrong":
        limit = f"limit {_LONE_ERROR_LIMIT:.0%}"
        words = f"values that differ from the CPU's by {error:.0%} of their spread ({limit})"
    else:
        words = (
            "a constant, where the CPU's values vary"
            if state == "dead"
            else "NaN, infinity or the wrong size"
        )
    values = {"output": part.output["name"], "part": part.name}
    return Evidence(f"output-{state}", f"On {file_name(part.input)}, {part.what} gave {words}.", values)
