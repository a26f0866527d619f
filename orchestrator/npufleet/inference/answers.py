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
from npufleet.inference.feeding import failed_input, invoke, read_input, timing_of
from npufleet.inference.inputs import Input
from npufleet.inference.loaded_model import Trial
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

    trial: Trial
    picture_suffix: str = ".jpg"
    results: list[InputResult] = field(default_factory=list)
    answers: dict[str, Answer] = field(default_factory=dict)
    timing: Timing | None = None
    _tensors: Arrays = field(default_factory=list)

    def collect(self, inputs: Sequence[Input]) -> None:
        """With no inputs, a model of photos gets our own, and any other gets seeded noise."""
        layout = self.trial.route.model.layout
        processor = Processor(layout, **self.trial.decoding)
        default = Input(str(samples.EVERYDAY_PHOTO), "coffee") if layout.get("image") else _GENERATED
        for done, item in enumerate(inputs or [default]):
            self.trial.target.report(f"running on {self.trial.route.plan.backend}", done, len(inputs) or 1)
            name = item.path if inputs else Path(item.path).name
            try:
                self._answer(processor, item, name)
            except InputError as fault:
                self.results.append(failed_input(name, Problem(fault.message, fault.hint)))

    def measure(self) -> None:
        """Time a short steady run. `bench` is for figures to quote."""
        trial = self.trial
        trial.target.report(f"timing {trial.route.plan.backend}")
        tensors: Arrays = self._tensors or Processor(trial.route.model.layout, ()).generated(0)
        _, (once_ms, *_) = invoke(trial, tensors)
        runs = min(max(round(_TIMED_MS / max(once_ms, 1e-3)), _FEWEST_RUNS), _MOST_RUNS)
        _, samples_ms = invoke(trial, tensors, runs)
        if not samples_ms:
            raise BoardError("the agent sent no timings")
        self.timing = timing_of(trial.loaded, samples_ms)

    def _answer(self, processor: Processor, item: Input, name: str) -> None:
        if item is _GENERATED:
            prepared = Prepared(processor.generated(0))
        else:
            data = read_input(item)
            if isinstance(data, Problem):
                raise InputError(data.message, data.hint or "")
            prepared = processor.prepare(processor.read(data, name))
        self._tensors = self._tensors or prepared.tensors
        outputs, _ = invoke(self.trial, prepared.tensors)
        decoded = processor.decode(prepared, outputs)
        folder, drawn = self.trial.folder, self.trial.folder and processor.draw(prepared, decoded)
        picture = (
            folder.write(self.trial.target.name, item.stem + self.picture_suffix, drawn)
            if folder and drawn
            else None
        )
        result = checked(InputResult, {**decoded, "input": name, "picture": picture})
        self.results.append(result)
        self.answers[name] = Answer(self.trial.route.model.layout, processor.slices(outputs), result)
