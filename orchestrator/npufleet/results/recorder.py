"""A run in progress: results as they arrive, saved as they arrive."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

from npufleet.errors import DeployError
from npufleet.results.document import INTERRUPTED, Interrupted, Run, exit_code_of
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import Problem, Result
from npufleet.results.secrets import Secrets

R = TypeVar("R", bound=Result)


class Recorder(Generic[R]):
    """Safe for every board's thread. Results stand in the order of `boards`, then of arrival."""

    def __init__(
        self,
        command: str,
        kind: type[R],
        boards: Sequence[str],
        folder: RunFolder | None,
        options: dict[str, Any] | None = None,
        findings: Sequence[Finding] = (),
    ) -> None:
        self.kind = kind
        self.folder = folder
        self.findings = list(findings)
        self._run: Run[R] = Run(
            command=command, folder=folder.path if folder else None, options=options or {}
        )
        self._results: dict[str | None, list[R]] = {name: [] for name in boards}
        self._lock = threading.Lock()
        self._ended = False
        self._secrets = Secrets()
        if folder:
            # In the inventory's order, so that names that clash are settled alike in every run.
            for name in boards:
                folder.board_folder(name)
            folder.save(self._snapshot(complete=False, exit_code=None))

    @property
    def results(self) -> tuple[R, ...]:
        return tuple(result for results in self._results.values() for result in results)

    def hide(self, secrets: Secrets) -> None:
        """Keep these out of the document and the logs, from their first writing on."""
        self._secrets = secrets
        if self.folder:
            self.folder.secrets = secrets

    def tag(self, tags: Mapping[str, str]) -> None:
        """Add these to the document's tags."""
        self._run = replace(self._run, tags={**self._run.tags, **tags})

    def add(self, result: R) -> None:
        with self._lock:
            if not self._ended:
                self._results.setdefault(result.board, []).append(result)
                self._save()

    def revise(self, result: R, save: bool) -> None:
        """Put it in the place of the board's earlier results."""
        with self._lock:
            if not self._ended:
                self._results[result.board] = [result]
                if save:
                    self._save()

    def finish(self, exit_code: int | None = None, results: Sequence[R] | None = None) -> Run[R]:
        """End the run. `results` replaces those that were added, for what only the whole can tell."""
        run = self._snapshot() if results is None else self._snapshot(results=tuple(results))
        return self._end(
            replace(run, exit_code=exit_code_of(run.results) if exit_code is None else exit_code)
        )

    def close(self) -> None:
        """Take no more results from the boards' threads."""
        with self._lock:
            self._ended = True

    def interrupt(self, partial: Sequence[R] = ()) -> Interrupted:
        """End the run after Ctrl-C. A `partial` result counts as skipped, and so does a board with none."""
        problem = Problem("interrupted")
        with self._lock:
            self._ended = True
            for result in partial:
                self._results[result.board].append(replace(result, status="skipped", error=problem))
            for name, results in self._results.items():
                if not results:
                    results.append(self.kind(board=name, status="skipped", error=problem))
        return Interrupted(self._end(self._snapshot(complete=False, error=problem, exit_code=INTERRUPTED)))

    def _save(self) -> None:
        if self.folder:
            # `finish` reports a full disk; meanwhile the boards go on.
            with contextlib.suppress(DeployError):
                self.folder.save(self._snapshot(complete=False, exit_code=None))

    def _snapshot(self, **changes: Any) -> Run[R]:
        run = replace(self._run, **{"results": self.results, "findings": tuple(self.findings), **changes})
        return self._secrets.hide_in_run(run)

    def _end(self, run: Run[R]) -> Run[R]:
        try:
            if self.folder:
                self.folder.save(run)
        except DeployError as fault:
            return replace(run, error=Problem(fault.message, fault.hint), exit_code=run.exit_code or 1)
        return run
