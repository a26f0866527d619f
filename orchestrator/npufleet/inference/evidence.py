"""Taking the hardware signal, after warm-up and outside any timer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from npufleet.board.agent import checked
from npufleet.board.command import Completed, as_argv
from npufleet.board.target import Target
from npufleet.inference.loaded_model import LoadedModel
from npufleet.platforms import catalogue
from npufleet.platforms.logs import delegated_partitions
from npufleet.platforms.signals import (
    PROMPT_SHARE,
    RESTARTS,
    CounterReading,
    JobCount,
    Observation,
    Signals,
    cpu_load,
    observe_jobs,
    observe_logged_jobs,
    signals_of,
    weigh,
)
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet.results.records import Evidence, Npu
from npufleet.text.words import plural

_COUNTED_INVOKES = 3
_UNMASK = "A container sees /proc/interrupts only if started with --security-opt systempaths=unconfined."


@dataclass(frozen=True)
class _Watched:
    completed: Completed
    reading: CounterReading


def confirm(model: LoadedModel, before_reload: Callable[[], None] = lambda: None) -> None:
    """Weigh the model's verdict with the SoC's signals. This may load the model anew, so time it first."""
    npu, plan, signals = model.observed.npu, model.candidate.plan, board_signals(model.target)
    if npu is None:
        return
    model.target.report("reading the hardware signal")
    accelerated = npu.verdict != "cpu" and bool(signals.counters or plan.accelerator == "npu")
    names = signals.counters if accelerated else []
    reading = checked(CounterReading, model.worker.ask("counters.around_invokes", names=names).value)
    before_reload()
    if accelerated:
        count = signals.job_count
        jobs = _count_jobs(model, count) if count and count.backend == plan.backend else None
        may_prove = bool(npu.partitions) and plan.accelerator != "gpu" and not plan.hides_device
        npu = weigh(npu, signals, reading, jobs, may_prove, npu_alone=plan.compiled_by is not None)
        model.observed.findings += signal_findings(model.target, npu) if may_prove else []
    model.observed.npu = replace(npu, evidence=(*npu.evidence, cpu_load(npu, reading.cpu_cores)))


def watch_command(
    target: Target,
    command: str | Sequence[str],
    timeout_s: float,
    env: Mapping[str, str] | None = None,
    *,
    ours: bool = False,
    npu_alone: bool = False,
) -> tuple[Completed, Npu]:
    """Run a program once, pausing it now and then, and judge it by its log and the signals.

    `ours`: we wrote the command, so a count in its log is the delegate's own, from this run.
    `npu_alone`: it runs only a model that we compiled for the NPU.
    """
    signals = board_signals(target)
    reply = target.agent.call(
        "counters.around_command",
        names=signals.counters,
        argv=as_argv(command),
        timeout_s=timeout_s,
        env=dict(env or {}),
        prompt_share=PROMPT_SHARE,
        restarts=RESTARTS,
    )
    watched = checked(_Watched, reply)
    log = watched.completed.output
    npu = _from_log(log)
    jobs = observe_logged_jobs(signals.job_count, log, ours) if signals.job_count else None
    npu = weigh(npu, signals, watched.reading, jobs, may_prove=npu.verdict != "cpu", npu_alone=npu_alone)
    if npu.verdict == "cpu" and npu.signal == "confirmed":
        npu = replace(npu, verdict="unknown")
    return watched.completed, replace(npu, evidence=(*npu.evidence, cpu_load(npu, watched.reading.cpu_cores)))


def signal_findings(target: Target, npu: Npu) -> list[Finding]:
    """What to do about a signal that did not confirm."""
    if npu.verdict == "gpu":
        return [
            Finding(
                "gpu-ran",
                "warning",
                "the GPU's counter moved and the NPU's did not",
                board_signals(target).when_flat,
            )
        ]
    advice = {
        "flat": ("the NPU's signal did not move", board_signals(target).when_flat),
        "busy": (
            "the NPU's signal cannot be told from another process's",
            "Stop what else uses the NPU, and repeat.",
        ),
        "unreadable": (
            "the NPU's signal cannot be read by this login",
            _UNMASK if target.settings.launcher else f"Repeat with --become. {_UNMASK}",
        ),
    }.get(npu.signal or "")
    return [Finding(f"signal-{npu.signal}", "warning", *advice)] if advice else []


def board_signals(target: Target) -> Signals:
    return signals_of(target.facts().soc, target.settings.npu_counter, target.facts().interrupts)


def _count_jobs(model: LoadedModel, count: JobCount) -> Observation:
    """Printing the count costs time, so only a second load asks for it."""
    model.reload(count.options)
    printed = []
    for _ in range(_COUNTED_INVOKES):
        model.worker.printed()
        model.worker.ask("counters.invoke_once")
        printed.append(model.worker.printed())
    return observe_jobs(count, printed)


def _from_log(log: str) -> Npu:
    """We cannot look inside another program's interpreter, so its log is all there is on placement."""
    claims = delegated_partitions(log)
    known = catalogue.backends()
    if not claims:
        unsaid = Evidence(codes.PLACEMENT_UNKNOWN, "The program's log does not say what a delegate took.")
        return Npu("unknown", evidence=(unsaid,))
    said = ", ".join(dict.fromkeys(f"{name} took {plural(count, 'node')}" for name, count in claims))
    evidence = (Evidence("placement-logged", f"The program's log says that {said}.", {"claims": claims}),)
    if not any(count for _, count in claims):
        return Npu("cpu", evidence=evidence)
    # A backend whose environment chooses between the NPU and the GPU prints the same lines for both.
    certain = [
        known[name]
        for name, count in claims
        if count and name in known and known[name].accelerator == "npu" and not known[name].hides_device
    ]
    return Npu(
        "delegated" if any(not _has_gpu_twin(spec) for spec in certain) else "unknown", evidence=evidence
    )


def _has_gpu_twin(spec: catalogue.BackendSpec) -> bool:
    return any(
        other.accelerator == "gpu" and other.libraries == spec.libraries
        for other in catalogue.backends().values()
    )
