"""The steps of quantization that need no converter."""

import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from npufleet.conversion import float_graph
from npufleet.conversion.balancing import balance_channels, find_chains
from npufleet.conversion.bias_correction import correct_biases
from npufleet.conversion.calibration import Histogram, choose_ranges, measure_tensors
from npufleet.conversion.from_onnx import onnx_outputs
from npufleet.conversion.onnx_qdq import remove_qdq
from npufleet.conversion.programs import ProgramError, run_program
from npufleet.conversion.samples import choose_samples
from npufleet.conversion.tracing import TensorTrace
from npufleet.conversion.transposes import fold_transposes
from npufleet.errors import FileError
from npufleet.lab.scenes import draw_scene
from npufleet.models import load_model
from npufleet.models.onnx.edit import OnnxGraph
from npufleet.models.reader import read_model
from npufleet.models.tflite.edit import TfliteGraph
from support import belt
from support import modelmaker as make
from support.modelmaker import Node, T

X = np.random.default_rng(0).normal(size=(1, 4, 5, 6)).astype(np.float32)


def options(name, **fields):
    made = getattr(schema, f"{name}OptionsT")()
    vars(made).update(fields)
    return made


def ints(name, *values):
    return T(name, np.shape(values), "int32", data=values)


def outputs(path):
    trace = TensorTrace(path)
    trace.run([X])
    return [trace.values(tensor.index) for tensor in trace.file.outputs]


def rewritten(path, rewrite, tolerance=0):
    """The op names after a rewrite, which must leave the outputs as they were."""
    graph, result = TfliteGraph.load(path), path.with_name("new.tflite")
    rewrite(graph)
    graph.prune()
    graph.save(result)
    for old, new in zip(outputs(path), outputs(result), strict=True):
        np.testing.assert_allclose(new, old, rtol=0, atol=tolerance)
    return [op.name for op in read_model(result).ops]


@pytest.mark.parametrize("tapped", [False, True])
def test_transposes_go_unless_a_tensor_between_them_is_an_output(tmp_path, tapped):
    half = T("half", (1, 3, 4, 5))
    inner = [
        *(ints("first", 0, 3, 1, 2), ints("last", 0, 2, 3, 1)),
        *(ints("begin", 0, 2, 0, 0), ints("size", 1, 3, 4, 5), T("gain", (3, 1, 1), data=[1, 2, 3])),
        *(T("t", (1, 6, 4, 5)), T("scaled", (1, 3, 4, 5)), T("joined", (1, 9, 4, 5))),
    ]
    ops = [
        Node("TRANSPOSE", ["x", "first"], ["t"]),
        Node("SLICE", ["t", "begin", "size"], ["half"]),
        Node("MUL", ["half", "gain"], ["scaled"], options=options("Mul")),
        Node("CONCATENATION", ["t", "scaled"], ["joined"], options=options("Concatenation", axis=1)),
        Node("TRANSPOSE", ["joined", "last"], ["y"]),
    ]
    ends, inner = ([half], inner) if tapped else ([], [*inner, half])
    path = make.tflite(tmp_path / "m.tflite", [T("x", X.shape)], [T("y", (1, 4, 5, 9)), *ends], ops, inner)
    assert rewritten(path, fold_transposes).count("TRANSPOSE") == (2 if tapped else 0)


def test_a_shuffle_and_the_pick_after_it_become_one_convolution(tmp_path):
    inner = [ints("shuffle", 0, 3, 1, 4, 2, 5), ints("pick", 3, 4, 5), T("s", X.shape)]
    ops = [
        Node("GATHER", ["x", "shuffle"], ["s"], options=options("Gather", axis=3)),
        Node("GATHER", ["s", "pick"], ["y"], options=options("Gather", axis=3)),
    ]
    path = make.tflite(tmp_path / "m.tflite", [T("x", X.shape)], [T("y", (1, 4, 5, 3))], ops, inner)
    assert rewritten(path, float_graph.shuffle_by_convolution) == ["CONV_2D"]


@pytest.mark.parametrize("centred", [True, False])
def test_halving_becomes_a_pool_only_between_pixel_centres(tmp_path, centred):
    inner = [ints("begin", 0, 0, 0, 0), ints("size", 1, 4, 4, 6), ints("half", 2, 2), T("even", (1, 4, 4, 6))]
    ops = [
        Node("SLICE", ["x", "begin", "size"], ["even"]),
        Node(
            "RESIZE_BILINEAR", ["even", "half"], ["y"], 3, options("ResizeBilinear", halfPixelCenters=centred)
        ),
    ]
    path = make.tflite(tmp_path / "m.tflite", [T("x", X.shape)], [T("y", (1, 2, 2, 6))], ops, inner)
    assert ("AVERAGE_POOL_2D" in rewritten(path, float_graph.halve_by_pooling, 1e-6)) == centred


def test_faint_channels_are_raised_through_a_silu_and_the_output_stays(tmp_path):
    strengths = np.array([1, 0.1, 0.1, 0.05, 0.2, 0.1])
    inner = [
        *(T("w", (6, 1, 1, 6), data=np.diag(strengths)), T("b", (6,), data=strengths)),
        *(T("d", (1, 1, 1, 6), data=1 / strengths), *(T(name, X.shape) for name in "csm")),
    ]
    strides = {"strideW": 1, "strideH": 1}
    ops = [
        Node("CONV_2D", ["x", "w", "b"], ["c"], options=options("Conv2D", **strides)),
        Node("LOGISTIC", ["c"], ["s"]),
        Node("MUL", ["c", "s"], ["m"], options=options("Mul")),
        Node(
            "DEPTHWISE_CONV_2D",
            ["m", "d", "b"],
            ["y"],
            1,
            options("DepthwiseConv2D", depthMultiplier=1, **strides),
        ),
    ]
    path = make.tflite(tmp_path / "m.tflite", [T("x", X.shape)], [T("y", X.shape)], ops, inner)
    rewritten(path, lambda graph: balance_channels(graph, find_chains(graph), TensorTrace(path), [[X]]), 1e-5)
    trace = TensorTrace(tmp_path / "new.tflite")
    trace.run([X])
    peaks = np.abs(trace.values(trace.file.ops[0].outputs[0])).max((0, 1, 2))
    assert peaks.max() / peaks.min() < 2


def test_a_bias_makes_up_for_the_rounding_of_its_weights(tmp_path):
    """Beside a weight of 127, each 0.4 rounds to nothing."""
    inner = [T("w", (2, 1, 1, 6), data=[[127] + [0.4] * 5, [127] + [1] * 5]), T("b", (2,), data=[0, 0])]
    ops = [Node("CONV_2D", ["x", "w", "b"], ["y"], options=options("Conv2D", strideW=1, strideH=1))]
    path = make.tflite(tmp_path / "m.tflite", [T("x", X.shape)], [T("y", (1, 4, 5, 2))], ops, inner)
    graph = TfliteGraph.load(path)
    correct_biases(graph, {"x": histogram(np.full(X.shape, 3))}, per_tensor=False)
    assert graph.constant(graph.ops[0].inputs[2]).tolist() == pytest.approx([5 * 0.4 * 3, 0])


def test_float16_weights_are_widened(tmp_path):
    inner = [T("half", (6,), "float16", data=range(6)), T("w", (6,))]
    ops = [Node("DEQUANTIZE", ["half"], ["w"], 3), Node("MUL", ["x", "w"], ["y"], options=options("Mul"))]
    path = make.tflite(tmp_path / "m.tflite", [T("x", X.shape)], [T("y", X.shape)], ops, inner)
    assert rewritten(path, float_graph.widen_weights) == ["MUL"]


def test_ranges_are_the_extremes_but_for_what_a_silu_discards(tmp_path):
    ops = [Node("LOGISTIC", ["x"], ["s"]), Node("MUL", ["x", "s"], ["y"], options=options("Mul"))]
    path = make.tflite(tmp_path / "m.tflite", [T("x", X.shape)], [T("y", X.shape)], ops, [T("s", X.shape)])
    measured = measure_tensors(TensorTrace(path), [[X], [X * 20], [X], [X]])
    assert measured["x"].low == pytest.approx(20 * X.min())
    ranges = choose_ranges(TfliteGraph.load(path), load_model(path).layout, measured, are_photos=False)
    assert ranges["x"] == pytest.approx((-8, 20 * X.max()))
    assert ranges["y"][1] == pytest.approx(20 * X.max())


def histogram(*parts):
    made = Histogram()
    for values in parts:
        made.add(np.array(values, np.float32))
    return made


def test_a_rare_peak_is_clipped_and_an_even_spread_is_not():
    even = np.linspace(-1, 1, 4_000_000)
    assert histogram(even).best_range(-1, 1) == (-1, 1)
    low, high = histogram(even, [5]).best_range(-1, 5)
    assert low == -1
    assert 1 < high < 2


def test_scores_that_no_photo_excited_keep_room_to_rise(tmp_path):
    ends = [
        T(f"{name}{side}", (1, side, side, width))
        for side in (8, 4, 2)
        for name, width in [("box", 64), ("cls", 3)]
    ]
    path = make.tflite(tmp_path / "m.tflite", [T("x", (1, 64, 64, 3))], ends)
    measured = {"x": histogram([0.2, 0.7]), **{tensor.name: histogram([-30, 2]) for tensor in ends}}
    fitted = choose_ranges(TfliteGraph.load(path), load_model(path).layout, measured, are_photos=True)
    assert (fitted["cls8"], fitted["box8"], fitted["x"]) == ((-8, 4), (-30, 2), (0, 1))


def test_without_its_qdq_a_model_keeps_the_relu_that_a_range_stood_for(tmp_path):
    inner = [
        *(T("q", (6,), "int8", data=range(6)), T("steps", (6,), data=[0.5] * 3 + [2] * 3)),
        *(T("step", (), data=0.1), T("zero", (), "int8", data=-128)),
    ]
    ops = [
        Node("DequantizeLinear", ["q", "steps"], ["w"], options={"axis": 0}),
        Node("Mul", ["x", "w"], ["m"]),
        Node("QuantizeLinear", ["m", "step", "zero"], ["n"]),
        Node("DequantizeLinear", ["n", "step", "zero"], ["y"]),
    ]
    graph = OnnxGraph.load(make.onnx(tmp_path / "m.onnx", [T("x", X.shape)], [T("y", X.shape)], ops, inner))
    assert remove_qdq(graph) == 2
    graph.save(tmp_path / "float.onnx")
    (got,) = onnx_outputs(read_model(tmp_path / "float.onnx"), [X])
    np.testing.assert_allclose(got, np.maximum(X * [0, 0.5, 1, 6, 8, 10], 0), rtol=1e-6)


def doubts(paths):
    return [finding.code for finding in choose_samples(load_model(belt.ONNX), paths).doubts]


def test_a_quarter_of_the_photos_is_kept_out_and_poor_sets_are_named(tmp_path):
    varied, alike = ([str(tmp_path / f"{kind}{number}.png") for number in range(20)] for kind in "va")
    still = np.asarray(draw_scene(0, (160, 120)).image)
    for number in range(20):
        draw_scene(number, (160, 120)).image.save(varied[number])
        Image.fromarray(still ^ np.random.default_rng(number).integers(0, 4, still.shape, "u1")).save(
            alike[number]
        )
    samples = choose_samples(load_model(belt.ONNX), varied)
    assert (len(samples.calibrating), len(samples.checking)) == (15, 5)
    assert sorted(samples.calibrating + samples.checking) == sorted(varied)
    assert doubts(varied) == []
    assert doubts(varied[:5]) == ["few-calibration-inputs"]
    assert doubts(alike) == ["uniform-calibration-inputs"]


def test_a_bad_photo_is_passed_over_unless_it_is_the_only_one(tmp_path):
    bad = tmp_path / "bad.jpg"
    bad.write_text("not a photo")
    samples = choose_samples(load_model(belt.ONNX), [str(bad), str(belt.PHOTO)])
    assert samples.calibrating == (str(belt.PHOTO),)
    assert [finding.code for finding in samples.findings] == ["inputs-unreadable"]
    with pytest.raises(FileError, match=r"bad\.jpg"):
        choose_samples(load_model(belt.ONNX), [str(bad)])


@pytest.mark.parametrize(
    ("ending", "timeout_s", "message"),
    [
        ("os.abort()", 60, "tool crashed with SIGABRT"),
        ("raise ValueError('no such op')", 60, "tool failed: ValueError: no such op"),
        ("os.read(0, 1)", 0.2, "tool did not finish in 0.2 s, and was stopped"),
    ],
)
def test_a_programs_bad_end_is_one_message_and_a_log(tmp_path, ending, timeout_s, message):
    script = f"import os; print('begun', flush=True); {ending}"
    with pytest.raises(ProgramError) as caught:
        run_program("tool", [sys.executable, "-c", script], tmp_path, timeout_s, {})
    assert caught.value.message == message
    log = Path(caught.value.hint.rpartition("Its log is ")[2]).read_text()
    assert "begun" in log or timeout_s < 1
