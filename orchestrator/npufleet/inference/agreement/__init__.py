"""Whether two backends gave the same answers. Unbiased drift passes; a common error or a dead part fails."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from npufleet.inference.agreement.answer import Answer, Pair
from npufleet.inference.agreement.decoded import both_found_something, measure_decoded
from npufleet.inference.agreement.measures import DRIFT, headline
from npufleet.inference.agreement.parts import compare_parts, is_lively
from npufleet.results import codes
from npufleet.results.records import Evidence
from npufleet.results.verification import Agreement, AgreementVerdict

__all__ = ["Answer", "Pair", "compare"]

_MOST_FAULTS = 8


def compare(pairs: Sequence[Pair], reference: Literal["board", "host"]) -> Agreement:
    """Each pair is one input's answer from the reference CPU, then from the backend under test."""
    parts, results = compare_parts(pairs), measure_decoded(pairs, DRIFT)

    def agreement(verdict: AgreementVerdict, evidence: Sequence[Evidence]) -> Agreement:
        return Agreement(
            verdict=verdict, reference=reference, evidence=tuple(evidence), parts=parts.comparisons
        )

    faults = [
        *parts.faults[:_MOST_FAULTS],
        *(each.evidence("results-differ") for each in headline(results, _MOST_FAULTS) if not each.passed),
        *(each.evidence("output-wrong") for each in headline(parts.measures) if not each.passed),
    ]
    if faults:
        return agreement("mismatch", faults)
    telling = sum(map(_is_telling, pairs))
    if not telling:
        words = "The CPU found nothing clear in the input, so agreeing with it shows little."
        return agreement("inconclusive", [Evidence(codes.NOTHING_FOUND, words)])
    names = ", ".join(dict.fromkeys(part.part.partition(".")[0] for part in parts.comparisons))
    whose = "the board's CPU" if reference == "board" else "this computer's CPU"
    summary = f"Compared with {whose} on {len(pairs)} input(s), {telling} with something in them: {names}."
    errors = [part.error for part in parts.comparisons if part.error is not None]
    return agreement(
        "match",
        [
            Evidence("outputs-agree", summary, {"error": max(errors, default=None)}),
            *(each.evidence("results-agree") for each in headline(results, 3)),
            *(each.evidence("outputs-agree") for each in headline(parts.measures, 1 if results else 3)),
        ],
    )


def _is_telling(pair: Pair) -> bool:
    found = both_found_something(*pair)
    return is_lively(pair[0]) if found is None else found
