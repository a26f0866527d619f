"""The drawn scenes, and the detector that was trained on them."""

import ast
import json
import subprocess
import zipfile

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from npufleet import samples
from npufleet.lab.scenes import LABELS, draw_scene
from support import needs

SIZE = 192


def with_tflite(pixels):
    model = Interpreter(str(samples.DETECTOR_TFLITE))
    model.allocate_tensors()
    (first,), (last,) = model.get_input_details(), model.get_output_details()
    scale, zero = first["quantization"]
    model.set_tensor(first["index"], np.round(pixels[None] / scale + zero).astype(np.int8))
    model.invoke()
    scale, zero = last["quantization"]
    rows = (model.get_tensor(last["index"])[0].astype(float) - zero) * scale
    rows[:4] *= SIZE
    return rows


def with_onnx(pixels):
    session = onnxruntime.InferenceSession(samples.DETECTOR_ONNX)
    return session.run(None, {"images": pixels.transpose(2, 0, 1)[None]})[0][0]


def overlap(a, b):
    common = np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None).prod()
    return common / (np.subtract(a[2:], a[:2]).prod() + np.subtract(b[2:], b[:2]).prod() - common)


@pytest.mark.parametrize("predict", [with_tflite, with_onnx])
def test_the_detector_finds_every_part_of_the_photo_and_nothing_else(predict):
    square = Image.new("RGB", (SIZE, SIZE), (114, 114, 114))
    with Image.open(samples.PHOTO) as photo:
        square.paste(photo.resize((SIZE, 144), Image.Resampling.BILINEAR), (0, 24))
        gain = photo.width / SIZE
    rows = predict(np.asarray(square, np.float32) / 255)
    parts, found = json.loads(samples.PHOTO_TRUTH.read_text())["parts"], {}
    rows = rows[:, np.argsort(-rows[4:].max(0))]
    for x, y, width, height, *scores in rows.T[rows[4:].max(0) > 0.25]:
        box = np.array([x - width / 2, y - 24 - height / 2, x + width / 2, y - 24 + height / 2]) * gain
        index = np.argmax([overlap(box, part["box"]) for part in parts])
        best = found.setdefault(index, box)
        assert overlap(best, parts[index]["box"]) > 0.75
        assert overlap(best, box) > 0.7, "suppression would leave this box as a duplicate"
        assert LABELS[np.argmax(scores)] == parts[index]["label"]
    assert len(found) == len(parts)
    assert {part["label"] for part in parts} == set(LABELS)


def test_both_files_are_small_and_name_their_task_and_classes():
    with zipfile.ZipFile(samples.DETECTOR_TFLITE) as archive:
        embedded = json.loads(archive.read("metadata.json"))
    properties = onnxruntime.InferenceSession(samples.DETECTOR_ONNX).get_modelmeta().custom_metadata_map
    assert embedded["task"] == properties["task"] == "detect"
    assert (
        tuple(embedded["names"].values()) == tuple(ast.literal_eval(properties["names"]).values()) == LABELS
    )
    assert max(path.stat().st_size for path in (samples.DETECTOR_TFLITE, samples.DETECTOR_ONNX)) < 500_000


def test_the_oldest_onnx_runtime_loads_the_detector():
    code = "import onnxruntime, sys; print(onnxruntime.InferenceSession(sys.argv[1]).get_outputs()[0].shape)"
    command = [needs.board_python("oldest"), "-c", code, samples.DETECTOR_ONNX]
    assert subprocess.check_output(command, text=True) == "[1, 8, 576]\n"


def test_a_seed_fixes_the_scene_at_any_resolution():
    small, large = draw_scene(5, (320, 240)), draw_scene(5)
    assert small == draw_scene(5, (320, 240)) != draw_scene(6, (320, 240))
    assert [part.label for part in small.parts] == [part.label for part in large.parts]
    boxes = [np.array([part.box for part in scene.parts]) for scene in (small, large)]
    assert np.abs(boxes[0] * 2 - boxes[1]).max() <= 3


def test_boxes_hold_all_the_metal_on_the_belt():
    scene = draw_scene(1)
    bright = np.asarray(scene.image)[..., 0] > 110
    bright[:40] = bright[-40:] = False
    for x1, y1, x2, y2 in (part.box for part in scene.parts):
        assert bright[y1:y2, x1:x2].mean() > 0.1
    for x1, y1, x2, y2 in (part.box for part in scene.parts):
        bright[y1 - 1 : y2 + 1, x1 - 1 : x2 + 1] = False
    assert not bright.any()
