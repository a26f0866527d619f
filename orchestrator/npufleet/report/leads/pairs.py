"""A backend's pictures beside the CPU's, worst first."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from npufleet.grouping import grouped
from npufleet.report.gallery import Gallery, Picture, Strip, described, gallery
from npufleet.report.tables import Field, board_field
from npufleet.results.answer_changes import compare_photos
from npufleet.results.records import InputResult
from npufleet.results.things import things
from npufleet.results.verification import Agreement, PartComparison, VerifyResult


@dataclass(frozen=True)
class _Pair:
    """One input on one board, and on the CPU that it was held to."""

    result: VerifyResult
    tested: InputResult | None
    reference: InputResult | None
    parts: Sequence[PartComparison]

    @property
    def photo(self) -> str:
        item = self.tested or self.reference
        assert item
        return item.input

    @functools.cached_property
    def changes(self) -> tuple[str, ...]:
        if not (self.tested and self.reference):
            return ()
        (change,) = compare_photos([self.reference], [self.tested])
        return change.changes if change.outcome == "changed" else ()

    @property
    def unshared(self) -> int:
        """How many things only one side found."""
        ours, theirs = (things(item) if item else Counter() for item in (self.tested, self.reference))
        return ((ours - theirs) + (theirs - ours)).total()

    @property
    def faults(self) -> list[str]:
        if self.tested is None or self.tested.error:
            return ["The backend gave no answer."]
        return [f"The output's {part.part}: {part.state}." for part in self.parts if part.state != "agrees"]

    @property
    def error(self) -> float | None:
        return max((part.error for part in self.parts if part.error is not None), default=None)

    @property
    def badness(self) -> tuple[bool, bool, int, int, float]:
        wrong = bool(self.result.agreement and self.result.agreement.verdict == "mismatch")
        return bool(self.faults), wrong, self.unshared, len(self.changes), self.error or 0


def beside_the_cpu(results: Sequence[VerifyResult]) -> list[Gallery]:
    """Boards that gave a photo the very same answer share its strip."""
    pairs = [pair for result in results if result.agreement for pair in _pairs(result, result.agreement)]
    strips = [(_strip(pair), pair) for pair in sorted(pairs, key=lambda pair: pair.badness, reverse=True)]

    def likeness(entry: tuple[Strip, _Pair]) -> tuple[object, ...]:
        strip, pair = entry
        answers = (item and repr(replace(item, picture=None)) for item in (pair.tested, pair.reference))
        return strip.photo, strip.remark, *(picture.title for picture in strip.pictures), *answers

    shared = [
        replace(group[0][0], boards=[board_field(pair.result) for _, pair in group])
        for group in grouped(strips, likeness)
    ]
    caption = "Worst first. An object whose score is near the threshold can come and go with rounding alone."
    return gallery("Beside the CPU's answer", caption, shared)


def _pairs(result: VerifyResult, agreement: Agreement) -> Iterator[_Pair]:
    tested, references = ({item.input: item for item in items} for items in (result.inputs, agreement.inputs))
    parts = {group[0].input: group for group in grouped(agreement.parts, lambda part: part.input)}
    for name in tested | references:
        yield _Pair(result, tested.get(name), references.get(name), parts.get(name, ()))


def _strip(pair: _Pair) -> Strip:
    result, faults, changes = pair.result, pair.faults, pair.changes
    on_npu = result.npu and result.npu.verdict
    # The title is what ran it, which need not be what was asked for.
    ran = {"proven": "NPU", "delegated": "NPU", "gpu": "GPU", "cpu": "Board's CPU"}.get(
        on_npu or "", "Backend"
    )
    ran += f" ({result.backend.name})" if result.backend and result.backend.name != "cpu" else ""
    on_host = result.agreement and result.agreement.reference == "host"
    sides = ((ran, pair.tested), ("This computer's CPU" if on_host else "CPU", pair.reference))
    pictures = [
        Picture(Field(title), item.picture if item else None, described(item) if item else "no answer")
        for title, item in sides
    ]
    remarks = [f"Against the CPU: {', '.join(changes)}."] * bool(changes) + faults
    if pair.error is not None and not faults:
        remarks.append(f"The raw outputs differ by {pair.error:.1%} of their spread.")
    return Strip(
        pair.photo, pictures, " ".join(remarks), "failed" if faults else "warning" if changes else ""
    )
