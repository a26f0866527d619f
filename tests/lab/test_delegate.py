"""The simulated delegate, loaded by real runtimes."""

import gc
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

from npufleet import samples
from npufleet.errors import UsageError
from npufleet.lab import build_board
from support import needs

VX = "/usr/lib/libvx_delegate.so"
NPU, GPU = "galcore:3d-1", "galcore:0"
NODES = list(range(23))
PLAIN = {"experimental_op_resolver_type": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}

# Announces each phase, and exits 0 if the delegate's outputs equal the plain kernels'.
CHILD = """
import sys, numpy as np
try:
    from ai_edge_litert import interpreter as lite
except ImportError:
    from tflite_runtime import interpreter as lite

def outputs(*delegates):
    print("prepare", flush=True)
    plain = lite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    model = lite.Interpreter(sys.argv[2], None, list(delegates), experimental_op_resolver_type=plain)
    model.allocate_tensors()
    first = model.get_input_details()[0]
    noise = np.random.RandomState(0).randint(0, 255, first["shape"])
    model.set_tensor(first["index"], noise.astype(first["dtype"]))
    print("invoke", flush=True)
    model.invoke()
    return [model.get_tensor(output["index"]).tobytes() for output in model.get_output_details()]

print("create", flush=True)
sys.exit(outputs(lite.load_delegate(sys.argv[1])) != outputs())
"""


@pytest.fixture
def board(tmp_path):
    needs.program("cc", "gcc")
    return build_board("imx8mp", tmp_path / "a board")


def load(board=None, library=VX, **options):
    delegates = [load_delegate(str(board.path(library)), options)] if board else []
    model = Interpreter(str(samples.DETECTOR_TFLITE), experimental_delegates=delegates, **PLAIN)
    model.allocate_tensors()
    return model


def infer(model):
    first = model.get_input_details()[0]
    model.set_tensor(first["index"], np.random.default_rng(0).integers(-128, 128, first["shape"], np.int8))
    model.invoke()
    return model.get_tensor(model.get_output_details()[0]["index"])[0]


def child(board, python=sys.executable, model=samples.DETECTOR_TFLITE):
    return ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh", python, "-c", CHILD, board.path(VX), model]


def raised(board):
    return {name: count for name, count in board.interrupts.counts().items() if count}


@pytest.mark.parametrize(
    ("behaviour", "partitions"),
    [
        ({}, [NODES]),
        ({"take_nothing": True}, []),
        ({"refuse_nodes": [0, 2]}, [[1], NODES[3:]]),
        ({"refuse_ops": ["RESIZE_NEAREST_NEIGHBOR", 2]}, [NODES[:8], NODES[9:22]]),
    ],
)
def test_it_takes_what_it_is_told_and_computes_the_same(board, behaviour, partitions):
    assert board.taken() is None
    board.behave(**behaviour)
    model = load(board)
    assert board.taken() == partitions
    assert [op["op_name"] for op in model._get_ops_details()].count("DELEGATE") == len(partitions)
    for _ in range(2):
        assert np.array_equal(infer(model), infer(load()))
    assert board.interrupts.counts()[NPU] == 2 * len(partitions)


def test_it_works_on_tflite_runtime(board):
    board.behave(refuse_nodes=[2])
    assert subprocess.run(child(board, needs.board_python("tflite"))).returncode == 0
    assert board.taken() == [[0, 1], NODES[3:]]


def test_a_custom_op_stays_on_the_cpu(board):
    model = needs.kit("models/ssd_mobilenet_v1_coco_quant.tflite")
    done = subprocess.run(child(board, model=model), capture_output=True, text=True, check=True)
    assert "WARNING: Fallback unsupported op 32 to TfLite\n" in done.stderr
    assert board.taken() == [list(range(63))]


def test_a_transposed_convolution_keeps_its_weights(board):
    model = needs.kit("models/yolo11n-seg_full_integer_quant.tflite")
    assert subprocess.run(child(board, model=model)).returncode == 0


@pytest.mark.parametrize(
    ("behaviour", "variable", "expected"),
    [
        ({}, "0", {NPU: 1}),
        ({}, "1", {GPU: 1}),
        ({"counter": "gpu"}, "0", {GPU: 1}),
        ({"counter": "none"}, "0", {}),
    ],
)
def test_an_invoke_raises_one_line(board, monkeypatch, behaviour, variable, expected):
    monkeypatch.setenv("USE_GPU_INFERENCE", variable)
    board.behave(**behaviour)
    model = load(board)
    assert raised(board) == {}
    infer(model)
    assert raised(board) == expected


def test_no_count_is_lost_and_no_reader_sees_half_a_file(board):
    model, seen = load(board), []
    with board.interrupts.busy(GPU, every_s=0):
        for _ in range(40):
            infer(model)
            seen.append(board.interrupts.counts())
    assert [counts[NPU] for counts in seen] == list(range(1, 41))
    assert seen[-1][GPU] > seen[0][GPU]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("phase", "error", "words"),
    [
        ("create", ValueError, "told to fail"),
        ("prepare", RuntimeError, "Restored original execution plan"),
        ("invoke", RuntimeError, r"\(Vx Delegate\) failed to invoke"),
    ],
)
def test_a_phase_fails(board, phase, error, words):
    board.behave(fail=phase)
    with pytest.raises(error, match=words):
        infer(load(board))
    gc.collect()
    assert raised(board) == {}


@pytest.mark.parametrize("phase", ["create", "prepare", "invoke"])
def test_a_phase_segfaults(board, phase):
    board.behave(segfault=phase)
    done = subprocess.run(child(board), capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[-1]) == (-signal.SIGSEGV, phase)


def test_a_phase_hangs(board):
    board.behave(hang="prepare")
    with subprocess.Popen(child(board), stdout=subprocess.PIPE, text=True) as process:
        assert [process.stdout.readline() for _ in range(2)] == ["create\n", "prepare\n"]
        time.sleep(0.3)
        process.kill()
        assert (process.stdout.read(), process.wait()) == ("", -signal.SIGKILL)


def test_wrong_outputs(board):
    def spoiled(**behaviour):
        board.behave(**behaviour)
        return infer(load(board))

    right, zero = spoiled(), -128
    assert (right[4:] != zero).any()
    assert (spoiled(output="zero") == zero).all()
    assert (spoiled(output="garbage") != right).mean() > 0.95
    for end in (None, 6):
        expected = right.copy()
        expected[4:end] = zero
        assert np.array_equal(spoiled(output="zero_scores", score_rows_end=end, refuse_nodes=[15]), expected)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VIV_VX_ENABLE_CACHE_GRAPH_BINARY", "1")
    monkeypatch.setenv("VIV_VX_CACHE_BINARY_GRAPH_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.timeout(60, method="thread")
def test_the_graph_cache_spares_the_slow_first_invoke(board, cache):
    board.behave(first_invoke_ms=100, invoke_ms=50)
    start = time.monotonic()
    infer(load(board))
    assert time.monotonic() - start >= 0.15
    board.behave(first_invoke_ms=3_600_000)
    infer(load(board))
    assert len(list(cache.glob("*.nb"))) == 1


def test_a_model_can_fail_only_with_the_cache(board, cache, monkeypatch, capfd):
    board.behave(fail="cache")
    with pytest.raises(RuntimeError):
        infer(load(board))
    assert "ERROR: Failed to verify graph\n" in capfd.readouterr().err
    monkeypatch.delenv("VIV_VX_ENABLE_CACHE_GRAPH_BINARY")
    assert np.array_equal(infer(load(board)), infer(load()))


def test_its_log_echoes_options_and_can_flood(board, capfd):
    board.behave(flood_bytes=200_000, log=["Map axis failed."])
    infer(load(board, allowed_cache_mode="true"))
    log = capfd.readouterr().err
    assert log.splitlines()[:2] == [
        "INFO: Vx delegate: allowed_cache_mode set to 1.",
        "INFO: Vx delegate: device num set to 0.",
    ]
    assert "\nMap axis failed.\n" in log
    assert len(log) > 200_000


def test_another_personality_prints_partitions_and_cycles(board, capfd):
    library = "/usr/lib64/libethosu_delegate.so"
    board.install_delegate(library, "ethosu")
    board.behave(library=library, refuse_nodes=[2])
    infer(load(board, library))
    assert capfd.readouterr().out == ""
    infer(load(board, library, enable_cycle_counter="true"))
    out, err = capfd.readouterr()
    assert "INFO: EthosuDelegate: 22 nodes delegated out of 23 nodes with 2 partitions.\n" in err
    assert [int(line.removeprefix("Ethos-u cycle counter: ")) > 0 for line in out.splitlines()] == [True] * 2
    assert (raised(board), board.taken(VX)) == ({}, None)


@pytest.mark.parametrize(
    "behaviour", [{"hang": "load"}, {"output": "zeros"}, {"refuse_ops": ["CONV2D"]}, {"library": "/no.so"}]
)
def test_a_mistyped_behaviour_is_refused(board, behaviour):
    with pytest.raises(UsageError):
        board.behave(**behaviour)
