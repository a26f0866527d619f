"""Compares decoded answers, in the way that suits what they hold."""

from __future__ import annotations

from collections.abc import Sequence

from npufleet.inference.agreement.answer import Answer, Pair
from npufleet.inference.agreement.class_maps import measure_class_maps, shares_a_region
from npufleet.inference.agreement.classes import measure_classes
from npufleet.inference.agreement.measures import Limits, Measure
from npufleet.inference.agreement.objects import measure_objects, shares_an_object

# The tasks whose whole answer the measures here cover. Any other is held to the limits of raw tensors too.
_COVERED_TASKS = ("detect", "segment", "pose", "obb", "classify", "semantic")


def is_covered(answer: Answer) -> bool:
    return answer.layout["task"] in _COVERED_TASKS and not answer.decoded.undecoded


def measure_decoded(pairs: Sequence[Pair], limits: Limits) -> list[Measure]:
    decoded = pairs[0][0].decoded
    if decoded.detections is not None:
        return measure_objects(pairs, limits)
    if decoded.segments is not None:
        return measure_class_maps(pairs, limits)
    return measure_classes(pairs, limits) if decoded.classes is not None else []


def both_found_something(reference: Answer, tested: Answer) -> bool | None:
    """Two empty answers are equal, and prove nothing. None stands for a task that does not search."""
    if reference.decoded.detections is not None:
        return shares_an_object(reference, tested)
    return shares_a_region(reference, tested) if reference.decoded.segments is not None else None
