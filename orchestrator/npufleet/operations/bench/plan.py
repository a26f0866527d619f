"""A sweep as the user asked for it; checked before any board is touched."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from npufleet.board.transfer import LocalFile
from npufleet.errors import UsageError
from npufleet.inference.feeding import storable
from npufleet.inference.inputs import Input, find_inputs
from npufleet.inference.request import ModelOptions, ModelRequest, PathLike, check_positive, model_request
from npufleet.platforms.plan import AUTO, check_backend_name
from npufleet.results.bench import Cell
from npufleet.results.findings import Finding
from npufleet.results.folder import Names

Item = TypeVar("Item")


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


def bench_plan(
    models: Sequence[PathLike],
    *,
    backends: str | Iterable[str] = (),
    threads: int | Iterable[int] = (),
    inputs: Sequence[PathLike] = (),
    method: Method | None = None,
    options: ModelOptions | None = None,
) -> BenchPlan:
    """Read the models, and list the cells that each board will measure. Raises UsageError."""
    method, options = method or Method(), options or {}
    _check(method)
    names = listed(backends.split(",") if isinstance(backends, str) else backends)
    counts = listed([threads] if isinstance(threads, int) else threads)
    for name in names:
        check_backend_name(name)
    for count in counts:
        check_positive("threads", count)
    pinned = len(method.cores) if method.cores else None
    stems = Names()
    jobs = [
        Job(
            Cell(name, backend or AUTO, count),
            replace(request, backend=backend, threads=count or pinned),
            stems.claim(f"{name[:40]}-{backend or AUTO}" + (f"-t{count}" if count else "")),
        )
        for name, request in _requests(models, options).items()
        for backend in list[str | None](names) or [options.get("backend")]
        for count in list[int | None](counts) or [options.get("threads")]
    ]
    found, findings = find_inputs(inputs) if inputs else ([], [])
    return BenchPlan(tuple(jobs), method, tuple(found), storable(found), tuple(findings))


def listed(items: Iterable[Item]) -> list[Item]:
    """Each once, in order."""
    return list(dict.fromkeys(items))


def _requests(models: Sequence[PathLike], options: ModelOptions) -> dict[str, ModelRequest]:
    """By the name of each model's row: its stem, and more of its path where two would share that."""
    paths = listed(os.fspath(model) for model in models)
    if not paths:
        raise UsageError("no model was given", "Name a .tflite or .onnx file, or a release.")
    if len(paths) > 1 and options.get("source"):
        raise UsageError(
            "--source fits only one model", "Write `source:` in the YAML file beside each model."
        )
    requests = [model_request(model, options) for model in {os.fspath(it): it for it in models}.values()]
    choices: list[tuple[Any, ...]] = [
        (request.name, Path(path).name, "/".join(Path(path).parts[-2:]), path)
        for request, path in zip(requests, paths, strict=True)
    ]
    counts = [Counter(level) for level in zip(*choices, strict=True)]
    names = [next(name for name, count in zip(it, counts, strict=True) if count[name] == 1) for it in choices]
    return {
        name: replace(request, name=name) if request.model else request
        for name, request in zip(names, requests, strict=True)
    }


def _check(method: Method) -> None:
    if method.runs is not None and (method.min_runs is not None or method.min_time_s is not None):
        raise UsageError("--runs is an exact count", "Leave out --min-runs and --min-time, or --runs.")
    check_positive("runs", method.runs)
    check_positive("the least count of runs", method.min_runs)
    check_positive("the temperature to cool to", method.cool_to_c)
    check_positive("the least time", method.min_time_s or None)
    check_positive("the cool-down", method.cooldown_s or None)
    if method.governor is not None and not re.fullmatch(r"[\w-]+", method.governor, re.ASCII):
        raise UsageError(f"{method.governor!r} cannot name a governor", "The usual choice is performance.")
    if any(core < 0 for core in method.cores or ()):
        raise UsageError("a core's number is negative", "Cores count from 0.")
