"""Runs a model once on reference kernels, in a child process, since a bad file can crash a runtime.

The optimised kernels round differently from op to op, so they cannot show that two graphs are equal.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npufleet.errors import ModelError

_TIMEOUT_S = 900


@dataclass(frozen=True)
class ReferenceRun:
    """`values` are those of the tensors asked for. `shapes` are all a .tflite's tensors', by index."""

    values: list[NDArray[Any]]
    shapes: list[list[int] | None]


def run_reference(
    model: Path, inputs: Sequence[NDArray[Any]], wanted: Sequence[int] | Sequence[str], folder: Path
) -> ReferenceRun:
    """`wanted` are indices in a .tflite, and names in an .onnx. Raises ModelError."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        exchange = Path(scratch, "tensors.npz")
        np.savez(exchange, *inputs)
        try:
            ended = subprocess.run(
                [sys.executable, str(Path(__file__).with_name("reference_child.py")), model, exchange],
                input=json.dumps(list(wanted)),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env={"ORT_DISABLE_TELEMETRY": "1", **os.environ},
                timeout=_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            raise ModelError(model, f"did not finish one run in {_TIMEOUT_S} s on this computer") from None
        if ended.returncode:
            said = ended.stderr.strip().splitlines()[-1:] if ended.returncode == 1 else []
            raise ModelError(
                model, f"does not run on this computer: {said[0] if said else 'the runtime crashed'}"
            )
        with np.load(exchange) as arrays:
            values = [arrays[f"arr_{place}"] for place in range(len(wanted))]
            return ReferenceRun(values, json.loads(str(arrays["shapes"])))
