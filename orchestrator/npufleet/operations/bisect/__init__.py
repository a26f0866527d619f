"""`bisect`: the op at which a backend goes wrong."""

from __future__ import annotations

from npufleet.board.target import Target
from npufleet.errors import ModelError, UsageError
from npufleet.inference.first_input import for_inputs
from npufleet.inference.inputs import find_inputs
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.model_options import BackendOptions, HookOptions, LockOptions
from npufleet.operations.options import argument, option, switch
from npufleet.results.bisection import BisectResult
from npufleet.results.folder import RunFolder


class Bisect(LockOptions, BackendOptions, HookOptions, Operation[BisectResult]):
    """Find the op at which a backend goes wrong, crashes, hangs or refuses MODEL.

    It cuts the model, and leaves the smallest part that shows the fault in the run's folder. Exits 1 if
    it finds a fault. With no INPUT it uses the photo that `verify` does.
    """

    command_name, result_type, measures = "bisect", BisectResult, True

    model = argument(parsers.path, holds="model")
    input = option(parsers.path, positional=True, holds="file")
    layers = switch("Measure and list every op's error, rather than search.")

    def prepare(self) -> None:
        request = self.read_request(self.model)
        if request.model and request.model.source is None:
            hint = "Give the file that it was compiled from, or name that with --source."
            raise ModelError(request.model.file.path, "is compiled, so its ops cannot be cut apart", hint)
        inputs, self.findings = find_inputs([] if self.input is None else [self.input])
        if len(inputs) > 1:
            message = f"`bisect` takes one input, and {self.input} holds {len(inputs)}"
            raise UsageError(message, "Name one on which the answer is wrong.")
        self._input, self._request = next(iter(inputs), None), for_inputs(request, inputs)
        self.asked = {"layers": self.layers}

    def on_board(self, target: Target, folder: RunFolder | None) -> BisectResult:
        # It brings numpy and Pillow, which other commands should not wait for.
        from npufleet.operations.bisect.session import Bisection

        return Bisection(target, self._request, folder).run(self._input, self.layers, self.lock_timeout_s)
