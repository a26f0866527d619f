"""Other publishers' models, whole and cut, against the answers that their own code gives."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from npufleet.models import load_model
from npufleet.models.checks.answers import head_cuts
from npufleet.models.cutting import Cutter
from npufleet.models.families.grids import convolution_results
from npufleet.models.families.tracing import traced
from support import modelmaker, needs

DETECTORS = {
    "yolox_nano.onnx": "yolox",
    "nanodet_m_320.onnx": "nanodet",
    "version-RFB-320.onnx": "ultraface",
    "version-slim-320_without_postprocessing.tflite": "ultraface",
    "face_detection_ptq.tflite": "blazeface",
    "dperson_shufflenetv2.tflite": "fastestdet",
}


def answer_for(name):
    return json.loads(needs.kit("field/answers.json").read_text())[name]["answer"]


def run(model, photo):
    return modelmaker.entries(model, [needs.kit(photo)])[0]


def warnings(model):
    return [finding.message for finding in model.findings if finding.severity != "info"]


def assert_same(found, expected, pixels=25):
    assert [one["class_id"] for one in found] == [one["class_id"] for one in expected]
    for one, other in zip(found, expected, strict=True):
        assert one["score"] == pytest.approx(other["score"], abs=0.03)
        assert one["box"] == pytest.approx(other["box"], abs=pixels)


def cut(file, path, ends=None):
    """The model up to the last convolutions before these tensors."""
    outputs = [traced(file, 0, tensor, tensor) for tensor in ends or file.outputs]
    Cutter(file).write(path, convolution_results(outputs))
    return path


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_is_right_with_no_flags_whole_and_cut(tmp_path, name):
    model, answer = load_model(needs.kit(f"field/{name}")), answer_for(name)
    assert (model.layout["family"], warnings(model)) == (DETECTORS[name], [])
    found = run(model, answer["photo"])["detections"]
    assert_same(found, [one for one in answer["detections"] if one["score"] >= model.layout["head"]["conf"]])
    headless = load_model(cut(model.file, tmp_path / name))
    assert_same(run(headless, answer["photo"])["detections"], found, pixels=1)


def test_a_darknet_head_needs_two_lines_of_yaml(tmp_path):
    name = "yolo_face_detect.tflite"
    path, answer = shutil.copy(needs.kit(f"field/{name}"), tmp_path), answer_for(name)
    unknown = load_model(path)
    assert unknown.layout["task"] == "raw" and "--family yolov3" in unknown.findings[-1].hint
    anchors = "[15, 21, 22, 29, 28, 36, 29, 51, 36, 43, 41, 54, 51, 64, 59, 82, 79, 100]"
    (tmp_path / f"{name}.yaml").write_text(f"family: yolov3\nanchors: {anchors}\nconf: 0.7\n")
    assert_same(run(load_model(path), answer["photo"])["detections"], answer["detections"], pixels=2)


def test_an_ssd_without_its_last_op_answers_as_with_it(tmp_path):
    whole = load_model(needs.kit("models/ssd_mobilenet_v1_coco_quant.tflite"))
    ends = [whole.file.tensors[index] for index in whole.file.ops[-1].inputs[:2]]
    Cutter(whole.file).write(tmp_path / "m.tflite", ends)
    (tmp_path / "m.yaml").write_text("num_classes: 90\nclass_agnostic: true\nmax_detections: 5\n")
    expected = run(whole, "images/bus.jpg")["detections"][:5]
    assert_same(run(load_model(tmp_path / "m.tflite"), "images/bus.jpg")["detections"], expected, pixels=5)
    layers = load_model(cut(whole.file, tmp_path / "layers.tflite", ends))
    best = run(layers, "images/bus.jpg")["detections"][0]
    assert (best["class_id"], best["label"]) == (1, "person")
    assert best["box"] == pytest.approx(expected[0]["box"], abs=5)


def test_oriented_boxes_need_no_metadata_whole_or_cut(tmp_path):
    model = load_model(needs.kit("field/pothole_obb_int8.tflite"))
    Cutter(model.file).write(tmp_path / "bare.tflite", model.file.outputs)
    (expected,) = run(model, "images/zidane.jpg")["detections"]
    Cutter(model.file).write(tmp_path / "cut.tflite", head_cuts(model))
    for path in (tmp_path / "bare.tflite", tmp_path / "cut.tflite"):
        (found,) = run(load_model(path), "images/zidane.jpg")["detections"]
        assert np.abs(np.subtract(found["corners"], expected["corners"])).max() < 2


def test_face_landmarks_lie_on_the_face(tmp_path):
    with Image.open(needs.kit("images/zidane.jpg")) as photo:
        photo.crop((860, 50, 1110, 320)).save(tmp_path / "face.png")
    (face,) = run(load_model(needs.kit("field/face_landmark_ptq.tflite")), tmp_path / "face.png")[
        "detections"
    ]
    left, top, right, bottom = answer_for("version-RFB-320.onnx")["detections"][0]["box"]
    assert len(face["keypoints"]) == 468
    assert face["box"] == pytest.approx([left - 860, top - 50, right - 860, bottom - 50], abs=20)


def test_a_matte_a_picture_and_an_embedding():
    name = "selfie_segmenter_int8.tflite"
    person = run(load_model(needs.kit(f"field/{name}")), "images/zidane.jpg")["segments"][1]
    assert person["mask_area"] == pytest.approx(answer_for(name)["mask_area"], rel=0.02)
    brightener = load_model(needs.kit("field/lite-model_zero-dce_1.tflite")).layout
    assert (brightener["family"], brightener["image"]["mean"], brightener["image"]["std"]) == (
        "image",
        [0],
        [255],
    )
    extractor = load_model(needs.kit("field/mobilenet_v1_1.0_224_quant_embedding_extractor.tflite"))
    assert len(run(extractor, "images/chelsea.jpg")["embedding"]) == 1024 and not warnings(extractor)


def test_no_model_of_the_kit_is_a_doubtful_guess():
    for path in needs.kit("models").iterdir():
        codes = [finding.code for finding in load_model(path).findings if finding.severity != "info"]
        assert "guessed-layout" not in codes, path.name
