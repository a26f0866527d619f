"""What every runtime offers."""

from __future__ import annotations

import abc
import time
from typing import Any, List

from npufleet_agent.protocol import Message

# numpy arrays. The numpy of old boards has no `numpy.typing`.
Arrays = List[Any]


class Runtime(abc.ABC):
    """Inputs and outputs are in the order of the layout, with the model's own types."""

    # It cannot time single invokes, so time it with `timed_mean` and report no percentiles.
    mean_only = False

    @abc.abstractmethod
    def set_inputs(self, tensors: Arrays) -> None: ...

    @abc.abstractmethod
    def invoke(self) -> None: ...

    @abc.abstractmethod
    def outputs(self) -> Arrays: ...

    @abc.abstractmethod
    def placement(self) -> Message:
        """What the accelerator holds; asked once, after the first invoke. A missing key is unknown.

        `partitions`: how many pieces of the graph it holds. `delegated`: the indices of the loaded
        file's ops in them, or `delegated_count` where indices are hidden. `cpu_ops`: names of the
        ops left over, where the host cannot work them out. `providers`: nodes and time by provider.
        """

    def timed_invoke(self) -> float:
        """Milliseconds, with nothing but the invoke inside the timer."""
        started = time.perf_counter()
        self.invoke()
        return (time.perf_counter() - started) * 1000

    def timed_mean(self, runs: int) -> float:
        """The mean milliseconds of that many invokes on the inputs that are set."""
        return sum(self.timed_invoke() for _ in range(runs)) / runs
