"""`npufleet_board` and env.sh, as an application on the board meets them."""

import json
import re
import sys

import pytest

from support import application, belt, needs
from support.needs import PROJECT

CALLS = """
import json, os, sys, numpy as np, npufleet_board
from PIL import Image

def refusal(call, *given):
    try:
        call(*given)
    except npufleet_board.Error as error:
        return str(error)

model, image = npufleet_board.load("detector"), Image.open(sys.argv[1])
pixels = np.asarray(image.resize((192, 192)))[None]
real, stored = model.invoke(pixels / 255), model.invoke([(pixels.astype(int) - 128).astype(np.int8)])
print(json.dumps({
    "names": [name for thing in (npufleet_board, model) for name in dir(thing) if name[0] != "_"],
    "answers": [model.predict(frame) for frame in (sys.argv[1], image, np.asarray(image))],
    "outputs": [[list(each.shape), each.dtype.name, bool((each == stored[0]).all())] for each in real],
    "refreshed": model.refresh(),
    "cached": os.listdir(os.environ["NPUFLEET_GRAPH_CACHE"]),
    "refusals": [
        refusal(npufleet_board.load, "detectr"),
        refusal(model.predict, "absent.jpg"),
        refusal(model.predict, pixels[0] * 1.0),
        refusal(model.invoke, pixels[:, :9]),
    ],
}))
"""


def push(site, model=belt.MODEL, *more):
    return site.json("push", "-b", "a", model, "--name", "detector", *more).only


def test_python_38_gets_the_answers_of_deploy_run(site):
    python = needs.board_python("tflite")
    board = site.add("a", python=python)
    push(site)
    seen = json.loads(application.output(site, python, "-c", CALLS, belt.PHOTO))
    assert seen["names"] == ["Error", "load", "invoke", "predict", "refresh"]
    assert board.taken() and seen["cached"] and seen["refreshed"] is False
    (expected,) = site.json("run", "detector", belt.PHOTO).only["inputs"]
    for answer in seen["answers"]:
        assert {**answer, "input": expected["input"], "picture": expected["picture"]} == expected
    assert seen["outputs"] == [[[1, 8, 576], "float32", True]]
    causes = ["It has: detector", "absent.jpg: No such file", "float64 [192, 192, 3]", "does not fit"]
    assert [cause in refusal for cause, refusal in zip(causes, seen["refusals"], strict=True)] == [True] * 4


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [({"take_nothing": True}, "would run on the CPU"), ({"fail": "create"}, "did not load")],
)
def test_it_never_falls_back_to_the_cpu(site, behaviour, words):
    site.add("a").behave(**behaviour)
    push(site)
    process = application.start(site, sys.executable, PROJECT / "examples/follow.py", "detector")
    out, err = process.communicate(f"{belt.PHOTO}\n")
    assert (process.returncode, out) == (1, "")
    assert re.search(f"npufleet_board.Error: .*{words}", err)


def test_the_example_follows_releases_and_outlives_a_bad_one(site):
    board = site.add("a")
    (site.folder / "names.txt").write_text("a\nb\nc\nd\n")
    push(site)
    with application.following(site) as ask:
        belt.assert_found_parts(ask(belt.PHOTO))
        board.behave(take_nothing=True)
        push(site, belt.version(site.folder, 1), "--labels", "names.txt")
        for _ in range(2):
            belt.assert_found_parts(ask(belt.PHOTO))
        board.behave(fail="cache")
        push(site, belt.version(site.folder, 2), "--labels", "names.txt")
        # As another version of deploy would, it is replaced under the application, before any ONNX import.
        (site.folder / "other").write_bytes(b"another archive")
        (site.folder / "other").replace(site.store("a") / "library.pyz")
        assert {found["label"] for found in ask(belt.PHOTO)["detections"]} == set("abcd")
        push(site, belt.ONNX)
        (site.store("a") / "library.pyz").unlink()
        belt.assert_found_parts(ask(belt.PHOTO))
    assert (ask.log.count("keeping the loaded release"), ask.log.count("a new release")) == (1, 2)
    assert "failed with the graph cache" in ask.log


def test_text_stays_text_in_busybox(site):
    odd = 'it\'s $(touch hacked) `touch hacked` "é" \\ *'
    delegate = "/usr/lib/libvx_delegate.so"
    site.add("a", deploy_dir=str(site.folder / odd), delegate=delegate, delegate_options={"k": odd + "\n;"})
    push(site)
    shell, script = (needs.program("busybox", "busybox"), "sh"), site.store("a") / "current/detector/env.sh"
    text = script.read_text()
    script.write_text("damaged")
    assert (push(site)["changed"], script.read_text()) == (False, text)
    printed = application.output(site, "env", "-0", shell=shell, env={"PYTHONPATH": "/mine"})
    variables = dict(line.split("=", 1) for line in printed.split("\0")[:-1])
    assert variables["NPUFLEET_MODEL"] == str(script.with_name("model.tflite").resolve())
    assert variables["NPUFLEET_DELEGATE"] == delegate
    assert json.loads(variables["NPUFLEET_DELEGATE_OPTIONS"]) == {"k": odd + "\n;"}
    assert variables["PYTHONPATH"] == f"{site.store('a')}/library.pyz:/mine"
    assert not (site.folder / "hacked").exists()


def test_the_manual_s_example_runs(site):
    site.add("a")
    push(site)
    (site.folder / "photo.jpg").write_bytes(belt.PHOTO.read_bytes())
    (example,) = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/application.md").read_text(), re.DOTALL)
    assert application.output(site, sys.executable, "-c", example).count("gear ") == 3
