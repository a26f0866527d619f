"""One model in one runtime: load it, feed it, and time each step."""

from __future__ import annotations

import contextlib
import time
from typing import TYPE_CHECKING, Any, Callable

from npufleet_agent.calls import Failure, Reply, as_failure, call
from npufleet_agent.layout import Layout
from npufleet_agent.protocol import Message
from npufleet_agent.worker.ledger import Ledger, identical

if TYPE_CHECKING:
    from npufleet_agent.runtimes.base import Arrays, Runtime
    from npufleet_agent.vision import Processor

# Unless told a count, the first input is repeated so often, or for so long, for a steadier median.
_QUICK_RUNS = 5
_QUICK_MS = 50.0


class Runner:
    runtime: Runtime
    processor: Processor
    layout: Layout
    # Opens the model anew, for inputs of these tensors' shapes.
    open_runtime: Callable[[Arrays], Runtime]
    # Those of the first invoke, which the model is known to take, and those of the last.
    first_inputs: Arrays
    inputs: Arrays
    # Those of the load's invoke.
    first_outputs: Arrays
    # Once it is set, the outputs of each invoke go into it.
    ledger: Ledger | None = None
    # Whether each input goes on from the state that the one before left, and that input's outputs.
    carries_state = False
    _previous: Arrays | None = None

    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce
        self.phase = ""

    def enter(self, phase: str) -> None:
        """Name what comes next, for the report of a crash or a hang. This also renews the deadline."""
        self.phase = phase
        self._announce(phase)

    def guarded(self, step: Callable[[], Any]) -> Any:
        """Run a step of the runtime's, whose exceptions are of any type and often empty."""
        try:
            return step()
        except (Failure, MemoryError) as fault:
            raise as_failure(fault) from None
        except Exception as fault:
            reason = " ".join(str(fault).split()) or f"{type(fault).__name__}, with no reason given"
            raise Failure(f"the runtime failed during {self.phase}: {reason}", code="runtime") from None

    def _record(self, tensors: Arrays) -> None:
        if self.ledger:
            self.ledger.record(tensors, self.runtime.outputs())

    def invoke(self, tensors: Arrays, runs: int | None = 1) -> tuple[Arrays, list[float]]:
        """Return the outputs and each invoke's milliseconds. `runs=None` asks for a quick few.

        A runtime that is `mean_only` gives its mean in the place of each invoke's time.
        """

        def repeat() -> tuple[Arrays, list[float]]:
            samples: list[float] = []
            if self.runtime.mean_only:
                self.runtime.set_inputs(tensors)
                samples = [self.runtime.timed_mean(runs or _QUICK_RUNS)] * (runs or _QUICK_RUNS)
                self._record(tensors)
            while len(samples) < (runs or _QUICK_RUNS) and (runs or sum(samples) < _QUICK_MS):
                # A runtime may reuse an input's memory during an invoke.
                self.runtime.set_inputs(tensors)
                samples.append(self.runtime.timed_invoke())
                self._record(tensors)
            return self.runtime.outputs(), samples

        self.inputs = tensors
        result: tuple[Arrays, list[float]] = self.guarded(repeat)
        return result

    def answer(self, tensors: Arrays, runs: int | None = 1) -> tuple[Arrays, list[float]]:
        """Like `invoke`, for a user's input: no warm-up, timed run or other input leaves its state in it."""
        try:
            return self._in_sequence(tensors) if self.carries_state else self._alone(tensors, runs)
        except Failure as fault:
            shapes = [list(tensor.shape) for tensor in tensors]
            if fault.code != "runtime" or shapes == [list(tensor.shape) for tensor in self.first_inputs]:
                raise
            raise Failure(fault.message, f"The model may not take the shapes {shapes}.", "input") from None

    def _alone(self, tensors: Arrays, runs: int | None) -> tuple[Arrays, list[float]]:
        if not self.layout.get("stateful"):
            return self.invoke(tensors, runs)
        self.forget_state(tensors)
        outputs, _ = self.invoke(tensors)
        return outputs, self.invoke(tensors, runs)[1]

    def _in_sequence(self, tensors: Arrays) -> tuple[Arrays, list[float]]:
        from npufleet_agent.vision.tensors import dequantize, quantize

        tensors = list(tensors)
        if self._previous is None and self.layout.get("stateful"):
            self.forget_state(tensors)
        for index, spec in enumerate(self.layout["inputs"]):
            if self._previous is not None and "state" in spec:
                given = self.layout["outputs"][spec["state"]]
                tensors[index] = quantize(dequantize(self._previous[spec["state"]], given), spec)
        self._previous, samples = self.invoke(tensors)
        return self._previous, samples

    def end_sequence(self) -> None:
        self._previous = None

    def forget_state(self, tensors: Arrays) -> None:
        """TFLite's own reset reaches neither resource variables nor what a delegate holds."""
        with contextlib.suppress(AttributeError):
            del self.runtime
        self.runtime = self.guarded(lambda: self.open_runtime(tensors))


@call
def load(
    runner: Runner,
    plan: Message,
    path: str,
    layout: Layout,
    decoding: Message,
    carry_state: bool = False,
    first: Message | None = None,
    blob: bytes = b"",
) -> Message:
    """Load the model, and run it once: that is when most NPU drivers compile.

    It runs on the input `first`, which has a `name`, and is stored at its `path` or sent as `blob`.
    """
    runner.enter("import")
    from npufleet_agent import runtimes

    opener = runner.guarded(lambda: runtimes.opener(plan))
    from npufleet_agent.vision import Processor

    runner.processor, runner.layout, runner.carries_state = Processor(layout, **decoding), layout, carry_state
    runner.open_runtime = lambda tensors: opener(path, plan, _shaped_like(layout, tensors))
    runner.first_inputs = _first_tensors(runner.processor, first, blob)
    runner.enter("load")
    started = time.perf_counter()
    runner.runtime = runner.guarded(lambda: runner.open_runtime(runner.first_inputs))
    load_ms = (time.perf_counter() - started) * 1000
    runner.enter("the first inference")
    runner.first_outputs, (first_ms,) = runner.invoke(runner.first_inputs)
    return {
        "load_ms": load_ms,
        "first_ms": first_ms,
        "placement": runner.guarded(runner.runtime.placement),
        "mean_only": runner.runtime.mean_only,
    }


@call
def reinterpret(runner: Runner, layout: Layout, decoding: Message) -> None:
    """Change how inputs are prepared and outputs decoded, for the same graph. A sequence starts anew."""
    from npufleet_agent.vision import Processor

    runner.processor, runner.layout = Processor(layout, **decoding), layout
    runner.end_sequence()


def _first_tensors(processor: Processor, first: Message | None, blob: bytes) -> Arrays:
    """Noise stands in where there is no input, or one that cannot be read here. That fails later, alone."""
    from npufleet_agent.vision import InputError

    with contextlib.suppress(InputError, ImportError, MemoryError):
        if first:
            return processor.prepare(processor.read(_contents(first["path"], blob), first["name"])).tensors
    return processor.generated(0)


def _shaped_like(layout: Layout, tensors: Arrays) -> Layout:
    shaped = layout.copy()
    shaped["inputs"] = [spec.copy() for spec in layout["inputs"]]
    for spec, tensor in zip(shaped["inputs"], tensors):
        spec["shape"] = list(tensor.shape)
    return shaped


def _contents(path: str | None, blob: bytes) -> bytes:
    if not path:
        return blob
    with open(path, "rb") as file:
        return file.read()


@call
def infer(
    runner: Runner,
    name: str,
    runs: int | None,
    picture: bool,
    raw: bool,
    path: str | None = None,
    blob: bytes = b"",
) -> Reply:
    """Run one input, which is stored at `path` or sent as `blob`."""
    from npufleet_agent.worker.inference import process

    def invoke(tensors: Arrays) -> tuple[Arrays, list[float]]:
        runner.enter("inference")
        result = runner.answer(tensors, runs)
        runner.enter("post-processing")
        return result

    runner.enter("pre-processing")
    return process(runner.processor, runner.layout, _contents(path, blob), name, invoke, picture, raw)


@call
def invoke(runner: Runner, tensors: list[Message], runs: int | None, blob: bytes = b"") -> Reply:
    """Run tensors that the host prepared, and send back the outputs as they are."""
    from npufleet_agent.worker.packing import pack, unpack

    runner.enter("inference")
    outputs, samples = runner.answer(unpack(tensors, blob), runs)
    described, data = pack(outputs)
    return Reply({"tensors": described, "samples_ms": samples}, data)


@call
def alternate(runner: Runner, tensors: list[Message], rounds: int, blob: bytes = b"") -> list[float]:
    """Start a ledger, and run another input and these tensors in turn. Return the times of the latter.

    A model that keeps state starts afresh, so that two backends go through the same sequence.
    """
    from npufleet_agent.worker.packing import unpack

    given = unpack(tensors, blob)
    other = _mirrored(given) if identical(runner.first_inputs, given) else runner.first_inputs
    if runner.layout.get("stateful"):
        runner.enter("load")
        runner.forget_state(given)
        ledger = runner.ledger = Ledger(
            [other, given], sequence=2 if runner.runtime.mean_only else 2 * rounds
        )
    else:
        ledger = runner.ledger = Ledger([other, given])
        ledger.record(runner.first_inputs, runner.first_outputs)
    samples: list[float] = []
    while len(samples) < rounds and not (samples and ledger.is_full):
        runner.enter("inference")
        runner.invoke(other)
        runner.enter("inference")
        samples += runner.invoke(given, rounds if runner.runtime.mean_only else 1)[1]
    return samples


def _mirrored(tensors: Arrays) -> Arrays:
    """Reverse the largest tensor. Its values stay ones that the model is known to take."""
    largest = max(tensors, key=lambda tensor: tensor.size)
    turned = largest.ravel()[::-1].copy().reshape(largest.shape)
    return [turned if tensor is largest else tensor for tensor in tensors]


@call
def close_ledger(runner: Runner) -> Reply:
    """Send each different output that was recorded, with its input and how often it came."""
    from npufleet_agent.worker.packing import pack

    entries, runner.ledger = runner.ledger.entries if runner.ledger else [], None
    described, data = pack([array for entry in entries for array in entry.outputs])
    return Reply({"tensors": described, "entries": [[entry.input, entry.count] for entry in entries]}, data)
