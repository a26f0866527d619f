"""A sweep's order, as its document stores it, so that `--resume` can take it up."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields, replace
from typing import Any, cast

from npufleet.errors import FileError, UsageError
from npufleet.inference.request import ModelOptions, is_model_file
from npufleet.operations.bench.plan import BenchPlan, Method, bench_plan
from npufleet.results.encoding import from_data, to_data
from npufleet.results.folder import DOCUMENT
from npufleet.results.stored import StoredRun

# These change no figure, so a resumed sweep may have its own.
_FREE = ("timeout_s", "force")


@dataclass(frozen=True, kw_only=True)
class _Options:
    source: str | None = None
    labels: str | None = None
    layout: dict[str, Any] | None = None
    conf: float | None = None
    iou: float | None = None
    timeout_s: float | None = None
    force: bool = False


@dataclass(frozen=True, kw_only=True)
class Order(Method, _Options):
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
        here = self if self.directory == os.getcwd() else self.absolute()
        return bench_plan(
            here.models,
            backends=self.backends,
            threads=self.threads,
            inputs=here.inputs,
            method=self,
            options=cast(ModelOptions, {item.name: getattr(here, item.name) for item in fields(_Options)}),
        )

    def absolute(self) -> Order:
        def found(path: str) -> str:
            return os.path.normpath(os.path.join(self.directory, path))

        return replace(
            self,
            models=tuple(found(model) if is_model_file(model) else model for model in self.models),
            inputs=tuple(map(found, self.inputs)),
            source=self.source and found(self.source),
            labels=self.labels and found(self.labels),
        )


def hashes_of(plan: BenchPlan) -> dict[str, str | None]:
    models = {job.cell.model: job.request.model for job in plan.jobs}
    return {name: model.file.sha256 if model else None for name, model in models.items()}


def stored_order(stored: StoredRun) -> Order:
    if stored.run.command != "bench":
        raise FileError(stored.path, f"is a run of `{stored.run.command}`", "Only a sweep can be resumed.")
    if stored.path.name != DOCUMENT:
        raise FileError(stored.path, "is not a run's folder", "Name the folder that the sweep wrote.")
    try:
        return from_data(Order, stored.run.options)
    except ValueError as fault:
        raise FileError(stored.path, f"its options are damaged: {fault}", "Start a new sweep.") from None


def resumed(stored: StoredRun, asked: Order) -> tuple[Order, BenchPlan]:
    """The stored order and its plan. What `asked` repeats of it must agree."""
    order = stored_order(stored)
    before, blank = to_data(order.absolute()), to_data(Order(models=()))
    for name, value in to_data(asked.absolute()).items():
        if name not in _FREE and value not in (blank[name], before[name], {}):
            raise UsageError(
                f"{stored.folder} was started with {name} = {before[name]}, not {value}",
                "--resume needs no models or options. For other settings, start a new sweep.",
            )
    order = replace(order, timeout_s=asked.timeout_s or order.timeout_s, force=asked.force or order.force)
    plan = order.plan()
    # A row's name may hold part of a path, which reads otherwise from another directory.
    names = dict(zip(hashes_of(plan), order.hashes, strict=False))
    jobs = (replace(job, cell=replace(job.cell, model=names.get(job.cell.model, ""))) for job in plan.jobs)
    plan = replace(plan, jobs=tuple(jobs))
    for name, digest in hashes_of(plan).items():
        if name not in order.hashes or order.hashes[name] != digest:
            raise UsageError(
                f"the model {name} has changed since {stored.folder} was started",
                "One sweep cannot mix two versions: put the file back, or start a new sweep.",
            )
    return order, plan
