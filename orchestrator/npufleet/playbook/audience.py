"""Whoever watches a playbook run."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from npufleet.results.document import Run


@dataclass(frozen=True, kw_only=True)
class Line:
    """What became of a task, or of one item of its loop, on a board. Secrets are hidden already.

    `word` is ok, changed, skipping, failed, unreachable or retrying.
    """

    board: str
    word: str
    result: dict[str, Any]
    simulated: bool | None = None
    delegate: str | None = None
    item: str | None = None
    speaks: bool = False
    ignored: bool = False


class Audience(Protocol):
    def heading(self, kind: str, name: str) -> None:
        """A PLAY, a TASK or a RUNNING HANDLER begins."""

    def line(self, line: Line) -> None:
        """Called from each board's own thread."""

    def note(self, text: str) -> None: ...

    def busy(self) -> AbstractContextManager[object]:
        """Entered around a model task, which may take long."""

    def measured(self, run: Run[Any]) -> None:
        """A model task has ended on some boards."""
