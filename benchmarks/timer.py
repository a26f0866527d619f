"""How near the agent's median is to that of a bare loop around the same invoke.

    python benchmarks/timer.py [MODEL.tflite] [--rounds N]

Each round runs `Fleet.bench` on this computer and then a bare loop in a new process, both with one thread on
one core. The figure is the median of the rounds' ratios, which a slow spell on one side cannot decide.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile

from npufleet import Fleet, Inventory, samples

TOLERANCE = 0.02
BARE_LOOP = """
import importlib, os, statistics, sys, time
import numpy as np

path, runtime, runs, core = sys.argv[1:]
os.sched_setaffinity(0, [int(core)])
interpreter = importlib.import_module(runtime + ".interpreter").Interpreter(path, num_threads=1)
interpreter.allocate_tensors()
for it in interpreter.get_input_details():
    interpreter.set_tensor(it["index"], np.random.randint(0, 256, it["shape"]).astype(it["dtype"]))
times = []
for _ in range(int(runs) + 5):
    started = time.perf_counter()
    interpreter.invoke()
    times.append(time.perf_counter() - started)
print(1000 * statistics.median(times[5:]))
"""


def one_round(fleet, model, folder):
    core = max(os.sched_getaffinity(0))
    (cell,) = fleet.bench(model, backend="cpu", cores=[core], min_time_s=0.5, out=folder).results
    if cell.error:
        sys.exit(cell.error.message)
    words = [model, cell.backend.runtime, str(cell.timing.runs), str(core)]
    bare = subprocess.run([sys.executable, "-c", BARE_LOOP, *words], capture_output=True, check=True)
    return cell.timing.p50_ms, float(bare.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default=str(samples.DETECTOR_TFLITE))
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        here = {"ansible_connection": "local", "python": sys.executable, "deploy_dir": f"{folder}/store"}
        with Fleet(Inventory.from_mapping({"boards": {"here": here}})) as fleet:
            rounds = [one_round(fleet, arguments.model, f"{folder}/{n}") for n in range(arguments.rounds)]
    ratios = sorted(ours / bare for ours, bare in rounds)
    ratio = statistics.median(ratios)
    ours, bare = map(statistics.median, zip(*rounds, strict=True))
    print(f"agent {ours:.4f} ms, bare loop {bare:.4f} ms")
    print(
        f"ratio {ratio:.3f} (rounds from {ratios[0]:.3f} to {ratios[-1]:.3f}); the target is 1 ± {TOLERANCE}"
    )
    return abs(ratio - 1) > TOLERANCE


if __name__ == "__main__":
    sys.exit(main())
