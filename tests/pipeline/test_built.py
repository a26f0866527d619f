"""Pipelines built for a model, on the real GStreamer with stand-ins for NNStreamer's elements."""

import os
import shlex
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from npufleet import samples
from npufleet.errors import BoardError
from npufleet.models import load_model
from npufleet.operations.pipeline import gstreamer
from npufleet.platforms.plan import Plan
from npufleet_agent.vision.photos import pixel_table
from support.modelmaker import T, onnx
from support.nnstreamer import transformed
from support.site import findings

MODEL = samples.DETECTOR_TFLITE
BRIEFLY = ("--duration", "300ms")


@pytest.fixture(autouse=True)
def short_second_pass(monkeypatch):
    monkeypatch.setattr("npufleet.operations.pipeline.trace._WATCHED_FRAMES_S", 0.1)


@pytest.mark.parametrize(
    ("soc", "verdict"), [("imx8mp", "proven"), ("imx93", "proven"), ("genio700", "delegated")]
)
@pytest.mark.slow
def test_each_soc_gets_its_pipeline_and_its_verdict(site, nnstreamer, soc, verdict):
    site.add("evk", soc, deploy_env=nnstreamer)
    outcome = site.json("pipeline", MODEL, *BRIEFLY)
    result = outcome.only
    assert "not copied" not in outcome.file(result["log"]).read_text()
    assert (result["npu"]["verdict"], result["bottleneck"], result["simulated"]) == (verdict, "model", True)
    assert result["fps"] and "cycle" not in result["command"]


def test_the_warm_up_is_waited_for_and_left_out(site, nnstreamer):
    site.add("evk", deploy_env=nnstreamer).behave(first_invoke_ms=900, counter="none")
    result = site.json("pipeline", MODEL, *BRIEFLY).only
    (model,) = [element for element in result["elements"] if element["name"] == "model"]
    assert result["first_frame_ms"] > 900 > model["p95_ms"]
    assert (result["npu"]["verdict"], result["npu"]["signal"]) == ("unknown", "flat")


@pytest.mark.slow
def test_the_gpu_does_not_pass_for_the_npu(site, nnstreamer):
    site.add("evk", deploy_env=nnstreamer).behave(counter="gpu")
    result = site.json("pipeline", MODEL, "--backend", "npu", *BRIEFLY, code=1).only
    assert result["npu"]["verdict"] == "gpu" and result["fps"]


def test_a_failing_delegate_is_explained(site, nnstreamer):
    site.add("evk", deploy_env=nnstreamer).behave(fail="invoke")
    result = site.json("pipeline", MODEL, *BRIEFLY, code=1).only
    assert "log-vx-run-failed" in findings(result)
    assert (result["fps"], result["npu"]) == (None, None)


def test_a_video_is_copied_and_decoded_whatever_the_store_is_called(site, nnstreamer):
    making = "gst-launch-1.0 -q videotestsrc num-buffers=15 ! jpegenc ! avimux ! filesink location=clip.avi"
    subprocess.run(making.split(), env={**os.environ, **nnstreamer}, check=True)
    site.add("evk", deploy_env=nnstreamer, deploy_dir=str(site.folder / 'my "mod\\els"! é'))
    result = site.json("pipeline", MODEL, "--video", "clip.avi", "--backend", "cpu").only
    assert (result["frames"], result["npu"]["verdict"]) == (15, "cpu")


def test_the_printed_command_runs_in_a_shell_once_the_model_is_pushed(site, nnstreamer):
    board = site.add("evk", deploy_env=nnstreamer)
    line = site.deploy("pipeline", MODEL, "--print").out
    assert "VIV_VX_CACHE_BINARY_GRAPH_DIR=" in line and "GST_TRACERS" not in line
    assert not (site.store("evk") / "files").exists() and not (site.folder / "results").exists()
    site.json("push", MODEL, "--board", "evk")
    line = line.replace("videotestsrc", "videotestsrc num-buffers=4")
    subprocess.run(
        ["sh", "-c", line], env={**os.environ, **nnstreamer, **board.env}, check=True, capture_output=True
    )
    assert board.interrupts.counts()["galcore:3d-1"] == 4


def test_a_users_filter_with_no_delegate_is_pointed_out(site, nnstreamer):
    site.add("evk", "imx93", deploy_env=nnstreamer)
    line = (
        "videotestsrc num-buffers=3 ! video/x-raw,format=RGB,width=192,height=192 ! tensor_converter ! "
        "tensor_transform mode=typecast option=int8 ! "
        f"tensor_filter framework=tensorflow-lite model={shlex.quote(str(MODEL))} ! fakesink"
    )
    result = site.json("pipeline", "--launch", line).only
    assert (result["frames"], result["npu"]["verdict"]) == (3, "unknown")
    assert "no-delegate" in findings(result)


def test_the_ethos_u_delegate_with_a_folder_is_warned_of(site, nnstreamer):
    site.add("evk", "imx93", deploy_env=nnstreamer)
    line = "videotestsrc ! tensor_filter custom=ExtDelegateLib:{}libethosu_delegate.so ! fakesink"
    for folder in ("/usr/lib/", ""):
        result = site.json("pipeline", "--launch", line.format(folder), "--print").only
        assert ("delegate-path" in findings(result)) == bool(folder)


def test_a_pipeline_with_no_model_is_not_warned_of_an_idle_npu(site, nnstreamer):
    site.add("evk", deploy_env=nnstreamer)
    result = site.json("pipeline", "--launch", "videotestsrc num-buffers=12 ! fakesink").only
    assert result["npu"]["signal"] == "flat" and "signal-flat" not in findings(result)


def test_a_missing_sub_plugin_is_blamed_and_not_the_models_shape(site, nnstreamer):
    board = site.add("evk", deploy_env=nnstreamer)
    said = (
        "** WARNING **: Cannot identify the given neural network framework, tensorflow-lite\n"
        "WARNING: erroneous pipeline: could not link typecast to model"
    )
    board.write("/usr/bin/gst-launch-1.0", f"#!/bin/sh\necho '{said}' >&2; exit 1", executable=True)
    site.hosts["evk"]["deploy_env"]["PATH"] = f"{board.path('/usr/bin')}:{os.environ['PATH']}"
    site.save()
    assert "sub-plugin" in site.json("pipeline", MODEL, code=1).only["error"]["message"]


def test_an_onnx_model_of_dynamic_size_gets_no_pipeline(tmp_path):
    model = onnx(tmp_path / "m.onnx", [T("in", (1, 3, None, None))], [T("out", (1, 10))])
    with pytest.raises(BoardError, match="dynamic size"):
        built("cpu", model=model)


@pytest.mark.parametrize(("bsp", "env"), [("6.6.52", {}), ("6.12.3", {"NEUTRON_ENABLE_ZERO_COPY": "0"})])
def test_zero_copy_is_left_unset_where_any_value_turns_it_on(bsp, env):
    assert built("neutron", bsp=bsp)[0].env == env


def built(backend="vx", image=None, tensor=None, model=MODEL, bsp=None, **plan):
    loaded = load_model(model)
    layout = {
        **loaded.layout,
        "image": {**loaded.layout["image"], **(image or {})},
        "inputs": [{**loaded.layout["inputs"][0], **(tensor or {})}],
    }
    plan = Plan(
        backend=backend, accelerator="npu", engine="tflite", runtime=None, threads=2, library="/l.so", **plan
    )
    source = gstreamer.source_stages(None, "/dev/video3")
    return gstreamer.build(source, "videoscale", plan, replace(loaded, layout=layout), "/m", bsp=bsp), layout


@pytest.mark.parametrize(
    ("image", "tensor", "steps"),
    [
        ({}, {}, 2),
        ({}, {"dtype": "uint8", "zero_point": 0}, 0),
        ({"mean": [127.5], "std": [127.5]}, {"dtype": "uint8", "scale": 1 / 128, "zero_point": 128}, 0),
        ({"mean": [127.5], "std": [127.5]}, {"dtype": "float32", "scale": None}, 1),
        ({"channels_first": True}, {"dtype": "float32", "scale": None}, 2),
        ({"mean": [123.7, 116.3, 103.5], "std": [58.4, 57.1, 57.4]}, {"scale": 0.017, "zero_point": -14}, 3),
    ],
)
def test_the_transforms_give_the_model_what_run_gives_it(image, tensor, steps):
    pipeline, layout = built(image=image, tensor=tensor)
    modes, options = (
        [word.partition("=")[2] for word in pipeline.words if word.startswith(key)]
        for key in ("mode=", "option=")
    )
    pixels = np.arange(768).astype(np.uint8).reshape(1, 8, 32, 3)
    table = np.broadcast_to(pixel_table(layout["image"], layout["inputs"][0]), (3, 256))
    expected = np.stack([table[n][pixels[..., n]] for n in range(3)], 1 if image.get("channels_first") else 3)
    actual = transformed(pixels, zip(modes, options, strict=True))
    assert (len(modes), actual.dtype, actual.shape) == (steps, expected.dtype, expected.shape)
    assert np.abs(actual.astype(float) - expected).max() <= (1e-5 if actual.dtype.kind == "f" else 1)


@pytest.mark.parametrize(
    ("backend", "plan", "words"),
    [
        (
            "neutron",
            {},
            "NEUTRON_ENABLE_ZERO_COPY=0 gst-launch-1.0 --no-fault v4l2src device=/dev/video3 ! queue",
        ),
        ("neutron", {}, "custom=UseDefaultDelegates:true,Delegate:External,ExtDelegateLib:/l.so "),
        (
            "armnn",
            {"options": {"backends": "GpuAcc", "a": "1"}},
            "/l.so,ExtDelegateKeyVal:backends#GpuAcc;a#1'",
        ),
        ("cpu", {}, "custom=Delegate:XNNPACK,NumThreads:2 "),
    ],
)
def test_a_backend_gets_its_vendors_settings(backend, plan, words):
    assert words in built(backend, **plan)[0].line


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"options": {"backends": "GpuAcc,CpuAcc"}}, "cannot pass"),
        ({"backend": "onnx-vsinpu", "model": samples.DETECTOR_ONNX}, "no NNStreamer setting"),
        ({"tensor": {"shape": [4, 192, 192, 3]}}, "one image at a time"),
        ({"padded_outputs": True}, "outputs are padded"),
    ],
)
def test_what_nnstreamer_cannot_be_told_is_refused(arguments, words):
    with pytest.raises(BoardError, match=words):
        built(**arguments)
