"""A sweep as the user asked for it. Its document stores this, so that `--resume` can take it up."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields, replace
from typing import Any

from npufleet.errors import FileError, UsageError
from npufleet.inference.request import is_model_file
from npufleet.operations.bench.plan import BenchPlan, Method, by_row_name, plan_cells
from npufleet.operations.model_options import HookOptions
from npufleet.results.encoding import from_data, to_data
from npufleet.results.folder import DOCUMENT
from npufleet.results.stored import StoredRun

# These change no figure, so a resumed sweep may have its own.
_FREE = ("timeout_s", "force")


@dataclass(frozen=True, kw_only=True)
class _StoredModelOptions:
    source: str | None = None
    labels: str | None = None
    hooks: str | None = None
    layout: dict[str, Any] | None = None
    conf: float | None = None
    iou: float | None = None
    timeout_s: float | None = None
    force: bool = False
    compiler_args: tuple[str, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class BenchRequest(Method, _StoredModelOptions):
    """The `options` of a bench document. Paths start from `directory`."""

    models: tuple[str, ...]
    backends: tuple[str, ...] = ()
    threads: tuple[int, ...] = ()
    inputs: tuple[str, ...] = ()
    directory: str = field(default_factory=os.getcwd)
    boards: tuple[str, ...] = ()
    # Each model's SHA-256, by the name of its row; None for a release.
    hashes: dict[str, str | None] = field(default_factory=dict)

    def plan(self) -> BenchPlan:
        """Read the models and inputs, and list the cells. Raises UsageError."""
        here = self if self.directory == os.getcwd() else self.absolute()
        if len(set(self.models)) > 1 and self.source:
            raise UsageError(
                "--source fits only one model", "Write `source:` in the YAML file beside each model."
            )
        options = HookOptions(**{item.name: getattr(here, item.name) for item in fields(_StoredModelOptions)})
        requests = by_row_name({model: options.read_request(model) for model in dict.fromkeys(here.models)})
        return plan_cells(requests, self.backends, self.threads, here.inputs, self)

    def absolute(self) -> BenchRequest:
        def found(path: str) -> str:
            return os.path.normpath(os.path.join(self.directory, path))

        return replace(
            self,
            models=tuple(found(model) if is_model_file(model) else model for model in self.models),
            inputs=tuple(map(found, self.inputs)),
            source=self.source and found(self.source),
            labels=self.labels and found(self.labels),
            hooks=self.hooks and found(self.hooks),
        )


def hashes_of(plan: BenchPlan) -> dict[str, str | None]:
    models = {job.cell.model: job.request.model for job in plan.jobs}
    return {name: model.file.sha256 if model else None for name, model in models.items()}


def stored_request(stored: StoredRun) -> BenchRequest:
    if stored.run.command != "bench":
        raise FileError(stored.path, f"is a run of `{stored.run.command}`", "Only a sweep can be resumed.")
    if stored.path.name != DOCUMENT:
        raise FileError(stored.path, "is not a run's folder", "Name the folder that the sweep wrote.")
    try:
        return from_data(BenchRequest, stored.run.options)
    except ValueError as fault:
        raise FileError(stored.path, f"its options are damaged: {fault}", "Start a new sweep.") from None


def resumed(stored: StoredRun, asked: BenchRequest) -> tuple[BenchRequest, BenchPlan]:
    """Give the stored request and its plan. What `asked` repeats of it must agree."""
    request = stored_request(stored)
    if request.hooks and not asked.hooks:
        hint = "Name that file again with --hooks. A stored run starts no code by itself."
        raise UsageError(f"{stored.folder} was started with the hooks {request.hooks}", hint)
    before, blank = to_data(request.absolute()), to_data(BenchRequest(models=()))
    for name, value in to_data(asked.absolute()).items():
        if name not in _FREE and value not in (blank[name], before[name], {}):
            raise UsageError(
                f"{stored.folder} was started with {name} = {before[name]}, not {value}",
                "--resume needs no models or options. For other settings, start a new sweep.",
            )
    request = replace(
        request, timeout_s=asked.timeout_s or request.timeout_s, force=asked.force or request.force
    )
    plan = request.plan()
    # A row's name may hold part of a path, which reads otherwise from another directory.
    names = dict(zip(hashes_of(plan), request.hashes, strict=False))
    jobs = (replace(job, cell=replace(job.cell, model=names.get(job.cell.model, ""))) for job in plan.jobs)
    plan = replace(plan, jobs=tuple(jobs))
    for name, digest in hashes_of(plan).items():
        if name not in request.hashes or request.hashes[name] != digest:
            raise UsageError(
                f"the model {name} has changed since {stored.folder} was started",
                "One sweep cannot mix two versions: put the file back, or start a new sweep.",
            )
    return request, plan
