"""The i.MX 93. Its vela is Arm's real one."""

import hashlib
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from npufleet.models import read_model
from npufleet.models.checks.stamp import read_stamp
from npufleet.platforms.vela import compile_with_vela
from support import needs, references
from support.modelmaker import T
from support.routes import MODEL, PHOTO, chain, finds_the_parts, run, run_tensor, where
from support.site import findings


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def compiled(site, warm):
    """The sample as a user's own vela would leave it, with no labels inside."""
    return shutil.copy(compile_with_vela(read_model(MODEL)).path, site.folder / "parts_vela.tflite")


def test_boards_alike_compile_once_and_keep_the_labels(site, home):
    boards = [site.add(name, "imx93") for name in ("a", "b")]
    results = run(site).results
    assert [where(result) for result in results] == [("ethosu", "delegated")] * 2
    assert all(map(finds_the_parts, results))
    assert {(result["model"]["sha256"], result["npu"]["total_ops"]) for result in results} == {
        (digest(MODEL), None)
    }
    (call,) = [call for board in boards for call in board.calls("vela")]
    assert call[:2] == ["--accelerator-config", "ethos-u65-256"]
    assert not list(site.store("a").glob("cache/compiling-*"))

    (cached,) = home.glob(".cache/npufleet/compiled/*/model.tflite")
    assert digest(cached) == results[0]["model"]["compiled_sha256"]
    site.json("push", MODEL, "-b", "all")
    assert sum(len(board.calls("vela")) for board in boards) == 1


def test_a_pushed_release_is_compiled_and_runs_by_hand(site, warm):
    board = site.add("a", "imx93")
    site.json("push", MODEL, "-b", "a")
    release = site.store("a") / "current/parts"
    assert read_model(release / "model.tflite").compiled_for == "ethos-u"
    assert digest(release / "source.tflite") == digest(MODEL)
    assert json.loads((release / "manifest.json").read_text())["plan"]["compiled_by"].startswith("vela ")
    command = [sys.executable, site.store("a") / "agent.pyz", "run", "parts", PHOTO]
    printed = subprocess.run(command, env=board.env, capture_output=True, text=True, check=True).stdout
    assert "ethosu (it holds 1 part(s)" in printed
    assert printed.count(" gear ") == 3
    assert where(run(site, "--backend", "cpu", model="parts").only) == ("cpu", "cpu")


@pytest.mark.parametrize("broken", [False, True])
def test_without_a_working_vela_on_the_board_the_host_compiles_for_the_u65(site, warm, broken):
    board = site.add("a", "imx93", changes={"without": ["/usr/bin/vela"]})
    if broken:
        board.write("/usr/bin/vela", "#!/bin/sh\necho MemoryError; exit 1", executable=True)
    result = site.json("push", MODEL, "-b", "a").only
    assert read_stamp(read_model(site.store("a") / "current/parts/model.tflite")).target == "ethos-u65-256"
    assert ("MemoryError" in findings(result).get("compiled-on-host", {}).get("message", "")) == broken


def test_the_users_own_file_runs_with_its_sources_labels(site, compiled):
    board = site.add("a", "imx93")
    board.add_source(MODEL)
    result = run(site, "--source", MODEL, model=compiled).only
    assert where(result) == ("ethosu", "delegated")
    assert finds_the_parts(result)
    assert result["model"]["compiled_sha256"] == digest(compiled)
    assert board.calls("vela") == []


@pytest.mark.parametrize("fixture", ["imx8mp", "imx95", "genio700"])
def test_no_other_npu_gets_the_file_even_by_force(site, compiled, fixture):
    site.add("a", fixture)
    error = run(site, "--force", model=compiled, code=1).only["error"]
    assert "compiled for the Ethos-U" in error["message"]
    assert not (site.store("a") / "files").exists()


def test_on_the_wrong_npu_only_the_cpu_runs_the_source(site, compiled):
    site.add("a", "imx8mp")
    run(site, "--source", MODEL, "--backend", "npu", model=compiled, code=1)
    result = run(site, "--source", MODEL, model=compiled).only
    assert where(result) == ("cpu", "cpu")
    assert finds_the_parts(result)
    assert result["model"]["compiled_sha256"] is None
    assert "compiled for the Ethos-U" in findings(result)["npu-not-used"]["message"]
    assert findings(result)["wrong-npu"]["severity"] == "warning"


def test_a_float_model_is_refused_before_vela_and_by_vela_when_forced(site):
    board = site.add("a", "imx93")
    model = chain(site.folder / "float.tflite", "RELU", tensor=lambda name: T(name, (1, 4)))
    result, _ = run_tensor(site, model, np.ones((1, 4), "float32"), "--force", "--backend", "npu", code=1)
    assert "left every op of the model on the CPU" in result["error"]["message"]
    assert len(board.calls("vela")) == 1


@pytest.mark.slow
def test_the_cycle_counter_proves_the_npu(site, warm):
    board = site.add("a", "imx93")
    assert site.json("verify", MODEL, PHOTO).only["npu"]["verdict"] == "proven"
    board.behave(counter="none", output="zero")
    result = site.json("verify", MODEL, PHOTO, code=1).only
    assert (result["npu"]["verdict"], result["agreement"]["verdict"]) == ("delegated", "mismatch")


def test_a_crash_in_the_compiled_op_is_reported(site, warm):
    site.add("a", "imx93").behave(segfault="invoke")
    assert "SIGSEGV" in run(site, code=1).only["error"]["message"]


def test_ops_that_vela_leaves_to_the_cpu_run_there(site):
    site.add("a", "imx93", python=needs.board_python("tflite"))
    name = "movenet_lightning_int8.tflite"
    result = site.json("run", needs.kit(f"models/{name}"), *references.inputs(name)[:1], "--runs", 1).only
    assert result["npu"]["partitions"] > 1
    assert "GATHER_ND" in result["npu"]["cpu_ops"]
    references.assert_matches(name, result["inputs"])
