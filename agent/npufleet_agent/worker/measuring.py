"""The timing loop, in the worker. It repeats the inputs that the runner saw last."""

from __future__ import annotations

import contextlib
import gc
import time
from typing import Iterator

from npufleet_agent.calls import call
from npufleet_agent.protocol import Message
from npufleet_agent.worker.runner import Runner

_WARM_UP_S = 0.2
# Between slices the deadline is renewed and the pace is taken.
_SLICE_S = 0.2
_PACE_STEPS = 4000
_LEAST_BATCH = 10


@call
def warm_up(runner: Runner) -> int:
    """Invoke at least once, so that caches fill and clocks rise. Return how often."""
    runner.enter("the warm-up")
    started, runs = time.perf_counter(), 0
    while not runs or time.perf_counter() - started < _WARM_UP_S:
        runner.invoke(runner.inputs)
        runs += 1
    return runs


@call
def measure(runner: Runner, min_runs: int, min_s: float, max_runs: int | None, budget_s: float) -> Message:
    """Invoke until both minimums are met, or `max_runs` is, or `budget_s` is spent.

    A runtime that gives only a mean fills `batches`, each a count and its mean, in place of `samples_ms`.
    """
    samples: list[float] = []
    batches: list[tuple[int, float]] = []
    paces: list[float] = []
    runs, started = 0, time.perf_counter()
    with _no_collection():
        while True:
            spent_s = time.perf_counter() - started
            # Beyond the least count, only the clock ends a slice.
            wanted = max_runs if spent_s < min_s else min(min_runs, max_runs or min_runs)
            if (wanted is not None and runs >= wanted) or (runs and spent_s >= budget_s):
                break
            runner.enter("the timed inferences")
            room = None if wanted is None else wanted - runs
            if runner.runtime.mean_only:
                batches.append(_batch(runner, room, batches))
                runs += batches[-1][0]
            else:
                samples += runner.guarded(lambda room=room: _slice(runner, room))  # type: ignore[misc]
                runs = len(samples)
            paces.append(_pace_ms())
    return {"samples_ms": samples, "batches": batches, "paces_ms": paces, "elapsed_s": spent_s}


@call
def peak_memory(runner: Runner) -> int | None:
    """The bytes that this process held at most. None where another process does the inference."""
    if runner.runtime.mean_only:
        return None
    with contextlib.suppress(OSError), open("/proc/self/status", "rb") as status:
        for line in status:
            if line.startswith(b"VmHWM:"):
                return int(line.split()[1]) * 1024
    return None


def _slice(runner: Runner, room: int | None) -> list[float]:
    runtime, tensors = runner.runtime, runner.inputs
    samples: list[float] = []
    ends = time.perf_counter() + _SLICE_S
    while not samples or (len(samples) != room and time.perf_counter() < ends):
        runtime.set_inputs(tensors)
        samples.append(runtime.timed_invoke())
    return samples


def _batch(runner: Runner, room: int | None, earlier: list[tuple[int, float]]) -> tuple[int, float]:
    count = max(_LEAST_BATCH, int(_SLICE_S * 1000 / max(earlier[-1][1], 0.01))) if earlier else _LEAST_BATCH
    _, repeated_mean = runner.invoke(runner.inputs, min(count, room or count))
    return len(repeated_mean), repeated_mean[0]


def _pace_ms() -> float:
    """The time of a fixed piece of work, which tells a slower machine from a slower model."""
    started = time.perf_counter()
    total = 0
    for step in range(_PACE_STEPS):
        total += step * step % 7
    return (time.perf_counter() - started) * 1000


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
