"""Gated rollouts."""

import signal

import pytest
from PIL import Image

from npufleet.errors import UsageError
from npufleet.fleet.batches import batch_sizes
from support import belt, servers
from support.relay import Relay
from support.waiting import until


def fleet(site, names, had=""):
    for name in names:
        site.add(name, deploy_env={"NAME": name}, threads=1)
    if had:
        site.json("push", "-b", ",".join(had), belt.version(site.folder, 1), "--name", "detector")


def words(site, *more):
    return ["-b", "all", belt.version(site.folder, 2), "--name", "detector", *more]


def versions(site):
    paths = [site.store(name) / "current/detector/model.tflite" for name in site.hosts]
    return [int(path.read_bytes()[-4:]) if path.exists() else None for path in paths]


def outcomes(outcome):
    return [result["rollout"] for result in outcome.results]


def application(site):
    """Options for an application that notes each stop and start."""
    return [
        word
        for verb in ("stop", "start")
        for word in (f"--{verb}", f"echo {verb} >> {site.folder}/$NAME.log")
    ]


def noted(site, name):
    log = site.folder / f"{name}.log"
    return log.read_text().split() if log.exists() else []


@pytest.mark.parametrize(
    ("serial", "sizes"),
    [(None, [10]), ("1,25%", [1, 2]), ([2, "1%"], [2, 1]), (0, [10]), (" 3 , 100 % ", [3, 10])],
)
def test_batch_sizes(serial, sizes):
    assert batch_sizes(serial, 10) == sizes


@pytest.mark.parametrize("serial", ["", "1,,2", "half", "1.5", []])
def test_bad_batch_sizes(serial):
    with pytest.raises(UsageError, match="not a batch size"):
        batch_sizes(serial, 10)


def test_a_rollout_verifies_each_board_and_a_repeat_changes_nothing(site):
    fleet(site, "abc", had="ab")
    command = words(
        site, "--serial", "1,100%", "--verify", belt.PHOTO, "--health", "true", *application(site)
    )
    preview = site.json("push", *command, "--check")
    assert [(it["batch"], it["changed"], it["check"]) for it in preview.results] == [
        (1, True, True),
        (2, True, True),
        (2, True, True),
    ]
    assert (versions(site), noted(site, "a")) == ([1, 1, None], [])
    outcome = site.json("push", *command)
    assert (versions(site), outcomes(outcome)) == ([2, 2, 2], ["switched"] * 3)
    assert [it["verify"]["npu"]["verdict"] for it in outcome.results] == ["proven"] * 3
    again = site.json("push", *command)
    assert [it["changed"] for it in again.results] == [False] * 3
    assert [noted(site, name) for name in "abc"] == [["stop", "start"]] * 3


def test_a_failed_gate_gives_each_board_back_what_it_had(site):
    fleet(site, "abcd", had="acd")
    site.boards["c"].behave(output="zero_scores")
    before = [result["models"] for result in site.json("status").results]
    outcome = site.json(
        "push", *words(site, "--serial", "2,1", "--verify", belt.PHOTO, *application(site)), code=1
    )
    assert outcomes(outcome) == ["undone", "undone", "rejected", "not-started"]
    assert [(it["status"], it["changed"]) for it in outcome.results] == [("skipped", False)] * 2 + [
        ("failed", False),
        ("skipped", False),
    ]
    assert [result["models"] for result in site.json("status").results] == before
    assert versions(site) == [1, None, 1, 1]
    assert [noted(site, name) for name in "acd"] == [["stop", "start"] * 2, ["stop", "start"], []]


def test_inconclusive_fails_and_gates_can_be_a_groups(site):
    fleet(site, "a")
    Image.new("RGB", (64, 64), (60, 60, 60)).save("empty.png")
    assert (
        "could not be verified"
        in site.json("push", *words(site, "--verify", "empty.png"), code=1).only["error"]["message"]
    )
    site.hosts["a"]["groups"] = ["strict"]
    site.save()
    (site.folder / "group_vars").mkdir()
    (site.folder / "group_vars/strict.yml").write_text("deploy_max_latency: 1us\n")
    assert (
        "over the limit"
        in site.json("push", *words(site, "--verify", belt.PHOTO), code=1).only["error"]["message"]
    )
    assert versions(site) == [None]


@pytest.mark.parametrize("which", ["stop", "start", "health"])
def test_a_failing_application_command_undoes_it_all(site, which):
    fleet(site, "ab", had="ab")
    model = site.store("b") / "current/detector/model.tflite"
    # The start and the health check fail only with the new model.
    fails = "[ $NAME = a ]" + ("" if which == "stop" else f" || [ $(tail -c 1 {model}) = 1 ]")
    command = words(
        site, "--serial", "1", "--health-timeout", "0.1s", *application(site), f"--{which}", fails
    )
    outcome = site.json("push", *command, code=1)
    assert f"the {which} command exited with status 1" in outcome["b"]["error"]["message"]
    assert (versions(site), outcomes(outcome)) == (
        [1, 1],
        ["undone", "rejected" if which == "stop" else "undone"],
    )
    assert which == "start" or noted(site, "b")[-1] == "start"


def test_an_unreachable_board_undoes_nothing_and_a_repeat_finishes(site):
    with servers.dropbear() as server:
        site.add("off", server=server)
        fleet(site, "ab")
        server.stop()
        outcome = site.json("push", *words(site, "--serial", "1,100%"), code=4)
        # The canary was not reached, so the next board takes its place.
        assert [(it["batch"], it["rollout"]) for it in outcome.results] == [
            (1, "not-started"),
            (2, "switched"),
            (3, "switched"),
        ]
        server.start()
        assert outcomes(site.json("push", *words(site, "--serial", "1,100%"))) == [
            "switched",
            "unchanged",
            "unchanged",
        ]


def test_the_undo_spares_a_later_push_and_names_a_board_it_cannot_reach(site):
    with servers.dropbear() as server:
        site.add("gone", server=server, deploy_env={"NAME": "gone"})
        fleet(site, "ab", had="ab")
        waits = f"cd {site.folder}; touch here; until [ -e go ]; do sleep 0.05; done; false"
        held = f"[ $NAME != b ] || {{ {waits}; }}"
        with site.spawn(
            "push", "--json", *words(site, "--serial", "1", "--stop", held, "--start", "true")
        ) as process:
            until((site.folder / "here").exists)
            site.json("push", "-b", "a", belt.version(site.folder, 3), "--name", "detector")
            server.stop()
            (site.folder / "go").touch()
            outcome = site.finish(process)
    assert (outcome.code, outcomes(outcome)) == (4, ["not-undone", "superseded", "rejected"])
    assert "error: gone: could not be undone" in outcome.err
    assert versions(site) == [2, 3, 1]


@pytest.mark.parametrize("fault", ["cut", "interrupt", "kill"])
def test_the_application_is_restarted_whatever_happens(site, fault):
    with servers.dropbear() as server, Relay(server.port) as relay:
        board = site.add("a", server=server, ansible_port=relay.port, deploy_env={"NAME": "a"})
        site.json("push", "-b", "a", belt.version(site.folder, 1), "--name", "detector")
        board.behave(hang="invoke")
        with site.spawn("push", *words(site, "--verify", belt.PHOTO, *application(site))) as process:
            until(board.taken)
            if fault == "cut":
                relay.cut()
            else:
                process.send_signal(signal.SIGINT if fault == "interrupt" else signal.SIGKILL)
            assert site.finish(process).code == {"cut": 4, "interrupt": 130, "kill": -9}[fault]
        until(lambda: not site.processes("a"))
    assert (noted(site, "a"), versions(site)) == (["stop", "start"], [1])


@pytest.mark.parametrize(
    ("more", "said"),
    [(["--serial", "1"], "needs --name"), (["--name", "x", "--stop", "true"], "never started")],
)
def test_bad_usage(site, more, said):
    fleet(site, "a")
    assert said in site.json("push", "-b", "a", belt.MODEL, *more, code=2).err
