"""The agent under the Pythons and packages that boards have."""

import subprocess
import sys

import pytest

from support import belt, needs
from support.site import findings


@pytest.mark.parametrize(
    ("environment", "model", "runtime", "verdict"),
    [
        ("tflite", belt.MODEL, "tflite_runtime", "delegated"),
        ("tflite", belt.ONNX, "onnxruntime", "cpu"),
        ("oldest", belt.ONNX, "onnxruntime", "cpu"),
    ],
)
def test_python_38_runs_a_model(site, environment, model, runtime, verdict):
    site.add("a", python=needs.board_python(environment))
    assert site.json("ping").only["python"].startswith("3.8.")
    outcome = site.json("run", model, belt.PHOTO)
    assert (outcome.only["backend"]["runtime"], outcome.only["npu"]["verdict"]) == (runtime, verdict)
    belt.assert_found_parts(outcome.only["inputs"][0])
    assert outcome.file(outcome.only["inputs"][0]["picture"]).read_bytes()[:2] == b"\xff\xd8"


def test_without_pillow_the_host_decodes(site):
    site.add("with", python=needs.board_python("tflite"))
    site.add("without", python=needs.board_python("no-pillow"))
    (site.folder / "note.jpg").write_text("not a photo")
    outcome = site.json("run", belt.MODEL, "note.jpg", belt.PHOTO, code=1)
    result = outcome["without"]
    assert [entry["status"] for entry in result["inputs"]] == ["failed", "ok"]
    assert result["inputs"][1]["detections"] == outcome["with"]["inputs"][1]["detections"]
    assert outcome.file(result["inputs"][1]["picture"]).exists()
    assert "host-decoding" in findings(result)
    assert (result["timing"]["pre_ms"], result["npu"]["verdict"]) == (None, "delegated")


def test_without_numpy_facts_and_push_work_and_run_says_why_not(site):
    site.add("a", python=needs.board_python("bare"))
    assert site.json("facts").only["facts"]["soc"] == "imx8mp"
    pushed = site.json("push", "-b", "a", belt.MODEL).only
    assert (pushed["changed"], pushed["backend"]["name"]) == (True, "vx")
    assert "numpy" in findings(pushed)["no-runtime"]["message"]
    assert "has no numpy" in site.json("run", belt.MODEL, belt.PHOTO, code=1).only["error"]["message"]


def test_a_broken_runtime_is_passed_over(site):
    package = site.folder / "packages" / "tflite_runtime"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "interpreter.py").write_text(
        "def Interpreter(**options):\n    raise SystemError('built for numpy 1')"
    )
    site.add("a", deploy_env={"PYTHONPATH": str(package.parent)})
    assert "built for numpy 1" in site.json("facts").only["facts"]["packages"]["tflite_runtime"]["error"]
    assert site.json("run", belt.MODEL, belt.PHOTO).only["backend"]["runtime"] == "ai_edge_litert"


def test_a_release_runs_by_hand(site):
    board = site.add("a")
    site.json("push", "-b", "a", belt.MODEL, "--name", "detector")
    command = [sys.executable, site.store("a") / "agent.pyz", "run"]
    done = subprocess.run([*command, "detector", belt.PHOTO], env=board.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Backend: vx (it holds 1 part(s)" in done.stdout
    assert done.stdout.count(" gear ") == 3
    assert (site.folder / "img_vis.jpg").read_bytes()[:2] == b"\xff\xd8"
    wrong = subprocess.run([*command, "detectr", belt.PHOTO], env=board.env, capture_output=True, text=True)
    assert (wrong.returncode, wrong.stderr.splitlines()[1]) == (1, "It has: detector.")
