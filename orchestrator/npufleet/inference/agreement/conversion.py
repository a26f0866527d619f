"""Compares a converted model's answers with its source's, whose tensors may be arranged quite otherwise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from npufleet.inference.agreement.answer import Answer, Pair
from npufleet.inference.agreement.colours import leaning
from npufleet.inference.agreement.decoded import both_found_something, is_covered, measure_decoded
from npufleet.inference.agreement.measures import (
    QUANTIZATION,
    RESIZING,
    Limit,
    Limits,
    Measure,
    headline,
    unjudged,
)
from npufleet.inference.agreement.tensors import measure_trends, pooled_error, trend, wrong_or_drift
from npufleet.results import codes
from npufleet.results.records import Evidence
from npufleet.results.verification import AgreementVerdict
from npufleet.text.words import plural
from npufleet_agent.vision import Processor

_COLOUR_LEANING = Limit(0.05, 0.7)
# One weak object can tip a photo or two altogether.
_FEWEST_LEANING = 3


class _IncomparableError(Exception):
    """The two models' outputs cannot be paired."""


def compare_converted(pairs: Sequence[Pair]) -> tuple[AgreementVerdict, tuple[Evidence, ...]]:
    """Each pair is one input's answer from the source, then from the converted model."""
    try:
        measures, colours = _measure(pairs), _measure_colours(pairs)
    except _IncomparableError as reason:
        return "inconclusive", (Evidence("not-compared", str(reason)),)
    failed = sorted((each for each in measures if not each.passed), key=lambda each: -each.excess)
    if colours and not colours.passed:
        failed.insert(0, colours)
    if failed:
        return "mismatch", (*(each.evidence("conversion-differs") for each in failed), *_resized(pairs[0]))
    if doubts := unjudged(measures):
        return "inconclusive", tuple(doubts)
    if not measures or all(both_found_something(*pair) is False for pair in pairs):
        words = "The two models found nothing in common, and nothing clear, so agreeing shows little."
        return "inconclusive", (Evidence(codes.NOTHING_FOUND, words),)
    agreeing = (measure.evidence("conversion-agrees") for measure in headline(measures))
    return "match", (*agreeing, *_doubt(measures, colours, len(pairs)))


def difference(pair: Pair) -> float:
    """Give the largest share of its limit that a measure of this one input takes."""
    return max((measure.excess for measure in _measure([pair])), default=0.0)


def _measure_colours(pairs: Sequence[Pair]) -> Measure | None:
    """Give a measure only where the converted model comes nearer to its source on swapped photos."""
    distances = [_distances(ours, got, got.swapped) for ours, got in pairs if got.swapped]
    leanings = [leaning(*both) for both in distances if any(both)]
    if not leanings or (mean := float(np.mean(leanings))) <= 0:
        return None
    limit = _COLOUR_LEANING.at(len(leanings)) if len(leanings) >= _FEWEST_LEANING else 1.0
    words = "with its `bgr` setting reversed, its answers come {} nearer to the source's"
    return Measure("colours-swapped", mean, limit, words)


def _distances(source: Answer, *converted: Answer) -> list[float]:
    """Weak objects count too, since a photo has few clear ones."""
    ours, *others = (replace(side, conf=side.threshold / 2) for side in (source, *converted))
    return [
        sum(each.excess for each in _measure([(ours, theirs)]) if not each.is_signed) for theirs in others
    ]


def _doubt(measures: Sequence[Measure], colours: Measure | None, inputs: int) -> Iterator[Evidence]:
    """Name the largest difference that would fail if it held on many inputs."""
    beyond = [each for each in measures if each.floor is not None and abs(each.value) > each.floor]
    if colours and colours.excess > 0.5:
        beyond = [colours]
    for measure in headline(beyond, 1):
        words = f"The conversion may have lost accuracy, and {plural(inputs, 'input')} cannot tell"
        yield Evidence(codes.CONVERSION_DOUBTFUL, f"{words}: {measure.stated}.")


def _sizes(pair: Pair) -> list[str]:
    images = (side.layout["image"] for side in pair)
    return [f"{image['width']} x {image['height']}" for image in images if image]


def _limits(pair: Pair) -> Limits:
    return RESIZING if len(set(_sizes(pair))) > 1 else QUANTIZATION


def _resized(pair: Pair) -> Iterator[Evidence]:
    if _limits(pair) is RESIZING:
        source, converted = _sizes(pair)
        yield Evidence(
            "other-size", f"It takes {converted} and its source {source}, which changes answers too."
        )


def _measure(pairs: Sequence[Pair]) -> list[Measure]:
    source, converted = pairs[0]
    if source.layout["task"] != converted.layout["task"]:
        return list(_measure_tensors(pairs))
    measures = measure_decoded(pairs, _limits(pairs[0]))
    return measures if is_covered(source) else [*measures, *_measure_tensors(pairs)]


def _measure_tensors(pairs: Sequence[Pair]) -> Iterator[Measure]:
    aligned, limits = [_aligned(*pair) for pair in pairs], _limits(pairs[0])
    for name in aligned[0]:
        sides, what = [outputs[name] for outputs in aligned], f"output '{name}'"
        differences = [wrong_or_drift(*side) for side in sides]
        if broken := sum(each.state == "garbage" for each in differences):
            yield Measure(
                "not-finite", broken, 0.4, f"{what} holds NaN or infinity on {{}} of the inputs", ".0f"
            )
        if (error := pooled_error(differences)) is not None:
            limit = limits.tensor_error.at(len(pairs))
            yield Measure("tensor-error", error, limit, f"the error of {what} is {{}} of its spread")
        yield from measure_trends(what, list(filter(None, (trend(*side) for side in sides))), limits)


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
