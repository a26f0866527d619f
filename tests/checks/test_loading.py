"""`inspect` loads the file, and counts what it computes."""

import numpy as np
import pytest

from npufleet import samples
from support import graphs
from support.inspection import inspect
from support.modelmaker import Node, T, onnx, tflite


def about_loading(path):
    findings = inspect(path, load=True).results[0].findings
    return [(finding.code, finding.severity) for finding in findings if finding.code.startswith("load-")]


def mismatched(folder, kind):
    ends = [T("a", (1, 4)), T("b", (1, 5))], [T("y", (1, 4))]
    if kind == "onnx":
        return onnx(folder / "m.onnx", *ends, [Node("Add", "ab", "y")])
    return tflite(folder / "m.tflite", *ends, [Node("MAXIMUM", "ab", "y")])


@pytest.mark.parametrize("kind", ["tflite", "onnx"])
def test_a_file_that_parses_but_does_not_load(tmp_path, kind):
    assert about_loading(mismatched(tmp_path, kind)) == [("load-failed", "error")]


def test_what_only_a_board_can_load_is_not_blamed(tmp_path):
    assert about_loading(graphs.then(tmp_path / "m.tflite", "ethos-u")) == [("load-not-tried", "info")]
    assert about_loading(graphs.then(tmp_path / "m.tflite", "VendorOp")) == [("load-not-tried", "info")]
    assert about_loading(samples.DETECTOR_ONNX) == []


def test_a_crash_of_the_runtime_is_a_finding(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "it crashes onnxruntime" in inspect(samples.DETECTOR_ONNX, load=True).results[0].error.message


def weights(name, *shape):
    return T(name, shape, data=np.zeros(shape))


@pytest.mark.parametrize(
    ("op", "taken", "kernel", "given", "options", "multiply_adds"),
    [
        ("CONV_2D", (None, 9, 9, 3), (8, 3, 3, 3), (None, 7, 7, 8), None, 49 * 8 * 27),
        ("DEPTHWISE_CONV_2D", (1, 9, 9, 8), (1, 3, 3, 8), (1, 7, 7, 8), None, 49 * 8 * 9),
        ("FULLY_CONNECTED", (2, 6), (8, 6), (2, 8), None, 2 * 48),
        ("CONV_2D", (1, None, None, 3), (8, 3, 3, 3), (1, None, None, 8), None, None),
        ("Conv", (None, 4, 9, 9), (8, 2, 3, 3), (None,) * 4, {"group": 2}, 49 * 8 * 18),
        ("ConvTranspose", (1, 4, 5, 5), (4, 8, 2, 2), (1, 8, 6, 6), None, 25 * 4 * 32),
        ("Gemm", (2, 6), (8, 6), (2, 8), {"transB": 1}, 2 * 48),
    ],
)
def test_parameters_and_multiply_adds(tmp_path, op, taken, kernel, given, options, multiply_adds):
    build = tflite if op.isupper() else onnx
    ops, inner = [Node(op, "xwb", "y", options=options)], [weights("w", *kernel), weights("b", 8)]
    path = build(tmp_path / f"m.{build.__name__}", [T("x", taken)], [T("y", given)], ops, inner)
    model = inspect(path).results[0].description
    assert (model.parameters, model.multiply_adds) == (np.prod(kernel) + 8, multiply_adds)


def test_layers_out_of_sight_are_not_counted_as_none(tmp_path):
    model = inspect(graphs.then(tmp_path / "m.tflite", "WHILE")).results[0].description
    assert (model.parameters, model.multiply_adds) == (None, None)
