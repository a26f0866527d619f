"""Gated rollouts."""

import signal

import pytest
from PIL import Image

from npufleet.board.agent import Agent
from npufleet.errors import UsageError
from npufleet.operations.batches import batch_sizes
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


@pytest.mark.slow
def test_a_rollout_verifies_each_board_and_a_repeat_changes_nothing(site):
    fleet(site, "abc", had="ab")
    command = words(
        site, "--serial", "1,100%", "--verify", belt.PHOTO, "--health", "true", *application(site)
    )
    preview = site.json("push", *command, "--check")
    assert [(result["batch"], result["changed"], result["check"]) for result in preview.results] == [
        (1, True, True),
        (2, True, True),
        (2, True, True),
    ]
    assert (versions(site), noted(site, "a")) == ([1, 1, None], [])
    outcome = site.json("push", *command)
    assert (versions(site), outcomes(outcome)) == ([2, 2, 2], ["switched"] * 3)
    assert [result["verify"]["npu"]["verdict"] for result in outcome.results] == ["proven"] * 3
    again = site.json("push", *command)
    assert [result["changed"] for result in again.results] == [False] * 3
    assert [noted(site, name) for name in "abc"] == [["stop", "start"]] * 3


def test_a_failed_gate_gives_each_board_back_what_it_had(site):
    fleet(site, "abcd", had="acd")
    site.boards["c"].behave(output="zero_scores")
    before = [result["models"] for result in site.json("status").results]
    outcome = site.json(
        "push", *words(site, "--serial", "2,1", "--verify", belt.PHOTO, *application(site)), code=1
    )
    assert outcomes(outcome) == ["undone", "undone", "rejected", "not-started"]
    assert [(result["status"], result["changed"]) for result in outcome.results] == [
        ("skipped", False)
    ] * 2 + [
        ("failed", False),
        ("skipped", False),
    ]
    assert [result["models"] for result in site.json("status").results] == before
    assert versions(site) == [1, None, 1, 1]
    assert [noted(site, name) for name in "acd"] == [["stop", "start"] * 2, ["stop", "start"], []]


@pytest.mark.slow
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
        assert [(result["batch"], result["rollout"]) for result in outcome.results] == [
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


def test_a_gate_in_the_inventory_holds_without_the_verify_option(site):
    site.add("a", "imx8mm", deploy_require="proven")
    outcome = site.json("push", *words(site, "--serial", "1"), code=1)
    assert (outcomes(outcome), versions(site)) == (["rejected"], [None])
    assert "'proven' is needed" in outcome.only["error"]["message"]


def with_new_model(site, name, line):
    """A health check that runs `line` on this board while it holds version 2."""
    model = site.store(name) / "current/detector/model.tflite"
    return f"if [ $NAME = {name} ] && [ $(tail -c 1 {model}) = 2 ]; then {line}; fi"


def test_a_model_that_reboots_the_application_s_board_goes_no_further(site):
    fleet(site, "abc", had="b")
    reboot = 'echo $$ > "$NPUFLEET_ROOT/proc/sys/kernel/random/boot_id"; kill -9 $PPID'
    # With no model, as on `a` after its undo, the application is not well.
    health = f"[ $NAME != a ] || [ -e {site.store('a')}/current/detector ] || exit 1\n"
    health += with_new_model(site, "b", reboot)
    outcome = site.json("push", *words(site, "--serial", "1", "--health", health), code=1)
    assert (outcomes(outcome), versions(site)) == (["undone", "undone", "not-started"], [None, 1, None])
    assert [result["status"] for result in outcome.results] == ["skipped", "failed", "skipped"]
    assert "rebooted" in outcome["b"]["error"]["message"]
    assert "a: the new release is removed again" in outcome.err


def test_two_boards_that_go_down_under_the_new_model_pause_it(site):
    for name in "abc":
        launcher = site.folder / f"{name}.sh"
        launcher.write_text(f'[ -e {site.folder}/{name}.down ] && exit 1\nexec "$@"')
        site.add(name, deploy_env={"NAME": name}, deploy_launcher=f"sh {launcher}")
    hang = f"touch {site.folder}/$NAME.down; kill -9 $PPID"
    outcome = site.json("push", *words(site, "--serial", "1", "--health", hang), code=4)
    assert (outcomes(outcome), versions(site)) == (["switched", "switched", "not-started"], [2, 2, None])
    assert [finding["code"] for finding in outcome.document["findings"]] == ["rollout-paused"]


def test_a_link_that_is_cut_in_the_undo_is_dialled_again(site):
    fleet(site, "ab", had="a")
    once = with_new_model(site, "a", f"mkdir {site.folder}/cut && kill -9 $PPID")
    command = words(site, "--serial", "1", "--stop", f"[ $NAME = a ] || exit 1; {once}", "--start", "true")
    assert outcomes(site.json("push", *command, code=1)) == ["undone", "rejected"]
    assert ((site.folder / "cut").exists(), versions(site)) == (True, [1, None])


@pytest.mark.parametrize(
    ("held", "expected"), [("health", ["switched", "not-started"]), ("stop", ["not-undone", "rejected"])]
)
def test_after_ctrl_c_the_document_says_what_each_board_holds(site, held, expected):
    fleet(site, "ab", had="a")
    wait = "[ $NAME = a ] || exit 1; " + with_new_model(site, "a", f"touch {site.folder}/here; sleep 60")
    # A slow start shows that it outlives the killing of the command before it.
    start = f"sleep 0.3; echo start >> {site.folder}/$NAME.log"
    with site.spawn(
        "push", "--json", *words(site, "--serial", "1", "--start", start, f"--{held}", wait)
    ) as process:
        until((site.folder / "here").exists)
        process.send_signal(signal.SIGINT)
        outcome = site.finish(process)
    until(lambda: not site.processes("a"))
    assert (outcome.code, outcomes(outcome), versions(site)) == (130, expected, [2, None])
    assert (outcome["a"]["status"], outcome["a"]["changed"]) == ("skipped", True)
    assert noted(site, "a") == ["start"] * (2 if held == "stop" else 1)


@pytest.mark.parametrize(
    ("call", "outcome"), [("releases.activate", "unknown"), ("application.start", "switched")]
)
def test_a_link_that_is_cut_as_a_call_leaves_starts_the_application_once(site, monkeypatch, call, outcome):
    fleet(site, "a")
    send = Agent.send

    def send_and_cut(agent, name, /, *more, **arguments):
        send(agent, name, *more, **arguments)
        if name == call:
            agent.transport.abort()

    monkeypatch.setattr(Agent, "send", send_and_cut)
    assert outcomes(site.json("push", *words(site, *application(site)), code=4)) == [outcome]
    until(lambda: not site.processes("a"))
    assert noted(site, "a") == ["stop", "start"]
