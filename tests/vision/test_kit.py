"""Real exports against their references, with no flags."""

import json
import os

import pytest

from npufleet.models import load_model, read_model
from support import modelmaker, needs, references

PHOTOS = None if os.environ.get("NPUFLEET_ALL_PHOTOS") else 2
POSE = "yolo11n-pose_rebuilt.onnx"


def kit_model(name, **options):
    return load_model(needs.kit(f"models/{name}"), **options)


@pytest.mark.parametrize("name", references.RUNNABLE)
def test_every_model_matches_its_reference(name):
    references.assert_matches(name, modelmaker.entries(kit_model(name), references.inputs(name, PHOTOS)))


def test_an_ssd_that_resizes_its_own_input_finds_every_box():
    name = "ssd_mobilenet_v1_standin.onnx"
    found = references.compare(name, modelmaker.entries(kit_model(name), references.inputs(name, 2)))
    assert found.missed == [] and max(found.score_gaps) < 0.02


def test_the_comparison_fails_on_wrong_answers():
    name = "ssd_mobilenet_v1_standin.onnx"
    paths = references.inputs(name, 2)
    assert modelmaker.entries(kit_model(name), paths)[0]["detections"][0]["label"] == "clock"
    with pytest.raises(AssertionError):
        references.assert_matches(name, modelmaker.entries(kit_model(name, overrides={"std": 40}), paths))


@pytest.mark.parametrize(
    ("name", "branch", "with_metadata"),
    [(POSE, "cv", True), (POSE, "cv", False), ("yolo26n_rebuilt_dynq.onnx", "one2one_cv", False)],
)
def test_a_head_cut_at_its_convolutions(tmp_path, name, branch, with_metadata):
    import onnx

    whole = onnx.load(needs.kit(f"models/{name}"))
    made = {output for node in whole.graph.node for output in node.output}
    ends = [
        f"/model.23/{branch}{part}.{level}/{branch}{part}.{level}.2/Conv_output_0"
        for level in range(3)
        for part in (4, 2, 3)
    ]
    cut = onnx.utils.Extractor(whole).extract_model(["images"], [end for end in ends if end in made])
    if with_metadata:
        cut.metadata_props.extend(whole.metadata_props)
    onnx.save(cut, tmp_path / "cut.onnx")
    references.assert_matches(
        name, modelmaker.entries(load_model(tmp_path / "cut.onnx"), references.inputs(name, 2))
    )


def test_the_readers_agree_with_the_kits_record():
    record = json.loads(needs.kit("models.json").read_text())
    for name, facts in record.get("models", record).items():
        file = read_model(needs.kit(f"models/{name}"))
        assert file.sha256 == facts["sha256"]
        for tensor, known in zip(file.inputs + file.outputs, facts["inputs"] + facts["outputs"], strict=True):
            assert (tensor.name, tensor.dtype) == (known["name"], known["dtype"])
            assert [tensor.scale, tensor.zero_point] == (known.get("quantization") or [None, None])


def test_compiled_files():
    source = kit_model("yolo11n_full_integer_quant.tflite")
    vela = kit_model("yolo11n_full_integer_quant_vela.tflite", source=source.file.path)
    assert (vela.file.compiled_for, vela.layout, vela.labels, vela.findings) == (
        "ethos-u",
        source.layout,
        source.labels,
        (),
    )
    neutron = kit_model("yolov8n_edgefirst_uint8.imx95.tflite")
    assert (neutron.file.compiled_for, neutron.source, neutron.labels) == ("neutron", None, source.labels)
    assert neutron.layout["head"] == source.layout["head"]
