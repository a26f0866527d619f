"""Sweeps made from seeded samples, so that no test of a statistic or a gate depends on a clock."""

import random
from dataclasses import replace

from npufleet.results.bench import BenchResult, BenchTiming, Cell, Conditions, Reading
from npufleet.results.document import Run
from npufleet.results.folder import RunFolder
from npufleet.results.records import Backend, ModelId, Npu, Problem
from npufleet.results.statistics import with_samples


def samples(ms, count=200, jitter=0.01, seed=0):
    generator = random.Random(seed)
    return [ms * generator.lognormvariate(0, jitter) for _ in range(count)]


def cell(times=10.0, board="a", model="net", backend="npu", threads=None, verdict=None, **conditions):
    """A cell that worked. `times` is a typical latency, or the samples."""
    on_cpu = backend == "cpu"
    defaults = {"soc": "imx8mp", "bsp": "6.6.52", "governors": {"policy0": "ondemand"}, "pace_ms": 1.0}
    readings = (Reading(at_s=0, temperatures_c={"soc": 50.0}), Reading(at_s=2, temperatures_c={"soc": 52.0}))
    return BenchResult(
        board=board,
        simulated=True,
        cell=Cell(model, backend, threads),
        model=ModelId(model, "ab" * 32),
        backend=Backend("cpu" if on_cpu else "vx", "tflite_runtime", backend, threads or 4, "2.16.2"),
        npu=Npu(verdict or ("cpu" if on_cpu else "proven")),
        timing=with_samples(BenchTiming(), times if isinstance(times, list) else samples(times)),
        conditions=Conditions(**{**defaults, "readings": readings, **conditions}),
    )


def failed(result, status="failed", message="it crashed"):
    return replace(result, status=status, error=Problem(message), timing=None, npu=None)


def save(folder, results, command="bench", **envelope):
    RunFolder.create(folder, command).save(Run(command=command, results=tuple(results), **envelope))
    return folder
