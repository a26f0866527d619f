"""Compares a classifier's scores."""

from __future__ import annotations

from collections.abc import Sequence

from npufleet.inference.agreement.answer import Answer, Pair
from npufleet.inference.agreement.measures import Limit, Limits, Measure, bias, gap, share
from npufleet.text.words import plural

# A best class that leads by less is a tie, which rounding may decide.
_TIE = 0.02
# A softmax sums to 1 whatever drifts before it, but for the small scores that round to zero.
_WHOLE = (0.8, 1.05)
_WHOLE_ALLOWANCE = 0.12


def measure_classes(pairs: Sequence[Pair], limits: Limits) -> list[Measure]:
    changes, gaps, changed, totals = [], [], [], []
    for reference, tested in pairs:
        ours, theirs = _scores(reference), _scores(tested)
        if not ours:
            continue
        both = {key: (ours.get(key, 0.0), theirs.get(key, 0.0)) for key in {*ours, *theirs}}
        first, second = max(both.values(), key=sum)
        changes.append([(second - first) / max(first, second, 0.25)])
        gaps.append([max(abs(second - first) for first, second in both.values())])
        best, runner_up, *_ = [*ours.values(), 0.0]
        if best - runner_up > _TIE:
            changed.append([float(next(iter(theirs), None) != next(iter(ours)))])
        if _WHOLE[0] < sum(ours.values()) < _WHOLE[1] and _ends_in_softmax(ours):
            totals.append([sum(theirs.values()) / sum(ours.values()) - 1])
    count = f"{int(sum(map(sum, changed)))} of {plural(len(changed), 'input')}"
    whole = Limit(limits.class_bias.floor, _WHOLE_ALLOWANCE)
    return [
        *bias("score-bias", changes, limits.class_bias, "the best score changes by {}"),
        *bias("score-total", totals, whole, "the sum of all scores changes by {}"),
        *gap("score-gap", gaps, limits.class_gap, "the score that differs most does so by {}", ".3f"),
        *share("best-class", changed, limits.changed_classes, f"the best class differs on {count}, or {{}}"),
    ]


def _ends_in_softmax(scores: dict[int, float]) -> bool:
    """A few independent scores can sum to about 1 by chance."""
    return len(scores) > 100 or (len(scores) > 1 and abs(sum(scores.values()) - 1) < 0.02)


def _scores(answer: Answer) -> dict[int, float]:
    """Give each class's score, best first."""
    return {entry.class_id: entry.score or 0.0 for entry in answer.decoded.classes or ()}
