"""What users stored with the release opens whole. data/README.md says what the files hold."""

import csv
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from released.fixed_key import STORED_PORT, FixedKeyServer
from support import belt, servers

DATA = Path(__file__).parent / "data"
BOARD = "imx8mp-01"


def unpack(name, folder):
    subprocess.run(["tar", "-xf", DATA / name, "-C", folder], check=True)


def stored(run):
    return json.loads(Path(run, "result.json").read_text())


def assert_holds(today, released):
    """Today's data has all of the release's, and may have further keys."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert_holds(today[key], value)
    elif isinstance(released, list):
        for pair in zip(today, released, strict=True):
            assert_holds(*pair)
    else:
        assert today == released


@pytest.fixture
def store(site):
    site.add(BOARD)
    unpack("store.tar.xz", site.store(BOARD).parent)
    return site.store(BOARD)


@pytest.fixture
def runs(site):
    unpack("runs.tar.xz", site.folder)


def test_a_store_keeps_its_releases_and_their_history(site, store):
    assert_holds(site.json("status").only["models"], json.loads((DATA / "status.json").read_text()))
    result = site.json("run", "detector", belt.PHOTO).only
    assert result["npu"]["verdict"] == "delegated"
    belt.assert_found_parts(result["inputs"][0])

    current = store / "current/detector/model.tflite"
    versions = {number: belt.version(site.folder, number).read_bytes() for number in (1, 2, 3, 4)}
    assert current.read_bytes() == versions[3]
    for number in (2, 1):
        site.json("rollback", "-b", BOARD, "detector")
        assert current.read_bytes() == versions[number]
    site.json("rollback", "-b", BOARD, "detector", "--to", hashlib.sha256(versions[4]).hexdigest())
    assert current.read_bytes() == versions[4]


def test_a_push_of_the_same_file_gives_the_stored_manifest(site, store):
    def manifest():
        found = json.loads((store / "current/detector/manifest.json").read_text())
        # The key covers the delegate's size, and the lab's stand-in is compiled anew on each computer.
        del found["plan"]["cache_key"]
        return found

    before = manifest()
    site.json("push", "-b", BOARD, belt.version(site.folder, 3), "--name", "detector")
    assert manifest() == before


@pytest.mark.parametrize("agent", ["released", "today"])
def test_the_agent_runs_a_stored_release_by_hand(site, store, agent):
    if agent == "today":
        site.json("push", "-b", BOARD, belt.MODEL, "--name", "other")
    command = [sys.executable, store / "agent.pyz", "run", "detector", belt.PHOTO]
    env = {**os.environ, **site.boards[BOARD].env}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(label in done.stdout for label in ("bolt", "nut", "washer", "gear"))
    assert Path("img_vis.jpg").exists()


@pytest.mark.parametrize("same_key", [True, False])
def test_a_remembered_host_key_still_counts(site, home, same_key):
    with FixedKeyServer() if same_key else servers.openssh() as server:
        site.add("a", None, server)
        keys = home / ".local/state/npufleet/host_keys.jsonl"
        keys.parent.mkdir(parents=True)
        text = (DATA / "host_keys.jsonl").read_text().replace(f":{STORED_PORT}", f":{server.port}")
        keys.write_text(text)
        outcome = site.deploy("ping")
    assert (outcome.code, "changed" in outcome.err) == ((0, False) if same_key else (4, True)), outcome.err
    assert keys.read_text() == text


@pytest.mark.parametrize("run", ["run", "verify", "eval", "bench"])
def test_a_run_is_reported_in_every_format(site, runs, run):
    results = stored(run)["results"]
    for name in ("report.html", "report.md", "report.csv", "report.xml"):
        site.json("report", run, "-o", name)
        assert BOARD in Path(name).read_text()
    rows = list(csv.DictReader(Path("report.csv").read_text("utf-8-sig").splitlines()))
    assert [row["status"] for row in rows] == [result["status"] for result in results]
    assert rows[0]["sha256"] == results[0]["model"]["sha256"]
    assert rows[0]["verdict"] == results[0]["npu"]["verdict"]
    assert float(rows[0]["p50_ms"]) == pytest.approx(results[0]["timing"]["p50_ms"], rel=0.01)
    if run == "eval":
        assert float(rows[0]["metrics.map50"]) == pytest.approx(results[0]["metrics"]["map50"], rel=0.01)
    assert ("data:image/jpeg" in Path("report.html").read_text()) == (run in ("run", "verify"))
    # A run that did not finish adds a case.
    assert len(ElementTree.parse("report.xml").findall(".//testcase")) == len(results) + (run == "bench")


def test_an_unfinished_sweep_is_resumed_and_compared(site, runs):
    site.add(BOARD)
    before = stored("bench")
    assert [result["status"] for result in before["results"]] == ["ok", "skipped"]
    before["options"]["directory"] = str(site.folder)
    Path("bench/result.json").write_text(json.dumps(before))
    shutil.copytree("bench", "before")

    outcome = site.json("bench", "--resume", "bench")
    cpu, npu = outcome.results
    assert outcome.document["complete"]
    assert_holds(cpu, before["results"][0])
    assert (npu["status"], npu["backend"]["name"], npu["timing"]["runs"]) == ("ok", "vx", 5)
    compared = site.json("compare", "before", "bench").results
    assert compared[0]["outcome"] == "same"
    assert compared[0]["base_ms"] == cpu["timing"]["p50_ms"]
