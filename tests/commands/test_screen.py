"""What the terminal shows: help, folded boards, messages, narrow tables, and the way to the report."""

import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from rich.console import Console

from npufleet.cli.answers import show_answers
from npufleet.cli.commands.bench import show_bench
from npufleet.cli.notes import show_notes
from npufleet.cli.tables import show_table
from npufleet.cli.terminal import wrapped
from npufleet.results.bench import BenchResult, BenchTiming, Cell
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import ClassScore, Detection, InputResult, ModelResult, Problem, Result
from npufleet.results.verification import Speed
from npufleet.text.fixes import fix_lines
from support import belt


def test_help_with_json_leaves_stdout_to_the_document(site):
    outcome = site.json("run", "--help")
    assert outcome.document["command"] == "run"
    assert "Usage: deploy run" in outcome.err


def test_the_command_works_where_clicks_types_are_not_generic():
    script = (
        "import click, sys\n"
        "click.ParamType = type('ParamType', (click.ParamType,), {'__class_getitem__': None})\n"
        "from npufleet.cli import main\n"
        "sys.exit(main(['run', '--help']))"
    )
    assert "--timeout DURATION" in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.parametrize(
    ("prose", "lines"),
    [
        ("error: one two three four", ["error: one two", "  three four"]),
        ("  Now run `deploy forget-key -b a`.", ["  Now run", "  `deploy forget-key -b a`."]),
        ("info: /a/path/that/is/too/long", ["info:", "  /a/path/that/is/too/long"]),
        ("echo one two three | tee rules", ["echo one two three | tee rules"]),
    ],
)
def test_messages_break_between_words_and_never_in_a_command(prose, lines):
    assert wrapped(prose, 16).split("\n") == lines


def test_a_run_that_has_only_begun_has_a_whole_document(tmp_path):
    RunFolder.create(tmp_path, "run")
    document = json.loads((tmp_path / "result.json").read_text())
    assert (document["command"], document["complete"], document["results"]) == ("run", False, [])


def test_the_demo_without_a_compiler_says_so_and_leads_to_a_picture(site, monkeypatch):
    monkeypatch.setattr("npufleet.lab.delegate.shutil.which", lambda *_, **__: None)
    outcome = site.json("demo")
    assert [result["npu"]["verdict"] for result in outcome.results] == ["cpu"] * 3
    assert re.findall("warning: (.*)", outcome.err) == ["no C compiler: the boards are CPU-only"]
    assert Path(re.search("next: open (.*)", outcome.err)[1]).read_bytes()[:2] == b"\xff\xd8"


def photos(site, count):
    return [shutil.copy(belt.PHOTO, site.folder / f"p{number}.jpg") for number in range(count)]


def test_three_boards_and_four_photos_fit_a_screen_and_end_in_the_summary(site):
    for fixture in ("imx8mp", "imx93", "genio700"):
        site.add(fixture, fixture)
    words = ["run", belt.MODEL, *photos(site, 4)]
    with site.spawn(*words, stderr=subprocess.STDOUT) as process:
        shown = process.stdout.read()
    lines = shown.splitlines()
    assert len(lines) <= 40
    assert shown.count("3 gear, 2 bolt, 2 nut, 1 washer") == 4 and "The boards agree" in shown
    assert shown.rindex("washer") < shown.index("Steady") and "report.html" in lines[-1]
    quiet, verbose = site.deploy(*words, "-q"), site.deploy(*words, "-v")
    assert (quiet.err, "washer" in quiet.out, quiet.out.count("delegated")) == ("", False, 3)
    assert (verbose.out.count("washer"), "imx93: connecting" in verbose.err) == (12, True)


def found(board, *boxes, second=None):
    def item(name, boxes):
        return InputResult(input=name, detections=tuple(Detection(0, "nut", 0.9, box) for box in boxes))

    return ModelResult(board=board, inputs=(item("in/a.jpg", boxes), item("in/b.jpg", second or boxes)))


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ([(1, 1, 51, 50)], "The boards agree"),
        ([(30, 30, 80, 80)], "differ on 1 of 2 inputs: b.jpg."),
        ([(0, 0, 50, 50), (0, 0, 50, 50)], "differ on 1 of 2 inputs: b.jpg."),
    ],
)
def test_the_photos_on_which_boards_differ_are_named(capsys, second, said):
    show_answers([found("a", (0, 0, 50, 50)), found("b", (0, 0, 50, 50), second=second)])
    assert said in capsys.readouterr().out


@pytest.mark.parametrize("tensors", [None, ({"name": "scores", "shape": [1, 4], "min": 0, "max": 1},)])
def test_a_classifier_has_no_column_of_boxes_or_shapes(capsys, tensors):
    item = InputResult(input="a.jpg", classes=(ClassScore(3, "cat", 0.8),), tensors=tensors)
    show_answers([ModelResult(board="a", inputs=(item,))])
    headings, _, *rows = capsys.readouterr().out.strip().splitlines()
    assert (headings.split(), len(rows)) == (["Input", "Class", "Score"], 1)


@pytest.mark.parametrize("command", ["status", "doctor"])
def test_boards_that_are_off_share_one_message_and_fill_no_other_column(site, command):
    with socket.socket() as first, socket.socket() as second:
        for name, closed in (("a", first), ("b", second)):
            closed.bind(("127.0.0.1", 0))
            site.hosts[name] = {"host": "127.0.0.1", "port": closed.getsockname()[1]}
        site.save()
        outcome = site.deploy(command)
    assert ((outcome.out + outcome.err).count("cannot connect"), "Release" in outcome.out) == (1, False)


def test_one_cause_is_one_message_and_errors_come_first(capsys):
    def off(board, address):
        problem = Problem(f"the key of {address} changed", f"Run `deploy forget-key -b {board}`.")
        return Result(board=board, status="unreachable", error=problem)

    warm = Result(board="c", findings=(Finding("hot", "warning", "it is hot"),))
    show_notes(Run(command="ping", results=(warm, off("a", "10.0.0.1:22"), off("b", "10.0.0.2:22"))))
    assert capsys.readouterr().err.splitlines() == [
        "error: a, b: the key of ADDRESS changed",
        "  Run `deploy forget-key -b a,b`.",
        "warning: c: it is hot",
    ]


def test_the_cause_of_a_missed_npu_is_said_once_with_its_fix(capsys):
    missed = Finding("npu-not-used", "warning", "using the CPU: It is float")
    cause = Finding("float", "warning", "It is float.", "Quantize it.")
    show_notes(Run(command="run", results=(Result(board="a", findings=(missed, cause)),)))
    assert capsys.readouterr().err == "warning: a: using the CPU: It is float\n  Quantize it.\n"


@pytest.mark.parametrize(
    ("hint", "lines"),
    [
        (
            "It is full. Free some room. Then run it.",
            ["It is full.", "1. Free some room.", "2. Then run it."],
        ),
        ("Use v1.2. Or use `echo A. B`.", ["Use v1.2.", "Or use `echo A. B`."]),
        ("Add it. It is small. Reboot.", ["1. Add it.", "   It is small.", "2. Reboot."]),
    ],
)
def test_a_fix_of_several_steps_is_numbered(hint, lines):
    assert fix_lines(hint) == lines


def test_a_command_too_long_for_a_line_can_still_be_pasted():
    command = "deploy convert 'my model.onnx' --calibrate photos/ -o model_int8.tflite"
    first, *middle, last = wrapped(f"Run `{command}`, and wait.", 40).split("\n")
    assert (first, last.strip(), max(map(len, middle)) <= 40) == ("Run", "and wait.", True)
    echoed = subprocess.check_output(["sh", "-c", "printf '%s\\n' " + "\n".join(middle)], text=True)
    assert echoed.splitlines() == shlex.split(command)


@pytest.mark.parametrize("width", [30, 60, 80])
def test_a_narrow_table_breaks_no_word_and_explains_no_dropped_column(capsys, monkeypatch, width):
    monkeypatch.setattr("npufleet.cli.tables.console", lambda: Console(width=width))
    row = ["imx8mp-01", None, "/usr/lib/libvx_delegate.so", "a sentence of several quite ordinary words", "7"]
    notes = {"Empty": "No such note.", "Spare": "Nor this.", "Why": "Kept."}
    show_table(["Board", "Empty", "File", "Why", "Spare"], [row], footnotes=notes, spare=["Spare"])
    words = set(capsys.readouterr().out.split())
    assert {row[0], row[2], *row[3].split(), "Kept."} <= words
    assert not words & {"Empty", "Spare", "note.", "this."}


def test_a_board_that_missed_its_npu_does_not_say_ok(site):
    site.add("a").behave(take_nothing=True)
    outcome = site.deploy("run", belt.MODEL, belt.PHOTO)
    assert (outcome.code, "NPU missed" in outcome.out, " ok " in outcome.out) == (0, True, False)


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_speed_up_over_a_disturbed_cpu_is_marked(capsys, is_busy):
    findings = (Finding("board-busy", "warning", "busy"),) * is_busy
    cpu = BenchResult(board="a", cell=Cell("m", "cpu"), timing=BenchTiming(p50_ms=8.0), findings=findings)
    npu = BenchResult(
        board="a", cell=Cell("m", "npu"), timing=BenchTiming(p50_ms=2.0), speed=Speed(8.0, 1, 4.0)
    )
    show_bench(Run(command="bench", results=(cpu, npu)))
    shown = capsys.readouterr().out
    assert ("4.0x" in shown, "4.0x?" in shown, "disturbed" in shown) == (True, is_busy, is_busy)


def test_each_saved_run_has_a_report_and_latest_counts_once(site, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda address: opened.append(address) or True)
    site.add("a", None)
    site.json("ping", "--out", "results/first")
    newest = site.json("run", belt.MODEL, belt.PHOTO, "--open").file("report.html").resolve()
    assert (Path("results/latest/report.html").resolve(), opened) == (newest, [newest.as_uri()])
    assert Path("results/first/report.html").exists()
    every = sorted(Path("results").iterdir())
    assert [path.name for path in every[1:]] == ["first", "latest"]
    once, twice = (
        site.deploy("report", *runs, "--format", "csv", "-o", "-").out for runs in (every[:2], every)
    )
    assert once == twice


def test_two_runs_and_the_link_to_one_of_them_are_a_pair(site):
    for name in ("results/1", "results/2"):
        RunFolder.create(name, "run").save(Run(command="run", results=(found("a", (0, 0, 9, 9)),)))
    options = site.json("compare", *sorted(Path("results").iterdir())).document["options"]
    assert (options["base"], options["new"]) == ("results/1", "results/2")
    assert "3 runs" in site.json("compare", "results/1", "results/2", "other", code=2).err


def test_a_run_resumed_as_latest_stays_in_its_folder(site):
    first = RunFolder.create(None, "bench").path
    resumed = RunFolder(Path("results/latest"))
    RunFolder.create(None, "run")
    assert (first / resumed.write("a", "late.txt", b"")).exists()


def test_a_users_own_folder_named_latest_stays(site):
    RunFolder.create("results/latest", "run")
    RunFolder.create(None, "ping")
    assert json.loads(Path("results/latest/result.json").read_text())["command"] == "run"


def test_follow_shows_a_line_while_the_command_still_runs(site):
    site.add("a", None)
    go = site.folder / "go"
    script = f"echo one; until [ -e {go} ]; do sleep 0.05; done; echo two >&2; printf three; exit 3"
    with site.spawn("exec", "-b", "a", "--follow", "--timeout", "60s", script) as process:
        assert process.stdout.readline() == "a | one\n"
        go.touch()
        outcome = site.finish(process)
    assert (outcome.code, outcome.out) == (1, "a | three\na: failed (status 3)\n")
    assert "a | two\n" in outcome.err


def test_follow_keeps_the_document_and_the_deadline(site):
    site.add("a", None)
    outcome = site.json("exec", "-b", "a", "--follow", "--timeout", "1s", "echo one; sleep 60", code=1)
    assert (outcome.only["stdout"], "a | one" in outcome.err) == ("one\n", True)
    assert "killed after 1 s" in outcome.only["error"]["message"]


def test_init_takes_several_addresses(site):
    site.json("init", "root@10.0.0.1", "10.0.0.2:2222,imx.local", "root@10.0.0.1")
    boards = yaml.safe_load(Path("inventory.yml").read_text())["boards"]
    assert list(boards.items()) == [
        ("board-01", {"host": "10.0.0.1", "user": "root"}),
        ("board-02", {"host": "10.0.0.2", "port": 2222}),
        ("board-03", {"host": "imx.local"}),
    ]
