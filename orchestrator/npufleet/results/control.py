"""Results of the commands that run programs and move files."""

from __future__ import annotations

from dataclasses import dataclass, field

from npufleet.results.boards import ChangeResult
from npufleet.results.encoding import IF_SET
from npufleet.results.records import Result


@dataclass(frozen=True, kw_only=True)
class ExecResult(Result):
    """How a command ended on one board. A negative `rc` is the signal that ended the command."""

    rc: int | None = None
    stdout: str | None = None
    stderr: str | None = None
    elapsed_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class MovedFile:
    """One file, and where it is now: on the board after a copy, on this computer after a fetch."""

    path: str
    sha256: str
    size_bytes: int
    changed: bool
    backup: str | None = field(default=None, metadata=IF_SET)


@dataclass(frozen=True, kw_only=True)
class TransferResult(ChangeResult):
    """A copy or fetch of the file or folder `path`. `moved_bytes` crossed the link, or would have."""

    path: str | None = None
    moved_bytes: int | None = None
    files: tuple[MovedFile, ...] = ()
