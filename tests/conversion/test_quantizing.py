"""`deploy convert` with the real converters, which the first of these tests installs."""

import contextlib
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from npufleet.lab.scenes import draw_scene
from npufleet.models import load_model
from support import belt, needs
from support import modelmaker as make
from support.modelmaker import Node, T
from support.site import findings
from support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

RANDOM = np.random.default_rng(0)


@pytest.fixture
def work(site, home):
    needs.share_converters(home)
    shutil.copy(belt.ONNX, "parts.onnx")
    Path("photos").mkdir()
    for seed in range(8):
        draw_scene(seed, (320, 240)).image.save(f"photos/{seed}.jpg")
    return site


def steps(result):
    return [step["code"] for step in result["steps"]]


def tensors(shape):
    Path("tensors").mkdir()
    for number in range(8):
        np.save(f"tensors/{number}.npy", RANDOM.normal(size=shape).astype(np.float32))
    return "tensors"


def weights(name, *shape):
    return T(name, shape, data=RANDOM.normal(size=shape))


def test_from_onnx_to_the_npus_of_three_boards(work):
    photos = sorted(Path("photos").iterdir())
    result = work.json(
        "convert", "parts.onnx", "--calibrate", *photos, "-t", "imx93", "-o", "parts.tflite"
    ).only
    assert steps(result)[:4] == ["split-output", "to-tflite", "calibrate", "quantize"]
    assert (result["conversion"]["verdict"], result["layers"]) == ("match", [])
    assert result["targets"][0]["after"]["forecast"]["cpu_ops"] == {}
    assert "few-calibration-inputs" in findings(result)
    assert Path("parts.onnx").read_bytes() == belt.ONNX.read_bytes()
    assert not Path("parts.yaml").exists(), "it would apply to the source too"
    for soc in ("imx8mp", "imx93", "genio700"):
        work.add(soc, soc, python=needs.board_python("tflite"))
    for board in work.json("run", "--backend", "npu", "parts.tflite", belt.PHOTO).results:
        belt.assert_found_parts(board["inputs"][0])


def test_float_tflite_suits_a_genio_and_can_be_quantized_per_tensor(work):
    floats = work.json("convert", "parts.onnx", "-t", "genio700", "-o", "float.tflite").only
    assert ("quantize" in steps(floats), floats["conversion"]["verdict"]) == (False, "match")
    result = work.json(
        "convert", "float.tflite", "--calibrate", "photos", "--per-tensor", "-o", "int8.tflite"
    ).only
    assert result["conversion"]["verdict"] == "match"
    file = load_model("int8.tflite").file
    assert {tensor.dtype for tensor in file.tensors} == {"int8", "int32"}
    assert not any(tensor.per_channel for tensor in file.tensors)


def test_a_model_of_tensors_keeps_its_axes_and_names(work):
    pool = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    ops = [
        Node("Conv", ["x", "w"], ["c"]),
        Node("LeakyRelu", ["c"], ["r"], options={"alpha": 0.1}),
        Node("MaxPool", ["r"], ["y/pooled"], options=pool),
    ]
    ends = [T("x", (None, 4, 8, 8))], [T("y/pooled", (None, 4, 4, 4))]
    make.onnx(Path("m.onnx"), *ends, ops, [weights("w", 4, 4, 1, 1)])
    result = work.json("convert", "m.onnx", "--calibrate", tensors((1, 4, 8, 8)), "-o", "m.tflite").only
    assert result["conversion"]["verdict"] == "match"
    file = load_model("m.tflite").file
    assert [(one.name, one.shape) for one in (*file.inputs, *file.outputs)] == [
        ("x", (1, 4, 8, 8)),
        ("y/pooled", (1, 4, 4, 4)),
    ]
    assert "float32" not in {tensor.dtype for tensor in file.tensors}


def test_harm_is_a_mismatch_that_names_the_layer(work):
    """A large offset that is added and taken away again leaves int8 no levels for the signal."""
    offset = np.linspace(-3000, 3000, 16)
    inner = [weights("w", 16, 16), T("up", (16,), data=offset), T("down", (16,), data=np.abs(offset))]
    ops = [
        Node("MatMul", ["x", "w"], ["signal"]),
        Node("Tanh", ["signal"], ["squashed"]),
        Node("Add", ["squashed", "up"], ["raised"]),
        Node("Abs", ["raised"], ["kept"]),
        Node("Sub", ["kept", "down"], ["lowered"]),
    ]
    make.onnx(Path("m.onnx"), [T("x", (1, 16))], [T("lowered", (1, 16))], ops, inner)
    result = work.json("convert", "m.onnx", "--calibrate", tensors((1, 16)), "-o", "m.tflite", code=1).only
    assert result["conversion"]["verdict"] == "mismatch"
    assert result["layers"][0]["output"] == "lowered"


def test_an_op_that_cannot_be_converted_is_named_with_the_cut_before_it(work):
    ops = [Node("Conv", ["x", "w"], ["features"]), Node("Det", ["features"], ["volume"])]
    make.onnx(Path("m.onnx"), [T("x", (1, 2, 6, 6))], [T("volume", (1, 4))], ops, [weights("w", 4, 2, 1, 1)])
    words = ["m.onnx", "--calibrate", tensors((1, 2, 6, 6)), "-o", "m.tflite"]
    error = work.json("convert", *words, code=1).only["error"]
    assert "Det (op 1, output 'volume')" in error["message"]
    assert "--cut-at features" in error["hint"]
    assert not Path("m.tflite").exists()
    assert work.json("convert", *words, "--cut-at", "features").only["conversion"]["verdict"] == "match"


def converters_of(process):
    with contextlib.suppress(OSError):
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        return [pid for pid in children if b"to_tflite.py" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def is_running(pid):
    with contextlib.suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_converter_ends_with_the_command_and_the_old_file_stays(work, how, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    Path("out.tflite").write_bytes(b"earlier")
    process = work.spawn("convert", "parts.onnx", "--calibrate", "photos", "-o", "out.tflite")
    until(lambda: converters_of(process), 200)
    (converter,) = converters_of(process)
    process.send_signal(how)
    assert work.finish(process).code == (130 if how == signal.SIGINT else -how)
    until(lambda: not is_running(converter))
    assert Path("out.tflite").read_bytes() == b"earlier"
    assert not list(tmp_path.glob("npufleet-convert-*/converted/onnx2tf.tflite"))
