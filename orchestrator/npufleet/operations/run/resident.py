"""The operations behind `Fleet.load`, whose model stays loaded between them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from npufleet.board.target import Target
from npufleet.inference.kept_models import KeptModels
from npufleet.inference.request import ModelRequest
from npufleet.inference.result_builder import ResultBuilder
from npufleet.inventory import Settings
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.model_options import BackendOptions, HookOptions
from npufleet.operations.options import argument, switch
from npufleet.operations.run.model import RunModel, require_state
from npufleet.results.folder import RunFolder
from npufleet.results.records import ModelResult


class LoadModel(BackendOptions, HookOptions, Operation[ModelResult]):
    """Load a model on each board, and leave it there, in `kept`."""

    command_name, result_type = "load", ModelResult
    loads_at_once = True

    model = argument(parsers.path)
    carry_state = switch("Each input starts from the state that the last left.")

    request: ModelRequest
    kept: KeptModels

    def prepare(self) -> None:
        self.request = replace(self.read_request(self.model), carry_state=self.carry_state)
        self.kept = KeptModels()
        if self.carry_state:
            require_state(self.request.model)

    def on_board(self, target: Target, folder: RunFolder | None) -> ModelResult:
        builder = ResultBuilder(target, self.request, folder)
        with builder.recording(), self.kept.use(builder, read_log=False) as model:
            if self.carry_state:
                require_state(model.candidate.model)
        return builder.complete(ModelResult(board=target.name))


class RunLoaded(RunModel):
    """`run` with the model of a LoadModel, on inputs that may lie in memory."""

    def __init__(self, loaded: LoadModel, photos: Any, **keywords: Any) -> None:
        self._loaded, self._photos = loaded, photos
        # Stands for the inputs in the check of the options, since no option takes an image.
        inputs = None if photos is None else "photos"
        super().__init__(model=loaded.model, inputs=inputs, carry_state=loaded.carry_state, **keywords)
        self.kept = loaded.kept
        vars(self).setdefault("runs", 1)

    def prepare(self) -> None:
        from npufleet.inference.memory_inputs import gather_inputs

        self._inputs, self.findings = ([], []) if self.camera else gather_inputs(self._photos)
        self._request, self._stored = self._loaded.request, {}
        self._check_videos()

    def leaves_files(self, settings: Settings) -> bool:
        return False
