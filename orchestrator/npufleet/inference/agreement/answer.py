"""One input's outputs, kept whole for a comparison."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from npufleet.board.agent import checked
from npufleet.results.records import InputResult
from npufleet_agent.layout import Layout, head_of
from npufleet_agent.runtimes.base import Arrays
from npufleet_agent.vision import Prepared, Processor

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

    @property
    def threshold(self) -> float:
        return head_of(self.layout).get("conf", 0.0) if self.conf is None else self.conf

    @functools.cached_property
    def decoded(self) -> InputResult:
        """The answer with its faint objects and all of its classes, which the user is not shown."""
        processor = Processor(self.layout, self.labels, self.threshold * _FAINT_SHARE, self.iou, _ALL_CLASSES)
        return checked(InputResult, {**processor.decode(self.prepared, self.outputs), "input": self.name})

    def parts(self) -> dict[str, Any]:
        """Give the real values by meaning, as `Processor.slices` names them."""
        return Processor(self.layout, ()).slices(self.outputs)

    def with_outputs(self, outputs: Arrays) -> Answer:
        return replace(self, outputs=outputs)


# The reference's answer, then the one under test.
Pair = tuple[Answer, Answer]
