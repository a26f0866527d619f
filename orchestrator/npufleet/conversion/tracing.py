"""Runs a TFLite file on this computer, and gives the values of all its tensors."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from npufleet.errors import DeployError
from npufleet.models.reader import read_model
from npufleet_agent.vision.records import Array


class TensorTrace:
    """Raises DeployError where LiteRT refuses the file."""

    def __init__(self, path: Path) -> None:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        self.file = read_model(path)
        try:
            self._interpreter = Interpreter(
                model_content=path.read_bytes(),
                num_threads=max((os.cpu_count() or 1) // 2, 1),
                experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
                experimental_preserve_all_tensors=True,
            )
            self._interpreter.allocate_tensors()
        except (RuntimeError, ValueError) as fault:
            raise _refusal(fault) from None

    def run(self, inputs: Sequence[Array]) -> None:
        try:
            for tensor, values in zip(self.file.inputs, inputs, strict=True):
                self._interpreter.set_tensor(tensor.index, values)
            self._interpreter.invoke()
        except (RuntimeError, ValueError) as fault:
            raise _refusal(fault) from None

    def values(self, tensor: int) -> Array:
        values: Array = self._interpreter.get_tensor(tensor)
        return values

    def computed(self) -> Iterator[int]:
        """The inputs, and every tensor that an op makes."""
        yield from (tensor.index for tensor in self.file.inputs)
        yield from (tensor for op in self.file.ops for tensor in op.outputs if tensor >= 0)


def _refusal(fault: Exception) -> DeployError:
    return DeployError(
        f"LiteRT cannot run it as TFLite: {' '.join(str(fault).split())}",
        "Replace that op in the model, or end the model before it with --cut-at.",
    )


def relative_error(expected: Array, got: Array) -> float:
    """The root mean square of the difference, over that of `expected`."""
    expected, got = (np.nan_to_num(values.astype(np.float64)) for values in (expected, got))
    return float(np.linalg.norm(got - expected) / max(float(np.linalg.norm(expected)), 1e-12))
