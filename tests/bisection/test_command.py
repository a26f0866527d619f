"""`deploy bisect` on simulated boards whose delegate or compiler fails at a chosen op."""

import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from npufleet import Fleet
from npufleet.inference.loaded_model import LoadedModel
from npufleet.lab.delegate import OpFault
from npufleet.models import read_model
from support import belt, modelmaker, needs
from support.modelmaker import Node, T
from support.site import findings

slow = pytest.mark.slow
VX = "/usr/lib/libvx_delegate.so"
# Each op's output. `side` is a branch of its own, which `joined` adds to the rest.
NAMES = ("first", "second", "side", "third", "joined", "last")


@pytest.fixture
def model(site):
    random, shape = np.random.default_rng(0), (1, 8, 8, 8)
    options = schema.Conv2DOptionsT()
    options.strideH = options.strideW = 1
    inner, ops = [T(name, shape, "int8", 0.05) for name in NAMES[:-1]], []
    for name, source in zip(NAMES, ("x", "first", "first", "second"), strict=False):
        weights = random.integers(-100, 100, (8, 1, 1, 8))
        inner += [
            T(f"{name}/w", weights.shape, "int8", 0.005, data=weights),
            T(f"{name}/b", (8,), "int32", 0.00025, data=np.zeros(8)),
        ]
        ops.append(Node("CONV_2D", (source, f"{name}/w", f"{name}/b"), (name,), 3, options))
    ops += [
        Node("ADD", ("third", "side"), ("joined",), 2, schema.AddOptionsT()),
        Node("LOGISTIC", ("joined",), ("last",), 2),
    ]
    edges = [T("x", shape, "int8", 0.05)], [T("last", shape, "int8", 1 / 256, -128)]
    np.save("x.npy", random.integers(-100, 100, shape).astype(np.int8))
    return modelmaker.tflite(site.folder / "net.tflite", *edges, ops, inner)


def bisect(site, model, *flags, fixture="imx8mp", code=1, **behaviour):
    site.add("a", fixture, threads=1).behave(**behaviour)
    return site.json("bisect", model, "x.npy", *flags, code=code)


def reproduce(outcome, path, python=sys.executable):
    script = outcome.file(outcome.only["reproducer"]).with_name("reproduce.py")
    return subprocess.run([python, script, path], capture_output=True, text=True)


def test_a_wrong_op_on_a_side_branch_is_named_and_handed_over(site, model):
    outcome = bisect(site, model, op_faults=[OpFault("side")], drift=0.1)
    assert outcome.only["culprit"] == {
        "index": 2,
        "op": "CONV_2D",
        "output": "side",
        "kind": "wrong",
        "detail": "the last 4 of its 8 channels are constant",
        "window": [2],
    }
    assert outcome.only["reproducer"] == "a/op2.tflite"
    assert [op.name for op in read_model(outcome.file("a/op2.tflite")).ops] == ["CONV_2D"]
    assert json.loads(outcome.file("a/reproduce.json").read_text())["board"]["bsp"].startswith("6.6.52")
    assert "holds-weights" in findings(outcome.only)
    assert [path.name for path in (site.store("a") / "files").iterdir()] == [read_model(model).sha256]
    own = [layer["own_error"] > 0.1 for layer in outcome.only["layers"]]
    assert own == [name == "side" for name in NAMES]

    board = site.boards["a"]
    shown = reproduce(outcome, board.path(VX))
    assert (shown.returncode, "side: WRONG" in shown.stdout) == (1, True), shown.stderr
    board.behave()
    assert reproduce(outcome, board.path(VX)).returncode == 0

    assert site.deploy("report", outcome.file(".")).code == 0
    page = outcome.file("report.html").read_text()
    assert '<path class="culprit" d="M40.0 0v100"/>' in page
    assert "op 2, CONV_2D: wrong" in page


@slow
def test_the_script_runs_on_an_old_boards_python(site, model):
    board = site.add("a", threads=1, python=(python := str(needs.board_python("tflite"))))
    board.behave(op_faults=[OpFault("first")])
    outcome = site.json("bisect", model, "x.npy", code=1)
    assert outcome.only["culprit"]["index"] == 0
    assert "first: WRONG" in reproduce(outcome, board.path(VX), python).stdout


@slow
@pytest.mark.parametrize(
    ("faults", "kind", "window"),
    [
        ([OpFault("third", "crash")], "crash", [3]),
        ([OpFault("third", fused_with="second")], "wrong", [1, 3]),
        ([OpFault("second"), OpFault("joined", "refused")], "wrong", [1]),
    ],
)
def test_crashes_fused_pairs_and_two_faults(site, model, faults, kind, window):
    culprit = bisect(site, model, op_faults=faults).only["culprit"]
    assert (culprit["index"], culprit["kind"], culprit["window"]) == (window[-1], kind, window)


@slow
def test_a_fault_in_the_last_op_gets_a_convert_line_that_works(site, model):
    dashed = Path(model).rename("-net.tflite")
    result = bisect(site, f"./{dashed}", op_faults=[OpFault("last")]).only
    assert result["culprit"]["index"] == 5
    _, *words = shlex.split(result["error"]["hint"].split("`")[1])
    assert site.deploy(*words).code == 0
    assert [tensor.name for tensor in read_model(words[-1]).outputs] == ["joined"]


@slow
@pytest.mark.parametrize(("fixture", "kind"), [("genio700", "wrong"), ("imx93", "refused")])
def test_it_works_through_compilers_and_leaves_no_cut_behind(site, model, home, fixture, kind):
    outcome = bisect(site, model, fixture=fixture, op_faults=[OpFault("third", kind)])
    assert (outcome.only["culprit"]["index"], outcome.only["culprit"]["kind"]) == (3, kind)
    assert len(list(home.rglob("record.json"))) <= 1
    assert len(list((site.store("a") / "files").iterdir())) <= 2
    program, words = (
        ("/usr/sbin/neuronrt", "third: WRONG") if kind == "wrong" else ("/usr/bin/vela", "refuse")
    )
    shown = reproduce(outcome, site.boards["a"].path(program))
    assert (shown.returncode, words in shown.stdout + shown.stderr) == (1, True), shown.stderr


def test_drift_alone_has_no_culprit(site, model):
    site.add("a", threads=1).behave(drift=0.3)
    result = Fleet().bisect(model, "x.npy")["a"]
    assert (result.status, result.verdict, result.culprit, result.reproducer) == ("ok", "healthy", None, None)
    assert result.layers[-1].error > 0


@pytest.mark.parametrize(
    ("behaviour", "verdict"),
    [
        ({"op_faults": [OpFault("joined")], "wrong_every": 4}, "intermittent"),
        pytest.param({"output": "garbage"}, "everywhere", marks=slow),
    ],
)
def test_no_op_is_blamed_for_a_fault_that_is_not_its_own(site, model, behaviour, verdict):
    result = bisect(site, model, **behaviour).only
    assert (result["verdict"], result["culprit"]) == (verdict, None)


@slow
def test_layers_lists_each_op_of_an_onnx_model_and_names_a_wrong_one(site, monkeypatch):
    """The lab has no provider for ONNX Runtime, so the fault is put into the CPU's replies."""
    file, invoke = read_model(belt.ONNX), LoadedModel.invoke
    convolutions = [op for op in file.ops if op.name == "Conv"]
    spoilt = file.tensors[convolutions[3].outputs[0]].name

    def faulty(model, tensors):
        outputs, times = invoke(model, tensors)
        named = zip(model.candidate.model.layout["outputs"], outputs, strict=True)
        return [array * 0.7 if spec["name"] == spoilt else array for spec, array in named], times

    monkeypatch.setattr(LoadedModel, "invoke", faulty)
    site.add("a", threads=1)
    outcome = site.deploy("bisect", belt.ONNX, belt.PHOTO, "--layers", "--backend", "cpu", "--out", "run")
    assert outcome.code == 1, outcome.err
    assert re.findall(r"(?m)^ *(\d+) +Conv ", outcome.out) == [str(op.index) for op in convolutions]
    assert f"run/a/op{convolutions[3].index}.onnx shows it alone" in outcome.out
    script = subprocess.run([sys.executable, "run/a/reproduce.py"], capture_output=True, text=True)
    assert (script.returncode, f"{spoilt}: right" in script.stdout) == (0, True), script.stderr
    Path("run/a/onnxruntime.py").write_text("raise ImportError('no runtime here')")
    script = subprocess.run([sys.executable, "run/a/reproduce.py"], capture_output=True, text=True)
    assert (script.returncode, script.stderr) == (2, "The fault could not be tried: no runtime here\n")


def test_an_interrupted_search_keeps_what_it_knows(site, model):
    site.add("a", threads=1).behave(op_faults=[OpFault("joined", "crash")])
    process = site.spawn("bisect", model, "x.npy", "--json")
    next(line for line in process.stderr if "load 3" in line)
    process.send_signal(signal.SIGINT)
    outcome = site.finish(process)
    assert outcome.code == 130
    assert [load["outcome"] for load in outcome.only["loads"]][:2] == ["crash", "right"]
    first, last = outcome.only["suspects"]
    assert (outcome.only["verdict"], 3 <= first <= 4 <= last) == (None, True)


@slow
def test_a_hang_is_found(site, model):
    culprit = bisect(site, model, "--timeout", "8s", op_faults=[OpFault("last", "hang")]).only["culprit"]
    assert (culprit["index"], culprit["kind"]) == (5, "hang")


def test_a_compiled_file_needs_its_source(site):
    site.add("a", "genio700")
    (site.folder / "m.dla").write_bytes(b"opaque" * 99)
    assert "--source" in site.json("bisect", "m.dla", code=2).document["error"]["hint"]


@pytest.mark.parametrize(
    ("command", "behaviour", "ending"),
    [
        ("verify", {"output": "garbage"}, " --backend vx"),
        ("run", {"segfault": "invoke"}, " --backend vx"),
        ("run", {"op_faults": [OpFault("third", "refused")]}, ""),
    ],
)
def test_other_commands_give_the_line_to_run(site, model, command, behaviour, ending):
    site.add("a", threads=1).behave(**behaviour)
    result = site.deploy(command, "--json", model.name, "x.npy").only
    assert findings(result)["try-bisect"]["hint"] == f"Run `deploy bisect -b a net.tflite x.npy{ending}`."


def test_verify_lists_the_partitions_and_the_ops_on_the_cpu(site, model):
    board = site.add("a", threads=1)
    board.behave(refuse_nodes=[3], invoke_ms=5)
    outcome = site.deploy("verify", model, "x.npy", "--out", "run")
    assert "Partition 2: ops 4-5" in outcome.out
    assert "On the CPU: op 3, CONV_2D (third) [1, 8, 8, 8]" in outcome.out
    (result,) = json.loads((site.folder / "run/result.json").read_text())["results"]
    assert result["npu"]["split"] == {
        "partitions": board.taken(),
        "cpu_ops": [{"index": 3, "op": "CONV_2D", "output": "third", "shape": [1, 8, 8, 8], "reason": None}],
    }
    hint = findings(result)["slower-than-cpu"]["hint"]
    assert "2 partitions" in hint
    assert "the CPU still runs CONV_2D (op 3)" in hint


def test_inspect_gives_the_reason_for_an_op_on_the_cpu(site):
    ops = [Node("RELU", ("x",), ("y",)), Node("MyOp", ("y",), ("z",))]
    x, y, z = (T(name, (1, 4), "int8", 0.1) for name in "xyz")
    path = modelmaker.tflite(site.folder / "custom.tflite", [x], [z], ops, [y])
    assert site.deploy("inspect", "--json", path, "--target", "imx8mp").only["forecast"]["split"] == {
        "partitions": [[0]],
        "cpu_ops": [{"index": 1, "op": "MyOp", "output": "z", "shape": [1, 4], "reason": "no such op"}],
    }
