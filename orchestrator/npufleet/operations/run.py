"""`run`: a model on inputs, with results, timings and pictures."""

from __future__ import annotations

from npufleet.board.lock import busy_warning
from npufleet.board.target import Target
from npufleet.inference.feeding import Feeder, fail_on_bad_inputs, storable
from npufleet.inference.inputs import find_inputs
from npufleet.inference.result_builder import ResultBuilder
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.model_options import BackendOptions
from npufleet.operations.options import argument, option, several, switch
from npufleet.results.folder import RunFolder
from npufleet.results.records import InputResult, ModelResult


class RunModel(BackendOptions, Operation[ModelResult]):
    """Run MODEL, a file or a release's name, on photos, folders, globs or .npy tensors.

    What a board lacks is copied to it; no release changes. Pictures land in the run's folder.
    """

    command_name, result_type, measures = "run", ModelResult, True

    model = argument(parsers.path, holds="model")
    inputs = several(parsers.paths, positional=True, required=True, holds="inputs", aliases=("input",))
    runs = option(parsers.count, "Timed inferences per input.", metavar="N")
    raw = switch("Also save the dequantized output tensors, as .npz.")

    def prepare(self) -> None:
        self._request = self.read_request(self.model)
        self._inputs, self.findings = find_inputs(self.inputs)
        self._stored = storable(self._inputs)

    def on_board(self, target: Target, folder: RunFolder | None) -> ModelResult:
        builder, feeder = ResultBuilder(target, self._request, folder), None
        done: list[InputResult] = []
        with builder.recording(), builder.load(also=list(self._stored.values())) as model:
            if busy := busy_warning(model.worker.lock_holder):
                target.warn(busy.message)
            feeder = Feeder(model, folder, self.runs, raw=self.raw, stored=self._stored)
            for result in feeder.results(self._inputs):
                done.append(result)
            fail_on_bad_inputs(done)
        done += [InputResult(input=item.path, status="skipped") for item in self._inputs[len(done) :]]
        if feeder and (busy := busy_warning(model.worker.lock_holder)):
            builder.note(busy)
        timing = feeder.timing() if feeder else None
        return builder.complete(ModelResult(board=target.name, timing=timing, inputs=tuple(done)))
