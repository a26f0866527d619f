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

    @property
    def is_identical(self) -> bool:
        return identical(self.first.outputs, self.outputs)


def with_repeats(agreement: Agreement, repeats: Sequence[Repeat], *, keeps_state: bool) -> Agreement:
    """Add what the repeats show. One that differs by more than drift makes a mismatch."""
    if not repeats:
        return agreement
    changed = [repeat for repeat in repeats if not repeat.is_identical]
    total = sum(repeat.count for repeat in repeats)
    if changed and keeps_state:
        words = "The model's answer depends on earlier inferences, so repeats were not compared."
        return replace(agreement, evidence=(*agreement.evidence, Evidence("keeps-state", words)))
    judged = [
        (each, compare([(each.first, each.first.with_outputs(each.outputs))], "board")) for each in changed
    ]
    bad = [(repeat, outcome) for repeat, outcome in judged if outcome.verdict == "mismatch"]
    values = {"invokes": total, "bad": sum(repeat.count for repeat, _ in bad)}
    if not bad:
        how = "within the limits of drift" if changed else "bit for bit"
        words = f"{total} inferences on two inputs in turn each gave that input's first answer, {how}."
        return replace(agreement, evidence=(*agreement.evidence, Evidence("repeats-agree", words, values)))
    words = f"{values['bad']} of {total} inferences did not give the answer that their input gave at first."
    if all(any(identical(each.outputs, other.first.outputs) for other in repeats) for each, _ in bad):
        words += " They gave the other input's: the output is stale."
    earlier = agreement.evidence if agreement.verdict == "mismatch" else ()
    evidence = (*earlier, Evidence("repeats-differ", words, values), bad[0][1].evidence[0])
    return replace(agreement, verdict="mismatch", evidence=evidence)
