"""Finds run folders, and reads of each only what a trend needs.

A year of sweeps holds millions of samples, which the decoder passes over without building them.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from npufleet.errors import FileError
from npufleet.results.bench import Cell
from npufleet.results.document import FORMAT
from npufleet.results.folder import DOCUMENT
from npufleet.results.records import Backend, ModelId, Problem, Status, Timing, Verdict
from npufleet.text.textfile import read_text

CHARTED = ("bench", "eval", "verify", "run")
_MAX_BYTES = 2**31


@dataclass(frozen=True)
class _VerdictOnly:
    verdict: Verdict


@dataclass(frozen=True)
class _BspOnly:
    bsp: str | None = None


@dataclass(frozen=True)
class Measurement:
    """The part of a stored result that is charted."""

    board: str | None = None
    status: Status = "ok"
    error: Problem | None = None
    simulated: bool | None = None
    cell: Cell | None = None
    model: ModelId | None = None
    backend: Backend | None = None
    npu: _VerdictOnly | None = None
    timing: Timing | None = None
    conditions: _BspOnly | None = None
    metrics: dict[str, float | None] | None = None


@dataclass(frozen=True)
class _Heading:
    format: int
    started: Annotated[datetime, msgspec.Meta(tz=True)]
    results: msgspec.Raw
    command: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class DatedRun:
    """A run of a command that measures. A playbook's task is named with the playbook's folder."""

    name: str
    path: Path
    command: str
    started: datetime
    tags: dict[str, str]
    options: dict[str, Any]
    measurements: list[Measurement]

    @property
    def tag_text(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.tags.items())


def read_runs(places: Sequence[str]) -> tuple[list[DatedRun], list[FileError]]:
    """Give the runs, oldest first, and the faults of those that cannot be read.

    A place is a run, a playbook's run or a folder of runs. One that is reached twice, as through a link,
    counts once.
    """
    runs: list[DatedRun] = []
    faults: list[FileError] = []
    waiting = [path for place in places for path in _documents(Path(place))]
    seen = set()
    while waiting:
        path = Path(os.path.realpath(waiting.pop()))
        if path in seen:
            continue
        seen.add(path)
        try:
            heading = _decode(path, read_text(path, max_bytes=_MAX_BYTES), _Heading)
            if heading.format != FORMAT:
                raise FileError(path, f"has format {heading.format}", "Upgrade npufleet.")
            if heading.command == "play":
                waiting += path.parent.glob(f"*/{DOCUMENT}")
            elif heading.command in CHARTED:
                found = _decode(path, heading.results, list[Measurement])
                told = (heading.command, heading.started, heading.tags, heading.options)
                runs.append(DatedRun(_name(path), path, *told, found))
        except FileError as fault:
            faults.append(fault)
    return sorted(runs, key=lambda run: (run.started, run.name)), faults


def _documents(place: Path) -> Iterator[Path]:
    """Other files are passed over, since `results/*` also names pages and notes."""
    if not os.path.lexists(place):
        raise FileError(place, "no such run", "Name runs' folders, or the folder that holds them.")
    if (place / DOCUMENT).exists():
        yield place / DOCUMENT
    elif place.is_dir():
        yield from place.glob(f"*/{DOCUMENT}")
    elif place.suffix.lower() == ".json":
        yield place


def _decode(path: Path, text: str | msgspec.Raw, kind: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as fault:
        raise FileError(path, f"is damaged: {fault}") from None


def _name(path: Path) -> str:
    if path.name != DOCUMENT:
        return path.stem
    folder = path.parent
    return f"{folder.parent.name}/{folder.name}" if (folder.parent / DOCUMENT).exists() else folder.name
