"""Stands in for neuronrt. After a run it prints what version 6 does, in whole milliseconds."""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path

import lab_files
import mdla
from lab_files import RefusalError


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="neuronrt")
    parser.add_argument("-v", action="version", version=f"Version: {lab_files.setting('neuron_version')}")
    parser.add_argument("-m", choices=["hw"], required=True)
    parser.add_argument("-a", required=True)
    parser.add_argument("-d", action="store_true")
    parser.add_argument("-c", type=int, default=1)
    parser.add_argument("-b", type=int, choices=range(101))
    for flag in ("-i", "-o"):
        parser.add_argument(flag, type=Path, action="append", default=[])
    options = parser.parse_args(arguments)
    lab_files.record("neuronrt", arguments)
    behaviour = lab_files.ProgramBehaviour("neuronrt")
    try:
        if behaviour.faulty("create") or behaviour.faulty("prepare"):
            raise RefusalError("simulated NPU: it was told to fail")
        network = mdla.Network(options.a)
        _describe(network) if options.d else _run(network, options, behaviour)
    except RefusalError as refusal:
        print(refusal, file=sys.stderr)
        return 1
    return 0


def _describe(network: mdla.Network) -> None:
    for title, arrays in (("Input", network.inputs), ("Output", list(map(network.written, network.outputs)))):
        print(f"{title} :")
        for handle, array in enumerate(arrays):
            shape = " x ".join(map(str, (1,) * (4 - array.ndim) + array.shape))
            print(f"\tHandle = {handle}, <{shape}>, size = {array.nbytes} bytes")


def _run(network: mdla.Network, options: argparse.Namespace, behaviour: lab_files.ProgramBehaviour) -> None:
    inputs = [path.read_bytes() for path in options.i]
    if len(inputs) != len(network.inputs):
        raise RefusalError(f"The number of input files should be {len(network.inputs)}")
    for index, (data, array) in enumerate(zip(inputs, network.inputs)):
        if len(data) != array.nbytes:
            raise RefusalError(f"The size of input[{index}] should be {array.nbytes}")
    if behaviour.faulty("invoke"):
        raise RefusalError("Inference fail")
    started = time.perf_counter()
    for _ in range(options.c):
        time.sleep(float(behaviour["invoke_ms"] or 0) / 1000)
        outputs = network.run(inputs, behaviour["output"])
    total_ms = (time.perf_counter() - started) * 1000
    for path, data in zip(options.o, outputs):
        path.write_bytes(data)
    if behaviour["counter"] != "none":
        lab_files.raise_interrupt("apu_ipi", options.c)
    print(f"Inference repeats for {options.c} times.")
    print(f"Total inference time = {int(total_ms)} ms")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
