"""A model's answers and speed on one backend, kept whole for a comparison.

Inputs are prepared and outputs decoded on this computer, so both sides get the same bytes and decoder.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from npufleet import samples
from npufleet.board.agent import checked
from npufleet.board.host import connect_host, host_target
from npufleet.errors import BoardError, DeployError
from npufleet.inference.agreement import Answer
from npufleet.inference.feeding import failed_input
from npufleet.inference.inputs import Input, read_input
from npufleet.inference.loaded_model import LoadedModel
from npufleet.inference.request import ModelRequest
from npufleet.inference.result_builder import ResultBuilder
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
    _inputs: dict[str, Input] = field(default_factory=dict)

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

    def draw(self, name: str) -> bytes | None:
        """Draw one input's answer on its photo, which is read again rather than kept."""
        answer = self.answers[name]
        processor = Processor(answer.layout, answer.labels, answer.conf, answer.iou)
        prepared = _prepare(processor, self._inputs[name], name)
        return processor.draw(prepared, processor.decode(prepared, answer.outputs), answer.outputs)

    def stem_of(self, name: str) -> str:
        return self._inputs[name].stem

    def _answer(self, model: LoadedModel, processor: Processor, item: Input, name: str) -> None:
        prepared = _prepare(processor, item, name)
        self._tensors = self._tensors or prepared.tensors
        outputs, _ = model.invoke(prepared.tensors)
        decoded = processor.decode(prepared, outputs)
        picture = None
        if self.folder and (drawn := processor.draw(prepared, decoded, outputs)):
            picture = self.folder.write(model.target.name, item.stem + self.picture_suffix, drawn)
        self.results.append(checked(InputResult, {**decoded, "input": name, "picture": picture}))
        self._inputs[name] = item
        layout = model.candidate.model.layout
        self.answers[name] = Answer(name, layout, outputs, Prepared([], fit=prepared.fit), **model.decoding)


def answers_on_host(request: ModelRequest, inputs: Sequence[Input]) -> tuple[Answers, DeployError | None]:
    """Get the answers of this computer's CPU, with the error that cut them short, if any."""
    on_cpu = replace(request, variants={}, backend="cpu", threads=None, force=True)
    with host_target() as host:
        builder, answers = ResultBuilder(host, on_cpu, None), Answers()
        with builder.recording():
            connect_host(host)
            with builder.load() as model:
                answers.collect(model, inputs)
    return answers, builder.error


def _prepare(processor: Processor, item: Input, name: str) -> Prepared:
    if item is _GENERATED:
        return Prepared(processor.generated(0))
    data = read_input(item)
    if isinstance(data, Problem):
        raise InputError(data.message, data.hint or "")
    return processor.prepare(processor.read(data, name))
