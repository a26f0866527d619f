"""Rollouts whose agent is killed, and boards that two people use at once."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from npufleet import Fleet
from npufleet.board.link import Link
from npufleet.board.lock import measuring_lock
from support import belt, servers
from support.site import findings
from support.waiting import until


@pytest.fixture
def board(site):
    """A board on a real server, with version 1 as its release."""
    with servers.dropbear() as server:
        site.add("a", server=server, threads=1)
        site.json(*push(site, 1))
        yield server


def push(site, version, *more, boards="a"):
    return ["push", "-b", boards, belt.version(site.folder, version), "--name", "detector", *more]


def model(site, name="a"):
    return site.store(name) / "current/detector/model.tflite"


def version(site, name="a"):
    return int(model(site, name).read_bytes()[-4:])


def note(site, word):
    return f"echo {word} >> {site.folder}/app.log"


def noted(site):
    return (site.folder / "app.log").read_text().split()


def pause(site, name):
    """A shell line that says when it is reached, and waits to be let go."""
    return f"touch {site.folder}/{name}.here; until [ -e {site.folder}/{name}.go ]; do sleep 0.05; done"


def test_a_killed_agent_s_application_is_started_once_its_stop_has_ended(site, board):
    stop = f"kill -9 $PPID; sleep 1; {note(site, 'stop')}"
    result = site.json(*push(site, 2, "--stop", stop, "--start", note(site, "start")), code=4).only
    assert (noted(site), version(site)) == (["stop", "start"], 1)
    assert "application-stopped" not in findings(result)
    assert site.json("status").only["findings"] == []


def test_a_start_that_is_cut_short_is_not_repeated_and_is_reported(site, board):
    start = f"{note(site, 'start')}; kill -9 $PPID"
    outcome = site.json(*push(site, 2, "--stop", "true", "--start", start), code=4)
    assert noted(site) == ["start"]
    assert findings(outcome.only)["application-stopped"]["severity"] == "error"
    assert "error: a: THE APPLICATION MAY BE STOPPED" in outcome.err
    assert "application-stopped" in findings(site.json("status").only)
    # The board has the release by now, and the repeat still starts the application.
    again = site.json(*push(site, 2, "--stop", note(site, "stop"), "--start", note(site, "start")))
    assert (again.only["rollout"], noted(site)) == ("unchanged", ["start", "stop", "start"])
    assert site.json("status").only["findings"] == []


def test_an_application_on_a_board_that_is_gone_is_reported(site):
    launcher = site.folder / "launch.sh"
    launcher.write_text(f'[ -e {site.folder}/down ] && exit 1\nexec "$@"')
    site.add("a", deploy_launcher=f"sh {launcher}")
    stop = f"cp {site.folder}/run/result.json {site.folder}/down; kill -9 $PPID"
    outcome = site.json(*push(site, 2, "--stop", stop, "--start", "true", "--out", "run"), code=4)
    assert findings(outcome.only)["application-stopped"]["severity"] == "error"
    # This is what would remain if the laptop had died too.
    assert "application-stopped" in findings(json.loads((site.folder / "down").read_text())["results"][0])


def test_a_second_rollout_waits_out_the_health_check_and_the_undo(site, board, monkeypatch):
    # One failure of the check is final, however long the check took.
    monkeypatch.setattr("npufleet.operations.releases.application._HEALTH_PAUSE_S", 1000)
    held = f"$(tail -c 1 {model(site)})"

    def rollout(number, on_event=None):
        health = f"{pause(site, 'health')}; [ {held} = 1 ]"
        commands = {"stop": "true", "start": note(site, f"start{held}"), "health": health}
        path = belt.version(site.folder, number)
        return Fleet(on_event=on_event).push(path, name="detector", health_timeout_s=120, **commands)["a"]

    def go_once_it_waits(event):
        if event.kind == "warning" or event.text == "checking the application":
            (site.folder / "health.go").touch()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(rollout, 2)
        until((site.folder / "health.here").exists)
        second = rollout(3, go_once_it_waits)
    assert noted(site) == ["start2", "start1", "start3", "start1"]
    assert (first.result().rollout, second.rollout, version(site)) == ("undone", "undone", 1)


@pytest.mark.parametrize("first_to_fail", ["2", "3"])
@pytest.mark.slow
def test_two_rollouts_that_fail_elsewhere_leave_neither_s_release(site, first_to_fail):
    for name in "a23":
        site.add(name, deploy_env={"NAME": name})
    site.json(*push(site, 1))
    running = {}
    for name in "23":
        stop = f"[ $NAME = a ] || {{ {pause(site, name)}; false; }}"
        more = ["--json", "--serial", "1", "--stop", stop, "--start", "true"]
        running[name] = site.spawn(*push(site, int(name), *more, boards=f"a,{name}"))
        until((site.folder / f"{name}.here").exists)
    assert version(site) == 3
    for name in sorted(running, key=lambda name: name != first_to_fail):
        (site.folder / f"{name}.go").touch()
        assert site.finish(running[name]).code == 1
    assert version(site) == 1
    assert site.json("status", "-b", "a").only["models"][0]["history"] == []


@pytest.mark.parametrize(("checks", "restored"), [(["false"], 1), (["false", "true"], 2)])
def test_an_undo_passes_over_a_release_that_failed_a_later_check(site, checks, restored):
    site.add("a")
    site.json(*push(site, 1))
    site.json(*push(site, 2, "--rollout"))
    for number, health in [*((2, check) for check in checks), (3, "false")]:
        site.deploy(*push(site, number, "--health", health, "--health-timeout", "0.4s"))
    assert version(site) == restored


def test_a_plain_push_warns_of_the_inventory_s_gates_and_rollout_applies_them(site):
    site.add("a", deploy_max_latency="1us", deploy_start=note(site, "start"))
    warning = findings(site.json(*push(site, 1)).only)["rollout-settings-unused"]
    assert "deploy_max_latency, deploy_start" in warning["message"] and "--rollout" in warning["hint"]
    result = site.json(*push(site, 2, "--rollout"), code=1).only
    assert (result["rollout"], version(site), noted(site)) == ("rejected", 1, ["start"])
    assert "rollout-settings-unused" not in findings(result)


def test_run_warns_while_another_measures_and_asks_in_no_round_trip_of_its_own(site, board, monkeypatch):
    wire, send, receive = [], Link.send, Link.receive
    with Fleet() as other, Fleet() as fleet:
        other.ping()
        assert "board-busy" not in {note.code for note in fleet.run("detector", belt.PHOTO)["a"].findings}
        (target,) = other._connections._targets.values()
        with measuring_lock(target):
            monkeypatch.setattr(Link, "send", lambda *call: wire.append(call[1].get("call")) or send(*call))
            monkeypatch.setattr(Link, "receive", lambda *call: wire.append("wait") or receive(*call))
            result = fleet.run("detector", belt.PHOTO)["a"]
    (warning,) = [finding for finding in result.findings if finding.code == "board-busy"]
    assert result.status == "ok" and f"(pid {os.getpid()}) has been measuring" in warning.message
    after_asking = [wire[index + 1] for index, call in enumerate(wire) if call == "lock.holder"]
    assert after_asking and "wait" not in after_asking
