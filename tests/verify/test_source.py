"""A converted model is held to its source."""

from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from npufleet.inference import conversion_check
from npufleet.inference.inputs import find_inputs
from npufleet.models import load_model
from npufleet.report.leads.wording import conversion_reply
from support import belt, needs
from support.site import findings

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


@pytest.mark.parametrize("flags", [[], ["--rollout"]])
def test_a_converted_release_says_that_its_source_was_not_run(site, flags):
    site.add("a"), site.add("b")
    source = belt.MODEL.with_suffix(".onnx")
    site.json("push", "-b", "a", belt.MODEL, "--name", "parts", "--source", source, *flags)
    site.json("sync", "-b", "b")
    for result in site.json("verify", "-b", "a,b", "parts", belt.PHOTO).results:
        assert (result["conversion"]["verdict"], result["conversion"]["source"]) == (
            "inconclusive",
            source.name,
        )
        assert f"deploy verify {belt.MODEL}`" in findings(result)["conversion-unchecked"]["hint"]


def test_a_release_that_was_not_converted_has_no_conversion(site):
    site.add("a")
    site.json("push", "-b", "a", belt.MODEL, "--name", "parts")
    assert site.json("verify", "-b", "a", "parts", belt.PHOTO).only.get("conversion") is None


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


def checked(photos, source, converted, **settings):
    inputs, _ = find_inputs([str(path) for path in sorted(needs.kit("coco/images").iterdir())[:photos]])
    models = load_model(needs.kit(source)), load_model(needs.kit(converted), overrides=settings)
    return conversion_check.compare_with_source(*models, inputs)


def test_the_wrong_order_of_colours_is_named():
    files = "models/mobilenet_v1_0.25_224_float.tflite", "models/mobilenet_v1_0.25_224_quant.tflite"
    right, wrong = checked(12, *files), checked(12, *files, bgr=True)
    assert (right.verdict, conversion_check.doubts_about(right)) == ("match", [])
    assert wrong.verdict == "mismatch" and "`bgr` setting" in wrong.evidence[0].message


def test_a_loss_that_few_photos_leave_open_is_a_warning_and_more_photos_settle_it():
    files = "models/yolo11n-pose_rebuilt.onnx", "models/yolo11n-pose_256_full_integer_quant.tflite"
    few, many = checked(12, *files), checked(48, *files)
    (doubt,) = conversion_check.doubts_about(few)
    assert few.verdict == "match" and "12 inputs cannot tell" in doubt.message
    assert conversion_reply(few).reply == "Roughly."
    assert many.verdict == "mismatch" and "256 x 256 and its source 640 x 640" in many.evidence[-1].message
