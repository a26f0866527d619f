"""`deploy convert`, where it needs no converter: repairs, targets, safety and bad usage."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from npufleet import Fleet
from npufleet.conversion.repairs import Exactness
from npufleet.models import load_model, load_source
from support import belt
from support import modelmaker as make
from support.modelmaker import Node, T
from support.site import findings


@pytest.fixture
def work(site):
    for source, name in ((belt.MODEL, "int8.tflite"), (belt.ONNX, "float.onnx"), (belt.PHOTO, "belt.jpg")):
        shutil.copy(source, name)
    return site


def with_float_edges(path):
    """An integer ReLU between a QUANTIZE and a DEQUANTIZE."""
    inner = [T(name, (1, 8), "int8", 0.01) for name in "ab"]
    ops = [Node("QUANTIZE", ["x"], ["a"]), Node("RELU", ["a"], ["b"], 2), Node("DEQUANTIZE", ["b"], ["y"], 2)]
    return make.tflite(Path(path), [T("x", (1, 8))], [T("y", (1, 8))], ops, inner)


def test_a_repair_is_proved_exact_and_the_source_stays(work):
    source = with_float_edges("edges.tflite")
    before = source.read_bytes()
    result = work.json("convert", source, "-t", "imx8mp", "-t", "genio700", "-o", "new/model.tflite").only
    assert [step["code"] for step in result["steps"]] == ["strip-float-edges"]
    assert (result["board"], result["conversion"]["verdict"]) == (None, "match")
    assert [target["target"] for target in result["targets"]] == ["imx8mp", "genio700"]
    assert load_model(result["path"]).file.inputs[0].dtype == "int8"
    assert yaml.safe_load(Path("new/model.yaml").read_text())["source"] == "../edges.tflite"
    assert source.read_bytes() == before


@pytest.mark.slow
def test_the_result_runs_without_its_source_and_stale_settings_go(work):
    Path("out.yaml").write_text("# Mine.\nkpt_shape: [17, 3]\nbgr: true\n")
    shown = work.deploy("convert", "int8.tflite", "--target", "imx8mp", "-o", "out.tflite")
    assert (shown.code, "Against int8.tflite: match" in shown.out) == (0, True)
    assert "vx: no op left to the CPU" in shown.out
    assert "int8.tflite" in Path("results/latest/report.html").read_text()
    assert Path("out.yaml").read_text().startswith("# Mine.\nkpt_shape: null\nbgr: false\n")
    Path("int8.tflite").unlink()
    work.add("a")
    for command in ("run", "verify"):
        result = work.json(command, "out.tflite", "belt.jpg").only
        belt.assert_found_parts(result["inputs"][0])
        assert findings(result)["source-missing"]["severity"] == "warning"
    assert work.json("push", "-b", "a", "out.tflite").only["changed"]


def test_the_source_is_later_fed_with_the_flags_that_it_was_converted_with(work):
    work.json("convert", "int8.tflite", "--resize", "stretch", "-t", "imx8mp", "-o", "out.tflite")
    assert load_source(Path("out.tflite"), Path("int8.tflite")).layout["image"]["resize"] == "stretch"
    assert load_source(Path("out.tflite"), Path("float.onnx")).layout["image"]["resize"] == "letterbox"


@pytest.mark.slow
def test_cut_at_takes_a_list_and_gives_tensors(work):
    result = work.json("convert", "--cut-at", "neck", "head", "float.onnx", "-o", "cut.onnx").only
    model = load_model("cut.onnx")
    assert ([tensor.name for tensor in model.file.outputs], model.layout["task"]) == (["neck", "head"], "raw")
    assert result["conversion"]["verdict"] == "match"


def test_a_mismatch_exits_1_and_replaces_no_model(work, monkeypatch):
    monkeypatch.setattr(
        "npufleet.operations.convert.proof.check_exact", lambda *_: Exactness("mismatch", "No.")
    )
    Path("out.tflite").write_bytes(b"earlier")
    result = work.json("convert", with_float_edges("edges.tflite"), "-o", "out.tflite", code=1).only
    assert (result["status"], result["path"]) == ("failed", "out.mismatch.tflite")
    assert Path("out.tflite").read_bytes() == b"earlier"
    assert not Path("out.yaml").exists()


def test_boards_give_the_targets_and_one_that_fails_costs_no_file(work):
    work.add("a", "imx8mp")
    work.add("b", "imx8mp")
    work.add("broken", python="/no/python")
    converted, broken = Fleet().convert("int8.tflite", "out.tflite").results
    assert (converted.status, [one.target for one in converted.targets]) == ("ok", ["imx8mp"])
    assert converted.simulated
    assert (broken.board, broken.status) == ("broken", "failed")
    assert Fleet().convert("int8.tflite", "out.tflite", targets="genio700").ok


def test_a_playbook_converts_once_and_pushes_the_result(work):
    work.add("a")
    work.add("b")
    tasks = [{"convert": {"model": "int8.tflite", "output": "out.tflite"}}, {"push": {"model": "out.tflite"}}]
    Path("site.yml").write_text(yaml.safe_dump([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    assert [result["changed"] for result in work.json("play", "site.yml").results] == [True, True]
    assert (work.store("b") / "current/out/model.tflite").read_bytes() == Path("out.tflite").read_bytes()
    assert [result["changed"] for result in work.json("play", "site.yml").results] == [False, False]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("float.onnx -o out.tflite", "needs photos"),
        ("float.onnx -t imx93 -t genio700 -o out.tflite", "needs photos"),
        ("float.onnx --calibrate belt.jpg -o out.onnx", "only to TFLite"),
        ("float.onnx --calibrate nowhere -o out.tflite", "nowhere: no such file"),
        ("float.onnx --calibrate wrong.npy -o out.tflite", "does not fit"),
        ("float.onnx --cut-at nek -o out.onnx", "no tensor named 'nek'"),
        ("int8.tflite", "no output was given"),
        ("int8.tflite -o ./int8.tflite", "never changed"),
        ("int8.tflite -o link.tflite", "never changed"),
        ("int8.tflite -o out.onnx", "cannot be made of a .tflite file"),
        ("int8.tflite -o belt.jpg/out.tflite", "cannot be written"),
        ("int8.tflite --per-tensor -o out.tflite", "only while a model is quantized"),
        ("int8.tflite -t imx39 -o out.tflite", "imx39"),
        ("int8.tflite -t imx93 -b a -o out.tflite", "stands in for a board"),
    ],
)
def test_bad_usage_writes_nothing(work, words, message):
    Path("link.tflite").symlink_to("int8.tflite")
    np.save("wrong.npy", np.zeros(3))
    before = sorted(Path().iterdir())
    assert message in work.json("convert", *words.split(), code=2).document["error"]["message"]
    assert sorted(Path().iterdir()) == before


def test_offline_it_says_what_to_prepare(work, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    outcome = work.json("convert", "float.onnx", "--calibrate", "belt.jpg", "-o", "out.tflite", code=1)
    assert "installing onnx2tf 2.6.9 and litert-quantizer 0.11.0" in outcome.err
    assert "MB to download" in " ".join(outcome.err.split())
    assert "could not be downloaded" in outcome.only["error"]["message"]
    assert "pip download" in outcome.only["error"]["hint"]
    assert not Path("out.tflite").exists()
