"""How much faster a YOLO segmentation output is decoded here than in the plain order of work.

    python benchmarks/decode.py [MODEL PHOTO...]

The plain order dequantizes every output, resizes each object's mask to the whole photo, then crops it. Both
sides get the same raw outputs and share one NMS. Only ours also pays for encoding the masks as RLE.
"""

import argparse
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
from rig import needs

from npufleet.models import load_model
from npufleet_agent.vision import Processor
from npufleet_agent.vision.geometry import corners, suppress

TARGET = 5
ROUNDS = 15


def plain_decode(processor, prepared, outputs):
    """The area of each object's mask, for a joined head with boxes in 0..1 and channels last."""
    head, prototypes = sorted((real[0] for real in processor.dequantized(outputs).values()), key=np.ndim)
    height, width, count = prototypes.shape
    at = prepared.fit
    scores, class_ids = head[4:-count].max(axis=0), head[4:-count].argmax(axis=0)
    confident = scores > 0.25
    rows = head.T[confident]
    boxes = corners(rows[:, :4]) * np.tile([at.input_width, at.input_height], 2)
    kept = suppress(boxes, scores[confident], class_ids[confident], 0.7, 300)
    logits = (rows[kept, -count:] @ prototypes.reshape(-1, count).T).reshape(-1, height, width)
    shown = [
        edge * width / at.input_width for edge in (at.left, at.top, at.left + at.width, at.top + at.height)
    ]
    x, y = np.arange(at.photo_width), np.arange(at.photo_height)[:, None]
    areas = []
    for small, box in zip(logits, at.boxes_to_photo(boxes[kept]), strict=True):
        whole = Image.fromarray(small).resize((at.photo_width, at.photo_height), Image.BILINEAR, shown)
        inside = (x >= box[0]) & (x < box[2]) & (y >= box[1]) & (y < box[3])
        areas.append(int(np.count_nonzero((np.asarray(whole) > 0) & inside)))
    return areas


def infer(interpreter, tensors):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], tensors[0])
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def medians_ms(*works):
    """The works take turns, so that a busy spell slows them alike."""
    samples = [[] for _ in works]
    for _ in range(ROUNDS):
        for work, taken in zip(works, samples, strict=True):
            start = time.perf_counter()
            work()
            taken.append((time.perf_counter() - start) * 1000)
    return [statistics.median(taken) for taken in samples]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "model",
        nargs="?",
        default=str(needs.KIT / "models/yolo11n-seg_full_integer_quant.tflite"),
        help="a YOLOv8 or YOLO11 segmentation model, as Ultralytics exports to TFLite",
    )
    parser.add_argument("photos", nargs="*", type=Path, default=sorted(needs.KIT.glob("coco/images/*")))
    options = parser.parse_args()
    model = load_model(options.model)
    if (model.layout["task"], model.layout["family"], len(model.layout["outputs"])) != ("segment", "yolo", 2):
        parser.error("the model must have a joined segmentation head and prototypes")
    processor = Processor(model.layout, model.labels)
    interpreter = Interpreter(options.model)
    interpreter.allocate_tensors()
    totals = np.zeros(2)
    print(f"{'photo':20} {'size':>10} {'masks':>5} {'plain ms':>9} {'ours ms':>8} {'ratio':>6}")
    for path in options.photos:
        prepared = processor.prepare(processor.read(path.read_bytes(), path.name))
        outputs = infer(interpreter, prepared.tensors)
        plain, ours = (
            partial(plain_decode, processor, prepared, outputs),
            partial(processor.decode, prepared, outputs),
        )
        areas = [found["mask_area"] for found in ours()["detections"]]
        if abs(sum(areas) - sum(plain())) > 0.01 * sum(areas):
            sys.exit(f"{path}: the two decoders disagree: {areas} and {plain()}")
        slow, fast = medians_ms(plain, ours)
        totals += slow, fast
        size = f"{prepared.photo.width}x{prepared.photo.height}"
        print(f"{path.name:20} {size:>10} {len(areas):5} {slow:9.1f} {fast:8.1f} {slow / fast:6.1f}")
    print(f"All photos: {totals[0] / totals[1]:.1f} times as fast; the target is {TARGET}.")
    return int(totals[0] < TARGET * totals[1])


if __name__ == "__main__":
    sys.exit(main())
