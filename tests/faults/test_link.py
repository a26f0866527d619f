"""The link is cut, goes silent, or the board reboots."""

import contextlib
import hashlib
import signal
from pathlib import Path

import pytest

from npufleet_agent.session import Session
from npufleet_agent.system import files
from support import belt, servers
from support.relay import Relay
from support.waiting import until

MB = 1 << 20


@pytest.fixture
def relayed(site):
    """Board `a` is behind a relay; board `b` is sound."""
    with servers.dropbear() as server, Relay(server.port) as relay:
        site.add("a", server=server, ansible_port=relay.port, ansible_ssh_timeout=5)
        site.add("b", None)
        site.json("push", "-b", "a", belt.MODEL, "--name", "detector")
        relay.server = server
        yield relay
        until(lambda: not site.processes("a"))
    assert (site.store("a") / "current/detector/model.tflite").read_bytes() == belt.MODEL.read_bytes()


@pytest.mark.parametrize(
    ("server", "variables"),
    [(servers.dropbear, {}), (servers.openssh, {}), (servers.openssh, {"deploy_launcher": "env"})],
    ids=["dropbear", "openssh", "one channel"],
)
def test_a_cut_upload_resumes(site, server, variables):
    model = belt.padded(site.folder, 24)
    with server() as running, Relay(running.port, round_trip_ms=4) as relay:
        site.add("a", None, running, ansible_port=relay.port, **variables)
        relay.cut(after_bytes=20 * MB)
        site.json("push", "-b", "a", model, "--name", "large")
        assert relay.connections == 2
        assert relay.bytes_up < 36 * MB
    assert (site.store("a") / "current/large/model.onnx").read_bytes() == model.read_bytes()
    assert list((site.store("a") / "incoming").iterdir()) == []


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("cut", "the connection was lost; the board did not reboot"),
        ("silence", "the board fell silent for 4 s; the board did not reboot"),
        ("reboot", "the board rebooted during the work"),
        ("off", "the connection was lost, and the board does not answer now"),
    ],
)
def test_a_loss_during_inference(site, relayed, monkeypatch, fault, said):
    monkeypatch.setenv("DEPLOY_LINK_TIMEOUT", "4" if fault == "silence" else "30")
    board = site.boards["a"]
    board.behave(hang="invoke")
    with site.spawn("run", "--json", belt.MODEL, belt.PHOTO) as process:
        until(board.taken)
        if fault == "reboot":
            board.new_boot_id()
        {"silence": relayed.go_silent, "off": relayed.server.stop}.get(fault, relayed.cut)()
        outcome = site.finish(process)
    assert (outcome.code, outcome["a"]["status"], outcome["a"]["error"]["message"]) == (
        4,
        "unreachable",
        said,
    )
    belt.assert_found_parts(outcome["b"]["inputs"][0])


def test_a_cut_in_mid_benchmark_costs_one_cell_and_frees_the_lock(site, relayed):
    site.boards["a"].behave(hang="invoke")
    with site.spawn(
        "bench", "--json", belt.MODEL, "-b", "a", "--backend", "npu,cpu", "--runs", "3"
    ) as process:
        until(site.boards["a"].taken)
        relayed.cut()
        outcome = site.finish(process)
    assert (outcome.code, [cell["status"] for cell in outcome.results]) == (4, ["unreachable", "ok"])
    site.json("bench", belt.MODEL, "-b", "a", "--backend", "cpu", "--runs", "1", "--lock-timeout", "0")


def test_a_server_that_never_speaks(site, relayed):
    relayed.never_speak()
    site.hosts["a"]["ansible_ssh_timeout"] = 1
    site.save()
    assert [result["status"] for result in site.json("ping", code=4).results] == ["unreachable", "ok"]


def test_a_command_is_not_repeated_and_what_it_detached_lives_on(site, relayed):
    waits = "until [ -e go ]; do sleep 0.05; done"
    detached = f"setsid sh -c 'echo ran >> count; {waits}; touch lived' >/dev/null 2>&1"
    line = f"cd {site.folder}; {detached} & {waits}; touch late"
    with site.spawn("exec", "--json", "-b", "a", "--", line) as process:
        until((site.folder / "count").exists)
        relayed.cut()
        assert site.finish(process).code == 4
    until(lambda: not site.processes("a"))
    (site.folder / "go").touch()
    until((site.folder / "lived").exists)
    assert (site.folder / "count").read_text() == "ran\n"
    assert not (site.folder / "late").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_host_is_stopped_during_inference(site, relayed, number):
    site.boards["a"].behave(hang="invoke")
    saved = site.folder / "out/result.json"
    with site.spawn("run", "--json", "--out", "out", belt.MODEL, belt.PHOTO) as process:
        until(lambda: site.boards["a"].taken() and '"board": "b"' in saved.read_text())
        process.send_signal(number)
        outcome = site.finish(process)
    if number == signal.SIGINT:
        assert (outcome.code, outcome.out, outcome["a"]["status"]) == (130, saved.read_text(), "skipped")
    outcome.out = saved.read_text()
    assert outcome.document["complete"] is False
    belt.assert_found_parts(outcome["b"]["inputs"][0])


@pytest.mark.parametrize("after_bytes", [3_000, MB, 7 * MB])
def test_the_host_is_killed_during_a_push(site, relayed, after_bytes):
    model = belt.padded(site.folder, 8)
    relayed.reset_counts()
    relayed.go_silent(after_bytes)
    with site.spawn("push", "-b", "a", model, "--name", "detector") as process:
        until(lambda: relayed.bytes_total >= after_bytes)
        process.kill()
        site.finish(process)
    relayed.cut()
    site.json("push", "-b", "a", model, "--name", "other")
    assert [model["intact"] for model in site.json("status", "-b", "a").only["models"]] == [True, True]


def test_an_upload_that_resumes_takes_the_lock_and_the_governor_again(site, relayed):
    board = site.boards["a"]
    board.behave(hang="invoke")
    model = site.folder / "large.tflite"
    model.write_bytes(belt.MODEL.read_bytes() + bytes(2 * MB))
    relayed.cut(after_bytes=MB)
    with site.spawn("bench", model, "-b", "a", "--backend", "npu", "--governor", "performance") as process:
        try:
            until(board.taken)
            assert relayed.connections == 3
            governor = board.path("/sys/devices/system/cpu/cpufreq/policy0/scaling_governor")
            assert governor.read_text() == "performance\n"
            words = ["-b", "a", "--backend", "cpu", "--lock-timeout", "0"]
            assert "measuring on this board" in site.json("bench", belt.MODEL, *words, code=1).err
        finally:
            process.kill()


def writers(folder):
    """The pids whose output goes to a file in the folder."""
    found = []
    for path in Path("/proc").glob("[0-9]*/fd/1"):
        with contextlib.suppress(OSError):
            if path.readlink().is_relative_to(folder):
                found.append(path.parts[2])
    return found


@pytest.mark.slow
@pytest.mark.parametrize("command", ["push", "copy"])
def test_a_stalled_upload_leaves_nothing_behind(site, monkeypatch, command):
    monkeypatch.setenv("DEPLOY_LINK_TIMEOUT", "4")
    model = belt.padded(site.folder, 12)
    with servers.dropbear() as server, Relay(server.port, round_trip_ms=4) as relay:
        site.add("a", None, server, ansible_port=relay.port)
        relay.go_silent(after_bytes=6 * MB)
        site.json(command, "-b", "a", model, *([site.folder / "copied"] if command == "copy" else []))
        assert relay.connections >= 2
        until(lambda: not site.processes("a") and not writers(site.folder), 20)
    assert list(site.store("a").glob("incoming/*")) == []


@pytest.mark.parametrize("old_agent_ends", ["before", "after"])
def test_a_cut_copy_is_not_kept_once_another_has_finished(tmp_path, old_agent_ends):
    old, new = (Session(str(tmp_path / "store"), "") for _ in range(2))
    path = str(tmp_path / "file")
    entry = {"sha256": hashlib.sha256(b"whole").hexdigest(), "size": 5, "mode": 0o644}
    rules = dict.fromkeys(("like_source", "validate", "backup"))
    rules["attributes"] = dict.fromkeys(("mode", "owner", "group"))
    for session, token, data in ((old, "one", b"wh"), (new, "two", b"whole")):
        files.resume(session, path, token, entry, None)
        files.write(session, path, token, 0, data)
    if old_agent_ends == "before":
        old.settle("parking")
    files.commit(new, path, "two", entry, rules)
    old.settle("parking")
    assert [file.name for file in tmp_path.rglob("*") if file.is_file()] == ["file"]
