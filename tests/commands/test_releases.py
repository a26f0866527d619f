"""`push`, `status` and `rollback`, and the store that they leave."""

import hashlib
import json
from pathlib import Path

import pytest

from support import belt
from support.site import findings


def sha(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def push(site, number, board="a"):
    model = belt.version(site.folder, number)
    site.json("push", "-b", board, model, "--name", "detector")
    return sha(model)


def live(site, board="a"):
    return sha(site.store(board) / "current/detector/model.tflite")


@pytest.mark.parametrize("flags", [[], ["--rollout"]])
def test_what_is_sent_for_the_boards_compiler_is_counted(site, flags):
    site.add("a", "imx93")
    pushed = site.json("push", "-b", "a", belt.MODEL, "--name", "parts", *flags).only
    assert pushed["sent_bytes"] == belt.MODEL.stat().st_size


def test_a_push_installs_a_whole_release_once(site):
    site.add("a")
    first = site.json("push", "-b", "a", belt.MODEL).only
    assert (first["changed"], first["sent_bytes"]) == (True, belt.MODEL.stat().st_size)
    release = site.store("a") / "current/parts"
    assert release.is_symlink()
    assert sorted(path.name for path in release.iterdir()) == [
        "env.sh",
        "labels.txt",
        "manifest.json",
        "model.tflite",
        "source.tflite",
    ]
    assert (release / "labels.txt").read_text() == "bolt\nnut\nwasher\ngear\n"
    manifest = json.loads((release / "manifest.json").read_text())
    assert (manifest["format"], manifest["plan"]["backend"], manifest["layout"]["task"]) == (
        1,
        "vx",
        "detect",
    )
    again = site.json("push", "-b", "a", belt.MODEL).only
    assert (again["changed"], again["sent_bytes"]) == (False, 0)
    (listed,) = site.json("status").only["models"]
    assert (listed["name"], listed["sha256"], sha(listed["path"])) == (
        "parts",
        sha(belt.MODEL),
        sha(belt.MODEL),
    )


def test_rollback_steps_back_and_can_go_forward_by_hash(site):
    site.add("a")
    one, two, three = (push(site, number) for number in (1, 2, 3))
    assert site.json("status").only["models"][0]["history"] == [two, one]
    for expected in (two, one):
        assert site.json("rollback", "-b", "a", "detector").only["model"]["sha256"] == live(site) == expected
    assert (
        "no earlier release" in site.json("rollback", "-b", "a", "detector", code=1).only["error"]["message"]
    )
    four = push(site, 4)
    site.json("rollback", "-b", "a", "detector")
    assert live(site) == one
    for expected in (three, four):
        site.json("rollback", "-b", "a", "detector", "--to", expected[:8].upper())
        assert live(site) == expected
    assert (
        four[:12]
        in site.json("rollback", "-b", "a", "detector", "--to", "0" * 9, code=1).only["error"]["hint"]
    )


def test_old_releases_are_collected_and_recent_ones_kept(site):
    site.add("a")
    hashes = [push(site, number) for number in range(9)]
    assert site.json("status").only["models"][0]["history"] == hashes[-2:-7:-1]
    assert len(list((site.store("a") / "releases").iterdir())) == 6


def test_run_uses_a_release_by_name_and_changes_none(site):
    site.add("a")
    site.add("b")
    current = push(site, 1)
    outcome = site.json("run", "detector", belt.PHOTO, code=1)
    assert outcome["a"]["model"] == {"name": "detector", "sha256": current, "compiled_sha256": None}
    belt.assert_found_parts(outcome["a"]["inputs"][0])
    assert "no release named 'detector'" in outcome["b"]["error"]["message"]
    assert (
        site.json("run", "-b", "a", "detector", belt.PHOTO, "--backend", "cpu").only["npu"]["verdict"]
        == "cpu"
    )
    site.json("run", belt.version(site.folder, 2), belt.PHOTO)
    assert [[model["sha256"] for model in result["models"]] for result in site.json("status").results] == [
        [current],
        [],
    ]


def test_a_damaged_release_is_noticed_and_a_push_mends_it(site):
    site.add("a")
    good = push(site, 1)
    model = site.store("a") / "current/detector/model.tflite"
    model.chmod(0o644)
    model.write_bytes(b"x" * model.stat().st_size)
    assert "release-damaged" in findings(site.json("status").only)
    assert "damaged" in site.json("run", "detector", belt.PHOTO, code=1).only["error"]["message"]
    assert site.json("push", "-b", "a", "v1.tflite", "--name", "detector").only["changed"] is True
    assert live(site) == good


def test_a_store_of_a_later_format_is_left_alone(site):
    site.add("a")
    before = push(site, 1)
    (site.store("a") / "format").write_text("2\n")
    error = site.json("push", "-b", "a", belt.MODEL, "--name", "detector", code=1).only["error"]
    assert "Upgrade" in error["hint"]
    assert live(site) == before


def test_status_names_the_boards_that_drifted(site):
    for name in "abcd":
        site.add(name)
    push(site, 1, "a,b")
    push(site, 2, "c")
    site.json("push", "-b", "a", belt.ONNX, "--name", "extra")
    assert [result["drifted"] for result in site.json("status").results] == [
        [],
        [],
        ["detector"],
        ["detector"],
    ]
    assert site.deploy("status").out.count("(drifted)") == 1


@pytest.mark.parametrize("name", ["../escape", ".hidden", "", "a\nb", "x" * 300])
def test_a_name_that_is_no_file_name_is_refused(site, name):
    site.add("a")
    assert "cannot name a release" in site.json("push", "-b", "a", belt.MODEL, "--name", name, code=2).err
    assert not (site.store("a") / "current").exists()


@pytest.mark.parametrize("words", [["push", belt.MODEL], ["rollback", "detector"], ["forget-key"]])
def test_a_command_that_changes_boards_must_be_told_which(site, words):
    site.add("a")
    assert "--board" in site.json(*words, code=2).document["error"]["hint"]
