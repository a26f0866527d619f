"""`--hooks`: the user's own prepare, decode and draw."""

import json
import os
import re
import sys

import numpy as np
import pytest
from PIL import Image

from npufleet import Fleet, samples
from npufleet.inference.hooks import read_hooks
from npufleet.models import load_model
from npufleet.results.encoding import to_data
from npufleet_agent.vision import InputError, Processor
from support import application, belt, needs
from support.needs import PROJECT
from support.site import findings

(MANUAL,) = re.findall(r"```python\n(import numpy.*?)```", (PROJECT / "docs/hooks.md").read_text(), re.DOTALL)
# Leaves a file that names each process that runs it.
TELLTALE = "import os\nopen(f'{}/ran-{{os.getpid()}}', 'w').close()\nprint('loaded')\n"
# With this, only the hooks can find anything.
RAW = ("--task", "raw", "--hooks", "mine.py")


@pytest.fixture
def mine(site):
    path = site.folder / "mine.py"
    path.write_text(MANUAL + TELLTALE.format(site.folder))
    return path


def ran_here(site):
    return (site.folder / f"ran-{os.getpid()}").exists()


def answered(tmp_path, source):
    """The sample detector's answer and picture, for outputs that hold one sure object."""
    (tmp_path / "mine.py").write_text(source)
    processor = Processor(
        load_model(belt.MODEL).layout, ["a"], hooks=to_data(read_hooks(tmp_path / "mine.py"))
    )
    outputs = [np.full((1, 8, 576), -128, np.int8)]
    outputs[0][0, :5, 0] = [0, 0, -64, -64, 127]
    prepared = processor.prepare(processor.read(belt.PHOTO.read_bytes(), "photo.jpg"))
    answer = processor.decode(prepared, outputs)
    return answer, processor.draw(prepared, answer, outputs)


@pytest.mark.parametrize("environment", ["tflite", "no-pillow"])
def test_the_manual_s_hooks_run(site, mine, environment):
    site.add("a", python=needs.board_python(environment))
    outcome = site.json("run", belt.MODEL, belt.PHOTO, *RAW)
    (entry,) = outcome.only["inputs"]
    belt.assert_found_parts(entry)
    assert entry["extra"] == {"count": 8}
    assert (np.asarray(Image.open(outcome.file(entry["picture"]))) @ [1, -1, -1] > 120).sum() > 1000
    assert ran_here(site) == (environment == "no-pillow")


@pytest.mark.slow
def test_verify_holds_the_hooks_answers_to_the_cpu_s(site, mine):
    board = site.add("a", threads=1)
    agreement = site.json("verify", belt.MODEL, belt.PHOTO, *RAW).only["agreement"]
    assert agreement["verdict"] == "match"
    assert "results-agree" in [evidence["code"] for evidence in agreement["evidence"]]
    board.behave(output="zero_scores")
    assert (
        site.json("verify", belt.MODEL, belt.PHOTO, *RAW, code=1).only["agreement"]["verdict"] == "mismatch"
    )


@pytest.mark.slow
def test_eval_bench_and_playbooks_take_hooks(site, mine):
    site.add("a", "imx8mm")
    parts, labels = json.loads(samples.PHOTO_TRUTH.read_text())["parts"], load_model(belt.MODEL).labels
    width, height = Image.open(belt.PHOTO).size
    boxes = [(labels.index(part["label"]), *part["box"]) for part in parts]
    dataset = {
        "images": [{"id": 0, "file_name": "photo.jpg", "width": width, "height": height}],
        "annotations": [
            {"image_id": 0, "category_id": kind, "bbox": [x, y, right - x, bottom - y]}
            for kind, x, y, right, bottom in boxes
        ],
        "categories": [{"id": index, "name": name} for index, name in enumerate(labels)],
    }
    (site.folder / "photo.jpg").write_bytes(belt.PHOTO.read_bytes())
    (site.folder / "coco.json").write_text(json.dumps(dataset))
    assert site.json("eval", belt.MODEL, "coco.json", *RAW).only["metrics"]["map50"] > 0.95

    swept = site.json("bench", belt.MODEL, "--input", "photo.jpg", "--runs", "2", "--out", "sweep", *RAW)
    belt.assert_found_parts(swept.only["inputs"][0])
    assert "--hooks" in site.json("bench", "--resume", "sweep", code=2).document["error"]["hint"]
    site.json("bench", "--resume", "sweep", "--hooks", "mine.py")

    task = {"push": {"model": str(belt.MODEL), "name": "detector", "hooks": "mine.py"}}
    (site.folder / "site.yml").write_text(json.dumps([{"hosts": "all", "tasks": [task]}]))
    site.json("play", "site.yml")
    assert (site.store("a") / "current/detector/hooks.py").read_text() == mine.read_text()


@pytest.mark.slow
def test_a_release_s_hooks_run_on_its_board_and_never_here(site, mine):
    site.add("a", threads=1)
    site.add("b", python=needs.board_python("no-pillow"))
    pushing = ("push", "-b", "all", belt.MODEL, "--name", "detector", *RAW)
    assert [site.json(*pushing)["a"]["changed"] for _ in range(2)] == [True, False]
    outcome = site.json("run", "detector", belt.PHOTO, "--backend", "cpu", code=1)
    belt.assert_found_parts(outcome["a"]["inputs"][0])
    for refused in (outcome["b"], site.json("verify", "-b", "a", "detector", belt.PHOTO, code=1).only):
        assert "mine.py with --hooks" in refused["error"]["hint"]
    assert not ran_here(site)
    assert Fleet(None, "a").verify("detector", belt.PHOTO, hooks=mine).results[0].agreement.verdict == "match"

    with application.following(site) as ask:
        belt.assert_found_parts(ask(belt.PHOTO))
        mine.write_text("import absent\n" + MANUAL)
        assert site.json(*pushing)["a"]["changed"]
        assert ask(belt.PHOTO)["extra"] == {"count": 8}
    assert "keeping the loaded release: mine.py:1: ModuleNotFoundError" in ask.log
    site.json("rollback", "-b", "a", "detector")
    by_hand = application.output(
        site, sys.executable, site.store("a") / "agent.pyz", "run", "detector", belt.PHOTO
    )
    assert by_hand.count(" gear ") == 3


def test_a_model_that_stays_loaded_takes_hooks(site, mine):
    site.add("a")
    with Fleet() as fleet, fleet.load(belt.MODEL, hooks=mine, layout={"task": "raw"}) as model:
        (result,) = model.run(np.asarray(Image.open(belt.PHOTO))).results
    belt.assert_found_parts(to_data(result.inputs[0]))
    assert not ran_here(site)


def test_a_file_beside_the_model_never_runs(site, mine):
    site.add("a")
    model = belt.version(site.folder, 1)
    for name in ("v1.py", "hooks.py"):
        (site.folder / name).write_text(mine.read_text())
    (site.folder / "v1.yaml").write_text("hooks: mine.py\n")
    site.deploy("run", model, belt.PHOTO)
    (site.folder / "v1.yaml").unlink()
    assert "extra" not in site.json("run", model, belt.PHOTO).only["inputs"][0]
    assert not list(site.folder.glob("ran-*"))


def test_the_table_shows_an_answer_of_the_user_s_own_kind(site, mine):
    site.add("a")
    mine.write_text("def decode(outputs, context):\n    return {'extra': {'rows': outputs[0].shape[1]}}\n")
    assert "{'rows': 8}" in site.deploy("run", belt.MODEL, belt.PHOTO, "--hooks", mine).out


def test_an_error_names_the_user_s_line(site, mine):
    site.add("a")
    mine.write_text("import json\n\ndef decode(outputs, context):\n    return json.loads('{')\n")
    result = site.json("run", belt.MODEL, belt.PHOTO, "--hooks", mine, code=1).only
    assert "mine.py:4: JSONDecodeError" in result["inputs"][0]["error"]["message"]
    assert result["error"]["hint"] == "The line is: return json.loads('{')"
    assert "backend-failed" not in findings(result)


@pytest.mark.parametrize(
    ("source", "words"), [("x = 1\ndef decode(:\n", "mine.py:2"), ("def decod(): ...", "defines none of")]
)
def test_a_bad_file_is_refused_before_any_board(site, mine, source, words):
    site.add("a", python="/no/python")
    mine.write_text(source)
    assert words in site.json("run", belt.MODEL, belt.PHOTO, *RAW, code=2).document["error"]["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_file(mine, encoding):
    clean = read_hooks(mine)
    mine.write_bytes(clean.source.replace("\n", "\r\n").encode(encoding))
    assert read_hooks(mine) == clean


def test_our_decoder_maps_boxes_as_prepare_says(tmp_path):
    source = "def prepare(_, given):\n given.photo_box = 0, 0, 384, 192\n return [[[0.0] * 3] * 192] * 192"
    answer, picture = answered(tmp_path, source)
    (found,), (width, height) = answer["detections"], Image.open(belt.PHOTO).size
    assert found["box"] == pytest.approx(
        np.array([3 / 16, 3 / 8, 5 / 16, 5 / 8]) * ([width, height] * 2), abs=0.1
    )
    assert picture[:2] == b"\xff\xd8"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("prepare = lambda image, context: [[[0.0] * 3] * 192] * 192", "did not say where it put the photo"),
        ("prepare = lambda image, context: image.resize((9, 9))", "another size"),
        ("prepare = lambda image, context: [1.0]", "does not fit"),
        ("prepare = lambda image, context: None", "returned nothing"),
        ("prepare = lambda image: image", "cannot be called"),
        ("decode = lambda *_: exit(3)", "mine.py:1: SystemExit"),
        ("decode = lambda *_: []", "is a list"),
        ("decode = lambda *_: {'boxes': []}", "has the keys"),
        ("decode = lambda *_: {'extra': {1}}", "no form in JSON"),
        ("decode = lambda *_: {'classes': [{'class_id': 0, 'score': float('nan')}]}", "finite"),
        ("decode = lambda *_: {'detections': [dict(class_id=0, score=1, box=[5, 5, 2, 2])]}", "not x1, y1"),
        ("draw = lambda *_: 7", "draw returned"),
    ],
)
def test_what_cannot_be_used_fails_its_input(tmp_path, source, words):
    with pytest.raises(InputError, match=words):
        answered(tmp_path, source)
