"""Measure a sweep's cells on one board, one at a time."""

from __future__ import annotations

import contextlib
import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from npufleet.board.agent import checked
from npufleet.board.lock import measuring_lock
from npufleet.board.target import Target
from npufleet.errors import BoardError, DeployError, LinkLostError
from npufleet.inference.evidence import confirm
from npufleet.inference.feeding import Feeder, fail_on_bad_inputs
from npufleet.inference.loaded_model import LoadedModel
from npufleet.inference.result_builder import ResultBuilder
from npufleet.operations.bench.conditions import condition_findings, cool_down, tuned
from npufleet.operations.bench.plan import BenchPlan, Job, Method
from npufleet.operations.bench.profiling import profile
from npufleet.results.bench import BenchResult, BenchTiming, Conditions
from npufleet.results.document import now
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import InputResult, failure
from npufleet.results.statistics import with_batches, with_samples

MIN_RUNS = 30
MIN_TIME_S = 2.0
# Ends the default time early, or a tiny model would fill the document with a million samples.
_ENOUGH_RUNS = 10_000
# How long the board measures between reports of progress.
_BUDGET_S = 5.0
_PROCESSING_PASSES = 5


@dataclass(frozen=True)
class _Measured:
    samples_ms: list[float]
    batches: list[tuple[int, float]]
    paces_ms: list[float]
    elapsed_s: float

    @property
    def runs(self) -> int:
        return len(self.samples_ms) + sum(count for count, _ in self.batches)


def measure_cells(
    target: Target, plan: BenchPlan, folder: RunFolder | None, lock_timeout_s: float | None = None
) -> Iterator[BenchResult]:
    """Yield a result for each of the plan's jobs as it ends, whatever becomes of the board.

    `results.sweep.with_speedups` adds what takes several cells to tell.
    """
    waiting = list(plan.jobs)
    try:
        while waiting:
            target.connect()
            with measuring_lock(target, lock_timeout_s):
                # The lock goes with the agent, so a lost link leads back to the outer loop.
                while waiting:
                    result = _cell(target, plan, waiting[0], folder)
                    del waiting[0]
                    yield replace(result, simulated=target.simulated)
                    if result.status == "unreachable" or not target.agent.connected:
                        break
    except BoardError as fault:
        yield from (
            replace(unmeasured(target.name, job, fault), simulated=target.simulated) for job in waiting
        )


def unmeasured(board: str | None, job: Job, error: DeployError) -> BenchResult:
    """The result of a cell that never began."""
    return BenchResult(board=board, cell=job.cell, model=job.request.model_id(), **failure(error))


def _cell(target: Target, plan: BenchPlan, job: Job, folder: RunFolder | None) -> BenchResult:
    method = plan.method
    try:
        notes = cool_down(target, method.cooldown_s, method.cool_to_c)
        with tuned(target, method.governor, method.cores) as tuning_notes:
            builder = ResultBuilder(target, job.request, folder, f"{job.stem}.log")
            builder.note(*notes, *tuning_notes)
            result = _Measurement(builder, plan, job).take()
            return _with_profile(result, builder) if method.profile and result.status == "ok" else result
    except DeployError as fault:
        return unmeasured(target.name, job, fault)


def _with_profile(result: BenchResult, builder: ResultBuilder) -> BenchResult:
    """Add per-op times. The timing stands whatever happens here."""
    assert builder.observed.candidate
    try:
        found = profile(builder.target, builder.observed.candidate, builder.request.timeout_s)
    except BoardError as fault:
        found = Finding("no-profile", "warning", f"no per-op times: {fault.message}")
    if isinstance(found, Finding):
        return replace(result, findings=(*result.findings, found))
    return replace(result, profile=found)


class _Measurement:
    """Keeps what it learns, so that a crash half-way still leaves the load time and the conditions."""

    def __init__(self, builder: ResultBuilder, plan: BenchPlan, job: Job) -> None:
        self._builder, self._plan, self._job = builder, plan, job
        self._timing: BenchTiming | None = None
        self._inputs: list[InputResult] = []
        self._memory_bytes: int | None = None
        facts = builder.target.facts()
        self._conditions = Conditions(
            started=now(),
            soc=facts.soc,
            bsp=facts.bsp,
            kernel=facts.kernel,
            cores=plan.method.cores,
            input=Path(plan.inputs[0].path).name if plan.inputs else None,
        )

    def take(self) -> BenchResult:
        builder = self._builder
        builder.publish(self._result)
        with builder.recording(), contextlib.ExitStack() as stack:
            try:
                model = stack.enter_context(builder.load(also=list(self._plan.stored.values())))
                loaded = model.timing()
                self._timing = BenchTiming(load_ms=loaded.load_ms, first_ms=loaded.first_ms)
                if self._plan.inputs:
                    self._timing = self._with_processing(model, self._timing)
                self._timing = self._with_steady_state(model, self._timing)
            finally:
                self._record_conditions()
            self._memory_bytes = checked(int, model.worker.ask("measuring.peak_memory").value or 0) or None
            confirm(model)
            fail_on_bad_inputs(self._inputs)
        if self._timing and self._timing.runs:
            builder.note(*condition_findings(str(self._job.cell), self._timing, self._conditions))
        return builder.complete(self._result())

    def _result(self) -> BenchResult:
        return BenchResult(
            board=self._builder.target.name,
            cell=self._job.cell,
            timing=self._timing,
            peak_memory_bytes=self._memory_bytes,
            conditions=self._conditions,
            inputs=tuple(self._inputs),
        )

    def _with_processing(self, model: LoadedModel, timing: BenchTiming) -> BenchTiming:
        """Draw every input, then time pre- and post-processing on the first, which the timed runs repeat."""
        inputs = [replace(item, stem=f"{self._job.stem}-{item.stem}") for item in self._plan.inputs]
        self._inputs += Feeder(model, self._builder.folder, runs=1, stored=self._plan.stored).results(inputs)
        fail_on_bad_inputs(self._inputs[:1])
        again = Feeder(model, runs=1, pictures=False, stored=self._plan.stored)
        fail_on_bad_inputs(list(again.results(inputs[:1] * _PROCESSING_PASSES)))
        spent = again.timing()
        return replace(timing, pre_ms=spent.pre_ms, post_ms=spent.post_ms)

    def _with_steady_state(self, model: LoadedModel, timing: BenchTiming) -> BenchTiming:
        model.target.report(f"measuring {self._job.cell}")
        warmup_runs = checked(int, model.worker.ask("measuring.warm_up").value)
        model.target.agent.call("conditions.watch")
        parts = list(_measure(model, self._plan.method, f"measuring {self._job.cell}"))
        paces = [pace for part in parts for pace in part.paces_ms]
        self._conditions = replace(self._conditions, pace_ms=statistics.median(paces) if paces else None)
        timing = replace(timing, warmup_runs=warmup_runs, elapsed_s=sum(part.elapsed_s for part in parts))
        samples = [round(sample, 6) for part in parts for sample in part.samples_ms]
        batches = [batch for part in parts for batch in part.batches]
        return with_samples(timing, samples) if samples else with_batches(timing, batches)

    def _record_conditions(self) -> None:
        agent = self._builder.target.agent
        if agent.connected:
            with contextlib.suppress(LinkLostError):
                seen = checked(Conditions, agent.call("conditions.finish"))
                self._conditions = replace(
                    self._conditions,
                    governors=seen.governors,
                    passive_trips_c=seen.passive_trips_c,
                    other_load_cores=seen.other_load_cores,
                    readings=seen.readings,
                )


def _measure(model: LoadedModel, method: Method, activity: str) -> Iterator[_Measured]:
    min_runs = method.runs or method.min_runs or MIN_RUNS
    min_s = 0 if method.runs else MIN_TIME_S if method.min_time_s is None else method.min_time_s
    max_runs = max(min_runs, _ENOUGH_RUNS) if method.min_time_s is None else math.inf
    runs, spent_s = 0, 0.0
    while runs < min_runs or (spent_s < min_s and runs < max_runs):
        reply = model.worker.ask(
            "measuring.measure",
            min_runs=max(1, min_runs - runs),
            min_s=min_s - spent_s,
            max_runs=None if max_runs == math.inf else max_runs - runs,
            budget_s=_BUDGET_S,
        )
        part = checked(_Measured, reply.value)
        times: Sequence[float] = [*part.samples_ms, *itertools.chain(*part.batches), part.elapsed_s]
        if part.runs < 1 or not all(0 <= time < math.inf for time in times):
            raise BoardError("the agent's times make no sense", "Repeat the command.")
        yield part
        runs, spent_s = runs + part.runs, spent_s + part.elapsed_s
        model.target.report(
            activity, round(100 * min(1, runs / min_runs, spent_s / min_s if min_s else 1)), 100
        )
