"""Decides which cuts to try, and what they prove. It loads nothing itself.

Ops go by their place in running order. A prefix holds every op before some place, with all its branches,
so once one prefix fails, all longer ones do.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from npufleet.results.bisection import BisectVerdict, LoadOutcome

_FAILURES = ("crash", "hang", "refused")
_FAULTS = ("wrong", *_FAILURES)
# How many generations of the suspect's producers join it. Backends fuse only a few ops.
_WIDENINGS = (0, 1, 2, 4)

Places = tuple[int, ...]


class Prober(Protocol):
    """Tries parts of one model on one backend."""

    # For each op, the places of those that make its inputs.
    parents: Sequence[Sequence[int]]

    def whole(self) -> LoadOutcome: ...

    def run(self, ops: Places) -> LoadOutcome:
        """Run these ops, with the CPU's values for all that they read from others."""

    def survey(self, end: int) -> int | None:
        """Expose every output of a prefix, and give the first op whose own error is a fault, if any."""

    def fusing_harms(self) -> bool:
        """Whether the whole model's outputs were much worse than they were in the survey."""

    def inherits(self, place: int) -> bool:
        """Whether the CPU, given the backend's inputs to the last op of a prefix, errs as the backend did."""

    def narrowed(self, first: int, last: int) -> None:
        """Note that the fault lies between these ops."""


@dataclass(frozen=True)
class Conclusion:
    """`window` is the smallest cut that showed `outcome`, and ends in the op at fault."""

    verdict: BisectVerdict
    window: Places = ()
    outcome: LoadOutcome = "right"


def search(prober: Prober, *, halve: bool = True) -> Conclusion:
    """Find the first op at fault. Without `halve`, only the survey can name one."""
    count, whole = len(prober.parents), prober.whole()
    if whole == "unsteady":
        return Conclusion("intermittent")
    end, failing = count, None
    if whole in _FAILURES and halve:
        failing = end = _first_bad(prober, _FAILURES)
    # An error can fade or grow on its way, which would mislead the halving. An op's own error cannot.
    suspect = prober.survey(end) if end else None
    found = None if suspect is None else _confirm(prober, suspect, halved=False)
    if found and found.verdict != "drift":
        return found
    if failing is not None:
        return _confirm(prober, failing)
    if whole == "right" and not prober.fusing_harms():
        return found or Conclusion("healthy")
    # Exposing every tensor undoes the fusing, and may have hidden the fault.
    return _confirm(prober, _first_bad(prober, _FAULTS)) if halve else Conclusion("unexplained")


def _prefix(end: int) -> Places:
    return tuple(range(end))


def _first_bad(prober: Prober, bad: Sequence[str]) -> int:
    """Halve, given that the whole model is bad."""
    first, last = 0, len(prober.parents) - 1
    while first < last:
        prober.narrowed(first, last)
        middle = (first + last) // 2
        if prober.run(_prefix(middle + 1)) in (*bad, "unsteady"):
            last = middle
        else:
            first = middle + 1
    return first


def _confirm(prober: Prober, suspect: int, *, halved: bool = True) -> Conclusion:
    """Find the smallest window in which the suspect fails on the CPU's inputs, and fails again.

    If it was `halved` out, the prefix that ends in it has failed before.
    """
    prober.narrowed(suspect, suspect)
    left = False
    for window in _windows(prober.parents, suspect):
        outcome = prober.run(window)
        left = left or outcome == "left"
        if outcome == "unsteady" or (outcome in _FAULTS and prober.run(window) != outcome):
            return Conclusion("intermittent")
        if outcome in _FAULTS:
            if _fails_everywhere(prober, window, outcome):
                return Conclusion("everywhere", window, outcome)
            return Conclusion("left-accelerator" if left else "culprit", window, outcome)
    return _in_context(prober, suspect, left, halved)


def _windows(parents: Sequence[Sequence[int]], suspect: int) -> Iterator[Places]:
    window, given = {suspect}, set[int]()
    for generation in range(_WIDENINGS[-1] + 1):
        if generation in _WIDENINGS and window != given:
            given = window
            yield tuple(sorted(window))
        window = window.union(*(parents[place] for place in window))


def _in_context(prober: Prober, suspect: int, left: bool, halved: bool) -> Conclusion:
    """Judge a suspect that no small window convicts, by the prefixes that end at it and just before it."""
    window = _prefix(suspect + 1)
    before = prober.run(window[:-1]) if suspect else "right"
    outcome = prober.run(window)
    if outcome == "wrong" and prober.inherits(suspect):
        return Conclusion("drift")
    if outcome in ("right", "left"):
        # The whole model is judged by its answer, which drift can spoil while each tensor is within limits.
        is_whole = len(window) == len(prober.parents)
        drifts = not halved or (is_whole and prober.whole() == "wrong")
        return Conclusion("drift" if drifts else "intermittent")
    if outcome == "unsteady" or before not in ("right", "left") or prober.run(window) != outcome:
        return Conclusion("intermittent")
    return Conclusion("left-accelerator" if left else "culprit", window, outcome)


def _fails_everywhere(prober: Prober, window: Places, outcome: LoadOutcome) -> bool:
    """A backend that fails on any model fails at the first op too, which is then innocent."""
    count = len(prober.parents)
    if window[-1] > _WIDENINGS[-1]:
        return False
    others = dict.fromkeys(place for place in (count // 2, count - 1, count // 3) if place not in window)
    alike = 0
    for place in others:
        other = prober.run((place,))
        if other not in (outcome, "left"):
            return False
        alike += other == outcome
    return alike > 1
