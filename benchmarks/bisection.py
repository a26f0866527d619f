"""How often `bisect` names exactly the op at which a fault was planted, and in how many loads.

    python benchmarks/bisection.py [--faults N] [--seed N] [--match TEXT]

The lab's delegate plants each fault at a random op, on top of drift. Half are wrong outputs, and the rest
crashes and refusals. A wrong output is planted only where it changes the op's values by more than rounding.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from rig import needs, report

from npufleet import Fleet
from npufleet.lab.delegate import OpFault
from npufleet.models import load_model
from npufleet.operations.bisect.parts import ModelParts
from npufleet_agent.vision import Processor
from support.site import Site

MODELS = ("mobilenet_v2_1.0_224_quant", "yolo11n-pose_256_full_integer_quant")
KINDS = ("wrong", "crash", "wrong", "refused")
DRIFT = 0.1
ROUNDING_STEPS = 4
MOST_LOADS = 16


def planted(path, photo, count, chance, scratch):
    """Yield each fault with its op."""
    model = load_model(path)
    processor = Processor(model.layout, model.labels)
    fed = processor.prepare(processor.read(photo.read_bytes(), photo.name)).tensors
    parts = ModelParts(model.file, fed, scratch)

    def shows(place):
        tensor = parts.outputs_of([place])[0]
        values = parts.values[tensor.index]
        cleared = values[..., values.shape[-1] // 2 :].astype(int)
        return np.abs(cleared - tensor.zero_point).max() > ROUNDING_STEPS

    places = range(len(parts.ops))
    telling = list(filter(shows, places))
    print(f"{path.stem}: a wrong output can show at {len(telling)} of {len(places)} ops", flush=True)
    for number in range(count):
        kind = KINDS[number % len(KINDS)]
        place = chance.choice(telling if kind == "wrong" else places)
        yield parts.ops[place], OpFault(parts.outputs_of([place])[0].name, kind)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=10, help="for each model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--match", default="", help="only the models whose name holds this")
    options = parser.parse_args()
    photo, found, loads = needs.kit("images/bus.jpg"), [], []
    with tempfile.TemporaryDirectory() as scratch:
        site = Site(Path(scratch))
        board = site.add("board", threads=1)
        for name in (name for name in MODELS if options.match in name):
            path, chance = needs.kit(f"models/{name}.tflite"), random.Random(options.seed)
            for op, fault in planted(path, photo, options.faults, chance, site.folder):
                board.behave(op_faults=[fault], drift=DRIFT)
                with Fleet(site.folder / "inventory.yml") as fleet:
                    result = fleet.bisect(path, photo, out=site.folder / str(len(found)))["board"]
                culprit = result.culprit
                found.append(bool(culprit) and (culprit.window, culprit.kind) == ((op.index,), fault.kind))
                loads.append(len(result.loads))
                said = "found" if found[-1] else f"MISSED ({result.summary or result.error.message})"
                print(f"  op {op.index}, {op.name}, {fault.kind}: {said} in {loads[-1]} loads", flush=True)
    exact, few = sum(found) >= 0.95 * len(found), max(loads) <= MOST_LOADS
    report("faults found exactly", f"{sum(found)} of {len(found)}", "19 of 20", exact)
    report("loads", f"{min(loads)} to {max(loads)}", f"at most {MOST_LOADS}", few)
    return 0 if exact and few else 1


if __name__ == "__main__":
    sys.exit(main())
