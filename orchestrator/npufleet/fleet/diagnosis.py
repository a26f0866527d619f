"""Diagnosing boards, and tracing their pipelines."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from npufleet.board.target import Target
from npufleet.errors import DeployError, FileError
from npufleet.fleet.core import FleetCore
from npufleet.inference.request import ModelOptions, PathLike, check_positive
from npufleet.results.diagnosis import DoctorResult
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.pipeline import PipelineResult
from npufleet.results.recorder import Recorder
from npufleet.results.records import Problem

if TYPE_CHECKING:
    from typing_extensions import Unpack

_BUNDLE = "bundle.zip"


class Diagnosis(FleetCore):
    def doctor(
        self, *, bundle: PathLike | bool = False, timeout_s: float | None = None, out: PathLike | None = None
    ) -> Run[DoctorResult]:
        """Check each board from the connection up, and run a built-in model on it.

        `bundle` is where to write an archive for support; True puts it in the run's folder.
        """
        from npufleet.operations.doctor.bundle import write_bundle
        from npufleet.operations.doctor.examination import TIMEOUT_S, Examination, examine

        check_positive("the timeout", timeout_s)
        path = None if isinstance(bundle, bool) else _new_file(bundle)
        recorder, targets = self._begin("doctor", DoctorResult, out, keeps_files=bundle is True)
        exams: dict[str, Examination] = {}

        def work(target: Target) -> DoctorResult:
            exams[target.name] = examine(
                target,
                lambda: self._dialer.dial(target.settings.endpoint),
                recorder.folder,
                timeout_s or TIMEOUT_S,
            )
            return exams[target.name].result()

        self._each(recorder, targets, lambda target: self._visit(recorder, target, work, connect=False))
        path = recorder.folder.path / _BUNDLE if bundle is True and recorder.folder else path
        if path is None:
            return recorder.finish()
        try:
            write_bundle(path, targets, [exams[it.name] for it in targets if it.name in exams])
        except DeployError as fault:
            run = recorder.finish()
            return replace(run, error=Problem(fault.message, fault.hint), exit_code=run.exit_code or 1)
        hint = "It holds no inventory, and known secrets are hidden. Read its logs before you post it."
        recorder.findings.append(Finding("bundle-written", "info", f"the bundle is {path}", hint))
        return recorder.finish(results=[replace(it, bundle=os.fspath(path)) for it in recorder.results])

    @staticmethod
    def explain_log(log: PathLike | BinaryIO, *, out: PathLike | None = None) -> Run[DoctorResult]:
        """Explain the known lines of a runtime's log. It needs no board and no inventory."""
        from npufleet.operations.doctor.log import explain_log

        result = explain_log(log)
        recorder = Recorder("doctor", DoctorResult, [], RunFolder.create(out, "doctor") if out else None)
        return recorder.finish(results=[result])

    def pipeline(
        self,
        model: PathLike | None = None,
        *,
        launch: str | None = None,
        video: PathLike | None = None,
        camera: str | None = None,
        duration_s: float | None = None,
        print_only: bool = False,
        lock_timeout_s: float | None = None,
        out: PathLike | None = None,
        **options: Unpack[ModelOptions],
    ) -> Run[PipelineResult]:
        """Trace the NNStreamer pipeline that is built for a model, or the one that `launch` describes.

        `video` is a file on this computer and `camera` a device on the board; else frames are made up.
        With `print_only` each result has its `command`, and nothing runs.
        """
        from npufleet.operations.pipeline.request import pipeline_request
        from npufleet.operations.pipeline.trace import pipeline, pipeline_command

        request = pipeline_request(
            model, options, launch=launch, video=video, camera=camera, duration_s=duration_s
        )
        if print_only:
            return self._simply(
                "pipeline", PipelineResult, out, lambda target: pipeline_command(target, request)
            )
        recorder, targets = self._begin(
            "pipeline", PipelineResult, out, keeps_files=True, options={"duration_s": request.duration_s}
        )
        self._fan_out(
            recorder, targets, lambda target: pipeline(target, request, recorder.folder, lock_timeout_s)
        )
        return recorder.finish()


def _new_file(name: PathLike) -> Path:
    if os.path.lexists(name) or not os.fspath(name):
        raise FileError(name, "exists already", "Name a new file for the bundle, such as support.zip.")
    return Path(name)
