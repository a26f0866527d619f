"""Shows the fault that reproduce.json, beside this file, describes. It exits 0 once the fault is gone.

    python3 reproduce.py [PATH]

It needs Python 3.8, numpy and the board's runtime. PATH replaces the delegate, neuronrt or the compiler.
"""

from __future__ import annotations

import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent


def run_tflite(case: Any, inputs: list[Any], expected: list[Any], path: str | None) -> list[Any]:
    plan = case["plan"]
    runtime = importlib.import_module(plan["runtime"] + ".interpreter")
    library = path or plan["library"]
    delegates = [runtime.load_delegate(library, plan["options"])] if library else None
    model = runtime.Interpreter(str(HERE / case["model"]), experimental_delegates=delegates)
    model.allocate_tensors()

    def indices(details: list[Any], names: list[str]) -> list[int]:
        # A compiler may reorder the tensors, or rename them.
        by_name = {detail["name"]: detail["index"] for detail in details}
        same = sorted(by_name) == sorted(names)
        return [by_name[name] for name in names] if same else [detail["index"] for detail in details]

    for index, array in zip(indices(model.get_input_details(), case["inputs"]), inputs):
        model.set_tensor(index, array)
    model.invoke()
    return [model.get_tensor(index) for index in indices(model.get_output_details(), case["outputs"])]


def run_onnx(case: Any, inputs: list[Any], expected: list[Any], path: str | None) -> list[Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime, plan = importlib.import_module("onnxruntime"), case["plan"]
    provider, options = plan["provider"] or "CPUExecutionProvider", runtime.SessionOptions()
    providers = None if plan["library"] else [(provider, plan["options"])]
    if plan["library"]:
        runtime.register_execution_provider_library(provider, path or plan["library"])
        devices = [device for device in runtime.get_ep_devices() if device.ep_name == provider]
        options.add_provider_for_devices(devices, plan["options"])
    session = runtime.InferenceSession(str(HERE / case["model"]), options, providers)
    if provider not in session.get_providers():
        sys.exit(f"{provider} did not start")
    return list(session.run(case["outputs"], dict(zip(case["inputs"], inputs))))


def run_dla(case: Any, inputs: list[Any], expected: list[Any], path: str | None) -> list[Any]:
    command = [path or "neuronrt", "-m", "hw", "-a", str(HERE / case["model"])]
    for place, array in enumerate(inputs):
        array.tofile(f"in{place}.bin")
        command += ["-i", f"in{place}.bin"]
    command += [word for place in range(len(case["outputs"])) for word in ("-o", f"out{place}.bin")]
    subprocess.run(command, check=True)
    outputs = []
    for place, array in enumerate(expected):
        # The MDLA's own form has 16-bit floats, and pads the last axis.
        halved = case["plan"]["padded_outputs"] and array.dtype == np.float32
        rows = np.fromfile(f"out{place}.bin", np.float16 if halved else array.dtype)
        outputs.append(rows.reshape(array.size // array.shape[-1], -1)[:, : array.shape[-1]])
    return outputs


def is_wrong(name: str, expected: Any, got: Any, limit: float) -> bool:
    ours, theirs = (side.astype(float).reshape(-1, (expected.shape or (1,))[-1]) for side in (expected, got))
    largest = np.abs(theirs - ours).max()
    error = np.sqrt(np.mean((theirs - ours) ** 2)) / (ours.std() or np.abs(ours).max() or 1)
    slack = 4 if expected.dtype.kind in "iu" and expected.dtype.itemsize <= 2 else 0
    constant = int(np.sum((np.ptp(theirs, axis=0) == 0) & (np.ptp(ours, axis=0) > 4 * slack)))
    wrong = bool(constant or not (largest <= slack or error <= limit))
    print(f"{name}: {'WRONG' if wrong else 'right'}")
    print(f"  error {error:.1%} of the spread, largest difference {largest:g}, {constant} constant channels")
    return wrong


def main(path: str | None) -> int:
    case = json.loads((HERE / "reproduce.json").read_text(encoding="utf-8"))
    print("Reported:", case["fault"], flush=True)
    if case["compile"]:
        shutil.copyfile(HERE / case["model"], "model.tflite")
        return subprocess.run([path or case["compile"][0], *case["compile"][1:]]).returncode
    os.environ.update(case["plan"]["env"])
    with np.load(HERE / case["data"]) as data:
        inputs, expected = (
            [data[key] for key in data.files if kind in key] for kind in ("input", "expected")
        )
    run = {".tflite": run_tflite, ".onnx": run_onnx, ".dla": run_dla}[Path(case["model"]).suffix]
    outputs = zip(case["outputs"], expected, run(case, inputs, expected, path))
    return int(sum(is_wrong(*output, case["limit"]) for output in outputs) > 0)


if __name__ == "__main__":
    given = os.path.abspath(sys.argv[1]) if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        try:
            sys.exit(main(given))
        except (ImportError, FileNotFoundError) as missing:
            print(f"The fault could not be tried: {missing}", file=sys.stderr)
            sys.exit(2)
