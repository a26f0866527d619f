"""`run --watch`: a turn for each change of the files, over the same connections."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast

from npufleet.cli.display import display
from npufleet.cli.invocation import Invocation
from npufleet.cli.notes import show_notes
from npufleet.cli.own_report import open_if_asked, write_own_report
from npufleet.cli.progress import progress
from npufleet.cli.terminal import console, say, show_json, text
from npufleet.errors import DeployError, ModelError, UsageError
from npufleet.inference.kept_models import KeptModels
from npufleet.operations.run import RunModel
from npufleet.operations.run.watching import stamps, wait_for_change
from npufleet.report.following import stop_following, write_following
from npufleet.results.changes import changes
from npufleet.results.document import INTERRUPTED, Interrupted, Run
from npufleet.results.records import ModelResult
from npufleet.text.words import short_list

_SHOWN_CHANGES = 12


class Watch:
    """All turns share one folder, which holds the latest."""

    def __init__(
        self,
        call: Invocation,
        operation: RunModel,
        show: Callable[[Run[ModelResult]], None],
        details: Callable[[Run[ModelResult]], None],
    ) -> None:
        self._call, self._operation, self._show, self._details = call, operation, show, details
        self._executor = call.executor(lambda event: None)
        self._last: Run[ModelResult] | None = None
        self._turn = 1
        operation.kept = KeptModels()

    @property
    def _folder(self) -> Path | None:
        return self._operation.folder.path if self._operation.folder else None

    def until_interrupted(self) -> int:
        try:
            with self._executor.connections.kept_open():
                self._take_turns()
        except Interrupted as interrupted:
            self._last = cast(Run[ModelResult], interrupted.run)
        except KeyboardInterrupt:
            if self._last is None:
                raise
        assert self._last and self._operation.folder
        run = replace(self._last, exit_code=INTERRUPTED)
        self._operation.folder.save(run)
        write_own_report(self._operation.folder.path)
        stop_following(self._operation.folder.path)
        if self._call.as_json:
            show_json(run)
        return INTERRUPTED

    def _take_turns(self) -> None:
        files = stamps(self._operation, None)
        while True:
            try:
                self._present(self._execute())
            except UsageError as fault:
                # At the start, a mistake in the command itself must end it.
                if self._turn == 1 and not (isinstance(fault, ModelError) and os.path.exists(fault.path)):
                    raise
                say("error", fault.message, fault.hint)
            say("info", "watching the model, its YAML file and the inputs; Ctrl-C ends it")
            before, files = files, wait_for_change(self._operation, self._folder, files)
            changed = [path for path in {**before, **files} if before.get(path) != files.get(path)]
            self._turn += 1
            self._print(f"\nTurn {self._turn}: {short_list(map(os.path.basename, changed))} changed", "bold")

    def _execute(self) -> Run[ModelResult]:
        with progress() as listener:
            self._executor.connections.listener = listener
            return self._executor.execute(self._operation, self._call.out)

    def _present(self, run: Run[ModelResult]) -> None:
        before, self._last = self._last, run
        if not self._call.as_json and not display().quiet:
            self._details(run)
        show_notes(run)
        if not self._call.as_json:
            self._show(run)
        if before:
            self._show_changes(before, run)
            _remove_stale_files(before, run)
        assert run.folder
        try:
            page = write_following(run.folder, self._turn)
        except DeployError as fault:
            say("warning", f"no report was written: {fault.message}", fault.hint)
        else:
            if before is None:
                say("info", f"the report is {page}; left open, it follows each turn")
                open_if_asked(page)

    def _show_changes(self, before: Run[ModelResult], run: Run[ModelResult]) -> None:
        for old, new in zip(before.results, run.results, strict=True):
            lines = changes(old, new)
            if len(lines) > _SHOWN_CHANGES + 1:
                lines[_SHOWN_CHANGES:] = [f"and {len(lines) - _SHOWN_CHANGES} more"]
            for line in lines:
                self._print(f"{new.board}{' (simulated)' if new.simulated else ''}: {line}")

    def _print(self, line: str, style: str = "") -> None:
        console(stderr=self._call.as_json).print(text(line, style))


def _remove_stale_files(before: Run[ModelResult], run: Run[ModelResult]) -> None:
    """A picture from an earlier turn would be taken for this one's."""
    for relative in _files(before) - _files(run):
        with contextlib.suppress(OSError):
            Path(run.folder or "", relative).unlink()


def _files(run: Run[ModelResult]) -> set[str]:
    items = [item for result in run.results for item in result.inputs]
    videos = [video for result in run.results for video in result.videos or ()]
    return {*videos, *(path for item in items for path in (item.picture, item.raw) if path)}
