"""A measured difference with its limit, and the limits themselves.

A limit is `floor + allowance / sqrt(n)` for n independent samples. Noise averages out as n grows, and a
fault does not, so more photos tighten each limit without making honest drift likelier to pass it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from npufleet.results import codes
from npufleet.results.records import Evidence

# Objects in one photo drift together to about this degree, so each counts as less than a whole sample.
_CORRELATION = 0.2
# A bias is told from noise at this many standard errors.
_STANDARD_ERRORS = 4.0
# The allowance weighs as much as this many samples, against the scatter that was measured.
_PRIOR_SAMPLES = 2
_SHARE_FORM = ".0%"

# One list of values for each photo.
Samples = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Limit:
    floor: float
    allowance: float

    def at(self, samples: float) -> float:
        return self.floor + self.allowance / math.sqrt(samples)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """How far two honest runs may differ. Places and sizes are shares of an object's own size."""

    lost_objects: Limit
    # Whether a very clear object may leave no trace at all.
    may_vanish: bool
    score_bias: Limit
    score_gap: Limit
    box_bias: Limit
    box_gap: Limit
    mask_gap: Limit
    keypoint_bias: Limit
    keypoint_gap: Limit
    class_bias: Limit
    class_gap: Limit
    changed_classes: Limit
    area_bias: Limit
    map_gap: Limit
    tensor_error: Limit
    tensor_bias: Limit


# One file on two backends, which differ only in their rounding.
DRIFT = Limits(
    lost_objects=Limit(0.05, 0.7),
    may_vanish=False,
    score_bias=Limit(0.04, 0.35),
    score_gap=Limit(0.06, 0.2),
    box_bias=Limit(0.015, 0.12),
    box_gap=Limit(0.1, 0.25),
    mask_gap=Limit(0.12, 0.35),
    keypoint_bias=Limit(0.01, 0.05),
    keypoint_gap=Limit(0.04, 0.15),
    class_bias=Limit(0.05, 0.6),
    class_gap=Limit(0.08, 0.25),
    changed_classes=Limit(0.25, 1.1),
    area_bias=Limit(0.05, 0.35),
    map_gap=Limit(0.1, 0.3),
    tensor_error=Limit(0.25, 0.25),
    tensor_bias=Limit(0.03, 0.1),
)
# A model and a conversion of it that takes another size, and may be quantized too.
RESIZING = Limits(
    lost_objects=Limit(0.25, 0.7),
    may_vanish=True,
    score_bias=Limit(0.25, 0.35),
    score_gap=Limit(0.2, 0.25),
    box_bias=Limit(0.06, 0.2),
    box_gap=Limit(0.25, 0.25),
    mask_gap=Limit(0.3, 0.35),
    keypoint_bias=Limit(0.03, 0.08),
    keypoint_gap=Limit(0.07, 0.18),
    class_bias=Limit(0.25, 0.8),
    class_gap=Limit(0.2, 0.35),
    changed_classes=Limit(0.35, 1.1),
    area_bias=Limit(0.15, 0.4),
    map_gap=Limit(0.25, 0.35),
    tensor_error=Limit(0.35, 0.25),
    tensor_bias=Limit(0.12, 0.15),
)
# A model and its conversion at the same size, which may be quantized.
QUANTIZATION = replace(
    RESIZING,
    lost_objects=Limit(0.15, 0.8),
    score_bias=Limit(0.15, 0.45),
    score_gap=Limit(0.12, 0.32),
    box_gap=Limit(0.13, 0.35),
)


@dataclass(frozen=True)
class Measure:
    """`words` state the difference, with a field for its size. `form` formats that and the limit."""

    name: str
    value: float
    limit: float
    words: str
    form: str = ".1%"
    # What the limit falls to on very many inputs, and the least that `noise` may make of it.
    floor: float | None = None

    @property
    def excess(self) -> float:
        """The share of its limit that the difference takes."""
        return abs(self.value) / self.limit

    @property
    def passed(self) -> bool:
        return self.excess <= 1

    @property
    def is_signed(self) -> bool:
        return self.form.startswith("+")

    @property
    def can_fail(self) -> bool:
        """How often something happens cannot pass 100%, and on very few inputs its limit does."""
        return self.form != _SHARE_FORM or self.limit < 1

    @property
    def follows_noise(self) -> bool:
        """How often something happens is too rare for a few nudged runs to show its noise."""
        return self.floor is not None and self.form != _SHARE_FORM

    @property
    def stated(self) -> str:
        # Adding zero drops the sign of a value that rounds to nothing.
        return self.words.replace("{}", format(round(self.value, 3) + 0.0, self.form), 1)

    def evidence(self, code: str) -> Evidence:
        stated, limit = self.stated, format(self.limit, self.form.lstrip("+"))
        values = {"measure": self.name, "value": round(self.value, 4), "limit": round(self.limit, 4)}
        return Evidence(code, f"{stated[0].upper()}{stated[1:]} (limit {limit}).", values)


def gap(name: str, samples: Samples, limit: Limit, words: str, form: str = ".1%") -> list[Measure]:
    """Measure the mean of differences that have no sign. With no sample there is no measure."""
    values = [value for photo in samples for value in photo]
    if not values:
        return []
    return [Measure(name, float(np.mean(values)), limit.at(_independent(samples)), words, form, limit.floor)]


def share(name: str, samples: Samples, limit: Limit, words: str) -> list[Measure]:
    """Measure how often something happens."""
    return gap(name, samples, limit, words, _SHARE_FORM)


def bias(name: str, samples: Samples, limit: Limit, words: str) -> list[Measure]:
    """Measure what signed differences have in common. The less they scatter, the less of it passes."""
    values = np.array([value for photo in samples for value in photo])
    if not values.size:
        return []
    # One object that jumps is no bias, so the extremes count as their neighbours do.
    ordered, cut = np.sort(values), (len(values) + 2) // 5
    values = np.clip(values, ordered[cut], ordered[-1 - cut])
    squares = _PRIOR_SAMPLES * limit.allowance**2 + _STANDARD_ERRORS**2 * values.var() * len(values)
    allowance = min(math.sqrt(squares / (_PRIOR_SAMPLES + len(values) - 1)), limit.allowance)
    allowed = Limit(limit.floor, allowance).at(_independent(samples))
    return [Measure(name, float(values.mean()), allowed, words, "+.1%", limit.floor)]


def _independent(samples: Samples) -> float:
    return sum(len(photo) / (1 + _CORRELATION * (len(photo) - 1)) for photo in samples)


def headline(measures: Sequence[Measure], most: int = 4) -> list[Measure]:
    """Choose the measures to show for a match: those that came nearest to their limits."""
    return sorted((each for each in measures if each.can_fail), key=lambda measure: -measure.excess)[:most]


def unjudged(measures: Sequence[Measure]) -> list[Evidence]:
    """Name what happened on too few inputs for any limit to apply, or on most of too few to fail."""
    stated = (
        each.stated
        for each in measures
        if each.form == _SHARE_FORM and each.value > (0.5 if each.can_fail else 0)
    )
    return [
        Evidence(codes.FEW_INPUTS, f"Too few inputs to tell a fault from rounding: {words}.")
        for words in stated
    ]
