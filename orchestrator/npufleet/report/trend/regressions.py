"""Finds the runs at which a series got lastingly worse."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from npufleet.report.tables import figure
from npufleet.report.trend.series import Point, Series
from npufleet.results.board_comparison import MAX_DROP
from npufleet.results.comparison import THRESHOLD_PERCENT, VERDICT_RANKS, Difference

# One or two odd nights are no step.
_LASTING_RUNS = 3
# A level is that of its first runs, so that a slow creep also crosses the limit in the end.
_LEVEL_RUNS = 7
# A step must be this many times the usual change from run to run.
_SCATTER_WEIGHT = 3


@dataclass(frozen=True)
class Regression:
    """`before` and `after` are typical points. It is not `confirmed` while too few runs have followed."""

    series: Series
    measure: str
    began: Point
    before: Point
    after: Point
    changes: tuple[Difference, ...]
    confirmed: bool
    ended: Point | None

    @property
    def words(self) -> str:
        if self.measure == "status":
            return f"fails: {self.began.failure}"
        if self.measure == "verdict":
            return f"verdict {self.before.verdict} -> {self.after.verdict}"
        before, after = self.before.values[self.measure], self.after.values[self.measure]
        if self.measure == "latency_ms":
            return f"{figure(before)} -> {figure(after)} ms ({after / before - 1:+.0%})"
        return f"{self.measure} {before:.3f} -> {after:.3f}"


def regressions_of(series: Series) -> Iterator[Regression]:
    for measure in ("status", "verdict", *series.measures):
        known = [(point, cost) for point in series.points if (cost := _cost(point, measure)) is not None]
        points, costs = [point for point, _ in known], [cost for _, cost in known]
        limit = _limit(measure, costs)
        steps = list(_steps(costs, limit))
        for (previous, start), (_, end) in itertools.pairwise(itertools.pairwise([0, *steps, len(costs)])):
            before, after = _typical(costs, previous, start), _typical(costs, start, end)
            if costs[start] < costs[before]:
                continue
            recovered = (
                points[index]
                for index in range(start + 1, len(costs))
                if max(costs[index : index + _LASTING_RUNS]) <= costs[before] + limit / 2
            )
            # A change may have come with a run that failed, and so has no value.
            first, last = (series.points.index(points[index]) for index in (start - 1, start))
            changes = tuple(
                change for point in series.points[first + 1 : last + 1] for change in point.changes
            )
            yield Regression(
                series,
                measure,
                began=points[start],
                before=points[before],
                after=points[after],
                changes=changes,
                confirmed=len(costs) - start >= _LASTING_RUNS,
                ended=next(recovered, None),
            )


def _cost(point: Point, measure: str) -> float | None:
    """Put a measure on a scale on which more is worse, and equal steps matter equally."""
    if measure == "status":
        return float(point.failure is not None)
    if measure == "verdict":
        return -VERDICT_RANKS[point.verdict] if point.verdict else None
    value = point.values.get(measure)
    return None if value is None else math.log(value) if measure == "latency_ms" else -value


def _limit(measure: str, costs: Sequence[float]) -> float:
    if measure in ("status", "verdict"):
        return 0
    least = math.log1p(THRESHOLD_PERCENT / 100) if measure == "latency_ms" else MAX_DROP
    moves = [abs(after - before) for before, after in itertools.pairwise(costs)]
    scatter = statistics.median(moves) if len(moves) >= _LEVEL_RUNS else 0
    return max(least, _SCATTER_WEIGHT * scatter) + 1e-9


def _steps(costs: Sequence[float], limit: float) -> Iterator[int]:
    """Yield each index from which the costs stay above or below the level before it."""
    start = 0
    for index in range(1, len(costs)):
        level, coming = costs[_typical(costs, start, index)], costs[index : index + _LASTING_RUNS]
        if min(coming) > level + limit or max(coming) < level - limit:
            start = index
            yield index


def _typical(costs: Sequence[float], start: int, end: int) -> int:
    """Give the index of the median among a stretch's first runs."""
    ranked = sorted(range(start, min(end, start + _LEVEL_RUNS)), key=costs.__getitem__)
    return ranked[len(ranked) // 2]
