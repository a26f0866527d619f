"""The seam through which a board is reached."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol


class Process(Protocol):
    """A command running on a board. One thread may read while another writes."""

    def write(self, data: bytes) -> None:
        """Send all of `data` to its stdin. Raises LinkLostError if the link or the command is gone."""

    def read(self, limit: int) -> bytes:
        """Wait for up to `limit` bytes of its stdout. Returns b"" at the end, or once the link is gone."""

    def close_input(self) -> None:
        """Close its stdin."""

    def errors(self) -> str:
        """Return the last part of its stderr, which is always drained."""

    def wait(self, timeout_s: float) -> int | None:
        """Wait for its exit status; None if none came in time or the link is gone."""

    def close(self) -> None:
        """Release it. Never blocks for long and never raises."""


class Transport(Protocol):
    """One open connection to one board."""

    def start(self, command: str) -> Process:
        """Start a shell command line, which the caller has quoted."""

    def start_all(self, commands: Sequence[str]) -> Sequence[Process | None]:
        """Start many commands in the time of one. None stands for one that did not start."""

    def lanes_for(self, size: int) -> int:
        """How many channels should carry calls with `size` bytes in all. 1 means the agent's own."""

    def stripes_for(self, size: int) -> int:
        """How many channels `size` bytes should travel on. 1 means that striping gains nothing."""

    def send_ranges(
        self,
        source: Path,
        target: str,
        ranges: Sequence[tuple[int, int]],
        on_sent: Callable[[int], None],
        tag: str = "",
    ) -> None:
        """Write (offset, length) ranges of `source` at the same offsets of the board's file `target`.

        The ranges are shared among parallel channels, and written as the login user. Offsets are
        multiples of 64 KiB. `on_sent` gets each count of bytes sent. The caller checks the result by
        its hash. Raises LinkLostError, or BoardError with the board's words if it could not write.
        The processes that write carry `tag`, by which the agent ends them if the link stalls.
        """

    def abort(self) -> None:
        """Cut the link from any thread, which frees every blocked call."""

    def close(self) -> None:
        """End the connection. Never raises."""
