"""`run`: backends, results, pictures and bad input."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from support import belt, needs, references
from support.site import findings


def test_the_document_the_table_and_the_picture(site):
    board = site.add("a")
    outcome = site.json("run", belt.MODEL, belt.PHOTO, "--out", "here", "--runs", "4")
    assert json.loads((site.folder / "here/result.json").read_text()) == outcome.document
    assert {
        "format": 1,
        "command": "run",
        "complete": True,
        "error": None,
    }.items() <= outcome.document.items()
    result = outcome.only
    assert (result["simulated"], result["backend"]["name"], result["backend"]["accelerator"]) == (
        True,
        "vx",
        "npu",
    )
    assert result["npu"]["delegated_ops"] == result["npu"]["total_ops"] == len(board.taken()[0])
    assert (result["npu"]["verdict"], result["npu"]["signal"], result["timing"]["runs"]) == (
        "delegated",
        None,
        4,
    )
    assert all(result["timing"][f"{stage}_ms"] > 0 for stage in ("load", "first", "p50", "pre", "post"))
    belt.assert_found_parts(result["inputs"][0])
    assert result["inputs"][0]["picture"] == "a/belt.jpg"
    with Image.open(outcome.file("a/belt.jpg")) as drawn, Image.open(belt.PHOTO) as plain:
        assert (np.abs(np.asarray(drawn, int) - np.asarray(plain, int)) > 60).mean() > 0.005
    assert "Vx delegate" in outcome.file(result["log"]).read_text()
    assert "holds a run already" in site.json("run", belt.MODEL, belt.PHOTO, "--out", "here", code=2).err
    table = site.deploy("run", belt.MODEL, belt.PHOTO).out
    assert all(word in table for word in ("a (simulated)", "vx (npu)", "delegated", "washer"))


def test_the_count_is_what_the_delegate_took(site):
    board = site.add("a")
    board.behave(refuse_nodes=[3, 9])
    result = site.json("run", belt.MODEL, belt.PHOTO).only
    npu, taken = result["npu"], board.taken()
    assert (npu["delegated_ops"], npu["partitions"]) == (sum(map(len, taken)), len(taken))
    assert npu["total_ops"] - npu["delegated_ops"] == sum(npu["cpu_ops"].values()) == 2
    assert "partial-delegation" in findings(result)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"take_nothing": True}, "took no part"),
        ({"fail": "create"}, "did not load"),
        ({"fail": "invoke"}, "first inference"),
    ],
)
def test_auto_goes_on_aloud_and_npu_fails(site, fault, reason):
    site.add("a").behave(**fault)
    outcome = site.json("run", belt.MODEL, belt.PHOTO)
    assert (outcome.only["backend"]["name"], outcome.only["npu"]["verdict"]) == ("cpu", "cpu")
    assert reason in findings(outcome.only)["npu-not-used"]["message"]
    assert "warning: a: using the CPU" in outcome.err
    assert (
        reason
        in site.json("run", belt.MODEL, belt.PHOTO, "--backend", "npu", code=1).only["error"]["message"]
    )


def test_the_inventory_overrides_what_is_detected(site):
    board = site.add("moved", delegate="/opt/libvx_delegate.so.2", delegate_options={"device_id": 1})
    board.install_delegate("/opt/libvx_delegate.so.2", "vx")
    board.remove("/usr/lib/libvx_delegate.so")
    site.add("other", delegate="/opt/libother.so").install_delegate("/opt/libother.so", "vx")
    site.add("cpu", backend="cpu", threads=1)
    site.add("mini", soc="i.MX 8M Mini")
    outcome = site.json("run", belt.MODEL, belt.PHOTO)
    chosen = [(result["backend"]["name"], result["npu"]["verdict"]) for result in outcome.results]
    assert chosen == [("vx", "delegated"), ("external", "unknown"), ("cpu", "cpu"), ("cpu", "cpu")]
    assert outcome["cpu"]["backend"]["threads"] == 1
    assert "npu-not-used" not in findings(outcome["cpu"]) | findings(outcome["mini"])


def test_passing_over_the_inventorys_delegate_is_a_warning(site):
    site.add("a", delegate="/opt/libmistyped.so")
    result = site.json("run", belt.MODEL, belt.PHOTO).only
    assert (result["backend"]["name"], findings(result)["backend-unavailable"]["severity"]) == (
        "vx",
        "warning",
    )


def test_a_pipe_among_the_photos_costs_only_itself(site):
    site.add("a", None)
    os.mkfifo("camera.jpg")
    pipe, photo = site.json("run", belt.MODEL, "camera.jpg", belt.PHOTO, code=1).only["inputs"]
    assert pipe["error"]["message"] == "camera.jpg: is not a regular file"
    belt.assert_found_parts(photo)


def test_a_crash_costs_one_board(site):
    site.add("a").behave(segfault="invoke")
    site.add("b")
    outcome = site.json("run", belt.MODEL, belt.PHOTO, code=1)
    assert "SIGSEGV during the first inference" in outcome["a"]["error"]["message"]
    assert outcome["a"]["inputs"][0]["status"] == "skipped"
    belt.assert_found_parts(outcome["b"]["inputs"][0])


def test_folders_globs_and_a_bad_photo(site):
    site.add("a", None)
    for folder in ("one", "two"):
        (site.folder / "photos" / folder).mkdir(parents=True)
        shutil.copy(belt.PHOTO, f"photos/{folder}/same.JPG")
    (site.folder / "photos/notes.txt").write_text("no photo")
    (site.folder / "photos/broken.jpg").write_bytes(belt.PHOTO.read_bytes()[:300])
    outcome = site.json("run", belt.MODEL, "photos", code=1)
    assert outcome.only["simulated"] is False
    entries = [(entry["input"], entry["status"], entry["picture"]) for entry in outcome.only["inputs"]]
    assert entries == [
        ("photos/broken.jpg", "failed", None),
        ("photos/one/same.JPG", "ok", "a/same.jpg"),
        ("photos/two/same.JPG", "ok", "a/same-2.jpg"),
    ]
    assert outcome.only["error"]["message"].startswith("photos/broken.jpg: ")
    assert "notes.txt" in findings(outcome.document)["inputs-skipped"]["message"]
    assert len(site.json("run", belt.MODEL, "photos/*/*.JPG").only["inputs"]) == 2


def test_many_photos_are_streamed_and_not_stored(site):
    site.add("a", None)
    (site.folder / "photos").mkdir()
    with Image.open(belt.PHOTO) as photo:
        for width in range(300, 320):
            photo.resize((width, 240)).save(f"photos/{width}.jpg")
    entries = site.json("run", belt.MODEL, "photos").only["inputs"]
    assert [entry["width"] for entry in entries] == list(range(300, 320))
    assert len(list((site.store("a") / "files").iterdir())) == 1


def test_raw_saves_real_values(site):
    site.add("a", None)
    outcome = site.json("run", belt.MODEL, belt.PHOTO, "--raw")
    with np.load(outcome.file(outcome.only["inputs"][0]["raw"])) as saved:
        (tensor,) = saved.values()
    best = outcome.only["inputs"][0]["detections"][0]["score"]
    assert tensor[0, 4:].max() == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.tflite", belt.MODEL.read_bytes()[:20000], "truncated"),
        ("lfs.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "LFS"),
        ("best.pt", b"PK\3\4" + bytes(100), "PyTorch"),
    ],
    ids=["truncated", "lfs", "torch"],
)
def test_a_bad_model_is_refused_before_any_board_is_touched(site, name, content, cause):
    site.add("a")
    (site.folder / name).write_bytes(content)
    error = site.json("run", name, belt.PHOTO, code=2).document["error"]
    assert error["message"].startswith(name)
    assert cause in error["message"] + error["hint"]
    assert not (site.store("a") / "agents").exists()
    assert not (site.folder / "results").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["run", "-b", "imx8mp-1", belt.MODEL, belt.PHOTO], "Did you mean 'imx8mp-01'"),
        (["run", belt.MODEL, belt.PHOTO, "--backend", "npv"], "Did you mean 'npu'"),
        (["run", belt.MODEL, belt.PHOTO, "--conf", "25"], "between 0 and 1"),
        (["run", belt.MODEL, belt.PHOTO, "--timeout", "soon"], "not a time"),
        (["run", belt.MODEL], "INPUT"),
        (["-b", "all", "ping"], "Options follow the command"),
        (["rnu"], "Did you mean 'run'"),
    ],
)
def test_bad_usage_still_gives_one_document(site, words, said):
    site.add("imx8mp-01")
    outcome = site.json(*words, code=2)
    assert said in outcome.err
    assert (outcome.document["complete"], outcome.results) == (False, [])


def test_a_photo_in_the_models_place(site):
    site.add("a")
    shutil.copy(belt.PHOTO, "photo.jpg")
    assert "Name the model first" in site.json("run", "photo.jpg", belt.MODEL, code=2).err


def test_out_overwrites_none_of_the_users_files(site):
    site.add("a", None)
    photo = site.folder / "photos/a/belt.jpg"
    photo.parent.mkdir(parents=True)
    shutil.copy(belt.PHOTO, photo)
    before = photo.read_bytes()
    outcome = site.json("run", belt.MODEL, photo, "--out", "photos")
    assert outcome.only["inputs"][0]["picture"] == "a-2/belt.jpg"
    assert photo.read_bytes() == before
    (photo.parent / "report.html").write_text("mine")
    site.json("ping", "--out", photo.parent, code=2)


def test_names_stay_text(site):
    odd = 'it\'s [bold red] "$(touch pwned)" `id`'
    site.add("../b<oard", deploy_dir=str(site.folder / odd), deploy_env={"NOTE": odd})
    shutil.copy(belt.MODEL, f"{odd}.tflite")
    shutil.copy(belt.PHOTO, f"{odd}.jpg")
    (site.folder / "labels.txt").write_text("[link=x]bolt\nnut\nwasher\nge\x1b[2Jar\n")
    assert (
        site.json("push", "-b", "all", f"{odd}.tflite", "--labels", "labels.txt").only["model"]["name"] == odd
    )
    outcome = site.deploy("run", odd, f"{odd}.jpg", "--out", "out")
    assert outcome.code == 0
    assert all(words in outcome.out for words in (odd, "../b<oard", "[link=x]bolt"))
    assert "\x1b" not in outcome.out + outcome.err
    assert len(list((site.folder / "out").glob("*/*.jpg"))) == 1
    assert list(site.folder.parent.parent.rglob("pwned")) == []


@pytest.mark.parametrize("name", references.RUNNABLE)
def test_each_kit_model_matches_its_reference(site, name):
    model = needs.kit(f"models/{name}")
    site.add("a", None, threads=1)
    references.assert_matches(name, site.json("run", model, *references.inputs(name, 3)).only["inputs"])
