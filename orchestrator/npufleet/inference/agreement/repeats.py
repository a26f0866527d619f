"""Whether every repeat of an input gave the answer that it gave at first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from npufleet.inference.agreement import compare
from npufleet.inference.agreement.answer import Answer
from npufleet.results.records import Evidence
from npufleet.results.verification import Agreement
from npufleet_agent.runtimes.base import Arrays
from npufleet_agent.worker.ledger import identical


@dataclass(frozen=True)
class Repeat:
    """So many invokes gave these outputs, for the input whose first answer was `first`."""

    first: Answer
    outputs: Arrays
    count: int
    # The answer to the input that it took turns with.
    rival: Answer | None = None

    @property
    def is_rivals(self) -> bool:
        return self.rival is not None and identical(self.rival.outputs, self.outputs)

    @property
    def is_identical(self) -> bool:
        return identical(self.first.outputs, self.outputs)


def with_repeats(
    agreement: Agreement, repeats: Sequence[Repeat], on_cpu: Sequence[Repeat], *, stateful: bool
) -> Agreement:
    """Add what the repeats show. One that is stale, or differs by more than drift, makes a mismatch.

    A `stateful` model's repeats are a sequence, and each step is held to that step of the board's CPU.
    """
    if not repeats:
        return agreement
    if stateful and on_cpu and agreement.reference == "board":
        steps = [
            Repeat(ours.first.with_outputs(ours.outputs), theirs.outputs, 1)
            for ours, theirs in zip(on_cpu, repeats, strict=False)
        ]
        return _judged(agreement, steps, [], "in a row", "the CPU's answer at that step")
    if stateful or not all(repeat.is_identical for repeat in on_cpu):
        words = "The model's answer depends on earlier inferences, so repeats were not compared."
        return replace(agreement, evidence=(*agreement.evidence, Evidence("keeps-state", words)))
    # A model may well give two inputs one answer, such as that there is nothing in either.
    tells_apart = not any(each.is_rivals for each in on_cpu) if on_cpu else agreement.verdict == "match"
    stale = [each for each in repeats if each.is_rivals and tells_apart]
    fresh = [each for each in repeats if not (each.is_rivals and tells_apart)]
    return _judged(agreement, fresh, stale, "on two inputs in turn", "that input's first answer")


def _judged(
    agreement: Agreement, fresh: Sequence[Repeat], stale: Sequence[Repeat], how: str, expected: str
) -> Agreement:
    changed = [each for each in fresh if not each.is_identical]
    outcomes = [
        (each, compare([(each.first, each.first.with_outputs(each.outputs))], "board")) for each in changed
    ]
    wrong = [(each, outcome.evidence[0]) for each, outcome in outcomes if outcome.verdict == "mismatch"]
    bad, total = _invokes([*stale, *(each for each, _ in wrong)]), _invokes([*stale, *fresh])
    values = {"invokes": total, "bad": bad}
    if not bad:
        nearly = "within the limits of drift" if changed else "bit for bit"
        words = f"{total} inferences {how} each gave {expected}, {nearly}."
        return replace(agreement, evidence=(*agreement.evidence, Evidence("repeats-agree", words, values)))
    words = f"{bad} of {total} inferences did not give their input's answer."
    if stale:
        words += f" {_invokes(stale)} gave the other input's: the output is stale, or ignores the input."
    earlier = agreement.evidence if agreement.verdict == "mismatch" else ()
    evidence = (*earlier, Evidence("repeats-differ", words, values), *(cause for _, cause in wrong[:1]))
    return replace(agreement, verdict="mismatch", evidence=evidence)


def _invokes(repeats: Sequence[Repeat]) -> int:
    return sum(each.count for each in repeats)
