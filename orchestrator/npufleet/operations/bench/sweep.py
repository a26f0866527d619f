"""Benchmark sweeps across a fleet."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from npufleet.board.target import Target
from npufleet.errors import DeployError, UsageError
from npufleet.fleet.core import FleetCore
from npufleet.inference.request import ModelOptions, PathLike, check_positive
from npufleet.operations.bench.measure import bench, unmeasured
from npufleet.operations.bench.plan import BenchPlan, Job, listed
from npufleet.operations.bench.request import Order, hashes_of, resumed
from npufleet.results.bench import BenchResult
from npufleet.results.document import Interrupted, Run, exit_code_of
from npufleet.results.encoding import to_data
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.recorder import Recorder
from npufleet.results.stored import StoredRun, read_run
from npufleet.results.sweep import with_speedups, with_twin_findings

if TYPE_CHECKING:
    from typing_extensions import Unpack

ABSENT = "boards-absent"


class Sweep(FleetCore):
    def bench(
        self,
        models: PathLike | Iterable[PathLike] = (),
        inputs: PathLike | Iterable[PathLike] = (),
        *,
        backends: str | Iterable[str] = (),
        thread_counts: Iterable[int] = (),
        runs: int | None = None,
        min_runs: int | None = None,
        min_time_s: float | None = None,
        profile: bool = False,
        cooldown_s: float | None = None,
        cool_to_c: float | None = None,
        cores: Iterable[int] | None = None,
        governor: str | None = None,
        lock_timeout_s: float | None = None,
        allow_unreachable: int = 0,
        forks: int | None = None,
        resume: PathLike | None = None,
        out: PathLike | None = None,
        **options: Unpack[ModelOptions],
    ) -> Run[BenchResult]:
        """Measure models x boards x backends x thread counts: all boards at once, one cell at a time on each.

        `resume` names an earlier sweep's folder, and measures only the cells that it lacks. `forks` bounds
        the boards at work, which the fleet's own bound does not.
        """
        check_positive("the lock's timeout", lock_timeout_s or None)
        check_positive("the count of unreachable boards", allow_unreachable or None)
        check_positive("forks", forks)
        if resume and out:
            raise UsageError("a resumed sweep stays in its folder", "Leave out --out.")
        rest: dict[str, Any] = to_data(options)
        backend, threads = rest.pop("backend", None), rest.pop("threads", None)
        order = Order(
            models=_paths(models),
            inputs=_paths(inputs),
            backends=_either(backends.split(",") if isinstance(backends, str) else backends, backend),
            threads=_either(thread_counts, threads),
            runs=runs,
            min_runs=min_runs,
            min_time_s=min_time_s,
            profile=profile,
            cooldown_s=cooldown_s,
            cool_to_c=cool_to_c,
            cores=tuple(sorted(set(cores or ()))) or None,
            governor=governor,
            **rest,
        )
        recorder, targets = self._resume(read_run(resume), order) if resume else self._start(order, out)

        def work(target: Target) -> Iterator[BenchResult]:
            plan = replace(recorder.plan, jobs=recorder.missing(target.name))
            return bench(target, plan, recorder.folder, lock_timeout_s)

        self._fan_out(recorder, targets, work, width=forks or len(targets))
        return recorder.conclude(allow_unreachable)

    def _start(self, order: Order, out: PathLike | None) -> tuple[_SweepRecorder, list[Target]]:
        plan = order.plan()
        targets = [self._target(board) for board in self._boards]
        order = replace(order, boards=tuple(target.name for target in targets), hashes=hashes_of(plan))
        return _SweepRecorder(order, plan, RunFolder.create(out, "bench")), targets

    def _resume(self, stored: StoredRun, asked: Order) -> tuple[_SweepRecorder, list[Target]]:
        order, plan = resumed(stored, asked)
        targets = [self._target(board) for board in self._boards if board.name in order.boards]
        if not targets:
            hint = f"It has: {', '.join(order.boards[:6])}. Give the same --inventory as then."
            raise UsageError(f"none of these boards is part of the sweep in {stored.folder}", hint)
        recorder = _SweepRecorder(order, plan, RunFolder(stored.folder), stored.run)
        return recorder, [target for target in targets if recorder.missing(target.name)]


class _SweepRecorder(Recorder[BenchResult]):
    """Keeps one result for each cell, in the plan's order: the newest of this run and an earlier one."""

    def __init__(
        self, order: Order, plan: BenchPlan, folder: RunFolder, earlier: Run[BenchResult] | None = None
    ) -> None:
        self.plan = plan
        self._boards = order.boards
        self._earlier = earlier
        self._kept = {(it.board, it.cell): it for it in (earlier.results if earlier else ())}
        # Why the cells with no result have none; while the sweep goes on, they are only left out.
        self._unfinished: str | None = None
        super().__init__("bench", BenchResult, order.boards, folder, to_data(order), plan.findings)

    @property
    def results(self) -> tuple[BenchResult, ...]:
        added = {(it.board, it.cell): it for it in super().results}
        cells = (self._result(board, job, added) for board in self._boards for job in self.plan.jobs)
        return tuple(with_speedups([result for result in cells if result]))

    def missing(self, board: str) -> tuple[Job, ...]:
        """A cell that crashed or hung has its answer. One that never began, or lost its link, has none."""
        return tuple(job for job in self.plan.jobs if not _answered(self._kept.get((board, job.cell))))

    def interrupt(self) -> Interrupted:
        self._unfinished = "interrupted"
        return super().interrupt()

    def conclude(self, allow_unreachable: int) -> Run[BenchResult]:
        self._unfinished = "not measured yet"
        results = with_twin_findings(self.results)
        absent = listed(str(it.board) for it in results if it.status == "unreachable")
        counted = results
        if 0 < len(absent) <= allow_unreachable and any(it.status == "ok" for it in results):
            message = f"{len(absent)} of {len(self._boards)} boards could not be reached: {', '.join(absent)}"
            self.findings.append(Finding(ABSENT, "warning", message, "--resume measures them later."))
            counted = [it for it in results if it.status != "unreachable"]
        return self.finish(exit_code_of(counted), results)

    def _result(self, board: str, job: Job, added: dict[Any, BenchResult]) -> BenchResult | None:
        """A failure of the whole board stands for each cell that it cost."""
        kept, whole = self._kept.get((board, job.cell)), added.get((board, None))
        if (board, job.cell) in added:
            return added[board, job.cell]
        if kept and (_answered(kept) or whole is None or whole.status == "skipped"):
            return kept
        if whole is None and self._unfinished is None:
            return None
        blank = unmeasured(board, job, DeployError(self._unfinished or ""))
        return replace(whole, cell=job.cell, model=blank.model) if whole else replace(blank, status="skipped")

    def _snapshot(self, **changes: Any) -> Run[BenchResult]:
        run = super()._snapshot(**changes)
        return replace(
            run,
            started=self._earlier.started if self._earlier else run.started,
            complete=run.complete and all(it.status != "skipped" for it in run.results),
        )


def _answered(result: BenchResult | None) -> bool:
    return result is not None and result.status in ("ok", "failed") and result.conditions is not None


def _paths(given: PathLike | Iterable[PathLike]) -> tuple[str, ...]:
    """A model given as a Path is a file whatever its name, which its stored form must still show."""
    paths: Sequence[PathLike] = [given] if isinstance(given, str | os.PathLike) else list(given)
    return tuple(
        path if isinstance(path, str) else os.path.join("" if os.path.dirname(path) else os.curdir, path)
        for path in paths
    )


def _either(several: Iterable[Any], one: Any) -> tuple[Any, ...]:
    return tuple(listed(several)) or (() if one is None else (one,))
