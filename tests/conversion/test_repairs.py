"""Each repair that needs no photos: when it is made, and that the answers survive it."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from npufleet.conversion.repairs import check_exact, repair
from npufleet.errors import ModelError
from npufleet.models import load_model
from npufleet.models.checks.answers import check_answers
from npufleet.models.reader import read_model
from npufleet.models.tflite.edit import TfliteGraph
from npufleet.operations.inspect import supposed_facts
from npufleet.platforms.catalogue import find_soc
from npufleet.platforms.vela import compile_with_vela
from support import faulty_models, modelmaker
from support.modelmaker import Node, T
from support.needs import board_python, kit

LOAD = """
import sys, tflite_runtime.interpreter as tflite
interpreter = tflite.Interpreter(sys.argv[1])
interpreter.allocate_tensors()
interpreter.invoke()
"""


def repaired(path, *targets, overrides=None, folder=None, **more):
    """A target is a SoC, or `SOC@BSP`."""
    model = load_model(path, overrides=overrides or {})
    facts = [
        supposed_facts(find_soc(soc), bsp or None) for soc, _, bsp in (t.partition("@") for t in targets)
    ]
    return model, repair(model, facts, folder or path.parent / "out", **more)


def codes(result):
    return [step.code for step in result.steps]


def ops(result):
    return [(op.name, op.version) for op in read_model(result.path).ops]


def assert_identical(model, result):
    assert result.exact
    proof = check_exact(model, result)
    assert proof.verdict == "match", proof.message
    assert "bit for bit" in proof.message or model.file.outputs[0].dtype == "float32"


@pytest.mark.parametrize(
    ("groups", "filters", "dtype", "first"),
    [
        (8, 16, "int8", [("DEPTHWISE_CONV_2D", 3)]),
        (8, 8, "uint8", [("DEPTHWISE_CONV_2D", 1)]),
        (2, 8, "int8", [("SPLIT", 2), ("CONV_2D", 3), ("CONV_2D", 3), ("CONCATENATION", 2)]),
        (2, 6, "float32", [("SPLIT", 1), ("CONV_2D", 1), ("CONV_2D", 1), ("CONCATENATION", 1)]),
    ],
)
def test_a_grouped_convolution_is_replaced_and_no_other_keeps_version_6(
    tmp_path, groups, filters, dtype, first
):
    model, result = repaired(faulty_models.grouped(tmp_path / "m.tflite", groups, filters, dtype), "genio700")
    assert ops(result) == [*first, ("CONV_2D", 3 if dtype == "int8" else 1)]
    assert_identical(model, result)


@pytest.mark.parametrize(
    ("targets", "needed"),
    [
        (["imx8mp@6.6.52"], False),
        (["imx8mp@5.15.32"], True),
        (["imx8mp@6.6.52", "genio1200"], True),
        ([], True),
    ],
)
def test_a_repair_is_made_if_any_target_needs_it(tmp_path, targets, needed):
    _, result = repaired(faulty_models.grouped(tmp_path / "m.tflite", 8), *targets)
    assert codes(result) == (["ungroup-convolutions"] if needed else [])


def test_the_proof_notices_a_changed_weight(tmp_path):
    model, result = repaired(faulty_models.grouped(tmp_path / "m.tflite", 8), "genio700")
    graph = TfliteGraph.load(result.path)
    buffer = graph.model.buffers[graph.tensors[graph.ops[0].inputs[1]].buffer]
    buffer.data = np.concatenate([buffer.data[:1] ^ 64, buffer.data[1:]])
    graph.save(result.path)
    proof = check_exact(model, result)
    assert proof.verdict == "mismatch" and "'y' differs" in proof.message


@pytest.mark.parametrize(("dtype", "turned"), [("int8", False), ("float32", True)])
def test_a_batch_matmul_with_constant_weights_becomes_a_dense_layer(tmp_path, dtype, turned):
    model, result = repaired(faulty_models.batch_matmul(tmp_path / "m.tflite", dtype, turned), "genio700")
    assert [name for name, _ in ops(result)] == ["FULLY_CONNECTED"]
    assert result.exact == (dtype == "float32")
    values = np.random.default_rng(0).integers(-128, 128, (30, 16)).astype(dtype)
    (old,), (new,) = (modelmaker.runner(one)([values]) for one in (model, load_model(result.path)))
    assert new == pytest.approx(old, abs=1e-3 if result.exact else 1)


@pytest.mark.parametrize(("scale", "zero_point", "count"), [(1 / 256, -128, 1), (0.01, -50, 2)])
def test_mediateks_sigmoid_becomes_builtin_ops_within_two_steps(tmp_path, scale, zero_point, count):
    model, result = repaired(faulty_models.sigmoid(tmp_path / "m.tflite", scale, zero_point))
    assert (len(ops(result)), result.exact) == (count, False)
    every = np.arange(-128, 128, dtype=np.int8)[None]
    (answer,) = modelmaker.runner(load_model(result.path))([every])
    assert np.abs(answer - (1 / (1 + np.exp(every * -0.05)) / scale + zero_point)).max() <= 2
    assert check_exact(model, result).verdict == "inconclusive"


@pytest.mark.parametrize(("sigmoid", "scale"), [("MTKEXT_LOGISTIC", 1 / 255), ("LOGISTIC", 0.3)])
def test_a_faulty_yolo_head_is_cut_and_decoded(tmp_path, sigmoid, scale):
    model, result = repaired(faulty_models.pixel_yolo(tmp_path / "m.tflite", sigmoid, scale), "genio700")
    assert codes(result) == ["cut-head"] and {name for name, _ in ops(result)} == {"CONV_2D"}
    assert_identical(model, result)
    cut = load_model(result.path, overrides=result.settings)
    Image.new("RGB", (64, 64), "white").save(tmp_path / "white.png")
    (entry,) = modelmaker.entries(cut, [tmp_path / "white.png"])
    found = {(one["label"], round(one["score"], 2), *map(round, one["box"])) for one in entry["detections"]}
    assert found == {("bolt", 0.95, x, y, x + 48, y + 48) for x in (0, 16) for y in (0, 16)}
    assert check_answers(cut) == []


def test_a_yolo_head_that_works_is_left(tmp_path):
    assert (
        codes(repaired(faulty_models.pixel_yolo(tmp_path / "m.tflite", scale=1 / 255), "genio700")[1]) == []
    )


def test_a_named_cut_is_decoded_only_if_it_leaves_the_same_family(tmp_path):
    path = faulty_models.pixel_yolo(tmp_path / "m.tflite")
    names = [f"{part}{stride}" for stride in (8, 16, 32) for part in ("boxes", "scores")]
    assert repaired(path, cut_at=names)[1].settings == {"task": "detect"}
    model, result = repaired(path, cut_at=["scores8", "bins"])
    assert [tensor.name for tensor in read_model(result.path).outputs] == ["scores8", "bins"]
    assert (codes(result), result.settings["task"]) == (["cut-at"], "raw")
    assert_identical(model, result)


def test_float_edges_become_integer_and_keep_their_names(tmp_path):
    model, result = repaired(faulty_models.float_edges(tmp_path / "m.tflite"), "imx93")
    file = read_model(result.path)
    assert [(one.name, one.dtype) for one in (*file.inputs, *file.outputs)] == [("x", "int8"), ("y", "int8")]
    assert ops(result) == [("LOGISTIC", 2)]
    assert_identical(model, result)


def test_a_dynamic_tflite_gets_the_size_that_it_is_fed(tmp_path):
    path = faulty_models.dynamic_tflite(tmp_path / "m.tflite")
    model, result = repaired(path, "imx93", overrides={"size": "48x32"})
    file = read_model(result.path)
    assert {one.shape for one in file.tensors if not one.constant} == {(1, 32, 48, 3), (32 * 48 * 3,)}
    assert [op.name for op in file.ops] == ["RESHAPE", "RESHAPE"]
    assert_identical(model, result)


def test_the_size_of_an_input_that_is_no_photo_is_not_fixed_on_a_guess(tmp_path):
    ends = [T("audio", (1, None))], [T("y", (1, None))]
    path = modelmaker.onnx(tmp_path / "m.onnx", *ends, [Node("Neg", ["audio"], ["y"])])
    with pytest.raises(ModelError, match="guess") as caught:
        repaired(path, "genio720")
    assert "`shapes`" in caught.value.hint
    _, result = repaired(path, "genio720", overrides={"shapes": {"audio": [1, 160]}})
    assert read_model(result.path).outputs[0].shape == (1, 160)


def test_an_onnx_file_is_fitted_to_an_old_bsp_with_the_nnapi_provider(tmp_path):
    path = faulty_models.int8_onnx(tmp_path / "m.onnx", None, opset=21, ir_version=10)
    model, result = repaired(path, "imx8mp@6.1.22")
    file = read_model(result.path)
    assert codes(result) == ["fix-shapes", "int8-to-uint8", "lower-versions"]
    assert (file.opsets["ai.onnx"], file.ir_version, file.inputs[0].shape) == (17, 8, (1, 64))
    assert [(one.dtype, one.zero_point) for one in file.tensors if one.name == "q"] == [("uint8", 108)]
    assert_identical(model, result)
    assert codes(repaired(path, "imx8mp@6.12.20")[1]) == ["fix-shapes"]


def test_only_the_ops_that_need_a_new_version_keep_it(tmp_path):
    kinds = {"a": "float32", "b": "int64"}
    inputs, outputs = ([T(name + end, (1, 4), dtype) for name, dtype in kinds.items()] for end in ("", "2"))
    nodes = [Node("MUL", [name, name], [f"{name}2"], 7) for name in kinds]
    _, result = repaired(modelmaker.tflite(tmp_path / "m.tflite", inputs, outputs, nodes), "imx8mp@6.1.1")
    assert ops(result) == [("MUL", 3), ("MUL", 7)]


@pytest.mark.parametrize("regular", [False, True])
def test_an_ssd_is_cut_for_an_mdla_and_decoded_as_its_op_would(tmp_path, regular):
    path = faulty_models.ssd(tmp_path / "m.tflite", regular)
    assert codes(repaired(path, "imx8mp")[1]) == []
    model, result = repaired(path, "genio700")
    assert codes(result) == ["cut-postprocess"] and not any(op.custom for op in read_model(result.path).ops)
    photo = tmp_path / "noise.png"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)).save(photo)
    old, new = (
        modelmaker.entries(one, [photo])[0]["detections"]
        for one in (model, load_model(result.path, overrides=result.settings))
    )
    assert len(old) > 3
    assert [(one["class_id"], one["score"], *one["box"]) for one in new] == [
        pytest.approx((one["class_id"], one["score"], *one["box"]), abs=0.02) for one in old
    ]


def test_a_compiled_file_is_refused(tmp_path):
    model = load_model(faulty_models.float_edges(tmp_path / "m.tflite"))
    with pytest.raises(ModelError, match="is compiled for ethos-u"):
        repair(replace(model, file=replace(model.file, compiled_for="ethos-u")), [], tmp_path)


def best(model, photo):
    found = modelmaker.entries(model, [photo])[0]["detections"][0]
    return found["label"], found["score"], found["box"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "quantizing", "step"),
    [
        ("yolo11n-pose_256_full_integer_quant.tflite", False, "ungroup-convolutions"),
        ("yolo11n-pose_256_full_integer_quant.tflite", True, "cut-head"),
        ("yolo11n-seg_full_integer_quant.tflite", False, "cut-head"),
        ("ssd_mobilenet_v1_coco_quant.tflite", False, "cut-postprocess"),
        ("yolov5n-int8.tflite", True, "cut-head"),
    ],
)
def test_real_models_keep_their_answers_and_load_in_old_runtimes(tmp_path, name, quantizing, step):
    model, result = repaired(kit(f"models/{name}"), "genio700", folder=tmp_path, quantizing=quantizing)
    assert step in codes(result)
    assert_identical(model, result)
    photo = kit("images/squat.bmp")
    (label, score, box), new = (
        best(model, photo),
        best(load_model(result.path, overrides=result.settings), photo),
    )
    assert new == (label, pytest.approx(score, abs=0.06), pytest.approx(box, abs=0.04 * max(box)))
    subprocess.run([board_python("tflite"), "-c", LOAD, result.path], check=True)
    if "256" in name and quantizing:
        assert [op.name for op in compile_with_vela(read_model(result.path)).ops] == ["ethos-u"]
