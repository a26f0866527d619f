"""Pushing and running models on a fleet."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from npufleet.errors import UsageError
from npufleet.fleet.core import FleetCore
from npufleet.operations import releases
from npufleet.operations.inference import Inference, storable
from npufleet.operations.inputs import find_inputs
from npufleet.operations.request import (
    ModelOptions,
    PathLike,
    check_positive,
    check_release_name,
    model_request,
)
from npufleet.operations.run import run
from npufleet.operations.target import Target
from npufleet.operations.trial import Trial
from npufleet.results.document import Run
from npufleet.results.records import ModelResult
from npufleet.results.releases import PushResult, StatusResult

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Deployment(FleetCore):
    def push(
        self,
        model: PathLike,
        *,
        name: str | None = None,
        out: PathLike | None = None,
        **options: Unpack[ModelOptions],
    ) -> Run[PushResult]:
        """Make a model file each board's current release of that name, by default the file's stem."""
        request = model_request(Path(model), options, name)
        check_release_name(request.name)
        return self._simply("push", PushResult, out, lambda target: releases.push(target, request))

    def status(self, *, out: PathLike | None = None) -> Run[StatusResult]:
        """List each board's current releases."""
        return self._simply("status", StatusResult, out, releases.status)

    def rollback(self, name: str, *, to: str | None = None, out: PathLike | None = None) -> Run[PushResult]:
        """Step back one release, or to the one whose model's SHA-256 starts with `to`."""
        check_release_name(name)
        if to is not None and not re.fullmatch(r"[0-9a-fA-F]{4,64}", to):
            raise UsageError(
                f"'{to}' is not a hash", "Give at least 4 digits of one that `deploy status` lists."
            )
        return self._simply(
            "rollback", PushResult, out, lambda target: releases.rollback(target, name, to and to.lower())
        )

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
