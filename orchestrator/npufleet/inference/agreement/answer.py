"""One input's outputs, kept whole for a comparison."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from npufleet.board.agent import checked
from npufleet.errors import BoardError
from npufleet.results.records import InputResult
from npufleet_agent.layout import Layout
from npufleet_agent.runtimes.base import Arrays
from npufleet_agent.vision import InputError, Prepared, Processor

# An object that drift pushes under the score threshold is still found, down to this share of it.
_FAINT_SHARE = 0.3
_ALL_CLASSES = 2000


@dataclass(frozen=True)
class Answer:
    """`prepared` need hold only the photo's fit. `conf` and `iou` default to the layout's."""

    name: str
    layout: Layout
    outputs: Arrays
    prepared: Prepared = field(default_factory=lambda: Prepared([]))
    labels: Sequence[str] = ()
    conf: float | None = None
    iou: float | None = None
    hooks: dict[str, Any] | None = None
    # The reference's answers to the same photo, nudged in several ways: see `noise`.
    nudged: Sequence[Answer] = ()
    # The same model's answer to that photo with red and blue swapped: see `colours`.
    swapped: Answer | None = None

    @functools.cached_property
    def threshold(self) -> float:
        return Processor(self.layout, (), self.conf, hooks=self.hooks).conf

    @functools.cached_property
    def decoded(self) -> InputResult:
        """The answer with its faint objects and all of its classes, which the user is not shown."""
        faint = self.threshold * _FAINT_SHARE
        processor = Processor(self.layout, self.labels, faint, self.iou, _ALL_CLASSES, self.hooks)
        try:
            return checked(InputResult, {**processor.decode(self.prepared, self.outputs), "input": self.name})
        except InputError as fault:
            raise BoardError(f"{self.name}: {fault.message}", fault.hint) from None

    def parts(self) -> dict[str, Any]:
        """Give the real values by meaning, as `Processor.slices` names them."""
        return Processor(self.layout, ()).slices(self.outputs)

    def with_outputs(self, outputs: Arrays) -> Answer:
        return replace(self, outputs=outputs, nudged=(), swapped=None)


# The reference's answer, then the one under test.
Pair = tuple[Answer, Answer]
