"""Two runs of `eval` or of `run`, compared board by board. Pure functions of results."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from npufleet.errors import UsageError
from npufleet.results.answer_changes import PhotoChange, compare_photos
from npufleet.results.comparison import Difference, differences, fallen_verdict
from npufleet.results.encoding import IF_SET, from_data
from npufleet.results.evaluation import MAIN_METRICS, METRIC_NAMES
from npufleet.results.records import Problem, Result
from npufleet.results.stored import StoredResult
from npufleet.text.words import plural

MAX_DROP = 0.01

BoardOutcome = Literal[
    "same",
    "changed",
    "not-compared",
    "more-accurate",
    "less-accurate",
    "worse-verdict",
    "broken",
    "missing",
    "new",
    "fixed",
    "still-failing",
]


@dataclass(frozen=True)
class ScoreChange:
    metric: str
    base: float
    new: float
    change: float


@dataclass(frozen=True, kw_only=True)
class BoardComparison(Result):
    """One board in two runs. Its `status` is `failed` for a regression."""

    backend_name: str | None = None
    outcome: BoardOutcome
    differences: tuple[Difference, ...] = ()
    scores: tuple[ScoreChange, ...] | None = field(default=None, metadata=IF_SET)
    photos: tuple[PhotoChange, ...] | None = field(default=None, metadata=IF_SET)


_Judge = Callable[[BoardComparison, StoredResult, StoredResult], BoardComparison]


def compare_accuracy(
    base: Sequence[StoredResult], new: Sequence[StoredResult], max_drop: float, allow_unreachable: int
) -> list[BoardComparison]:
    """Compare two runs of `eval`. A main metric that fell by more than `max_drop` is a regression."""

    def judge(found: BoardComparison, before: StoredResult, after: StoredResult) -> BoardComparison:
        old, now = _metrics(before), _metrics(after)
        scores = tuple(
            ScoreChange(name, old[name], now[name], now[name] - old[name])
            for name in MAIN_METRICS
            if name in old and name in now
        )
        if not scores:
            raise UsageError("the two runs have no metric in common", "Compare models of one task.")
        found, limit = replace(found, scores=scores), max_drop + 1e-9
        worst = min(scores, key=lambda score: score.change)
        if worst.change < -limit:
            why = f"{METRIC_NAMES[worst.metric]} fell from {worst.base:.4f} to {worst.new:.4f}"
            return _regression(found, "less-accurate", why)
        if lost := [name for name in MAIN_METRICS if name in old and name not in now]:
            return _regression(found, "missing", f"the new run did not measure {METRIC_NAMES[lost[0]]}")
        better = any(score.change > limit for score in scores)
        return replace(found, outcome="more-accurate" if better else "same")

    return _compare(base, new, judge, lambda result: bool(_metrics(result)), allow_unreachable)


def compare_answers(
    base: Sequence[StoredResult], new: Sequence[StoredResult], allow_unreachable: int
) -> list[BoardComparison]:
    """Compare two runs of `run`. With no truth at hand, a changed answer is no regression."""

    def judge(found: BoardComparison, before: StoredResult, after: StoredResult) -> BoardComparison:
        photos = compare_photos(before.inputs, after.inputs)
        outcomes = {photo.outcome for photo in photos}
        if outcomes <= {"missing", "new"}:
            raise UsageError("the two runs have no photo in common", "Photos pair by their names.")
        found = replace(found, photos=photos)
        if "missing" in outcomes:
            lost = [photo.input for photo in photos if photo.outcome == "missing"]
            return _regression(
                found, "missing", f"the new run lacks {plural(len(lost), 'photo')}, such as {lost[0]}"
            )
        if outcomes & {"changed", "broken", "fixed"}:
            return replace(found, outcome="changed")
        return replace(found, outcome="not-compared" if "not-compared" in outcomes else "same")

    def answered(result: StoredResult) -> bool:
        return any(photo.status == "ok" for photo in result.inputs)

    return _compare(base, new, judge, answered, allow_unreachable)


def _compare(
    base: Sequence[StoredResult],
    new: Sequence[StoredResult],
    judge: _Judge,
    measured: Callable[[StoredResult], bool],
    allow_unreachable: int,
) -> list[BoardComparison]:
    pairs = list(_pairs(base, new))
    if not {result.board for result in base} & {result.board for result in new}:
        raise UsageError("the two runs have no board in common", "Results pair by the board's name.")
    found = [_compared(before, after, judge, measured) for before, after in pairs]
    absent = {result.board for result in new if result.status == "unreachable"}
    if len(absent) > allow_unreachable or absent == {result.board for result in new}:
        return found
    return [replace(pair, status="skipped", error=None) if pair.board in absent else pair for pair in found]


def _pairs(
    base: Sequence[StoredResult], new: Sequence[StoredResult]
) -> Iterator[tuple[StoredResult | None, StoredResult | None]]:
    """Pair a board's results by backend. So do two that are left over, as after a fall to the CPU."""
    for board in dict.fromkeys(result.board for result in (*base, *new)):
        gone, added = [], [result for result in new if result.board == board]
        for before in (result for result in base if result.board == board):
            twin = next((after for after in added if _backend(after) == _backend(before)), None)
            if twin:
                added.remove(twin)
                yield before, twin
            else:
                gone.append(before)
        if len(gone) == len(added) == 1:
            yield gone[0], added[0]
        else:
            yield from ((before, None) for before in gone)
            yield from ((None, after) for after in added)


def _compared(
    base: StoredResult | None,
    new: StoredResult | None,
    judge: _Judge,
    measured: Callable[[StoredResult], bool],
) -> BoardComparison:
    sides = [result for result in (new, base) if result]
    found = BoardComparison(
        board=sides[0].board,
        simulated=any(side.simulated for side in sides) or sides[0].simulated,
        backend_name=_backend(sides[0]) or _backend(sides[-1]),
        outcome="new",
        differences=differences(base, new) if base and new else (),
    )
    if base is None:
        return found
    if not measured(base):
        return replace(found, outcome="fixed" if new and measured(new) else "still-failing")
    if new and measured(new):
        found = judge(found, base, new)
        if found.status != "ok":
            return found
        if why := fallen_verdict(base, new):
            return _regression(found, "worse-verdict", why)
        if new.status == "ok" or base.status != "ok":
            return found
    cause = f": {new.error.message}" if new and new.error else ""
    if new and new.status == "failed":
        return _regression(found, "broken", f"it fails now{cause}")
    return _regression(found, "missing", f"the new run did not measure it{cause}")


def _regression(found: BoardComparison, outcome: BoardOutcome, why: str) -> BoardComparison:
    changed = "; ".join(map(str, found.differences))
    problem = Problem(why, f"What changed: {changed}." if changed else None)
    return replace(found, outcome=outcome, status="failed", error=problem)


def _backend(result: StoredResult) -> str | None:
    return result.backend.name if result.backend else None


def _metrics(result: StoredResult) -> dict[str, float]:
    try:
        stored = from_data(dict[str, float | None], result.rest.get("metrics") or {})
    except ValueError as fault:
        raise UsageError(f"the metrics of {result.board} are damaged: {fault}") from None
    return {name: value for name, value in stored.items() if value is not None}
