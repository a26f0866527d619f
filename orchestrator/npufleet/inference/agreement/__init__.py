"""Whether two backends gave the same answers. Unbiased drift passes; a common error or a dead part fails."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from npufleet.inference.agreement.answer import Answer, Pair
from npufleet.inference.agreement.colours import measure_colours
from npufleet.inference.agreement.decoded import both_found_something, measure_decoded
from npufleet.inference.agreement.measures import DRIFT, Measure, headline, unjudged
from npufleet.inference.agreement.noise import Noise
from npufleet.inference.agreement.parts import compare_parts, is_lively
from npufleet.results import codes
from npufleet.results.records import Evidence
from npufleet.results.verification import Agreement, AgreementVerdict
from npufleet.text.words import plural

__all__ = ["Answer", "Pair", "compare", "noise_of"]

_MOST_FAULTS = 8
_FEW_INPUTS = 5
# A measure that fails by less than this share of its limit may be bad luck.
_NARROW = 1.5
# Another fault may lean a little towards swapped colours. Only so much of it names them as the cause.
_MOSTLY = 0.5


def compare(
    pairs: Sequence[Pair], reference: Literal["board", "host"], noise: Noise | None = None
) -> Agreement:
    """Each pair is one input's answer from the reference CPU, then from the backend under test.

    `noise` spares the work of `noise_of` where one reference is compared many times.
    """
    noise = noise or noise_of(pairs)
    parts, results = compare_parts(pairs, noise), list(map(noise.fit, measure_decoded(pairs, DRIFT)))

    def agreement(verdict: AgreementVerdict, evidence: Sequence[Evidence]) -> Agreement:
        return Agreement(
            verdict=verdict, reference=reference, evidence=tuple(evidence), parts=parts.comparisons
        )

    failed = [each for each in (*results, *parts.measures) if not each.passed]
    faults = [
        *parts.faults[:_MOST_FAULTS],
        *(each.evidence("results-differ") for each in headline(results, _MOST_FAULTS) if not each.passed),
        *(each.evidence("output-wrong") for each in headline(parts.measures) if not each.passed),
    ]
    colours = measure_colours(pairs)
    if colours and not colours.passed and (not faults or colours.value > _MOSTLY):
        return agreement("mismatch", [colours.evidence("colours-swapped"), *faults])
    if faults:
        return agreement("mismatch", faults if parts.faults else [*faults, *_if_narrow(pairs, failed)])
    if doubts := unjudged(results):
        return agreement("inconclusive", doubts)
    telling = sum(map(_is_telling, pairs))
    if not telling:
        words = "The CPU found nothing clear in the input, so agreeing with it shows little."
        return agreement("inconclusive", [Evidence(codes.NOTHING_FOUND, words)])
    names = ", ".join(dict.fromkeys(part.part.partition(".")[0] for part in parts.comparisons))
    whose = "the board's CPU" if reference == "board" else "this computer's CPU"
    summary = (
        f"Compared with {whose} on {plural(len(pairs), 'input')}, {telling} with something in them: {names}."
    )
    errors = [part.error for part in parts.comparisons if part.error is not None]
    return agreement(
        "match",
        [
            Evidence("outputs-agree", summary, {"error": max(errors, default=None)}),
            *(each.evidence("results-agree") for each in headline(results, 3)),
            *(each.evidence("outputs-agree") for each in headline(parts.measures, 1 if results else 3)),
            *_doubts(pairs, telling, noise),
        ],
    )


def noise_of(pairs: Sequence[Pair]) -> Noise:
    """Measure the reference against its own nudged runs."""
    measures = list[Measure]()
    for draw in range(max(len(ours.nudged) for ours, _ in pairs)):
        runs = [(ours, ours.nudged[draw]) for ours, _ in pairs if draw < len(ours.nudged)]
        measures += [*measure_decoded(runs, DRIFT), *compare_parts(runs, Noise()).measures]
    return Noise(measures)


def _doubts(pairs: Sequence[Pair], telling: int, noise: Noise) -> Iterator[Evidence]:
    """Say what a match may have hidden."""
    if telling < _FEW_INPUTS and pairs[0][0].prepared.fit:
        words = f"A small fault can hide in {plural(telling, 'photo')}. Ten or more would show it."
        yield Evidence(codes.FEW_INPUTS, words)
    if noise.is_high:
        words = "The limits are wide, since a change of one grey level moves the CPU's own answer much."
        yield Evidence(codes.NOISY_MODEL, words)


def _if_narrow(pairs: Sequence[Pair], failed: Sequence[Measure]) -> Iterator[Evidence]:
    if len(pairs) < _FEW_INPUTS and all(each.follows_noise and each.excess < _NARROW for each in failed):
        words = "Rounding alone seldom goes this far. Ten or more inputs would tell it from a fault."
        yield Evidence(codes.FEW_INPUTS, words)


def _is_telling(pair: Pair) -> bool:
    found = both_found_something(*pair)
    return is_lively(pair[0]) if found is None else found
