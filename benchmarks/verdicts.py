"""How often `verify`'s comparison catches a planted fault, and how often it fails honest drift.

    python benchmarks/verdicts.py [--set tuning|held-out|untouched] [--match TEXT] [--cache FOLDER]

The reference is this computer's CPU. A quantized TFLite model drifts in the lab's delegate. A float or ONNX
model has no steps for that to move, so its input drifts and its outputs are rounded to float16. Each fault is
planted on top of drift, and counts on the inputs whose decoded answer it changes. Each verdict is taken on
all inputs together, and on each alone.
"""

import argparse
import io
import os
import pickle
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, load_delegate
from PIL import Image
from rig import needs, report

from faults import output_faults
from npufleet.inference.agreement import Answer, compare, noise_of
from npufleet.inference.agreement.colours import in_other_order
from npufleet.inference.agreement.noise import draws_for, nudged
from npufleet.lab.board import build_board
from npufleet.models import load_model
from npufleet_agent.vision import Processor

DRIFT = 0.1
# Each model with its number of draws of drift. The quick ones get the most.
MODELS = {
    "tuning": {
        "models/mobilenet_v1_0.25_128_int8.tflite": 20,
        "models/ssd_mobilenet_v1_coco_quant.tflite": 6,
        "models/movenet_lightning_int8.tflite": 8,
        "models/deeplabv3_mnv2_dm05_pascal_quant.tflite": 4,
        "models/yolo11n_full_integer_quant.tflite": 4,
        "field/face_detection_ptq.tflite": 10,
        "field/nanodet_m_320.onnx": 2,
    },
    "held-out": {
        "models/mobilenet_v1_0.25_224_quant.tflite": 15,
        "models/mobilenet_v2_1.0_224_quant.tflite": 5,
        "models/mobilenet_v1_0.25_224_float.tflite": 2,
        "models/yolo11n-pose_256_full_integer_quant.tflite": 5,
        "models/yolov5n-int8.tflite": 2,
        "models/yolov8n-seg_edgefirst_split.tflite": 2,
        "models/yolo26n_int8.tflite": 2,
        "models/kws_micro_speech_int8.tflite": 10,
        "field/dperson_shufflenetv2.tflite": 10,
        "field/face_landmark_ptq.tflite": 5,
        "field/pothole_obb_int8.tflite": 2,
        "field/selfie_segmenter_int8.tflite": 5,
        "field/mobilenet_v1_1.0_224_quant_embedding_extractor.tflite": 2,
        "field/lite-model_zero-dce_1.tflite": 1,
        "field/version-RFB-320.onnx": 2,
        "field/yolox_nano.onnx": 2,
    },
    # No rule or limit was changed for what these showed. They get other photos too.
    "untouched": {
        "models/yolo11n-seg_nms_int8.tflite": 2,
        "models/yolo11n-seg_full_integer_quant.tflite": 2,
        "models/yolov8n_320_int8.tflite": 5,
        "models/yolo26n_full_integer_quant.tflite": 2,
        "models/yolo11n-pose_rebuilt.onnx": 2,
        "models/yolov8n-seg_320_dynq.onnx": 5,
        "models/ssd_mobilenet_v1_standin.onnx": 2,
        "models/resnet18_qdq.onnx": 5,
        "field/pretrainedResnet.tflite": 5,
        "field/yolo_face_detect.tflite": 15,
        "field/version-slim-320_without_postprocessing.tflite": 5,
    },
}
PHOTOS = [
    *(f"images/{name}" for name in ("bus.jpg", "zidane.jpg", "squat.bmp", "cats_and_dogs.jpg")),
    *(f"images/{name}" for name in ("bird_513.png", "chelsea.jpg", "000000000064.jpg")),
    *(f"coco/images/{number:012}.jpg" for number in (785, 872, 885)),
]
# A model of landmarks gets crops around this point of one photo.
FACE = (992, 174)
SOUNDS = ["images/kws_yes_features.npy", "images/kws_no_features.npy"]


def inputs_for(name, layout):
    if name in MODELS["untouched"]:
        return {path.name: path.read_bytes() for path in sorted(needs.kit("coco/images").iterdir())[8::4]}
    if (layout["head"] or {}).get("kind") != "landmarks":
        return {item: needs.kit(item).read_bytes() for item in (PHOTOS if layout.get("image") else SOUNDS)}
    photo, crops = Image.open(needs.kit("images/zidane.jpg")), {}
    for reach in range(130, 230, 10):
        photo.crop((FACE[0] - reach, FACE[1] - reach, FACE[0] + reach, FACE[1] + reach)).save(
            encoded := io.BytesIO(), "PNG"
        )
        crops[f"face {reach}.png"] = encoded.getvalue()
    return crops


def invoke_all(path, layout, tensors, library=None):
    names = [spec["name"] for spec in layout["outputs"]]
    if path.suffix == ".onnx":
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.set_default_logger_severity(3)
        session = onnxruntime.InferenceSession(path)
        return [session.run(names, {layout["inputs"][0]["name"]: tensor}) for tensor in tensors]
    delegates = [load_delegate(str(library))] if library else None
    interpreter = Interpreter(str(path), experimental_delegates=delegates, num_threads=1)
    interpreter.allocate_tensors()
    places = {detail["name"]: detail["index"] for detail in interpreter.get_output_details()}
    outputs = []
    for tensor in tensors:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], tensor)
        interpreter.invoke()
        outputs.append([interpreter.get_tensor(places[name]) for name in names])
    return outputs


def invoke_drifting(model, tensors, board, seed):
    path, layout = model.file.path, model.layout
    if path.suffix == ".tflite" and any(each.scale for each in model.file.tensors):
        board.behave(drift=DRIFT, drift_seed=seed)
        return invoke_all(path, layout, tensors, board.path(next(iter(board.delegates))))
    moved = [nudged(tensor, 1000 + seed) for tensor in tensors]
    return [
        [each.astype("f2").astype("f4") if each.dtype.kind == "f" else each for each in outputs]
        for outputs in invoke_all(path, layout, moved)
    ]


def cases(name, draws, board, cache):
    """Yield each case's kind and name, its pairs of answers, and those of them that count alone."""
    model = load_model(needs.kit(name))
    layout, processor = model.layout, Processor(model.layout, model.labels)
    inputs = inputs_for(name, layout)
    prepared = [processor.prepare(processor.read(data, item)) for item, data in inputs.items()]
    tensors = [each.tensors[0] for each in prepared]

    def answers(case, invoke, *arguments):
        stored = cache / f"{Path(name).stem} {case}.pickle"
        if not stored.exists():
            stored.write_bytes(pickle.dumps(invoke(*arguments)))
        found = zip(inputs, pickle.loads(stored.read_bytes()), prepared, strict=True)
        return [Answer(item, layout, outputs, each, model.labels) for item, outputs, each in found]

    def shown(answer):
        if layout["task"] == "raw":
            return [output.tobytes() for output in answer.outputs]
        return processor.decode(answer.prepared, answer.outputs)

    def faulty():
        if in_other_order(layout):
            swapped = [np.flip(tensor, tensor.shape.index(3)).copy() for tensor in tensors]
            yield (
                "red and blue swapped",
                answers("red and blue swapped", invoke_drifting, model, swapped, board, 0),
            )
        for fault, spoil in output_faults(layout):
            yield fault, [answer.with_outputs(spoil(answer.outputs)) for answer in honest]

    reference = answers("cpu", invoke_all, model.file.path, layout, tensors)
    noise = [
        answers(
            f"nudged {seed}", invoke_all, model.file.path, layout, (nudged(each, seed) for each in tensors)
        )
        for seed in range(draws_for(1) if layout.get("image") else 0)
    ]

    if other_order := in_other_order(layout):
        turned = Processor(other_order, ())
        again = [turned.prepare(turned.read(data, item)).tensors[0] for item, data in inputs.items()]
        others = answers("cpu in the other order", invoke_all, model.file.path, layout, again)
        reference = [
            ours if np.array_equal(tensor, swapped) else replace(ours, swapped=other)
            for ours, other, tensor, swapped in zip(reference, others, tensors, again, strict=True)
        ]

    def paired(tested, count):
        """Give the reference as many nudged runs as `verify` would, with so many inputs."""
        return [
            (replace(ours, nudged=[draw[index] for draw in noise[: draws_for(count)]]), theirs)
            for index, (ours, theirs) in enumerate(zip(reference, tested, strict=True))
        ]

    for seed in reversed(range(draws)):
        honest = answers(f"drift {seed}", invoke_drifting, model, tensors, board, seed)
        yield "drift", f"drift {seed}", paired(honest, len(inputs)), paired(honest, 1)
    unspoilt = list(map(shown, honest))
    for fault, tested in faulty():
        pairs = paired(tested, 1)
        if changed := [
            pair for pair, before in zip(pairs, unspoilt, strict=True) if shown(pair[1]) != before
        ]:
            yield "fault", fault, paired(tested, len(inputs)), changed


def judged(pairs, model, noises):
    key = (model, *(ours.name for ours, _ in pairs))
    if key not in noises:
        noises[key] = noise_of(pairs)
    return compare(pairs, "board", noises[key])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--set", choices=MODELS, default="held-out")
    parser.add_argument("--match", default="", help="only the models whose name holds this")
    parser.add_argument("--cache", type=Path, help="keep the outputs here, for the next run")
    options = parser.parse_args()
    together, alone = ({"fault": Counter(), "drift": Counter()} for _ in range(2))
    noises = {}
    with tempfile.TemporaryDirectory() as folder:
        board = build_board("imx8mp", Path(folder, "board"))
        cache = options.cache or Path(folder)
        cache.mkdir(exist_ok=True)
        for name, draws in MODELS[options.set].items():
            for kind, case, pairs, counted in (
                cases(name, draws, board, cache) if options.match in name else ()
            ):
                whole = judged(pairs, name, noises)
                verdicts = Counter(judged([pair], name, noises).verdict for pair in counted)
                together[kind][whole.verdict] += 1
                alone[kind] += verdicts
                why = whole.evidence[whole.verdict == "match"].message
                print(
                    f"{Path(name).stem}, {case}: {whole.verdict}; alone {dict(verdicts)}. {why}", flush=True
                )
    for kind in together:
        print(f"{kind}: together {dict(together[kind])}; alone {dict(alone[kind])}")
    (caught, faults), (alarms, drifts) = ((each["mismatch"], each.total()) for each in together.values())
    report("faults caught", f"{caught} of {faults}", "95%", keen := caught >= 0.95 * faults)
    report("false alarms", f"{alarms} of {drifts}", "2%", quiet := alarms <= 0.02 * drifts)
    return 0 if keen and quiet else 1


if __name__ == "__main__":
    sys.exit(main())
