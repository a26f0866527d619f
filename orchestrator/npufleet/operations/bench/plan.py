"""The cells that each board of a sweep measures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from npufleet.board.transfer import LocalFile
from npufleet.inference.feeding import storable
from npufleet.inference.first_input import for_inputs
from npufleet.inference.inputs import Input, find_inputs
from npufleet.inference.request import ModelRequest
from npufleet.platforms.plan import AUTO
from npufleet.results.bench import Cell
from npufleet.results.findings import Finding
from npufleet.results.folder import Names


@dataclass(frozen=True, kw_only=True)
class Method:
    """How each cell is measured. None means the default."""

    runs: int | None = None
    min_runs: int | None = None
    min_time_s: float | None = None
    profile: bool = False
    cooldown_s: float | None = None
    cool_to_c: float | None = None
    cores: tuple[int, ...] | None = None
    governor: str | None = None


@dataclass(frozen=True)
class Job:
    """One cell's work. `stem` names its files in a board's folder."""

    cell: Cell
    request: ModelRequest
    stem: str


@dataclass(frozen=True)
class BenchPlan:
    jobs: tuple[Job, ...]
    method: Method
    inputs: tuple[Input, ...]
    stored: Mapping[str, LocalFile]
    findings: tuple[Finding, ...]


def plan_cells(
    requests: Mapping[str, ModelRequest],
    backends: Sequence[str],
    threads: Sequence[int],
    inputs: Sequence[str],
    method: Method,
) -> BenchPlan:
    """List the cells, from each model's request by the name of its row. Raises UsageError."""
    pinned = len(method.cores) if method.cores else None
    found, findings = find_inputs(inputs)
    requests = {name: for_inputs(request, found) for name, request in requests.items()}
    stems = Names()
    jobs = [
        Job(
            Cell(name, backend or AUTO, count),
            replace(request, backend=backend, threads=count or pinned),
            stems.claim(f"{name[:40]}-{backend or AUTO}" + (f"-t{count}" if count else "")),
        )
        for name, request in requests.items()
        for backend in list[str | None](backends) or [None]
        for count in list[int | None](threads) or [None]
    ]
    return BenchPlan(tuple(jobs), method, tuple(found), storable(found), tuple(findings))


def by_row_name(requests: Mapping[str, ModelRequest]) -> dict[str, ModelRequest]:
    """Name each path's row: by its stem, and by more of the path where two would share that."""
    choices = [
        (request.name, Path(path).name, "/".join(Path(path).parts[-2:]), path)
        for path, request in requests.items()
    ]
    counts = [Counter(level) for level in zip(*choices, strict=True)]
    names = [
        next(name for name, count in zip(own, counts, strict=True) if count[name] == 1) for own in choices
    ]
    return {
        name: replace(request, name=name) if request.model else request
        for name, request in zip(names, requests.values(), strict=True)
    }
