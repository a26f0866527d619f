"""Running models on a fleet."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from npufleet.board.target import Target
from npufleet.fleet.core import FleetCore
from npufleet.inference.feeding import Inference, storable
from npufleet.inference.inputs import find_inputs
from npufleet.inference.loaded_model import Trial
from npufleet.inference.request import (
    ModelOptions,
    PathLike,
    check_positive,
    model_request,
)
from npufleet.operations.run import run
from npufleet.results.document import Run
from npufleet.results.records import ModelResult

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Deployment(FleetCore):
    def run(
        self,
        model: PathLike,
        inputs: PathLike | Iterable[PathLike],
        *,
        runs: int | None = None,
        raw: bool = False,
        out: PathLike | None = None,
        **options: Unpack[ModelOptions],
    ) -> Run[ModelResult]:
        """Run a model file or a release on photos or tensors. No release changes.

        `runs` sets the timed invokes per input. `raw` also saves the output tensors.
        """
        check_positive("runs", runs)
        request = model_request(model, options)
        found, findings = find_inputs(inputs)
        stored = storable(found)
        recorder, targets = self._begin("run", ModelResult, out, keeps_files=True, findings=findings)

        def work(target: Target) -> ModelResult:
            trial = Trial(target, request, recorder.folder)
            return run(Inference(trial, runs=runs, raw=raw, stored=stored), found)

        self._fan_out(recorder, targets, work)
        return recorder.finish()
