"""`doctor`: diagnose boards, or explain a log."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, cast

from npufleet.board.target import Target
from npufleet.errors import DeployError, FileError, UsageError
from npufleet.inventory import Board, Settings
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.doctor.bundle import write_bundle
from npufleet.operations.doctor.examination import TIMEOUT_S, Examination, examine
from npufleet.operations.doctor.log import explain_log
from npufleet.operations.options import option
from npufleet.operations.parsers import PathLike
from npufleet.results.diagnosis import DoctorResult
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.recorder import Recorder
from npufleet.results.records import Problem
from npufleet.transport import Dialer

_BUNDLE = "bundle.zip"


def _log(value: Any) -> PathLike | BinaryIO:
    return cast(BinaryIO, value) if hasattr(value, "read") else parsers.path(value)


def _bundle(value: Any) -> PathLike | bool | None:
    return value or None if isinstance(value, bool) else parsers.path(value)


class Doctor(Operation[DoctorResult]):
    """Check boards from the connection up, ending with a small built-in model on the NPU.

    Each failure comes with its fix. No release changes.
    """

    command_name, result_type = "doctor", DoctorResult

    log = option(_log, "Explain this log instead; - is stdin. It needs no board.", metavar="FILE")
    bundle = option(
        _bundle,
        f"Write a ZIP archive for support, free of secrets ({_BUNDLE} in the run's folder).",
        metavar="[FILE]",
        bare=True,
    )
    timeout_s = option(
        parsers.duration_s, "The deadline for each step of the model (2m).", metavar="DURATION"
    )

    def prepare(self) -> None:
        self._path = None if self.bundle is None or isinstance(self.bundle, bool) else _new_file(self.bundle)
        self._examined: dict[str, Examination] = {}

    def on_host(self, boards: Sequence[Board], dialer: Dialer) -> list[DoctorResult] | None:
        if self.log is not None and (boards or self.bundle):
            hint = "Leave out --board and --bundle, or run it twice."
            raise UsageError("--log reads a file, and no board", hint)
        return None if self.log is None else [explain_log(self.log)]

    def leaves_files(self, settings: Settings) -> bool:
        return self.bundle is True

    def begin(self, targets: Sequence[Target], out: PathLike | None) -> Recorder[DoctorResult]:
        self._targets = targets
        return super().begin(targets, out)

    def connect(self, target: Target) -> None:
        """Connecting is the first of the checks."""

    def on_board(self, target: Target, folder: RunFolder | None) -> DoctorResult:
        self._examined[target.name] = examine(target, folder, self.timeout_s or TIMEOUT_S)
        return self._examined[target.name].result()

    def finish(self, recorder: Recorder[DoctorResult]) -> Run[DoctorResult]:
        path = recorder.folder.path / _BUNDLE if self.bundle is True and recorder.folder else self._path
        if path is None:
            return recorder.finish()
        examined = [self._examined[target.name] for target in self._targets if target.name in self._examined]
        try:
            write_bundle(path, self._targets, examined)
        except DeployError as fault:
            run = recorder.finish()
            return replace(run, error=Problem(fault.message, fault.hint), exit_code=run.exit_code or 1)
        hint = "It holds no inventory, and known secrets are hidden. Read its logs before you post it."
        recorder.findings.append(Finding("bundle-written", "info", f"the bundle is {path}", hint))
        return recorder.finish(
            results=[replace(result, bundle=os.fspath(path)) for result in recorder.results]
        )


def _new_file(name: PathLike) -> Path:
    if os.path.lexists(name) or not os.fspath(name):
        raise FileError(name, "exists already", "Name a new file for the bundle, such as support.zip.")
    return Path(name)
