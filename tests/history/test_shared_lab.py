"""A release's origin, `remove`, `sync` and `lab`."""

import getpass
import json
import signal
import socket
from pathlib import Path

from npufleet.results.document import now
from support import belt
from support.site import findings


def push(site, boards, model, *more):
    return site.json("push", "-b", boards, model, "--name", "detector", *more)


def release(site, board="a"):
    (found,) = site.json("status", "-b", board).only["models"]
    return found


def test_an_origin_outlasts_an_unchanged_push_and_returns_with_a_rollback(site):
    site.add("a")
    first, before = belt.version(site.folder, 1), now()
    push(site, "a", first.name, "--note", "night shift")
    origin = release(site)["origin"]
    assert (origin["file"], origin["user"], origin["host"]) == (
        str(first),
        getpass.getuser(),
        socket.gethostname(),
    )
    assert before <= origin["pushed"] <= now()
    assert not push(site, "a", first.rename("other.tflite"), "--note", "day shift").only["changed"]
    push(site, "a", belt.version(site.folder, 2), "--rollout")
    assert release(site)["origin"]["file"].endswith("v2.tflite")
    site.json("rollback", "-b", "a", "detector")
    assert release(site)["origin"] == {**origin, "note": "day shift"}
    assert "note: day shift" in site.deploy("status").out
    (site.store("a") / "origins/detector.json").write_text("{")
    assert release(site)["origin"] is None


def test_another_task_warns_and_a_removal_spares_other_names(site):
    site.add("a")
    assert "task-changed" not in findings(push(site, "a", belt.MODEL).only)
    site.json("push", "-b", "a", belt.MODEL, "--name", "twin")
    for more in (["--check"], []):
        assert "task-changed" in findings(push(site, "a", belt.MODEL, "--task", "raw", *more).only)
    removals = [site.json("remove", "-b", "a", "detector", *more).only for more in (["--check"], [], [])]
    assert [result["changed"] for result in removals] == [True, True, False]
    assert (release(site)["name"], release(site)["intact"]) == ("twin", True)
    assert len(list((site.store("a") / "releases").iterdir())) == 1


def test_sync_follows_most_boards_of_its_kind(site):
    for name in "abcd":
        site.add(name)
    site.add("other", "imx8mm")
    site.add("down", python="/no/python")
    Path("hooks.py").write_text("def decode(outputs, context):\n    return {'classes': []}\n")
    push(site, "b,other", belt.version(site.folder, 1))
    push(site, "c", belt.version(site.folder, 2), "--hooks", "hooks.py", "--note", "good")
    assert "agree on no version" in site.json("sync", "-b", "a", code=1).err
    push(site, "d", "v2.tflite", "--hooks", "hooks.py")
    forecast = site.json("sync", "-b", "a", "--check")
    assert (forecast.only["changed"], forecast.only["peer"]) == (True, "c")
    assert "down could not be read" in forecast.err
    assert not (site.store("a") / "current").exists()
    assert site.json("sync", "-b", "a").only["changed"]
    assert len({(site.store(name) / "current/detector").readlink() for name in "ac"}) == 1
    assert release(site)["origin"] == {**release(site, "c")["origin"], "synced_from": "c"}
    assert not site.json("sync", "-b", "a", "--from", "d").only["changed"]


def test_sync_compiles_from_the_source_and_never_falls_to_the_cpu(site):
    for name in "abc":
        site.add(name, "imx93")
    site.boards["c"].remove("/usr/lib/libethosu_delegate.so")
    assert push(site, "b", belt.MODEL).only["model"]["compiled_sha256"]
    outcome = site.json("sync", "-b", "a,c", code=1)
    assert (outcome["a"]["status"], outcome["c"]["status"]) == ("ok", "failed")
    manifests = [
        json.loads((site.store(name) / "current/detector/manifest.json").read_text()) for name in "ab"
    ]
    assert manifests[0]["plan"]["compiled_by"] == manifests[1]["plan"]["compiled_by"]
    assert manifests[0]["files"] == manifests[1]["files"]


def test_the_lab_serves_until_it_is_stopped_and_keeps_its_releases(site):
    for changed in (True, False):
        with site.spawn("lab", "--json", "imx8mp") as lab:
            try:
                (board,) = json.loads(lab.stdout.readline())["results"]
                pushed = push(site, "imx8mp-01", "deploy-lab/parts.tflite", "-i", board["inventory"]).only
                assert (pushed["changed"], pushed["simulated"]) == (changed, True)
                assert "a lab is running there" in site.json("lab", code=2).err
            finally:
                lab.send_signal(signal.SIGTERM)
            assert site.finish(lab).code == 0


def test_the_lab_writes_over_no_inventory(site):
    Path("inventory.yml").write_text("mine")
    assert "holds other files" in site.json("lab", "--folder", ".", code=2).err
    assert "imx8mp" in site.json("lab", "imx8pm", code=2).err
    assert Path("inventory.yml").read_text() == "mine"
