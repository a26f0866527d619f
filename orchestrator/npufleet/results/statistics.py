"""Statistics of latency samples, which are skewed, and not independent of their neighbours."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from npufleet.results.bench import BenchTiming

_BLOCKS = 10
# Student's t at 97.5%, for 1 to 9 degrees of freedom.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)
_TINY_MS = 1e-9


def percentile(ordered: Sequence[float], percent: float) -> float:
    """Return a percentile of sorted values, interpolated as numpy does by default."""
    place = (len(ordered) - 1) * percent / 100
    below = math.floor(place)
    return ordered[below] + (ordered[math.ceil(place)] - ordered[below]) * (place - below)


def blocks(values: Sequence[float], count: int = _BLOCKS) -> list[Sequence[float]]:
    """Cut values into up to `count` consecutive blocks of nearly equal length."""
    count = min(count, len(values))
    return [values[len(values) * part // count : len(values) * (part + 1) // count] for part in range(count)]


def log_ratio(new: float, base: float) -> float:
    return math.log(max(new, _TINY_MS)) - math.log(max(base, _TINY_MS))


def interval(centre: float, values: Sequence[float]) -> tuple[float, float] | None:
    """The 95% confidence interval, by batches: neighbours share a clock and a temperature."""
    medians = [statistics.median(block) for block in blocks(values)]
    if len(medians) < 2:
        return None
    margin = _half_width(medians) / math.sqrt(len(medians))
    return max(0.0, centre - margin), centre + margin


def with_samples(timing: BenchTiming, samples_ms: Sequence[float]) -> BenchTiming:
    ordered = sorted(samples_ms)
    median, mean = percentile(ordered, 50), statistics.fmean(ordered)
    return replace(
        timing,
        p50_ms=median,
        p90_ms=percentile(ordered, 90),
        p99_ms=percentile(ordered, 99),
        min_ms=ordered[0],
        max_ms=ordered[-1],
        mean_ms=mean,
        stdev_ms=statistics.stdev(ordered) if len(ordered) > 1 else None,
        ci95_ms=interval(median, samples_ms),
        per_second=1000 / mean if mean else None,
        runs=len(ordered),
        samples_ms=tuple(samples_ms),
    )


def with_batches(timing: BenchTiming, batches: Sequence[tuple[int, float]]) -> BenchTiming:
    """Fill in a timing from batches, each a count of runs and their mean."""
    runs = sum(count for count, _ in batches)
    mean = sum(count * mean_ms for count, mean_ms in batches) / runs
    means = tuple(mean_ms for _, mean_ms in batches)
    return replace(
        timing,
        mean_ms=mean,
        ci95_ms=interval(mean, means),
        per_second=1000 / mean if mean else None,
        runs=runs,
        batch_means_ms=means,
    )


def drift(values: Sequence[float]) -> float | None:
    """The last third's median over the first's, less one. None for too few values."""
    if len(values) < 9:
        return None
    first, _, last = map(statistics.median, blocks(values, 3))
    return math.expm1(log_ratio(last, first))


def outliers(values: Sequence[float]) -> list[float]:
    """Find the samples beyond Tukey's outer fence that also took half as long again as the median."""
    ordered = sorted(values)
    low, median, high = (percentile(ordered, percent) for percent in (25, 50, 75))
    fence = max(high + 3 * (high - low), 1.5 * median)
    return [value for value in values if value > fence]


def _half_width(levels: Sequence[float]) -> float:
    return _T[len(levels) - 2] * statistics.stdev(levels)
