"""Compares a converted model's answers with its source's, whose tensors may be arranged quite otherwise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from npufleet.inference.agreement.answer import Answer, Pair
from npufleet.inference.agreement.decoded import both_found_something, is_covered, measure_decoded
from npufleet.inference.agreement.measures import CONVERSION, Measure, headline, unjudged
from npufleet.inference.agreement.tensors import measure_trends, pooled_error, trend, wrong_or_drift
from npufleet.results import codes
from npufleet.results.records import Evidence
from npufleet.results.verification import AgreementVerdict
from npufleet_agent.vision import Processor


class _IncomparableError(Exception):
    """The two models' outputs cannot be paired."""


def compare_converted(pairs: Sequence[Pair]) -> tuple[AgreementVerdict, tuple[Evidence, ...]]:
    """Each pair is one input's answer from the source, then from the converted model."""
    try:
        measures = _measure(pairs)
    except _IncomparableError as reason:
        return "inconclusive", (Evidence("not-compared", str(reason)),)
    failed = sorted((each for each in measures if not each.passed), key=lambda each: -each.excess)
    if failed:
        return "mismatch", tuple(measure.evidence("conversion-differs") for measure in failed)
    if doubts := unjudged(measures):
        return "inconclusive", tuple(doubts)
    if not measures or all(both_found_something(*pair) is False for pair in pairs):
        words = "The two models found nothing in common, and nothing clear, so agreeing shows little."
        return "inconclusive", (Evidence(codes.NOTHING_FOUND, words),)
    return "match", tuple(measure.evidence("conversion-agrees") for measure in headline(measures))


def difference(pair: Pair) -> float:
    """Give the largest share of its limit that a measure of this one input takes."""
    return max((measure.excess for measure in _measure([pair])), default=0.0)


def _measure(pairs: Sequence[Pair]) -> list[Measure]:
    source, converted = pairs[0]
    if source.layout["task"] != converted.layout["task"]:
        return list(_measure_tensors(pairs))
    measures = measure_decoded(pairs, CONVERSION)
    return measures if is_covered(source) else [*measures, *_measure_tensors(pairs)]


def _measure_tensors(pairs: Sequence[Pair]) -> Iterator[Measure]:
    aligned = [_aligned(*pair) for pair in pairs]
    for name in aligned[0]:
        sides, what = [outputs[name] for outputs in aligned], f"output '{name}'"
        differences = [wrong_or_drift(*side) for side in sides]
        if broken := sum(each.state == "garbage" for each in differences):
            yield Measure("not-finite", broken, 0.4, f"{what} holds NaN or infinity on {{}} input(s)", ".0f")
        if (error := pooled_error(differences)) is not None:
            limit = CONVERSION.tensor_error.at(len(pairs))
            yield Measure("tensor-error", error, limit, f"the error of {what} is {{}} of its spread")
        yield from measure_trends(what, list(filter(None, (trend(*side) for side in sides))), CONVERSION)


def _aligned(source: Answer, converted: Answer) -> dict[str, tuple[Any, Any]]:
    """Pair each of the source's outputs with the converted one that fits best: converters rename them."""
    ours, theirs = (Processor(side.layout, ()).dequantized(side.outputs) for side in (source, converted))
    paired = {}
    for name, expected in ours.items():
        fitting = [
            (float(np.nan_to_num(np.abs(form - expected.astype(np.float64))).mean()), key, form)
            for key, got in theirs.items()
            for form in _arrangements(got, expected.shape)
        ]
        if not fitting:
            tasks = source.layout["task"], converted.layout["task"]
            cause = "" if tasks[0] == tasks[1] else f"The source is read as {tasks[0]}, not {tasks[1]}. "
            raise _IncomparableError(
                f"{cause}No converted output has the shape {list(expected.shape)} of the source's '{name}'."
            )
        _, key, form = min(fitting, key=lambda fit: fit[0])
        paired[name] = (expected, form)
        del theirs[key]
    return paired


def _arrangements(got: Any, shape: tuple[int, ...]) -> Iterator[Any]:
    """Give the tensor in that shape: as it is, or with its channels moved first or last."""
    moved = [np.moveaxis(got, -1, 1), np.moveaxis(got, 1, -1)] if got.ndim > 2 else []
    for form in (got, *moved):
        if form.squeeze().shape == tuple(size for size in shape if size != 1):
            yield form.reshape(shape)
