"""Hardware signals, and what they add to a verdict. A false `proven` is the worst fault there can be."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from npufleet.caching import once
from npufleet.platforms.catalogue import GENERIC, families, read_table, socs
from npufleet.results import codes
from npufleet.results.encoding import from_data
from npufleet.results.records import Evidence, Npu, Signal
from npufleet.text.words import plural

# Where several signals were read, the most telling one stands for all.
_PRECEDENCE: tuple[Signal, ...] = ("confirmed", "busy", "flat", "unreadable", "absent")
# A program's counter must move again this often, each time within this share of the pause just ended.
# Merely moving between pauses is what another process does too, if it infers once a second.
RESTARTS = 2
PROMPT_SHARE = 0.25


@dataclass(frozen=True)
class JobCount:
    backend: str
    options: dict[str, str]
    pattern: str
    unit: str


@dataclass(frozen=True)
class Signals:
    """The hardware signals that can show a SoC's NPU at work."""

    counter: str | None = None
    gpu_counter: str | None = None
    job_count: JobCount | None = None
    when_flat: str | None = None
    # `counter` also moves for the APU's other units, so it proves only a model built for the NPU alone.
    whole_apu: bool = False
    # The inventory's `npu_counter`.
    own_counter: str | None = None
    # The inventory's, where it is known to be a GPU's and so counts for nothing.
    refused_counter: str | None = None

    @property
    def npu_counters(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.counter, self.own_counter])))

    @property
    def counters(self) -> list[str]:
        return [*self.npu_counters, *filter(None, [self.gpu_counter])]


@dataclass(frozen=True)
class Window:
    """The counters' rises in one period. `invokes` is 0 in a pause, and None while a user's program ran."""

    invokes: int | None
    seconds: float
    rises: dict[str, int | None]


@dataclass(frozen=True)
class CounterReading:
    """What the agent read of the counters around a model's or a program's work."""

    windows: tuple[Window, ...]
    unreadable: tuple[str, ...]
    cpu_cores: float
    # Around a program: how often each counter moved again promptly after a pause.
    restarts: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Observation:
    """What one signal showed. `signal` is None if it moved as ours would, but too briefly to be sure."""

    signal: Signal | None
    evidence: Evidence


@once
def _table() -> dict[str, Signals]:
    return from_data(dict[str, Signals], read_table("signals"))


def signals_of(
    soc: str | None, own_counter: str | None, interrupts: Mapping[str, int] | None = None
) -> Signals:
    """The SoC's signals, with the inventory's counter unless that is known to be a GPU's."""
    signals = _table().get(soc or "", Signals())
    entry = socs()[soc or GENERIC]
    if entry.cores and (names := entry.cores.names(interrupts or {})):
        signals = replace(signals, counter=names.get(entry.cores.npu), gpu_counter=names.get(entry.cores.gpu))
    of_gpus = (*families()[entry.family].gpu_counters, *filter(None, [signals.gpu_counter]))
    if own_counter != signals.counter and any(fnmatchcase(own_counter or "", glob) for glob in of_gpus):
        return replace(signals, refused_counter=own_counter)
    return replace(signals, own_counter=own_counter)


def observe_counter(name: str, reading: CounterReading) -> Observation:
    """Judge one system-wide counter.

    A system-wide counter confirms only if it is flat in every pause and rises with each of two bursts.
    Where we counted the invokes, the longer burst must also raise it further. Where we paused a program, it
    must restart with the program.
    """

    def observed(signal: Signal | None, words: str, **values: object) -> Observation:
        return Observation(
            signal, Evidence(codes.COUNTER, f"The counter {name} {words}", {"name": name, **values})
        )

    pauses = [window.rises.get(name) for window in reading.windows if window.invokes == 0]
    work = [window for window in reading.windows if window.invokes != 0]
    rises = [rise for window in work if (rise := window.rises.get(name)) is not None]
    if name in reading.unreadable:
        return observed("unreadable", "cannot be read by this login.")
    if not work or None in pauses or len(rises) < len(work):
        return observed("absent", "does not exist on this board.")
    values = {"idle": pauses, "bursts": rises, "invokes": [window.invokes for window in work]}
    if any(pauses):
        return observed("busy", "also moved while we were idle, so something else is using it.", **values)
    if not any(rises):
        return observed("flat", "did not move during the work.", **values)
    counted = work[0].invokes is not None
    in_step = min(rises) > 0 and rises[-1] > rises[0] if counted else min(rises) >= 0
    if not in_step or len(pauses) <= len(rises):
        return observed("busy", "moved, but not in step with the work.", **values)
    if counted:
        steps = ", then by ".join(
            f"{n} in {plural(window.invokes or 0, 'inference')}"
            for n, window in zip(rises, work, strict=True)
        )
        return observed("confirmed", f"rose by {steps}, and was flat before, between and after.", **values)
    restarts = reading.restarts.get(name, 0)
    words = f"rose by {sum(rises)} while the program ran"
    if restarts < RESTARTS:
        return observed(
            None, f"{words}, but did not stop and start with it, so that may be chance.", **values
        )
    words += f". It was flat whenever we paused the program, and {restarts} times moved again at once."
    return observed("confirmed", words, **values)


def observe_jobs(count: JobCount, printed: Sequence[str]) -> Observation:
    """Judge the job counts in the output of our invokes. Every one must have counts, all above zero."""
    found = [[int(number) for number in re.findall(count.pattern, text)] for text in printed]
    values = {"counts": [sum(numbers) if numbers else None for numbers in found], "unit": count.unit}
    signal: Signal
    if found and all(numbers and min(numbers) > 0 for numbers in found):
        least = min(map(sum, found))
        signal = "confirmed"
        words = f"at least {least} {count.unit} in each of {plural(len(found), 'inference')}"
    elif any(found):
        signal, words = "flat", f"no {count.unit} for some of {plural(len(found), 'inference')}"
    else:
        signal, words = "absent", f"nothing: the delegate printed no count of {count.unit}"
    return Observation(signal, Evidence("job-count", f"The NPU's own counter gave {words}.", values))


def observe_logged_jobs(count: JobCount, log: str, ours: bool) -> Observation:
    """Judge the job counts in a log. Only our own command confirms: another could print an old log."""
    found = [int(number) for number in re.findall(count.pattern, log)]
    if not found:
        wanted = ", ".join(f"{key}={value}" for key, value in count.options.items())
        words = f"The log has no count of {count.unit}; the delegate prints them with {wanted}."
        return Observation("absent", Evidence("job-count", words))
    jobs = f"{plural(len(found), 'job')} of at least {min(found)} {count.unit}"
    words = f"The NPU's own counter gave {jobs}." if ours else f"The log has {jobs}, which is no proof."
    signal: Signal | None = "flat" if not min(found) else "confirmed" if ours else None
    return Observation(signal, Evidence("job-count", words, {"jobs": len(found)}))


def weigh(
    npu: Npu,
    signals: Signals,
    reading: CounterReading,
    jobs: Observation | None,
    may_prove: bool,
    *,
    npu_alone: bool = False,
) -> Npu:
    """Add the signals to a verdict.

    `may_prove`: the work may be an NPU's, if a signal bears that out. `npu_alone`: we compiled the model
    for the NPU, so no other unit can have run it.
    """
    seen = [observe_counter(name, reading) for name in signals.npu_counters] + ([jobs] if jobs else [])
    found = [observation.signal for observation in seen] or ["absent"]
    evidence = [observation.evidence for observation in seen]
    signal = next((signal for signal in _PRECEDENCE if signal in found), None)
    if None in found and signal not in ("confirmed", "busy"):
        signal = None
    if not seen:
        evidence.append(
            Evidence("no-signal", "No hardware counter is known for this NPU, so none can confirm it.")
        )
    if signals.refused_counter:
        words = f"The inventory's npu_counter, {signals.refused_counter}, is a GPU's, so it proves nothing."
        evidence.append(Evidence("counter-refused", words))
    gpu = observe_counter(signals.gpu_counter, reading) if signals.gpu_counter else None
    verdict = npu.verdict
    confirming = [observation for observation in seen if observation.signal == "confirmed"]
    apu_only = signals.whole_apu and confirming == seen[:1]
    if apu_only and not npu_alone and verdict != "gpu":
        words = "That shows the APU, but not which of its units. It proves only a DLA that deploy compiled."
        evidence.append(Evidence("apu-ran", words))
        signal = None if verdict == "delegated" else signal
    elif signal == "confirmed" and may_prove:
        verdict = "proven"
    elif signal == "confirmed" and verdict == "gpu":
        verdict = "unknown"
        evidence.append(
            Evidence("sources-disagree", "The backend targets the GPU, yet the NPU's signal moved.")
        )
    elif gpu and gpu.signal == "confirmed" and signal in ("flat", "absent"):
        verdict = "gpu" if may_prove else verdict
        evidence.append(
            replace(gpu.evidence, code="gpu-counter", message=f"{gpu.evidence.message} That is the GPU's.")
        )
    return replace(npu, verdict=verdict, signal=signal, evidence=(*npu.evidence, *evidence))


def cpu_load(npu: Npu, cores: float) -> Evidence:
    """Report the CPU load, and what to expect of it. It is no proof either way."""
    if npu.verdict == "cpu":
        expected = "On the CPU, expect about one core per thread."
    elif npu.cpu_ops:
        expected = "Expect it to grow with the ops left on the CPU; the NPU's share costs little."
    else:
        expected = "Expect well under one core while an accelerator works, or about one if its driver polls."
    message = f"The CPU load was {cores:.0%} of one core. {expected}"
    return Evidence(codes.CPU_LOAD, message, {"cores": round(cores, 3)})
