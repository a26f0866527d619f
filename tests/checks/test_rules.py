"""Each rule, on a graph that breaks it and on one that does not."""

import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, load_delegate

from npufleet import samples
from npufleet.lab import build_board
from npufleet.models import load_model, read_model
from npufleet.models.checks.graph import count_partitions
from npufleet.platforms import catalogue
from npufleet.platforms.checks.backend import blocks, check_model
from npufleet.platforms.checks.notes import notes_for
from npufleet.platforms.op_support import op_support_of
from npufleet.results.boards import Facts, Package
from support import graphs, needs
from support.inspection import inspect
from support.modelmaker import Node, T, onnx, tflite

CPU = catalogue.BackendSpec(id="cpu", format="tflite", accelerator="cpu")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def found(model, target=None, **options):
    (result,) = inspect(model, [target] if target else [], **options).results
    return {finding.code: finding for finding in result.findings}


def problems(model, target=None, **options):
    """These graphs are of no family and have no input scaling, so guesses at those are left out."""
    return {
        code: finding.severity
        for code, finding in found(model, target, **options).items()
        if finding.severity != "info" and not code.startswith("guessed-")
    }


def convolution(path, ops=(), inner=(), shape=(1, 3, 32, 32), source="x", **options):
    weights = T("w", (8, 3, 1, 1), data=np.zeros(24))
    ops = [*ops, Node("Conv", [source, "w"], ["y"])]
    inputs, outputs = [T("x", shape)], [T("y", (1, 8, 32, 32))]
    return onnx(path.with_suffix(".onnx"), inputs, outputs, ops, [weights, *inner], **options)


@pytest.mark.parametrize(
    ("data", "weights", "target", "expected"),
    [
        ("int8", "int8", "imx8mp", {}),
        ("uint8", "uint8", "imx95", {}),
        ("float32", "float32", "imx93", {"float-model": "error"}),
        ("float32", "float32", "imx95", {"float-model": "error"}),
        ("float32", "float32", "imx8mp", {"float-model": "warning"}),
        ("float32", "float32", "imx8mn", {}),
        ("float32", "float32", "genio700", {}),
        ("float32", "int8", "imx8mp", {"dynamic-range-model": "error"}),
        ("float32", "int8", "imx93", {"dynamic-range-model": "error"}),
        ("float32", "int8", "genio720", {"dynamic-range-model": "warning"}),
        ("float32", "int8", "imx8mm", {}),
        ("float32", "int8", None, {}),
    ],
)
def test_arithmetic_is_judged_by_the_layers_not_the_name(tmp_path, data, weights, target, expected):
    model = graphs.layer(tmp_path / "best_full_integer_quant.tflite", data, weights)
    assert problems(model, target) == expected


def test_float_ends_around_an_integer_core_are_fine(path):
    inner = [graphs.int8(name, (1, 32, 32, 3)) for name in "ab"] + [
        graphs.int8("w", (3, 1, 1, 3), data=[0] * 9)
    ]
    ops = [Node("QUANTIZE", "x", "a"), Node("CONV_2D", "aw", "b"), Node("DEQUANTIZE", "b", "y")]
    tflite(path, [T("x", (1, 32, 32, 3))], [T("y", (1, 32, 32, 3))], ops, inner)
    assert problems(path, "imx95") == {}


@pytest.mark.parametrize(("stored", "arithmetic"), [("float16", "float16"), ("int8", "dynamic-range")])
def test_weights_are_seen_through_their_dequantize(path, stored, arithmetic):
    inner = [T("h", (3, 1, 1, 3), stored, data=[0] * 9), T("w", (3, 1, 1, 3))]
    ops = [Node("DEQUANTIZE", "h", "w"), Node("CONV_2D", "xw", "y")]
    tflite(path, [T("x", (1, 32, 32, 3))], [T("y", (1, 32, 32, 3))], ops, inner)
    assert inspect(path).results[0].description.arithmetic == arithmetic


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        (0.004, {}),
        (0.0196, {}),
        (0.03, {"coarse-scores": "warning"}),
        (0.3, {"crushed-scores": "error"}),
        (2.6, {"crushed-scores": "error"}),
    ],
)
@pytest.mark.parametrize("dequantized", [False, True])
def test_scores_that_share_a_scale(path, scale, expected, dequantized):
    assert problems(graphs.pose(path, scale=scale, dequantized=dequantized)) == expected


def test_a_shared_scale_is_found_behind_a_float_tail(path):
    inner = [
        graphs.int8("s", (1, 9)),
        graphs.int8("j", (1, 18), 2.5),
        T("f", (1, 18)),
        T("i", (1, 3), "int32"),
    ]
    ops = [Node("LOGISTIC", "x", "s"), Node("CONCATENATION", "xs", "j"), Node("DEQUANTIZE", "j", "f")]
    tflite(path, [graphs.int8("x", (1, 9))], [T("y", (1, 3))], [*ops, Node("TOPK_V2", "f", "yi")], inner)
    assert problems(path) == {"crushed-scores": "error"}


def test_wrong_answers_do_not_block_a_run(path):
    (crushed,) = check_model(load_model(graphs.pose(path, scale=2.6)), CPU, Facts())
    (flex,) = check_model(load_model(graphs.then(path, "FlexErf")), CPU, Facts())
    assert [(finding.severity, blocks(finding)) for finding in (crushed, flex)] == [
        ("error", False),
        ("error", True),
    ]


def test_the_logits_of_a_cut_head_may_have_a_coarse_scale(path):
    outputs = [graphs.int8(f"p{side}", (1, side, side, 144), 0.25) for side in (32, 16, 8)]
    tflite(
        path,
        [graphs.int8("x", (1, 256, 256, 3))],
        outputs,
        [Node("CONV_2D", "x", [output.name]) for output in outputs],
    )
    assert load_model(path).layout["task"] == "detect"
    assert problems(path) == {}


@pytest.mark.parametrize(
    ("op", "target", "expected"),
    [
        ("MTKEXT_LOGISTIC", "genio700", "error"),
        ("MTKEXT_LOGISTIC", "genio510", "error"),
        ("MTKEXT_LOGISTIC", "genio720", "warning"),
        ("MTKEXT_LOGISTIC", None, "warning"),
        ("MTKEXT_LOGISTIC", "imx8mp", "error"),
        ("MTKEXT_SILU", "genio700", "warning"),
        ("MTK_TRANSPOSE_CONV", "genio700", None),
        ("MTK_TRANSPOSE_CONV", "genio1200", "warning"),
        ("MTK_TRANSPOSE_CONV", "imx8mm", "error"),
    ],
)
def test_only_mediatek_ops_known_to_be_refused_are_errors(path, op, target, expected):
    assert problems(graphs.then(path, op), target).get("mediatek-ops") == expected


@pytest.mark.parametrize(
    ("op", "shape", "target", "expected"),
    [
        ("RESHAPE", (1, 2, 16, 32, 8), "genio700", {"unsupported-ops": "error"}),
        ("RESHAPE", (1, 2, 16, 32, 8), "genio720", {}),
        ("MAX_POOL_2D", (1, 2, 16, 32, 8), "genio700", {}),
        ("RESHAPE", (1, 65536), "genio1200", {"unsupported-ops": "error"}),
        ("RESHAPE", (1, 65535), "genio1200", {}),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", (1, 8), "genio1200", {"unsupported-ops": "error"}),
        ("RESIZE_BILINEAR", (1, 2400, 2400, 8), "genio720", {"large-tensor": "warning"}),
        ("FlexErf", (1, 8), "imx8mp", {"flex-ops": "error"}),
        ("edgetpu-custom-op", (1, 8), None, {"custom-ops": "warning"}),
        ("TFLite_Detection_PostProcess", (1, 8), "imx8mp", {}),
    ],
)
def test_ops_beyond_a_target(path, op, shape, target, expected):
    assert problems(graphs.then(path, op, shape), target) == expected


def test_an_op_missing_from_an_incomplete_list_is_not_known(path):
    (result,) = inspect(graphs.then(path, "TANH"), "genio700").results
    assert (result.status, result.forecast.unknown_ops, result.forecast.cpu_ops) == ("ok", {"TANH": 1}, {})
    said = " ".join(finding.message for finding in result.findings)
    assert "TANH is not known" in said
    assert "unsupported" not in said


def test_a_large_kernel_is_noted_for_mdla_2_alone(path):
    graphs.layer(path, kernel=17)
    assert "CONV_2D (op 0), for a kernel above 16" in found(path, "genio1200")["op-limits"].message
    assert "op-limits" not in found(path, "genio700")


@pytest.mark.parametrize(
    ("op", "dtype", "bsp", "cpu_ops", "unknown_ops"),
    [
        ("BATCH_MATMUL", "int8", "5.15.5", {"BATCH_MATMUL": 1}, {}),
        ("BATCH_MATMUL", "int8", "5.15.71", {}, {}),
        ("TOPK_V2", "int8", "6.6.3", {"TOPK_V2": 1}, {}),
        ("TOPK_V2", "int8", "6.12.20", {}, {"TOPK_V2": 1}),
        ("TOPK_V2", "int8", None, {}, {"TOPK_V2": 1}),
        ("ARG_MAX", "int64", None, {"ARG_MAX": 1}, {}),
    ],
)
def test_the_vx_delegate_by_bsp(path, op, dtype, bsp, cpu_ops, unknown_ops):
    forecast = inspect(graphs.then(path, op, dtype=dtype), "imx8mp", bsp=bsp).results[0].forecast
    assert (forecast.cpu_ops, forecast.unknown_ops, forecast.partitions) == (cpu_ops, unknown_ops, 1)


def test_partitions_are_counted_as_tflite_makes_them(tmp_path):
    needs.program("cc", "gcc")
    board, file = build_board("imx8mp", tmp_path), read_model(samples.DETECTOR_TFLITE)
    counts = set()
    for seed in range(25):
        refused = random.Random(seed).sample(range(len(file.ops)), 1 + seed % 9)
        board.behave(refuse_nodes=refused)
        delegate = load_delegate(str(board.path("/usr/lib/libvx_delegate.so")))
        nodes = Interpreter(str(file.path), experimental_delegates=[delegate])._get_ops_details()
        counts.add(made := sum(node["op_name"] == "DELEGATE" for node in nodes))
        assert count_partitions(file, refused) == made, refused
    assert len(counts) > 3


@pytest.mark.parametrize(
    ("shape", "target", "severity"),
    [
        ((1, None, None, 3), "imx93", "error"),
        ((1, None, None, 3), "genio700", "error"),
        ((1, None, None, 3), "imx8mp", "warning"),
        ((1, None, None, 3), None, "info"),
        ((None, 32, 32, 3), "imx95", "info"),
    ],
)
def test_dynamic_shapes(path, shape, target, severity):
    finding = found(graphs.layer(path, shape=shape), target)["dynamic-shape"]
    assert finding.severity == severity


def test_a_dynamic_onnx_batch_may_keep_a_provider_out(path):
    assert problems(convolution(path, shape=(None, 3, 32, 32)), "genio720") == {"dynamic-shape": "warning"}
    assert problems(convolution(path), "genio720") == {}


def test_an_op_newer_than_the_runtime(path):
    graphs.then(path, "FULLY_CONNECTED", version=12)
    finding = found(path, "imx8mp", bsp="6.6.52")["runtime-too-old"]
    assert finding.severity == "error"
    assert "TFLite 2.16.2 is too old for FULLY_CONNECTED v12 (from 2.17)" in finding.message
    assert "6.12.3 or later" in finding.hint
    assert problems(path, "imx8mp", bsp="lf-6.12.3-1.0.0") == {}
    assert "before 6.12.3" in found(path, "imx8mp")["bsp-needed"].message
    assert problems(path, "genio350") == {"runtime-too-old": "warning"}


def test_a_newer_package_beside_an_old_one_serves_the_cpu_only(path):
    model = load_model(graphs.then(path, "FULLY_CONNECTED", version=12))
    facts = Facts(
        soc="imx8mp", packages={"tflite_runtime": Package("2.14.0"), "ai_edge_litert": Package("1.2.0")}
    )
    assert check_model(model, CPU, facts) == []
    assert [finding.code for finding in check_model(model, catalogue.backends()["vx"], facts)] == [
        "runtime-too-old"
    ]


@pytest.mark.parametrize(
    ("opset", "ir_version", "bsp", "words"),
    [
        (17, 8, "5.15.71", "up to opset 15; the model uses 17"),
        (13, 10, "6.6.52", "up to IR version 9; the model uses 10"),
        (20, 9, "6.6.52", None),
    ],
)
def test_an_onnx_file_newer_than_the_runtime(path, opset, ir_version, bsp, words):
    finding = found(convolution(path, opset=opset, ir_version=ir_version), "imx8mm", bsp=bsp).get(
        "runtime-too-old"
    )
    assert words in finding.message if words else finding is None


def test_onnx_providers_by_bsp(path):
    ops = [Node("QuantizeLinear", "xsz", "q"), Node("DequantizeLinear", "qsz", "d")]
    model = convolution(path, ops, [T("s", (), data=0.1), T("z", (), "int8", data=0)], source="d")
    assert problems(model, "imx8mp", bsp="6.12.20") == {}
    assert problems(model, "imx8mp", bsp="6.1.36") == {"int8-on-nnapi": "warning"}
    assert "_int8.tflite`" in found(model, "imx8mp", bsp="6.6.52")["backend-unavailable"].hint
    assert problems(model, "imx8mp", bsp="6.6.52", backend="npu") == {"backend-unavailable": "error"}
    assert problems(model, "imx95") == {"convolutions-not-known": "warning"}
    assert problems(model, "imx93") == {"npu-not-used": "warning"}


@pytest.mark.parametrize(
    ("dtype", "shape", "bsp", "on_cpu"),
    [
        ("int8", (1, 8), "5.10.72", {"PACK": 1}),
        ("int8", (1, 8), "5.15.5", {}),
        ("int8", (1, 8), None, {}),
        ("uint8", (1, 8), "5.10.72", {}),
        ("int8", (8,), "6.6.3", {"PACK": 1}),
        ("int32", (1, 8), None, {"PACK": 1}),
    ],
)
def test_the_vx_delegate_takes_pack_by_type_rank_and_bsp(path, dtype, shape, bsp, on_cpu):
    ops = [Node("ABS", "x", "a"), Node("PACK", "aa", "y")]
    tflite(path, [T("x", shape, dtype)], [T("y", (2, *shape), dtype)], ops, [T("a", shape, dtype)])
    assert inspect(path, "imx8mp", bsp=bsp).results[0].forecast.cpu_ops == on_cpu


def test_a_computed_shape_keeps_a_reshape_on_the_cpu(path):
    ops = [Node("SHAPE", "x", "s"), Node("RESHAPE", "xs", "y")]
    tflite(path, [T("x", (1, 8))], [T("y", (1, 8))], ops, [T("s", (2,), "int32")])
    assert inspect(path, "imx8mp").results[0].forecast.cpu_ops == {"RESHAPE": 1}


def test_a_dynamic_range_model_gets_a_forecast_beside_its_error(path):
    graphs.layer(path, "float32", after=[Node("LOGISTIC", "y", "z")], inner=[T("z", (1, 32, 32, 8))])
    (result,) = inspect(path, "imx8mp").results
    assert (result.status, result.forecast.cpu_ops, result.forecast.partitions) == (
        "failed",
        {"CONV_2D": 1},
        1,
    )


def test_pixels_normalised_twice(path):
    model = convolution(path, [Node("Sub", "xm", "c")], [T("m", (), data=127.5)], source="c")
    assert problems(model) == {}
    assert problems(model, layout={"mean": 127.5, "std": 127.5}) == {"scaled-twice": "warning"}


def test_preprocessing_beyond_the_inputs_range():
    assert problems(samples.DETECTOR_TFLITE, layout={"mean": 0, "std": 1}) == {"input-range": "warning"}


def test_a_board_short_of_memory_or_disk():
    model, facts = load_model(samples.DETECTOR_TFLITE), Facts(memory_bytes=10**9, free_bytes=10**9)
    assert [*check_model(model, CPU, facts), *notes_for(model, CPU, facts)] == []
    facts = replace(facts, memory_bytes=10**5, free_bytes=10**4)
    codes = [finding.code for finding in (*check_model(model, CPU, facts), *notes_for(model, CPU, facts))]
    assert codes == ["low-memory", "disk-full"]


def test_a_file_that_vela_compiled_for_another_ethos(tmp_path):
    pytest.importorskip("ethosu.vela")
    command = [sys.executable, "-m", "ethosu.vela", samples.DETECTOR_TFLITE, "--output-dir", tmp_path]
    subprocess.run([*command, "--accelerator-config", "ethos-u55-128"], check=True, capture_output=True)
    finding = found(tmp_path / "parts_vela.tflite", "imx93")["wrong-npu"]
    assert "for ethos-u55-128; the i.MX 93 needs ethos-u65-256" in finding.message


def test_a_dla_fits_genio_only(path):
    path.with_suffix(".dla").write_bytes(b"opaque" * 20)
    source = {"source": samples.DETECTOR_TFLITE}
    assert problems(path.with_suffix(".dla"), "genio700", **source) == {}
    assert problems(path.with_suffix(".dla"), "imx8mp", **source) == {"wrong-npu": "error"}
    assert problems(path.with_suffix(".dla"), "genio700") == {"source-needed": "error"}


def test_every_npu_backend_that_shows_its_device_has_an_entry():
    for soc in catalogue.socs().values():
        for spec in (catalogue.backends()[name] for name in soc.backends):
            assert spec.accelerator != "npu" or op_support_of(spec, Facts(npu=soc.npu)), (soc.id, spec.id)


@pytest.mark.parametrize(
    ("op", "version", "named"),
    [("SQRT", 1, None), ("SQRT", 2, "SQRT version 2"), ("FLOOR_DIV", 1, "FLOOR_DIV,")],
)
def test_ops_beyond_neuropilot_6s_table_are_named(path, op, version, named):
    model = graphs.then(path, op, version=version)
    finding = found(model, "genio700").get("compiler-lacks-ops")
    assert named in finding.message if named else finding is None
    assert "compiler-lacks-ops" not in found(model, "genio720")
