"""Progress events, which flow up to whoever shows them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Event:
    """A `stage` tells what a board is doing now; `done` carries its status; `warning` has no stages.

    `stdout` and `stderr` carry whole lines of a command that is followed.
    """

    kind: Literal["stage", "done", "warning", "stdout", "stderr"]
    board: str | None
    text: str
    completed: int | None = None
    total: int | None = None


# Called from each board's own thread.
Listener = Callable[[Event], None]
