"""Reading model files, whole and damaged."""

import hashlib
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npufleet.errors import ModelError
from npufleet.models import load_model, read_model
from support import modelmaker as make
from support.modelmaker import Node, T


def quantized_tflite(path, **more):
    weights = T("weights", (2, 1, 1, 3), "int8", [0.1, 0.2], data=np.ones(6))
    return make.tflite(
        path,
        [T("image", (None, 8, 8, 3), "int8", 0.5, -128)],
        [T("scores", (1, 2), "int8", 0.25, 3)],
        [
            Node("CONV_2D", ["image", "weights"], ["x"], version=3),
            Node("GELU", ["x"], ["y"]),
            Node("MTKEXT_LOGISTIC", ["y"], ["scores"]),
        ],
        [weights, T("x", (1, 2), "int8", 1.0), T("y", (1, 2), "int8", 1.0)],
        entries={"min_runtime_version": b"2.14.0\0\0"},
        **more,
    )


def quantized_onnx(path):
    return make.onnx(
        path,
        [T("image", (None, 3, 8, 8), "uint8")],
        [T("scores", (1, 2), "int8")],
        [
            Node("DequantizeLinear", ["image", "s", "z"], ["x"]),
            Node("DequantizeLinear", ["w", "ws"], ["wf"]),
            Node("Conv", ["x", "wf", ""], ["y"]),
            Node("QuantizeLinear", ["y", "s", "z8"], ["scores"]),
        ],
        [
            T("s", (), data=0.25),
            T("z", (), "uint8", data=200),
            T("z8", (), "int8", data=-7),
            T("w", (2, 3, 1, 1), "int8", data=np.ones(6)),
            T("ws", (2,), data=[0.1, 0.2]),
        ],
        metadata={"names": {0: "a", 1: "b"}},
    )


def test_tflite_graph(tmp_path):
    path = quantized_tflite(tmp_path / "m.tflite")
    file = read_model(path)
    assert (file.sha256, file.size) == (hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_size)
    (image,) = file.inputs
    assert (image.shape, image.dtype, image.scale, image.zero_point) == ((None, 8, 8, 3), "int8", 0.5, -128)
    ops = [(op.name, op.custom, op.version) for op in file.ops]
    assert ops == [("CONV_2D", False, 3), ("GELU", False, 1), ("MTKEXT_LOGISTIC", True, 1)]
    weights = file.tensors[file.ops[0].inputs[1]]
    assert (weights.constant, weights.per_channel, weights.scale, image.constant) == (True, True, None, False)
    assert (file.min_runtime_version, file.compiled_for) == ("2.14.0", None)


def test_onnx_graph(tmp_path):
    file = read_model(quantized_onnx(tmp_path / "m.ONNX"))
    assert (file.format, file.ir_version, file.opsets) == ("onnx", 7, {"ai.onnx": 13})
    found = [(one.shape, one.dtype, one.scale, one.zero_point) for one in file.inputs + file.outputs]
    assert found == [((None, 3, 8, 8), "uint8", 0.25, 200), ((1, 2), "int8", 0.25, -7)]
    weights = file.tensors[file.ops[1].inputs[0]]
    assert weights.constant and weights.per_channel
    assert (file.ops[2].name, file.ops[2].inputs[2]) == ("Conv", -1)
    assert file.metadata == {"names": {"0": "a", "1": "b"}}


@pytest.mark.parametrize(
    ("op", "npu"), [("ethos-u", "ethos-u"), ("NeutronGraph", "neutron"), ("NeutronOp", "neutron")]
)
def test_compiled_files_name_their_npu(tmp_path, op, npu):
    path = make.tflite(tmp_path / "m.tflite", [T("a", (1, 4))], [T("b", (1, 4))], [Node(op, ["a"], ["b"])])
    assert read_model(path).compiled_for == npu


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


@pytest.mark.parametrize(
    ("name", "content", "cause", "next_step"),
    [
        ("m.tflite", b"", "empty", "again"),
        ("m.dla", b"", "empty", "again"),
        ("m.tflite", LFS, "LFS pointer", "git lfs pull"),
        ("m.dla", LFS, "LFS pointer", "git lfs pull"),
        ("m.pt", b"PK\x03\x04" + bytes(40), "PyTorch", "yolo export"),
        ("m.onnx", b"PK\x03\x04" + bytes(40), "zip", "Unpack"),
        ("m.h5", b"\x89HDF", "Keras", "TFLiteConverter"),
        ("m.onnx", b"\n\n<!DOCTYPE html><html>", "web page", "Download"),
        ("bus.jpg", b"\xff\xd8\xff\xe0", "photo", "model first"),
        ("m.onnx", b"\x1c\0\0\0TFL3" + bytes(40), "TFLite model with the wrong suffix", "m.tflite"),
        ("m.tflite", b"\x08\x07\x12\x07pytorch", "ONNX model with the wrong suffix", "m.onnx"),
        ("m.tflite", bytes(64), "damaged", "again"),
        ("m.onnx", b"not a model at all", "damaged", "again"),
        ("m.txt", b"hello", "not a model", ".tflite"),
    ],
)
def test_other_files_are_named_for_what_they_are(tmp_path, name, content, cause, next_step):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=cause) as caught:
        read_model(tmp_path / name)
    assert caught.value.message.startswith(str(tmp_path / name)) and next_step in caught.value.hint


@pytest.mark.parametrize(("name", "cause"), [("detectr.tflite", "no such file"), (".", "is a folder")])
def test_a_wrong_path_points_to_the_model_nearby(tmp_path, name, cause):
    quantized_tflite(tmp_path / "detector.tflite")
    with pytest.raises(ModelError, match=cause) as caught:
        read_model(tmp_path / name)
    assert "detector.tflite" in caught.value.hint


def test_external_weights_are_refused(tmp_path):
    import onnx

    model = onnx.load(quantized_onnx(tmp_path / "m.onnx"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    with pytest.raises(ModelError, match=r"another file \('m.data'\)"):
        read_model(tmp_path / "m.onnx")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    stated = {"metadata.json": {"task": "pose", "names": {"0": "a"}, "kpt_shape": [2, 3], "imgsz": [64, 64]}}
    pose = make.tflite(
        folder / "pose.tflite", [T("in", (1, 64, 64, 3))], [T("out", (1, 11, 84))], files=stated
    )
    paths = (quantized_tflite(folder / "m.tflite"), quantized_onnx(folder / "m.onnx"), pose)
    return [(path, path.read_bytes()) for path in paths]


def test_every_truncation_is_refused_or_loses_nothing_of_the_graph(samples):
    for path, whole in samples[:2]:
        path.write_bytes(whole)
        expected, accepted = read_model(path), 0
        for length in range(0, len(whole), 3):
            path.write_bytes(whole[:length])
            try:
                file = read_model(path)
            except ModelError:
                continue
            accepted += 1
            assert (file.ops, file.tensors) == (expected.ops, expected.tensors)
        assert accepted <= 3


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(
    st.integers(0, 2),
    st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=6),
)
def test_damage_gives_a_model_error_or_a_plain_layout(samples, which, changes):
    path, whole = samples[which]
    data = bytearray(whole)
    for place, byte in changes:
        data[int(place * len(data))] = byte
    path.write_bytes(data)
    try:
        layout = load_model(path).layout
    except ModelError as error:
        assert error.hint
    else:
        assert json.loads(json.dumps(layout, allow_nan=False)) == layout


def test_reading_onnx_imports_nothing_heavy_and_leaves_the_package_usable(tmp_path):
    script = (
        "import sys, npufleet.models as m; m.load_model(sys.argv[1]);"
        "print(sorted({'onnx', 'numpy', 'yaml', 'PIL', 'tflite'} & set(sys.modules)));"
        "import onnx; print(len(onnx.shape_inference.infer_shapes(onnx.load(sys.argv[1])).graph.node))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, quantized_onnx(tmp_path / "m.onnx")], capture_output=True, text=True
    )
    assert done.stdout.split() == ["[]", "4"], done.stderr
