"""Per-op times: from ONNX Runtime's own profiler, or for TFLite from the board's `benchmark_model`."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass

from npufleet.board.agent import checked
from npufleet.board.command import run_command
from npufleet.board.target import Target
from npufleet.board.transfer import stored_path
from npufleet.errors import AgentError
from npufleet.inference.candidates import Candidate
from npufleet.inference.worker import Worker
from npufleet.results.bench import OpTime, Profile
from npufleet.results.encoding import to_data
from npufleet.results.findings import Finding

_RUNS = 10
_PROGRAM = "benchmark_model"
# Where NXP's and MediaTek's images keep it.
_PLACES = (f"/usr/bin/tensorflow-lite-*/examples/{_PROGRAM}", f"/usr/sbin/{_PROGRAM}", f"/usr/bin/{_PROGRAM}")
_STEADY_SECTION = "Profiling Info for Regular Benchmark Runs"
_DELEGATE_APPLIED = "Explicitly applied EXTERNAL delegate"


@dataclass(frozen=True)
class _Found:
    program: str | None
    library: str | None


def profile(target: Target, candidate: Candidate, timeout_s: float) -> Profile | Finding:
    """Load the model anew under a profiler. The finding says why there is no profile."""
    target.report("profiling")
    try:
        if candidate.plan.engine == "onnx":
            return _from_onnxruntime(target, candidate, timeout_s)
        if candidate.plan.engine == "tflite":
            return _from_benchmark_model(target, candidate, timeout_s)
    except AgentError as fault:
        return _no_profile(fault.message)
    return _no_profile(f"deploy cannot profile the backend {candidate.plan.backend}")


def parse_op_times(output: str) -> tuple[OpTime, ...]:
    """The steady "Run Order" table of `benchmark_model`, whose columns differ between versions."""
    table = output.partition(_STEADY_SECTION)[2].partition("Run Order")[2].partition("\n=")[0]
    rows = [
        [cell.strip() for cell in line.strip().split("\t")] for line in table.splitlines() if "\t" in line
    ]
    ops = []
    for row in rows[1:]:
        cells = dict(zip(rows[0], row, strict=False))
        with contextlib.suppress(KeyError, ValueError):
            mean_ms = float(cells["[avg ms]"]) * max(1, int(cells.get("[times called]", 1)))
            if math.isfinite(mean_ms):
                ops.append(OpTime(cells["[Name]"], cells["[node type]"], mean_ms))
    return tuple(ops)


def _from_onnxruntime(target: Target, candidate: Candidate, timeout_s: float) -> Profile:
    path = stored_path(target.agent, candidate.model.file.sha256)
    worker, plan = Worker(target.agent, timeout_s), candidate.plan
    try:
        nodes = worker.start(
            plan.env,
            "profiling.onnx_nodes",
            plan=to_data(plan),
            path=path,
            layout=candidate.model.layout,
            runs=_RUNS,
        )
    finally:
        worker.stop()
    return Profile("onnxruntime", checked(tuple[OpTime, ...], nodes))


def _from_benchmark_model(target: Target, candidate: Candidate, timeout_s: float) -> Profile | Finding:
    plan = candidate.plan
    reply = target.agent.call("profiling.find_program", patterns=_PLACES, name=_PROGRAM, library=plan.library)
    found = checked(_Found, reply)
    if found.program is None:
        return _no_profile(f"TFLite's Python package has no profiler, and the board has no {_PROGRAM}")
    argv = [
        found.program,
        f"--graph={stored_path(target.agent, candidate.model.file.sha256)}",
        f"--num_threads={plan.threads}",
        f"--num_runs={_RUNS}",
        "--enable_op_profiling=true",
    ]
    if found.library:
        argv.append(f"--external_delegate_path={found.library}")
    if found.library and plan.options:
        argv.append("--external_delegate_options=" + ";".join(f"{k}:{v}" for k, v in plan.options.items()))
    done = run_command(target, argv, timeout_s, env=plan.env)
    output = done.output
    if reason := done.failure_with_last_line(_PROGRAM):
        return _no_profile(reason)
    if found.library and _DELEGATE_APPLIED not in output:
        return _no_profile(f"{_PROGRAM} did not apply the delegate, so its times would be the CPU's")
    ops = parse_op_times(output)
    return Profile(_PROGRAM, ops) if ops else _no_profile(f"{_PROGRAM} printed no table of ops")


def _no_profile(why: str) -> Finding:
    return Finding("no-profile", "warning", f"no per-op times: {why}")
