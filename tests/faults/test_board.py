"""The board's disk, clock, memory and files misbehave."""

import glob
import hashlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import npufleet
from npufleet_agent.calls import Failure
from npufleet_agent.session import Session
from npufleet_agent.store import disk as store_disk
from npufleet_agent.store import uploads
from support import belt, needs, servers
from support.disks import mounting
from support.site import Outcome, findings
from support.waiting import until


@pytest.mark.parametrize(
    ("options", "said"), [("size=2m", "too full"), ("size=4k", "full"), ("ro", "read-only")]
)
def test_a_full_or_read_only_disk(site, options, said):
    disk = site.folder / "disk"
    site.add("a", deploy_dir=str(disk / "store"), deploy_launcher=mounting(disk, options))
    site.add("b")
    outcome = site.json("push", "-b", "all", belt.padded(site.folder, 3), code=1)
    assert said in outcome["a"]["error"]["message"]
    assert "deploy_dir" in outcome["a"]["error"]["hint"]
    assert outcome["b"]["changed"] is True
    assert site.json("facts", "-b", "a").only["facts"]["packages"]["numpy"]["version"]


def test_room_is_made_from_loose_files_and_never_from_the_release(site):
    disk = site.folder / "disk"
    site.add("a", None, deploy_dir=str(disk), deploy_launcher=mounting(disk, "size=10m"))
    models = [belt.padded(site.folder, 3, seed) for seed in range(3)]
    # One agent throughout, since the disk lives only as long as it does.
    with npufleet.Fleet() as fleet:
        assert fleet.push(models[0], name="detector").ok
        assert [fleet.run(model, belt.PHOTO).ok for model in models[1:]] == [True, True]
        assert "too full" in fleet.push(belt.padded(site.folder, 8), name="detector")["a"].error.message
        assert fleet.status()["a"].models[0].intact


def test_no_room_is_made_from_what_another_laptop_uses(tmp_path, monkeypatch):
    mine, theirs = (Session(str(tmp_path), "agent.pyz") for _ in range(2))
    stored, arriving = (hashlib.sha256(data).hexdigest() for data in (b"one", b"two"))
    uploads.offer(mine, {stored: 3, arriving: 3})
    uploads.write(mine, stored, 0, b"one")
    uploads.commit(mine, stored, 3)
    uploads.write(mine, arriving, 0, b"tw")
    monkeypatch.setattr(store_disk, "free_bytes", lambda folder: 0)

    def left_after_their_offer():
        with pytest.raises(Failure, match="too full"):
            uploads.offer(theirs, {"0" * 64: 3})
        return [path.read_bytes() for path in sorted(tmp_path.glob("*/" + "?" * 64))]

    assert left_after_their_offer() == [b"one", b"tw"]
    uploads.offer(mine, {})
    assert left_after_their_offer() == []


def test_the_owners_files_in_deploy_dir_are_never_collected(site):
    site.add("a", None)
    owned = [site.store("a") / name for name in ("releases/v1/app", "files/data/table.csv")]
    for path in owned:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    site.json("push", "-b", "a", belt.MODEL)
    assert [path.read_text() for path in owned] == ["mine", "mine"]


def test_a_clock_that_is_years_off(site):
    library = glob.glob("/usr/lib/*/faketime/libfaketime.so.1") or needs.missing(
        "libfaketime", "sudo apt-get install libfaketime"
    )
    site.add("a", None)
    site.json("push", "-b", "a", belt.version(site.folder, 1), "--name", "detector")
    site.hosts["a"]["deploy_env"] = {"LD_PRELOAD": library[0], "FAKETIME": "-9y"}
    site.save()
    assert "clock-wrong" in findings(site.json("facts").only)
    site.json("push", "-b", "a", belt.version(site.folder, 2), "--name", "detector")
    site.json("rollback", "-b", "a", "detector")
    assert (site.store("a") / "current/detector/model.tflite").read_bytes().endswith(b"0001")
    assert site.json("run", "detector", belt.PHOTO).only["timing"]["p50_ms"] > 0


@pytest.mark.parametrize(
    "pattern", ["agents/*", "files/*", "cache/*.json", "cache/bytecode/*/*", "history/*"]
)
def test_a_corrupt_file_is_replaced(site, pattern):
    site.add("a", None)
    site.json("push", "-b", "a", belt.ONNX)
    site.json("run", belt.MODEL, belt.PHOTO)
    paths = list(site.store("a").glob(pattern))
    assert paths
    for path in paths:
        path.chmod(0o644)
        path.write_bytes(bytes(path.stat().st_size))
    belt.assert_found_parts(site.json("run", belt.MODEL, belt.PHOTO).only["inputs"][0])
    site.json("push", "-b", "a", belt.ONNX)
    assert site.json("status").only["models"][0]["intact"]


@pytest.mark.parametrize(("victim", "said"), [("worker", "died with SIGKILL"), ("agent", "lost")])
def test_a_process_is_killed_for_memory(site, victim, said):
    board = site.add("a")
    board.behave(hang="invoke")
    site.hosts["a"]["backend"] = "vx-gpu"
    site.save()
    with site.spawn("run", "--json", belt.MODEL, belt.PHOTO) as process:
        until(board.taken)
        for pid in site.processes("a"):
            if (b"\0worker\0" in Path(f"/proc/{pid}/cmdline").read_bytes()) == (victim == "worker"):
                os.kill(pid, signal.SIGKILL)
                break
        error = site.finish(process).only["error"]
    assert said in error["message"]
    assert victim == "agent" or "memory" in error["hint"]
    until(lambda: not site.processes("a"))


def test_a_flooded_log_keeps_its_ends(site):
    site.add("a").behave(flood_bytes=4 << 20, log=["first words"])
    outcome = site.json("run", belt.MODEL, belt.PHOTO, "--runs", "1")
    log = outcome.file(outcome.only["log"]).read_text()
    assert "first words" in log
    assert "bytes left out" in log
    assert len(log) < 300_000
    belt.assert_found_parts(outcome.only["inputs"][0])


@pytest.mark.slow
def test_laptops_push_at_once_while_the_application_reads(site):
    models = [belt.padded(site.folder, 6, seed) for seed in range(3)]
    whole = {model.read_bytes() for model in models}
    seen, done = set(), threading.Event()
    with servers.dropbear() as server:
        site.add("a", None, server)
        site.json("push", "-b", "a", models[0], "--name", "detector")

        def application():
            while not done.wait(0.01):
                try:
                    seen.add((site.store("a") / "current/detector/model.onnx").read_bytes() in whole)
                except OSError:
                    seen.add(False)

        reader = threading.Thread(target=application)
        reader.start()
        try:
            laptops = [
                site.spawn("push", "-b", "a", models[which], "--name", "detector") for which in (1, 1, 2)
            ]
            outcomes = [site.finish(process) for process in laptops]
        finally:
            done.set()
            reader.join()
        assert [outcome.code for outcome in outcomes] == [0, 0, 0], [outcome.err for outcome in outcomes]
        (release,) = site.json("status").only["models"]
    assert (seen, release["intact"], len(release["history"])) == ({True}, True, 2)


def test_the_hosts_disk_is_full(site):
    with servers.dropbear() as server:
        site.add("a", None, server)
        command = [
            *mounting(site.folder / "disk", "size=16k"),
            sys.executable,
            "-m",
            "npufleet",
            "run",
            "--json",
        ]
        done = subprocess.run(
            [*command, belt.MODEL, belt.PHOTO, "--out", "disk/run"],
            capture_output=True,
            text=True,
            check=False,
        )
    outcome = Outcome(done.returncode, done.stdout, done.stderr)
    assert outcome.code == 1
    assert "could not be written on this computer: No space left" in outcome.err
    belt.assert_found_parts(outcome.only["inputs"][0])


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_stdout_cannot_be_written(site, flags):
    site.add("a")
    with open("/dev/full", "w") as full, site.spawn("boards", *flags, stdout=full) as process:
        outcome = site.finish(process)
    assert (outcome.code, outcome.err.splitlines()[0]) == (1, "error: the output: No space left on device")
