"""How a running playbook reports its progress."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from npufleet.results.document import Run


@dataclass(frozen=True, kw_only=True)
class TaskLine:
    """What became of a task, or of one item of its loop, on a board. Secrets are hidden already.

    `status` is ok, changed, skipping, failed, unreachable or retrying.
    """

    board: str
    status: str
    result: dict[str, Any]
    simulated: bool | None = None
    delegate: str | None = None
    item: str | None = None
    always_shown: bool = False
    ignored: bool = False


class PlayListener:
    """Is told of a playbook's progress. This one ignores it all; a subclass may show it."""

    def heading(self, kind: str, name: str) -> None:
        """A PLAY, a TASK or a RUNNING HANDLER begins."""

    def line(self, line: TaskLine) -> None:
        """A task or a loop item has a result. This is called from the board's own thread."""

    def note(self, message: str) -> None:
        """There is a remark that concerns no one board."""

    def busy(self) -> AbstractContextManager[object]:
        """Entered around a model task, which may take long."""
        return nullcontext()

    def measured(self, run: Run[Any]) -> None:
        """A model task has ended on some boards."""
