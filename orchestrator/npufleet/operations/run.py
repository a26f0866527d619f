"""`run`: a model on inputs, with results, timings and pictures."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from npufleet.board.lock import busy_warning
from npufleet.board.target import Target
from npufleet.errors import UsageError
from npufleet.inference.feeding import Feeder, fail_on_bad_inputs, storable
from npufleet.inference.first_input import for_inputs
from npufleet.inference.inputs import Input, find_inputs
from npufleet.inference.result_builder import ResultBuilder
from npufleet.models import Model
from npufleet.models.tensor_inputs import has_state
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.model_options import BackendOptions, HookOptions
from npufleet.operations.options import argument, option, several, switch
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import InputResult, ModelResult


class RunModel(BackendOptions, HookOptions, Operation[ModelResult]):
    """Run MODEL, a file or a release's name, on photos, folders, globs or .npy tensors.

    What a board lacks is copied to it; no release changes. Pictures land in the run's folder.
    """

    command_name, result_type, measures = "run", ModelResult, True
    loads_at_once = True

    model = argument(parsers.path, holds="model")
    inputs = several(parsers.paths, positional=True, required=True, holds="inputs", aliases=("input",))
    runs = option(parsers.count, "Timed inferences per input.", metavar="N")
    raw = switch("Also save the dequantized output tensors, as .npz.")
    carry_state = switch("Take the inputs as one sequence: each starts from the state that the last left.")

    @classmethod
    def relate(cls, given: Collection[str], spell: Callable[[str], str]) -> None:
        if "carry_state" in given and "runs" in given:
            cause = f"{spell('runs')} would repeat each step of the sequence that {spell('carry_state')} runs"
            raise UsageError(cause, "Give one of the two.")

    def prepare(self) -> None:
        request = self.read_request(self.model)
        self._inputs, self.findings = find_inputs(self.inputs, repeats=self.carry_state)
        self._request = replace(for_inputs(request, self._inputs), carry_state=self.carry_state)
        if self.carry_state:
            _require_state(request.model)
            self.findings += _order_warning(self._inputs)
        self._stored = storable(self._inputs)

    def on_board(self, target: Target, folder: RunFolder | None) -> ModelResult:
        builder = ResultBuilder(target, self._request, folder)
        feeder: Feeder | None = None
        done: list[InputResult] = []

        def so_far() -> ModelResult:
            rest = [InputResult(input=item.path, status="skipped") for item in self._inputs[len(done) :]]
            timing = feeder.timing() if feeder else None
            return ModelResult(board=target.name, timing=timing, inputs=(*done, *rest))

        builder.publish(so_far)
        with builder.recording(), builder.load(also=list(self._stored.values())) as model:
            if busy := busy_warning(model.worker.lock_holder):
                target.warn(busy.message)
            if self.carry_state:
                _require_state(model.candidate.model)
            feeder = Feeder(model, folder, self.runs, raw=self.raw, stored=self._stored)
            for result in feeder.results(self._inputs):
                done.append(result)
            fail_on_bad_inputs(done)
        if feeder and (busy := busy_warning(model.worker.lock_holder)):
            builder.note(busy)
        return builder.complete(so_far())


def _require_state(model: Model | None) -> None:
    """A release's model is known only once its board is reached."""
    if model and not has_state(model.layout):
        hint = "If an output holds an input's next value, say so in its YAML file: `state: {INPUT: OUTPUT}`."
        raise UsageError("the model keeps no state, so there is none to carry", hint)


def _order_warning(inputs: Sequence[Input]) -> list[Finding]:
    """Folders and shells sort by letter, which puts step10 before step2."""
    paths = [item.path for item in inputs]
    by_number = sorted(paths, key=lambda path: re.sub("[0-9]+", lambda number: number[0].zfill(20), path))
    if paths != sorted(paths) or paths == by_number:
        return []
    early, due = next(pair for pair in zip(paths, by_number, strict=True) if pair[0] != pair[1])
    hint = "Pad the numbers in their names with zeros, or name the files in order."
    return [Finding("input-order", "warning", f"The sequence runs {early} before {due}.", hint)]
