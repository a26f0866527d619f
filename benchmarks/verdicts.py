"""How often `verify`'s comparison catches a planted fault, and how often it fails honest drift.

    python benchmarks/verdicts.py [--set tuning|held-out] [--match TEXT] [--drifts N] [--cache FOLDER]

The lab's delegate plants each fault, on top of drift. The reference is LiteRT's CPU. A fault counts if it
changes the decoded answer of some photo. Each verdict is taken on all photos together, and on each alone.
"""

import argparse
import pickle
import sys
import tempfile
from collections import Counter
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter, load_delegate
from rig import needs, report

from npufleet.inference.agreement import Answer, compare
from npufleet.lab.board import build_board
from npufleet.lab.delegate import Distortion
from npufleet.models import load_model
from npufleet_agent.vision import Processor

DRIFT = 0.1
MODELS = {
    "tuning": [
        "mobilenet_v1_0.25_128_int8",
        "ssd_mobilenet_v1_coco_quant",
        "movenet_lightning_int8",
        "deeplabv3_mnv2_dm05_pascal_quant",
        "yolo11n_full_integer_quant",
    ],
    "held-out": [
        "mobilenet_v1_0.25_224_quant",
        "mobilenet_v2_1.0_224_quant",
        "yolo11n-pose_256_full_integer_quant",
        "yolov5n-int8",
        "yolov8n-seg_edgefirst_split",
    ],
}
PHOTOS = [
    *(f"images/{name}" for name in ("bus.jpg", "zidane.jpg", "squat.bmp", "cats_and_dogs.jpg")),
    *(f"images/{name}" for name in ("bird_513.png", "chelsea.jpg", "000000000064.jpg")),
    *(f"coco/images/{number:012}.jpg" for number in (785, 872, 885)),
]


def same(rows):
    return {row: row for row in rows}


def faults(layout, interpreter):
    """Name each fault that suits the model's head."""
    head = layout["head"]
    outputs = {detail["name"]: detail for detail in interpreter.get_output_details()}
    photo = interpreter.get_input_details()[0]["index"]

    def part(name, pick=same, **change):
        where = head["levels"][0]["parts"][name]
        output = outputs[layout["outputs"][where["output"]]["name"]]
        if where["axis"] is None:
            return Distortion(output["index"], 0, {0: 0}, **change)
        rows = range(output["shape"][where["axis"]])[where["start"] : where["stop"]]
        return Distortion(output["index"], where["axis"], pick(rows), **change)

    def whole(axis, rows, **change):
        return Distortion(next(iter(outputs.values()))["index"], axis, rows, **change)

    yield "red and blue swapped", Distortion(photo, 3, {0: 2, 2: 0})
    if layout["task"] == "classify":
        yield "scores times 0.75", part("scores", gain=0.75)
        yield "two best swapped", whole(0, {}, swap_best=True)
    elif layout["task"] == "semantic":
        side = layout["image"]["height"]
        yield "every third row blank", whole(1, same(range(0, side, 3)), gain=0)
        yield "lower 40% blank", whole(1, same(range(int(side * 0.6), side)), gain=0)
        yield "shifted 40 px", whole(2, {column: max(column - 40, 0) for column in range(side)})
    elif head["kind"] == "keypoints":
        yield "8 keypoints zero", whole(2, same(range(9, 17)), gain=0)
        yield "left and right swapped", whole(2, {row: row + (1 if row % 2 else -1) for row in range(1, 17)})
    elif len(outputs) == 4 and head["kind"] == "rows":
        # SSD's last op stays on the CPU, so the fault goes into the scores that it reads.
        last = next(op for op in interpreter._get_ops_details() if "PostProcess" in op["op_name"])
        yield "scores times 0.75", Distortion(int(last["inputs"][1]), 0, {0: 0}, gain=0.75)
    else:
        yield "scores times 0.8", part("scores", gain=0.8)
        yield "boxes moved 8% right", part("boxes", lambda rows: same(rows[:1]), offset=0.08)
        if layout["task"] == "segment":
            yield "masks inverted", part("coefficients", gain=-1)
        if layout["task"] == "pose":
            yield (
                "keypoints' x and y swapped",
                part("keypoints", lambda rows: {r: r + (1, -1, 0)[i % 3] for i, r in enumerate(rows)}),
            )


def invoke_all(path, layout, prepared, library=None):
    delegates = [load_delegate(str(library))] if library else None
    interpreter = Interpreter(str(path), experimental_delegates=delegates, num_threads=1)
    interpreter.allocate_tensors()
    places = {detail["name"]: detail["index"] for detail in interpreter.get_output_details()}
    outputs = []
    for each in prepared:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], each.tensors[0])
        interpreter.invoke()
        outputs.append([interpreter.get_tensor(places[spec["name"]]) for spec in layout["outputs"]])
    return outputs


def cases(name, board, drifts, cache):
    """Yield each case's kind and name, with its pairs of answers."""
    path = needs.kit(f"models/{name}.tflite")
    model = load_model(path)
    processor = Processor(model.layout, model.labels)
    prepared = [processor.prepare(processor.read(needs.kit(photo).read_bytes(), photo)) for photo in PHOTOS]

    def answers(case, **behaviour):
        stored = cache / f"{name} {case}.pickle"
        if not stored.exists():
            board.behave(**behaviour)
            library = board.path(next(iter(board.delegates))) if behaviour else None
            stored.write_bytes(pickle.dumps(invoke_all(path, model.layout, prepared, library)))
        found = zip(PHOTOS, pickle.loads(stored.read_bytes()), prepared, strict=True)
        return [Answer(photo, model.layout, outputs, each, model.labels) for photo, outputs, each in found]

    def shown(side):
        return [processor.decode(answer.prepared, answer.outputs) for answer in side]

    reference, honest = answers("cpu"), answers("drift 0", drift=DRIFT)
    for seed in range(drifts):
        tested = answers(f"drift {seed}", drift=DRIFT, drift_seed=seed)
        yield "drift", f"drift {seed}", list(zip(reference, tested, strict=True))
    for fault, distortion in faults(model.layout, Interpreter(str(path))):
        tested = answers(fault, drift=DRIFT, distort=distortion)
        if shown(tested) != shown(honest):
            yield "fault", fault, list(zip(reference, tested, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--set", choices=MODELS, default="held-out")
    parser.add_argument("--match", default="", help="only the models whose name holds this")
    parser.add_argument("--drifts", type=int, default=3, help="runs of honest drift for each model")
    parser.add_argument("--cache", type=Path, help="keep the outputs here, for the next run")
    options = parser.parse_args()
    runs, failed = Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        board = build_board("imx8mp", Path(folder, "board"))
        cache = options.cache or Path(folder)
        cache.mkdir(exist_ok=True)
        for name in (name for name in MODELS[options.set] if options.match in name):
            for kind, case, pairs in cases(name, board, options.drifts, cache):
                together = compare(pairs, "board")
                alone = sum(compare([pair], "board").verdict == "mismatch" for pair in pairs)
                runs.update({kind: 1, f"{kind} alone": len(pairs)})
                failed.update({kind: int(together.verdict == "mismatch"), f"{kind} alone": alone})
                why = together.evidence[together.verdict == "match"].message
                print(f"{name}, {case}: {together.verdict}; {alone} photos fail alone. {why}", flush=True)
    for kind in ("fault alone", "drift alone"):
        print(f"{kind}: {failed[kind]} of {runs[kind]} photos fail")
    caught, quiet = failed["fault"] >= 0.95 * runs["fault"], failed["drift"] <= 0.02 * runs["drift"]
    report("faults caught", f"{failed['fault']} of {runs['fault']}", "95%", caught)
    report("false alarms", f"{failed['drift']} of {runs['drift']}", "2%", quiet)
    return 0 if caught and quiet else 1


if __name__ == "__main__":
    sys.exit(main())
