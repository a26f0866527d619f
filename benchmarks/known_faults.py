"""Whether the whole `verify` command fails each of some typical faults, which the lab's delegate commits.

    python benchmarks/known_faults.py [TEXT]

The delegate drifts throughout, and each model also runs with drift alone, which must match. With TEXT, only
the models whose name holds it are run.
"""

import sys
import tempfile
from pathlib import Path

from rig import needs, report
from verdicts import DRIFT, PHOTOS

from npufleet import Fleet
from npufleet.lab import Lab
from npufleet.lab.delegate import Distortion
from npufleet.models import load_model

SIDE = 513


def changed(tensor, axis, rows, **change):
    return {"distort": Distortion(tensor.index, axis, {row: row for row in rows}, **change)}


def reordered(tensor, axis, rows):
    return {"distort": Distortion(tensor.index, axis, rows)}


def classifier(file):
    yield "scores times 0.75", changed(file.outputs[0], 0, [0], gain=0.75)
    yield "two best swapped", {"distort": Distortion(file.outputs[0].index, swap_best=True)}
    yield "zeros after two inferences", {"output": "zero", "wrong_after": 2}
    yield "zeros one time in ten", {"output": "zero", "wrong_every": 10}


def ssd(file):
    yield "scores times 0.75", changed(file.tensors[file.ops[-1].inputs[1]], 0, [0], gain=0.75)
    yield "red and blue swapped", reordered(file.inputs[0], 3, {0: 2, 2: 0})


def movenet(file):
    yield "8 keypoints zero", changed(file.outputs[0], 2, range(9, 17), gain=0)
    sides = {row: row + (1 if row % 2 else -1) for row in range(1, 17)}
    yield "left and right swapped", reordered(file.outputs[0], 2, sides)


def deeplab(file):
    yield "every third row blank", changed(file.outputs[0], 1, range(0, SIDE, 3), gain=0)
    yield "lower 40% blank", changed(file.outputs[0], 1, range(int(SIDE * 0.6), SIDE), gain=0)
    yield "shifted 40 px", reordered(file.outputs[0], 2, {x: (x - 40) % SIDE for x in range(SIDE)})


def yolo(file):
    yield "boxes 67 px to the right", changed(file.outputs[0], 1, [0], offset=67 / 640)
    yield "scores times 0.8", changed(file.outputs[0], 1, range(4, 84), gain=0.8)


def yolo_masks(file):
    yield "masks inverted", changed(file.outputs[0], 2, range(6, 38), gain=-1)


FAULTS = {
    "mobilenet_v2_1.0_224_quant": classifier,
    "ssd_mobilenet_v1_coco_quant": ssd,
    "movenet_lightning_int8": movenet,
    "deeplabv3_mnv2_dm05_pascal_quant": deeplab,
    "yolo11n_full_integer_quant": yolo,
    "yolo11n-seg_nms_int8": yolo_masks,
}


def main():
    photos, right = list(map(needs.kit, PHOTOS)), []
    with (
        tempfile.TemporaryDirectory() as folder,
        Lab(Path(folder, "lab"), {"board": "imx8mp"}) as lab,
        Fleet(lab.inventory_path) as fleet,
    ):
        for name in (name for name in FAULTS if "".join(sys.argv[1:]) in name):
            path = needs.kit(f"models/{name}.tflite")
            for fault, behaviour in [("drift alone", {}), *FAULTS[name](load_model(path).file)]:
                lab.boards["board"].behave(drift=DRIFT, **behaviour)
                # `auto` would keep a model with float activations from the delegate.
                run = fleet.verify(path, photos, backend="vx", force=True, out=Path(folder, str(len(right))))
                found, on_npu = run["board"].agreement, run["board"].npu.verdict == "proven"
                right.append(on_npu and found.verdict == ("mismatch" if behaviour else "match"))
                print(f"{name}, {fault}: {found.verdict}. {found.evidence[0].message}", flush=True)
    report("right verdicts", f"{sum(right)} of {len(right)}", "all", all(right))
    return not all(right)


if __name__ == "__main__":
    sys.exit(main())
