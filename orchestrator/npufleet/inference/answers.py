"""A model's answers and speed on one backend, kept whole for a comparison.

Inputs are prepared and outputs decoded on this computer, so both sides get the same bytes and decoder.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from npufleet import samples
from npufleet.board.agent import checked
from npufleet.board.host import connect_host, host_target
from npufleet.errors import BoardError, DeployError
from npufleet.inference.agreement import Answer
from npufleet.inference.agreement.colours import in_other_order
from npufleet.inference.agreement.noise import FEWEST_NUDGED, MOST_NUDGED, draws_for, nudged
from npufleet.inference.agreement.repeats import Repeat
from npufleet.inference.feeding import failed_input
from npufleet.inference.inputs import Input, read_input
from npufleet.inference.loaded_model import LoadedModel
from npufleet.inference.odd_outputs import OddOutput, warn_once
from npufleet.inference.request import ModelRequest
from npufleet.inference.result_builder import ResultBuilder
from npufleet.results.folder import RunFolder
from npufleet.results.records import InputResult, Problem, Timing
from npufleet_agent.layout import Layout
from npufleet_agent.runtimes.base import Arrays
from npufleet_agent.vision import InputError, Prepared, Processor
from npufleet_agent.worker.ledger import identical
from npufleet_agent.worker.outputs import odd_outputs
from npufleet_agent.worker.packing import pack, unpack

_GENERATED = Input("generated input", "generated")
# Each round is two invokes. A quick model gets the most, and only a slow one gets under the usual.
_TIMED_MS, _PATIENCE_MS = 200.0, 5000.0
_FEWEST_ROUNDS, _USUAL_ROUNDS, _MOST_ROUNDS = 2, 10, 25
_TIMED_ONLY_RUNS = 3
_NUDGING_MS, _SWAPPING_MS = 20_000.0, 10_000.0
_MOST_SWAPPED = 24


@dataclass(frozen=True)
class _LedgerReply:
    tensors: list[dict[str, Any]]
    # For each different output: 0 for the other input or 1 for the given one, and how often it came.
    entries: list[tuple[int, int]]


@dataclass
class Answers:
    """`results` has an entry for each input that was tried, and `answers` for each that ran."""

    folder: RunFolder | None = None
    picture_suffix: str = ".jpg"
    results: list[InputResult] = field(default_factory=list)
    answers: dict[str, Answer] = field(default_factory=dict)
    timing: Timing | None = None
    repeats: list[Repeat] = field(default_factory=list)
    _once_ms: float | None = None
    _tensors: Arrays = field(default_factory=list)
    _inputs: dict[str, Input] = field(default_factory=dict)

    def collect(self, model: LoadedModel, inputs: Sequence[Input]) -> None:
        """Run each input once. With none, a model of photos gets our own, and any other gets noise."""
        layout = model.candidate.model.layout
        processor = Processor(layout, **model.decoding)
        for done, item in enumerate(inputs or [default_input(processor)]):
            model.target.report(f"running on {model.candidate.plan.backend}", done, len(inputs) or 1)
            name = item.path if inputs else Path(item.path).name
            try:
                self._answer(model, processor, item, name)
            except InputError as fault:
                self.results.append(failed_input(name, Problem(fault.message, fault.hint)))

    def add_nudged(self, model: LoadedModel) -> None:
        """Run the photos again with unseen changes, which shows a reference's own noise, as time allows."""
        if not (photos := self._photos(model)[:MOST_NUDGED]):
            return
        draws = min(draws_for(len(photos)), self._affordable(_NUDGING_MS) // len(photos))
        if draws * len(photos) < FEWEST_NUDGED:
            return
        for answer in photos:
            tensor = self._tensor(model, answer, answer.layout)
            outputs = [model.invoke([nudged(tensor, seed)])[0] for seed in range(draws)]
            self.answers[answer.name] = replace(answer, nudged=list(map(answer.with_outputs, outputs)))

    def add_swapped(self, model: LoadedModel) -> None:
        """Run the photos again with red and blue swapped, as time allows. Grey ones are left out."""
        if (other_order := in_other_order(model.candidate.model.layout)) is None:
            return
        for answer in self._photos(model)[: min(_MOST_SWAPPED, self._affordable(_SWAPPING_MS))]:
            true, swapped = (self._tensor(model, answer, each) for each in (answer.layout, other_order))
            if not identical([true], [swapped]):
                outputs, _ = model.invoke([swapped])
                self.answers[answer.name] = replace(answer, swapped=answer.with_outputs(outputs))

    def measure(self, model: LoadedModel) -> None:
        """Time a short steady run. `bench` is for figures to quote.

        After `collect`, the first input takes turns with another, and the outputs await `check_repeats`.
        """
        model.target.report(f"timing {model.candidate.plan.backend}")
        tensors: Arrays = self._tensors or Processor(model.candidate.model.layout, ()).generated(0)
        once_ms = max(self._once_ms or model.timing().first_ms or 0, 1e-3)
        quick = min(round(_TIMED_MS / once_ms), _MOST_ROUNDS)
        if self.answers:
            rounds = max(quick, min(int(_PATIENCE_MS / (2 * once_ms)), _USUAL_ROUNDS), _FEWEST_ROUNDS)
            described, data = pack(tensors)
            reply = model.worker.ask("runner.alternate", data, tensors=described, rounds=rounds)
            samples_ms = checked(list[float], reply.value)
        else:
            _, samples_ms = model.invoke(tensors, max(2 * quick, _TIMED_ONLY_RUNS))
        if not samples_ms:
            raise BoardError("the agent sent no timings")
        self.timing = model.timing(samples_ms)

    def check_repeats(self, model: LoadedModel) -> None:
        """Fetch the outputs of every invoke since `measure` began."""
        if not self.answers:
            return
        reply = model.worker.ask("runner.close_ledger")
        ledger, given = checked(_LedgerReply, reply.value), next(iter(self.answers.values()))
        try:
            arrays = unpack(ledger.tensors, reply.blob)
        except (KeyError, TypeError, ValueError) as fault:
            raise BoardError(f"the agent's tensors make no sense: {fault}") from None
        size = len(given.outputs)
        outputs = [arrays[index * size : (index + 1) * size] for index in range(len(ledger.entries))]
        sighted = [each for each, (which, _) in zip(outputs, ledger.entries, strict=True) if not which]
        other = replace(given, name="the other input", outputs=sighted[0]) if sighted else given
        self.repeats += [
            Repeat(given if which else other, each, count, rival=None if which else given)
            for each, (which, count) in zip(outputs, ledger.entries, strict=True)
        ]

    def draw(self, name: str) -> bytes | None:
        """Draw one input's answer on its photo, which is read again rather than kept."""
        answer = self.answers[name]
        processor = Processor(answer.layout, answer.labels, answer.conf, answer.iou, hooks=answer.hooks)
        prepared = prepare_input(processor, self._inputs[name], name)
        return processor.draw(prepared, processor.decode(prepared, answer.outputs), answer.outputs)

    def save_pictures(self, folder: RunFolder, board: str, suffix: str) -> None:
        """Draw answers that were collected elsewhere into a board's folder."""
        for index, result in enumerate(self.results):
            if result.input in self.answers and (drawn := self.draw(result.input)):
                picture = folder.write(board, self.stem_of(result.input) + suffix, drawn)
                self.results[index] = replace(result, picture=picture)

    def stem_of(self, name: str) -> str:
        return self._inputs[name].stem

    def _photos(self, model: LoadedModel) -> list[Answer]:
        """Give the answers whose photo can be run again in another form."""
        layout = model.candidate.model.layout
        if layout.get("stateful") or len(layout["inputs"]) > 1:
            return []
        return [answer for answer in self.answers.values() if answer.prepared.fit]

    def _affordable(self, budget_ms: float) -> int:
        return int(budget_ms / max(self._once_ms or 0, 1e-3))

    def _tensor(self, model: LoadedModel, answer: Answer, layout: Layout) -> Any:
        processor = Processor(layout, **model.decoding)
        return prepare_input(processor, self._inputs[answer.name], answer.name).tensors[0]

    def _answer(self, model: LoadedModel, processor: Processor, item: Input, name: str) -> None:
        prepared = prepare_input(processor, item, name)
        outputs, samples_ms = model.invoke(prepared.tensors)
        layout, decoded = model.candidate.model.layout, processor.decode(prepared, outputs)
        odd = [OddOutput(**each) for each in odd_outputs(layout, outputs)]
        warn_once(model.observed.findings, odd, name, is_photo=prepared.fit is not None)
        self._tensors, self._once_ms = self._tensors or prepared.tensors, min(samples_ms, default=None)
        picture = None
        if self.folder and (drawn := processor.draw(prepared, decoded, outputs)):
            picture = self.folder.write(model.target.name, item.stem + self.picture_suffix, drawn)
        self.results.append(checked(InputResult, {**decoded, "input": name, "picture": picture}))
        self._inputs[name] = item
        kept = replace(prepared, tensors=[], photo=None)
        self.answers[name] = Answer(name, layout, outputs, kept, **model.decoding)


def answers_on_host(
    request: ModelRequest, inputs: Sequence[Input], *, nudge: bool = False, swap: bool = False
) -> tuple[Answers, DeployError | None]:
    """Get the answers of this computer's CPU, with the error that cut them short, if any."""
    on_cpu = replace(request, variants={}, backend="cpu", threads=None, force=True)
    with host_target() as host:
        builder, answers = ResultBuilder(host, on_cpu, None), Answers()
        with builder.recording():
            connect_host(host)
            with builder.load() as model:
                answers.collect(model, inputs)
                if nudge:
                    answers.add_nudged(model)
                if swap:
                    answers.add_swapped(model)
    return answers, builder.error


def default_input(processor: Processor) -> Input:
    return Input(str(samples.EVERYDAY_PHOTO), "coffee") if processor.takes_photos else _GENERATED


def prepare_input(processor: Processor, item: Input, name: str) -> Prepared:
    if item is _GENERATED:
        return Prepared(processor.generated(0))
    data = read_input(item)
    if isinstance(data, Problem):
        raise InputError(data.message, data.hint or "")
    return processor.prepare(processor.read(data, name))
