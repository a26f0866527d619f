"""A converted model is held to its source."""

from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from npufleet.inference import conversion_check
from support import belt, needs

pytestmark = pytest.mark.slow


def with_x_and_y_swapped(model, path):
    """Reorder the filters of the convolutions that give 17 keypoints of three values each."""
    whole = schema.ModelT.InitFromPackedBuf(model.read_bytes(), 0)
    graph, order = whole.subgraphs[0], np.arange(51).reshape(17, 3)[:, [1, 0, 2]].ravel()
    convolutions = [
        op
        for op in graph.operators
        if whole.operatorCodes[op.opcodeIndex].builtinCode == schema.BuiltinOperator.CONV_2D
        and list(graph.tensors[op.inputs[1]].shape) == [51, 1, 1, 51]
    ]
    assert len(convolutions) == 3
    for tensor in (graph.tensors[index] for op in convolutions for index in op.inputs[1:]):
        buffer = whole.buffers[tensor.buffer]
        buffer.data = buffer.data.reshape(51, -1)[order].ravel()
        assert len(tensor.quantization.scale) == 1
    builder = flatbuffers.Builder()
    builder.Finish(whole.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def test_keypoints_with_x_and_y_swapped_are_not_pushed(site):
    site.add("a")
    right = needs.kit("models/yolo11n-pose_256_full_integer_quant.tflite")
    words = ["-b", "a", "--name", "pose", "--verify", needs.kit("images/bus.jpg")]
    words += ["--source", needs.kit("models/yolo11n-pose_rebuilt.onnx")]
    wrong = with_x_and_y_swapped(right, Path("pose.tflite"))
    message = site.json("push", wrong, *words, code=1).only["error"]["message"]
    assert "The conversion is at fault" in message and "eypoint" in message
    assert not (site.store("a") / "current/pose").exists()
    assert site.json("push", right, *words).only["verify"]["conversion"]["verdict"] == "match"


def test_a_rollout_runs_the_source_once(site, monkeypatch):
    site.add("a"), site.add("b")
    calls, compare = [], conversion_check.compare_with_source
    monkeypatch.setattr(
        conversion_check,
        "compare_with_source",
        lambda *args, **named: calls.append(1) or compare(*args, **named),
    )
    source = belt.MODEL.with_suffix(".onnx")
    outcome = site.json(
        "push", "-b", "a,b", belt.MODEL, "--name", "parts", "--verify", belt.PHOTO, "--source", source
    )
    assert [result["verify"]["conversion"]["verdict"] for result in outcome.results] == ["match"] * 2
    assert len(calls) == 1
