"""One model in one runtime: load it, feed it, and time each step."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, Callable

from npufleet_agent.calls import Failure, Reply, as_failure, call
from npufleet_agent.layout import Layout
from npufleet_agent.protocol import Message

if TYPE_CHECKING:
    from npufleet_agent.runtimes.base import Arrays, Runtime
    from npufleet_agent.vision import Processor

# Unless told a count, the first input is repeated so often, or for so long, for a steadier median.
_QUICK_RUNS = 5
_QUICK_MS = 50.0


class Runner:
    runtime: Runtime
    processor: Processor
    # Those of the last invoke.
    inputs: Arrays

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

    def invoke(self, tensors: Arrays, runs: int | None = 1) -> tuple[Arrays, list[float]]:
        """Return the outputs and each invoke's milliseconds. `runs=None` asks for a quick few.

        A runtime that is `mean_only` gives its mean in the place of each invoke's time.
        """

        def repeat() -> tuple[Arrays, list[float]]:
            samples: list[float] = []
            if self.runtime.mean_only:
                self.runtime.set_inputs(tensors)
                samples = [self.runtime.timed_mean(runs or _QUICK_RUNS)] * (runs or _QUICK_RUNS)
            while len(samples) < (runs or _QUICK_RUNS) and (runs or sum(samples) < _QUICK_MS):
                # A runtime may reuse an input's memory during an invoke.
                self.runtime.set_inputs(tensors)
                samples.append(self.runtime.timed_invoke())
            return self.runtime.outputs(), samples

        self.inputs = tensors
        result: tuple[Arrays, list[float]] = self.guarded(repeat)
        return result


@call
def load(runner: Runner, plan: Message, path: str, layout: Layout, decoding: Message) -> Message:
    """Load the model, and run it once on generated input: that is when most NPU drivers compile."""
    runner.enter("import")
    from npufleet_agent import runtimes

    opener = runner.guarded(lambda: runtimes.opener(plan))
    from npufleet_agent.vision import Processor

    runner.processor = Processor(layout, **decoding)
    runner.enter("load")
    started = time.perf_counter()
    runner.runtime = runner.guarded(lambda: opener(path, plan, layout))
    load_ms = (time.perf_counter() - started) * 1000
    runner.enter("the first inference")
    _, (first_ms,) = runner.invoke(runner.processor.generated(0))
    return {
        "load_ms": load_ms,
        "first_ms": first_ms,
        "placement": runner.guarded(runner.runtime.placement),
        "mean_only": runner.runtime.mean_only,
    }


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

    if path:
        with open(path, "rb") as file:
            blob = file.read()

    def invoke(tensors: Arrays) -> tuple[Arrays, list[float]]:
        runner.enter("inference")
        result = runner.invoke(tensors, runs)
        runner.enter("post-processing")
        return result

    runner.enter("pre-processing")
    return process(runner.processor, blob, name, invoke, picture, raw)


@call
def invoke(runner: Runner, tensors: list[Message], runs: int | None, blob: bytes = b"") -> Reply:
    """Run tensors that the host prepared, and send back the outputs as they are."""
    from npufleet_agent.worker.packing import pack, unpack

    runner.enter("inference")
    outputs, samples = runner.invoke(unpack(tensors, blob), runs)
    described, data = pack(outputs)
    return Reply({"tensors": described, "samples_ms": samples}, data)
