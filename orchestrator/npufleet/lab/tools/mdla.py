"""The lab's .dla: a line of JSON and then the source model. MediaTek's own format is not public."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Sequence

import graphs
import numpy as np
from lab_files import RefusalError, setting

_MARK = b"npufleet lab dla\n"


def write(path: Path, source: bytes, **header: object) -> None:
    path.write_bytes(_MARK + json.dumps(header).encode() + b"\n" + source)


class Network:
    """A .dla, loaded on this board's MDLA."""

    def __init__(self, path: str) -> None:
        data = Path(path).read_bytes()
        if not data.startswith(_MARK):
            raise RefusalError("simulated NPU: this .dla was not made by the lab's ncc-tflite")
        line, _, source = data[len(_MARK) :].partition(b"\n")
        header = json.loads(line)
        self.suppressed = header["suppress_output"]
        if header["version"].partition(".")[0] != setting("neuron_version").partition(".")[0]:
            raise RefusalError("Incompatible Neuron SDK major version")
        if header["arch"] != setting("mdla"):
            raise RefusalError(
                f"simulated NPU: the .dla is for {header['arch']}, and this is {setting('mdla')}"
            )
        if setting("has_edpa") == "no" and header.get("needs_edpa"):
            raise RefusalError("Found an unsupported target: EDPA_1_2")
        self._model = graphs.interpreter(source)
        self.inputs = [np.zeros(port["shape"], port["dtype"]) for port in self._model.get_input_details()]
        self.outputs = [np.zeros(port["shape"], port["dtype"]) for port in self._model.get_output_details()]

    def written(self, array: Any) -> Any:
        return padded(array) if self.suppressed else array

    def run(self, inputs: Sequence[bytes], spoil: str) -> list[bytes]:
        arrays = graphs.compute(self._model, inputs)
        for array, detail in zip(arrays, self._model.get_output_details()):
            if spoil == "garbage":
                array[...] = np.random.RandomState(1).randint(0, 128, array.shape)
            elif spoil == "zero":
                array[...] = detail["quantization"][1]
            elif spoil == "zero_scores" and array.ndim == 3:
                array[:, 4:] = detail["quantization"][1]
        return [self.written(array).tobytes() for array in arrays]


def padded(array: Any) -> Any:
    """The MDLA's own form, of rank 4. The filling is not zero, so that a reader who keeps it is found out."""
    array = array.astype("float16") if array.dtype == "float32" else array
    array = array.reshape((1,) * (4 - array.ndim) + array.shape)
    extra = -array.shape[-1] % (16 // array.itemsize)
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, extra)], constant_values=127)
