"""Each verdict, through the command and the lab's delegates."""

import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from npufleet.inference.agreement.measures import DRIFT
from npufleet.lab.delegate import Distortion
from npufleet.models import load_model
from support import belt, modelmaker, needs
from support.modelmaker import Node, T
from support.site import findings


def verify(site, *words, code=0):
    return site.json("verify", belt.MODEL, belt.PHOTO, *words, code=code).only


def failed_gates(result):
    return [gate["name"] for gate in result["gates"] if not gate["passed"]]


def test_the_three_answers(site):
    site.add("a")
    outcome = site.json("verify", belt.MODEL, belt.PHOTO, "--require", "proven", "--min-delegated", "100%")
    result = outcome.only
    assert (result["npu"]["verdict"], result["npu"]["signal"]) == ("proven", "confirmed")
    assert [evidence["code"] for evidence in result["npu"]["evidence"]] == [
        "placement",
        "counter",
        "cpu-load",
    ]
    assert (result["agreement"]["verdict"], result["agreement"]["reference"]) == ("match", "board")
    assert {part["part"] for part in result["agreement"]["parts"]} == {"boxes", "scores"}
    assert result["speed"]["speedup"] == pytest.approx(
        result["speed"]["cpu_p50_ms"] / result["timing"]["p50_ms"]
    )
    for (entry,) in (result["inputs"], result["agreement"]["inputs"]):
        belt.assert_found_parts(entry)
        assert outcome.file(entry["picture"]).exists()
    shown = site.deploy("verify", belt.MODEL, belt.PHOTO).out
    assert all(
        words in shown for words in ("Did the NPU run it? Yes", "Is the answer right? Yes", "Is it faster?")
    )


@pytest.mark.parametrize("environment", [None, "tflite"])
@pytest.mark.parametrize(
    ("behaviour", "verdict", "left", "code"),
    [({"refuse_ops": ["LOGISTIC"]}, "proven", {"LOGISTIC"}, 0), ({"take_nothing": True}, "cpu", set(), 1)],
)
def test_the_cpus_share_is_never_the_npus(site, environment, behaviour, verdict, left, code):
    board = site.add("a", python=needs.board_python(environment) if environment else sys.executable)
    board.behave(**behaviour)
    npu = verify(site, code=code)["npu"]
    assert (npu["verdict"], set(npu["cpu_ops"] or ())) == (verdict, left)
    assert npu["delegated_ops"] == sum(map(len, board.taken()))


@pytest.mark.parametrize(
    ("fixture", "behaviour", "verdict", "signal", "code"),
    [
        ("imx8mp", {"counter": "none"}, "delegated", "flat", 0),
        ("imx8mp", {"counter": "gpu"}, "gpu", "flat", 1),
        ("imx8mn", {}, "gpu", None, 0),
        ("imx93", {}, "proven", "confirmed", 0),
        ("imx93", {"counter": "none"}, "delegated", "flat", 0),
        ("genio700", {}, "proven", "confirmed", 0),
        ("genio700", {"counter": "none"}, "delegated", "flat", 0),
    ],
)
def test_the_signal_decides(site, fixture, behaviour, verdict, signal, code):
    site.add("a", fixture).behave(**behaviour)
    result = verify(site, code=code)
    assert (result["npu"]["verdict"], result["npu"]["signal"]) == (verdict, signal)
    assert result["agreement"]["verdict"] == "match"
    if fixture in ("imx93", "genio700"):
        assert result["npu"]["delegated_ops"] is result["npu"]["total_ops"] is None


@pytest.mark.parametrize("counter", [{}, {"counter": "none"}])
def test_another_process_is_not_taken_for_ours(site, counter):
    board = site.add("a")
    board.behave(**counter)
    with board.interrupts.busy("galcore:3d-1"):
        result = verify(site, "--require", "proven", code=1)
    assert (result["npu"]["verdict"], result["npu"]["signal"], failed_gates(result)) == (
        "delegated",
        "busy",
        ["npu"],
    )


@pytest.mark.slow
def test_the_inventory_can_name_a_counter(site):
    site.add("a", "imx8mn", delegate="/opt/libnpu.so", npu_counter="galcore:3d-1")
    site.add("b", "imx8mp", npu_counter="/sys/none").remove("/proc/interrupts")
    site.boards["a"].install_delegate("/opt/libnpu.so", "vx")
    site.boards["a"].write("/proc/interrupts", site.add("c").path("/proc/interrupts").read_text())
    outcome = site.json("verify", "-b", "a,b", belt.MODEL, belt.PHOTO)
    assert [(result["npu"]["verdict"], result["npu"]["signal"]) for result in outcome.results] == [
        ("proven", "confirmed"),
        ("delegated", "absent"),
    ]


@pytest.mark.parametrize(
    ("output", "bad"),
    [("zero", {"boxes", "scores"}), ("garbage", {"boxes", "scores"}), ("zero_scores", {"scores"})],
)
def test_a_wrong_answer_fails_and_is_named(site, output, bad):
    site.add("a").behave(output=output)
    result = verify(site, code=1)
    assert (result["npu"]["verdict"], result["agreement"]["verdict"]) == ("proven", "mismatch")
    assert {part["part"] for part in result["agreement"]["parts"] if part["state"] != "agrees"} == bad
    assert f"the {min(bad)} of output" in result["error"]["message"]


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        ({"output": "zero", "wrong_after": 2}, "inferences did not give"),
        ({"output": "zero", "wrong_every": 10}, "inferences did not give"),
        ({"output": "stale", "wrong_after": 2}, "the output is stale"),
    ],
)
def test_every_inference_counts(site, behaviour, words):
    site.add("a").behave(**behaviour)
    result = verify(site, code=1)
    counts = result["agreement"]["evidence"][0]["values"]
    assert words in result["error"]["message"] and 0 < counts["bad"] < counts["invokes"]


@pytest.mark.parametrize(("fixture", "advised"), [("imx8mp", False), ("genio700", True)])
@pytest.mark.slow
def test_a_compilers_flag_is_advised_only_where_it_compiled(site, fixture, advised):
    site.add("a", fixture).behave(output="zero")
    assert ("--compiler-args=--opt-accuracy" in verify(site, code=1)["error"]["hint"]) == advised


def test_a_backend_that_reads_red_as_blue_is_told_so(site):
    tensor = load_model(belt.MODEL).file.inputs[0].index
    site.add("a").behave(drift=0.1, distort=Distortion(tensor, 3, {0: 2, 2: 0}))
    assert "with red and blue swapped" in verify(site, code=1)["error"]["message"]


def test_a_bias_that_the_delegate_adds_fails_under_drift(site):
    tensor = load_model(belt.MODEL).file.outputs[0].index
    site.add("a").behave(
        drift=0.1, distort=Distortion(tensor, 1, {row: row for row in range(4, 8)}, gain=0.8)
    )
    assert "Scores change by -" in verify(site, code=1)["error"]["message"]


@pytest.mark.slow
def test_a_wrong_conversion_is_blamed_and_not_pushed(site):
    site.add("a").behave(drift=0.1)
    source = belt.MODEL.with_suffix(".onnx")
    assert verify(site, "--source", source)["conversion"]["verdict"] == "match"
    wrong = ["--source", source, "--mean", "255", "--std", "255"]
    outcome = site.json("verify", belt.MODEL, belt.PHOTO, *wrong, code=1)
    assert outcome.only["conversion"]["verdict"] == outcome.only["agreement"]["verdict"] == "mismatch"
    assert outcome.file(outcome.only["conversion"]["differing"][0]["picture"]).exists()
    pushed = site.json(
        "push", "-b", "a", belt.MODEL, "--name", "parts", "--verify", belt.PHOTO, *wrong, code=1
    ).only
    assert "The conversion is at fault" in pushed["error"]["message"]
    assert not (site.store("a") / "current/parts").exists()


def test_the_cpus_own_noise_sets_the_limits_and_one_photo_is_called_few(site):
    site.add("a")
    evidence = verify(site)["agreement"]["evidence"]
    assert "few-inputs" in [each["code"] for each in evidence]
    limits = {
        each["values"]["measure"]: each["values"]["limit"] for each in evidence if "limit" in each["values"]
    }
    # The sample is steady, so each limit is under what its eight objects would get unfitted.
    unfitted = {"score-gap": DRIFT.score_gap, "box-gap": DRIFT.box_gap, "score-bias": DRIFT.score_bias}
    shown = limits.keys() & unfitted.keys()
    assert shown and all(limits[name] < unfitted[name].at(8) for name in shown)


def test_nan_on_both_sides_is_warned_of(site):
    site.add("a", "imx8mm")
    ends = [T("x", (1, 8))], [T("y", (1, 8))]
    model = modelmaker.tflite(Path("root.tflite"), *ends, [Node("SQRT", ["x"], ["y"])])
    np.save("x.npy", np.arange(-2, 6, dtype=np.float32)[None])
    assert "nan-output" in findings(site.json("verify", model, "x.npy", "--task", "raw").only)


@pytest.mark.parametrize(
    ("fixture", "behaviour", "code"),
    [
        ("imx8mp", {}, "repeats-agree"),
        ("imx8mp", {"output": "zero", "wrong_after": 2}, "repeats-differ"),
        ("imx8mm", None, "keeps-state"),
    ],
)
def test_a_stateful_model_is_held_to_the_cpus_sequence(site, fixture, behaviour, code):
    board = site.add("a", fixture)
    if behaviour:
        board.behave(**behaviour)
    files = needs.kit("field/keras_lstm_mnist_ptq.tflite"), needs.kit("field/lstm_half_nine.npy")
    agreement = site.json("verify", *files, code=int(code == "repeats-differ")).only["agreement"]
    assert code in [evidence["code"] for evidence in agreement["evidence"]]


def test_nothing_found_is_inconclusive(site):
    site.add("a")
    Image.new("RGB", (320, 240), (60, 60, 60)).save("empty.png")
    result = site.json("verify", belt.MODEL, "empty.png").only
    assert result["agreement"]["verdict"] == "inconclusive"
    assert "inconclusive" in findings(result)


@pytest.mark.slow
def test_a_compiled_model_needs_its_source(site):
    site.add("a", "imx93")
    site.json("push", "-b", "a", belt.MODEL)
    compiled = site.store("a") / "current/parts/model.tflite"
    assert site.json("verify", compiled, belt.PHOTO).only["agreement"]["evidence"][0]["code"] == "no-source"
    for words in ([compiled, belt.PHOTO, "--source", belt.MODEL], ["parts", belt.PHOTO]):
        assert site.json("verify", *words).only["agreement"]["verdict"] == "match"


def test_a_boards_cpu_is_compared_with_this_computers(site):
    site.add("a", "imx8mm")
    result = verify(site)
    assert (result["agreement"]["verdict"], result["agreement"]["reference"]) == ("match", "host")
    assert (result["npu"]["verdict"], result["speed"]["speedup"]) == ("cpu", None)


def test_with_no_input_it_uses_the_coffee_photo(site):
    site.add("a")
    result = site.json("verify", needs.kit("models/mobilenet_v1_0.25_224_quant.tflite")).only
    assert (result["inputs"][0]["input"], result["agreement"]["verdict"]) == ("coffee.jpg", "match")


@pytest.mark.slow
def test_crushed_scores_fail_though_the_cpu_agrees(site):
    site.add("a", "imx8mm", threads=2)
    model = needs.kit("models/yolo26n_full_integer_quant.tflite")
    result = site.json("verify", model, needs.kit("images/bus.jpg"), code=1).only
    assert (failed_gates(result), result["agreement"]["verdict"]) == (["checks"], "inconclusive")


@pytest.mark.slow
def test_gates_come_from_flags_and_then_from_the_inventory(site):
    site.add("a", deploy_max_latency="1h", deploy_min_speedup=1000).behave(invoke_ms=30, refuse_nodes=[3])
    result = verify(site, "--max-latency", "20ms", "--min-delegated", "0.99", code=1)
    assert failed_gates(result) == ["min-delegated", "max-latency", "min-speedup"]
    assert "over the limit of 20 ms" in result["error"]["message"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"segfault": "prepare"}, "SIGSEGV during load"),
        ({"segfault": "invoke"}, "SIGSEGV during the first inference"),
        pytest.param({"hang": "invoke"}, "hung during the first inference", marks=pytest.mark.slow),
    ],
)
def test_a_crash_or_hang_keeps_the_cpu_result_and_leaves_nothing(site, fault, words):
    site.add("a").behave(**fault)
    result = verify(site, "--timeout", "6s", code=1)
    assert words in result["error"]["message"]
    assert result["error"]["message"].endswith("the CPU run passed")
    assert result["speed"]["cpu_p50_ms"] > 0
    belt.assert_found_parts(result["agreement"]["inputs"][0])
    assert site.processes("a") == []


class TestOwnProgram:
    PROGRAM = """
import os, sys, time
from ai_edge_litert.interpreter import Interpreter, load_delegate
library = os.environ["NPUFLEET_ROOT"] + "/usr/lib/libvx_delegate.so"
interpreter = Interpreter(sys.argv[1], experimental_delegates=[load_delegate(library)])
interpreter.allocate_tensors()
for _ in range(int(sys.argv[2])):
    interpreter.invoke()
    time.sleep(0.02)
"""

    def command(self, invokes):
        return shlex.join([sys.executable, "-c", self.PROGRAM, str(belt.MODEL), str(invokes)])

    @pytest.mark.parametrize(
        ("invokes", "env", "verdict", "code"),
        [
            (30, "", "proven", 0),
            (30, "USE_GPU_INFERENCE=1", "gpu", 1),
            (1, "", "unknown", 1),
            (0, "", "unknown", 1),
        ],
    )
    def test_its_verdict(self, site, invokes, env, verdict, code):
        site.add("a")
        outcome = site.json("verify", "--command", f"{env} {self.command(invokes)}", code=code)
        assert (outcome.only["npu"]["verdict"], outcome.only["rc"]) == (verdict, 0)
        assert "Vx delegate" in outcome.file(outcome.only["log"]).read_text()
        assert any(code.startswith("log-") for code in findings(outcome.only))

    def test_another_process_proves_nothing(self, site):
        with site.add("a").interrupts.busy("galcore:3d-1"):
            npu = site.json("verify", "--command", "sleep 0.3", code=1).only["npu"]
        assert (npu["verdict"], npu["signal"]) == ("unknown", "busy")

    def test_nor_does_one_that_infers_once_a_second(self, site):
        with site.add("a").interrupts.busy("galcore:3d-1", every_s=1):
            npu = site.json("verify", "--command", "sleep 2.5", code=1).only["npu"]
        assert npu["verdict"] == "unknown"
        assert npu["evidence"][-1]["values"]["cores"] < 0.02

    def test_a_busy_display_does_not_hide_its_work(self, site):
        with site.add("a").interrupts.busy("galcore:0", every_s=0.016):
            assert site.json("verify", "--command", self.command(20)).only["npu"]["verdict"] == "proven"

    def test_a_printed_cycle_count_proves_nothing(self, site):
        site.add("a", "imx93")
        log = "EthosuDelegate: 1 nodes delegated out of 1 nodes with 1 partitions. Ethos-u cycle counter: 9"
        assert site.json("verify", "--command", f"echo {log}").only["npu"]["verdict"] == "delegated"

    def test_a_failing_program_fails(self, site):
        site.add("a", "imx8mm")
        result = site.json("verify", "--command", "echo broke >&2; exit 3", code=1).only
        assert result["error"]["message"] == "the program exited with status 3: broke"
