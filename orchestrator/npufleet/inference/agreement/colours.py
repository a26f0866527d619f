"""Finds red read as blue. That only scatters a detector's results, as heavy drift or quantization would.

So one side also runs each photo with the two swapped, and the other side's answer leans towards one of its
two runs. Where colour hardly matters chance decides which, so a leaning must go beyond chance.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from npufleet.inference.agreement.answer import Answer, Pair
from npufleet.inference.agreement.measures import Measure
from npufleet.inference.agreement.parts import is_selected
from npufleet.inference.agreement.tensors import finite
from npufleet_agent.layout import Layout

_FLOOR = 0.05
_STANDARD_ERRORS = 4.0
# How far one photo leans by chance, where no nudged run shows it.
_USUAL_CHANCE = 0.3


def in_other_order(layout: Layout) -> Layout | None:
    """Give the layout that swaps a photo's red and blue, or None if the model takes no colours."""
    image = layout["image"]
    if not image or image["channels"] != 3:
        return None
    return {**layout, "image": {**image, "bgr": not image["bgr"]}}


def leaning(true: float, other: float) -> float:
    """Say by what share the second distance is the shorter. It is negative if it is the longer."""
    return (true - other) / (max(true, other) or 1.0)


def measure_colours(pairs: Sequence[Pair]) -> Measure | None:
    """Give a measure only where a backend's outputs lean towards the reference's for swapped photos."""
    leanings, by_chance = [], list[float]()
    for ours, theirs in pairs:
        if ours.swapped and (towards_swapped := _leanings(ours, theirs, [ours.swapped])):
            leanings += towards_swapped
            by_chance += _leanings(ours, theirs, ours.nudged) or [_USUAL_CHANCE]
    if not leanings or (mean := float(np.mean(leanings))) <= 0:
        return None
    limit = _FLOOR + _STANDARD_ERRORS * math.sqrt(np.mean(np.square(by_chance)) / len(leanings))
    words = "the outputs are {} nearer to those that the CPU gives with red and blue swapped"
    return Measure("colours-swapped", mean, limit, words)


def _leanings(reference: Answer, tested: Answer, rivals: Sequence[Answer]) -> list[float]:
    """An answer of another shape, as when the model keeps more rows, has no distance and is left out."""
    ours, theirs = _values(reference), _values(tested)
    spreads = [float(part.std()) or 1.0 for part in ours]

    def fits(parts: Sequence[Any]) -> bool:
        return [part.shape for part in parts] == [part.shape for part in theirs]

    def distance(parts: Sequence[Any]) -> float:
        sides = zip(parts, theirs, spreads, strict=True)
        return sum(float(np.abs(part - got).mean()) / spread for part, got, spread in sides)

    if not fits(ours):
        return []
    true = distance(ours)
    return [leaning(true, distance(parts)) for parts in map(_values, rivals) if fits(parts)]


def _values(answer: Answer) -> list[Any]:
    """Rows that the model selected may change places, so they are sorted."""
    parts = ((name, finite(part).reshape(part.shape)) for name, part in answer.parts().items() if part.size)
    return [np.sort(part, axis=0) if is_selected(answer.layout, name) else part for name, part in parts]
