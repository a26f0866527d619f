"""The geometry of the page's charts. Only numbers leave here, for the template to draw as SVG."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from npufleet.report.tables import figure
from npufleet.results.bench import BenchResult
from npufleet.results.statistics import blocks, percentile

_BINS = 24
_POINTS = 90
_LEAST_MS = 1e-4


@dataclass(frozen=True)
class LogAxis:
    """A logarithmic axis, which maps milliseconds to a percentage of the width."""

    low_ms: float
    high_ms: float

    @classmethod
    def over(cls, values: Sequence[float]) -> LogAxis:
        return cls(max(min(values), _LEAST_MS) / 1.08, max(*values, _LEAST_MS) * 1.08)

    def place(self, ms: float) -> float:
        return round(100 * math.log(max(ms, self.low_ms) / self.low_ms, self.high_ms / self.low_ms), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        decades = range(math.floor(math.log10(self.low_ms)), math.ceil(math.log10(self.high_ms)) + 1)
        inside: list[float] = []
        for steps in ([1], [1, 2, 5], [1, 1.5, 2, 3, 5, 7], range(1, 10), [n / 10 for n in range(10, 100)]):
            values = (step * 10.0**decade for decade in decades for step in steps)
            inside = [value for value in values if self.low_ms <= value <= self.high_ms]
            if len(inside) >= 3:
                break
        return [(self.place(value), f"{value:g}") for value in inside[:: math.ceil(len(inside) / 8) or 1]]


@dataclass(frozen=True)
class Spread:
    """A cell's samples along an axis: the outline of their density, in a box of 100 x 20, and some marks."""

    result: BenchResult
    outline: str
    least: float
    middle: float
    p99: float
    most: float


@dataclass(frozen=True)
class Timeline:
    """Latency and temperature over time, in a box of 100 x 100."""

    result: BenchResult
    line: str
    band: str
    heat: str
    latency_labels: tuple[str, str]
    heat_labels: tuple[str, str] | None
    seconds: str


def spread(result: BenchResult, samples_ms: Sequence[float], axis: LogAxis) -> Spread:
    ordered = sorted(samples_ms)
    marks = [axis.place(percentile(ordered, percent)) for percent in (0, 50, 99, 100)]
    width = max(marks[2] - marks[0], 0.5) / _BINS
    counts = [0] * (_BINS + 1)
    for ms in ordered:
        index = int((axis.place(ms) - marks[0]) / width)
        if index <= _BINS:
            counts[index] += 1
    padded = [0, *counts, 0]
    smooth = [sum(padded[index : index + 3]) + count for index, count in enumerate(counts)]
    heights = [
        (marks[0] + index * width, 9 * math.sqrt(count / max(smooth))) for index, count in enumerate(smooth)
    ]
    outline = _points(
        [*((x, 10 - height) for x, height in heights), *((x, 10 + height) for x, height in reversed(heights))]
    )
    return Spread(result, outline, *marks)


def timeline(result: BenchResult) -> Timeline | None:
    series = result.timing.series_ms if result.timing else ()
    if result.timing is None or len(series) < 2 or min(series) <= 0:
        return None
    parts = blocks(series, _POINTS)
    ends = list(itertools.accumulate(map(sum, parts)))
    xs = [100 * (end - ends[0]) / ((ends[-1] - ends[0]) or 1) for end in ends]
    medians = [statistics.median(part) for part in parts]
    low, high = _padded(min(series), max(*medians, percentile(sorted(series), 99)), 0.1 * min(medians))

    def trace(values: Iterable[float]) -> list[tuple[float, float]]:
        return [(x, _height(value, low, high)) for x, value in zip(xs, values, strict=True)]

    band = [*trace(map(max, parts)), *reversed(trace(map(min, parts)))]
    seconds = result.timing.elapsed_s or ends[-1] / 1000
    heat, heat_labels = _heat(result, seconds)
    labels = (figure(low), figure(high))
    return Timeline(
        result, _points(trace(medians)), _points(band), heat, labels, heat_labels, figure(seconds)
    )


def _heat(result: BenchResult, seconds: float) -> tuple[str, tuple[str, str] | None]:
    readings = result.conditions.hottest_c if result.conditions else []
    if not readings:
        return "", None
    degrees = [value for _, value in readings]
    low, high = math.floor(min(degrees)) - 1, math.ceil(max(*degrees, min(degrees) + 8)) + 1
    points = ((min(100, 100 * at_s / seconds), _height(value, low, high)) for at_s, value in readings)
    return _points(points), (str(low), str(high))


def _padded(low: float, high: float, least_span: float) -> tuple[float, float]:
    """Add a margin to a range. The least span keeps a steady line from looking rough."""
    margin = max(0.08 * (high - low), (least_span - (high - low)) / 2)
    return max(0, low - margin), high + margin


def _height(value: float, low: float, high: float) -> float:
    return max(0, 100 - 100 * (value - low) / ((high - low) or 1))


def _points(points: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x:.2f},{y:.1f}" for x, y in points)
