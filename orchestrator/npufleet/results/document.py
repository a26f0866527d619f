"""The result document: one command's results on all its boards."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Generic, TypeVar

from npufleet.results.encoding import json_pieces
from npufleet.results.findings import Finding
from npufleet.results.records import Problem, Result
from npufleet.version import __version__

FORMAT = 1
INTERRUPTED = 130

R_co = TypeVar("R_co", bound=Result, covariant=True)


def now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True, kw_only=True)
class Run(Generic[R_co]):
    """One command's results. `findings` concern no one board. `options` records what was asked for."""

    format: int = FORMAT
    version: str = __version__
    command: str | None
    started: str = field(default_factory=now)
    complete: bool = True
    error: Problem | None = None
    exit_code: int | None = 0
    folder: Path | None = None
    options: dict[str, Any] = field(default_factory=dict)
    # The user's own marks, such as a commit or a build number.
    tags: dict[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    results: tuple[R_co, ...] = ()

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def __getitem__(self, board: str) -> R_co:
        """The first result of the named board."""
        for result in self.results:
            if result.board == board:
                return result
        raise KeyError(board)

    def to_json(self) -> str:
        return "".join(document_pieces(self))


def document_pieces(run: Run[Result]) -> Iterator[str]:
    """The document's text, one input's result at a time.

    It is ASCII, so that it survives any terminal's encoding, and names that are not valid Unicode.
    """
    return json_pieces(run, depth=4)


class Interrupted(KeyboardInterrupt):
    """The user pressed Ctrl-C. `run` holds the results that had arrived."""

    def __init__(self, run: Run[Result]) -> None:
        super().__init__()
        self.run = run


def exit_code_of(results: Iterable[Result]) -> int:
    statuses = {result.status for result in results}
    return 4 if "unreachable" in statuses else 1 if "failed" in statuses else 0
