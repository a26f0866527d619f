"""A model's answers and speed on one backend, kept whole for a comparison.

Inputs are prepared and outputs decoded on this computer, so both sides get the same bytes and decoder.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from npufleet import samples
from npufleet.board.agent import checked
from npufleet.errors import BoardError
from npufleet.inference.agreement import Answer
from npufleet.inference.feeding import failed_input
from npufleet.inference.inputs import Input, read_input
from npufleet.inference.loaded_model import LoadedModel
from npufleet.results.folder import RunFolder
from npufleet.results.records import InputResult, Problem, Timing
from npufleet_agent.runtimes.base import Arrays
from npufleet_agent.vision import InputError, Prepared, Processor

_GENERATED = Input("generated input", "generated")
_TIMED_MS = 400.0
_FEWEST_RUNS = 3
_MOST_RUNS = 50


@dataclass
class Answers:
    """`results` has an entry for each input that was tried, and `answers` for each that ran."""

    folder: RunFolder | None = None
    picture_suffix: str = ".jpg"
    results: list[InputResult] = field(default_factory=list)
    answers: dict[str, Answer] = field(default_factory=dict)
    timing: Timing | None = None
    _tensors: Arrays = field(default_factory=list)

    def collect(self, model: LoadedModel, inputs: Sequence[Input]) -> None:
        """Run each input once. With none, a model of photos gets our own, and any other gets noise."""
        layout = model.candidate.model.layout
        processor = Processor(layout, **model.decoding)
        default = Input(str(samples.EVERYDAY_PHOTO), "coffee") if layout.get("image") else _GENERATED
        for done, item in enumerate(inputs or [default]):
            model.target.report(f"running on {model.candidate.plan.backend}", done, len(inputs) or 1)
            name = item.path if inputs else Path(item.path).name
            try:
                self._answer(model, processor, item, name)
            except InputError as fault:
                self.results.append(failed_input(name, Problem(fault.message, fault.hint)))

    def measure(self, model: LoadedModel) -> None:
        """Time a short steady run. `bench` is for figures to quote."""
        model.target.report(f"timing {model.candidate.plan.backend}")
        tensors: Arrays = self._tensors or Processor(model.candidate.model.layout, ()).generated(0)
        _, (once_ms, *_) = model.invoke(tensors)
        runs = min(max(round(_TIMED_MS / max(once_ms, 1e-3)), _FEWEST_RUNS), _MOST_RUNS)
        _, samples_ms = model.invoke(tensors, runs)
        if not samples_ms:
            raise BoardError("the agent sent no timings")
        self.timing = model.timing(samples_ms)

    def _answer(self, model: LoadedModel, processor: Processor, item: Input, name: str) -> None:
        if item is _GENERATED:
            prepared = Prepared(processor.generated(0))
        else:
            data = read_input(item)
            if isinstance(data, Problem):
                raise InputError(data.message, data.hint or "")
            prepared = processor.prepare(processor.read(data, name))
        self._tensors = self._tensors or prepared.tensors
        outputs, _ = model.invoke(prepared.tensors)
        decoded = processor.decode(prepared, outputs)
        picture = None
        if self.folder and (drawn := processor.draw(prepared, decoded)):
            picture = self.folder.write(model.target.name, item.stem + self.picture_suffix, drawn)
        result = checked(InputResult, {**decoded, "input": name, "picture": picture})
        self.results.append(result)
        self.answers[name] = Answer(model.candidate.model.layout, processor.slices(outputs), result)
