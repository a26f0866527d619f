"""Every command's output fits 80 and 120 columns, breaks no word, and says one cause once."""

import contextlib
import io
import re
import shutil
import threading
from pathlib import Path

import pytest

from npufleet.cli import progress
from npufleet.cli.invocation import Invocation
from npufleet.events import Event
from npufleet.text.names import short_tensor
from support import belt

BOARDS = ("packing-line-left-01", "packing-line-right-02")
MODEL = "parts_detector_320_full_integer_quant.tflite"
PLAYBOOK = """\
- hosts: all
  gather_facts: false
  tasks:
    - name: Check that the detector of the packing line still finds all of the parts on the belt
      fail: {msg: It does not find all of the parts on the belt and this sentence goes on for a while}
"""
# What a narrow screen may say in place of a wide one's words.
SUBSTITUTE = re.compile(r"─+|\*+|\\|\.\.\./.*|.*/BOARD/.*|Simulated\.|Such|a|on|Path:|Board")


def words(shown):
    return {word.strip("`*.,:()") for word in shown.split() if not SUBSTITUTE.fullmatch(word)}


@pytest.fixture
def screens(site, monkeypatch):
    """Run a command once, and give what it shows at each width."""
    present, shown = Invocation.present, {}

    def at_each_width(*arguments):
        for width in (80, 120, 1000):
            monkeypatch.setenv("COLUMNS", str(width))
            screen = io.StringIO()
            with contextlib.redirect_stdout(screen), contextlib.redirect_stderr(screen):
                code = present(*arguments)
            shown[width] = screen.getvalue()
        return code

    def run(*command):
        shown.clear()
        site.deploy(*command)
        return shown

    monkeypatch.setattr(Invocation, "present", at_each_width)
    monkeypatch.setattr("npufleet.cli.invocation.point_to_results", lambda *_, **__: None)
    shutil.copy(belt.MODEL, MODEL)
    shutil.copy(belt.PHOTO, "belt.jpg")
    return run


def assert_fits(shown, width):
    """A path stays whole, so it may pass the end of a line that holds no more than a row's name besides."""
    wide = [line.split() for line in shown.splitlines() if len(line) > width]
    assert [line for line in wide if len(line) > 2 or "/" not in line[-1]] == []


@pytest.mark.slow
def test_each_command_fits_and_breaks_no_word(site, screens):
    left, right = (site.add(name, threads=1) for name in BOARDS)
    Path("data/images").mkdir(parents=True)
    Path("data/labels").mkdir()
    shutil.copy(belt.PHOTO, "data/images")
    Path("data/labels/belt.txt").write_text("0 0.5 0.5 0.2 0.2\n")

    def check(*commands):
        for command in commands:
            shown = screens(*command.split())
            for width in (80, 120):
                assert_fits(shown[width], width)
                assert words(shown[width]) - words(shown[1000]) == set(), command
                assert not re.search(r"^Board +Path$", shown[width], re.MULTILINE), command

    check(
        *("boards", "ping", "facts", f"inspect {MODEL} -t imx8mp -t imx93"),
        f"convert {MODEL} -t imx8mp -o {'a_long_folder/' * 3}new.tflite",
        *(f"push -b {BOARDS[0]} {MODEL}", f"sync -b {BOARDS[1]}", "status", "rollback -b all other"),
        *(f"copy -b all belt.jpg {site.folder}/copy.jpg", f"fetch {site.folder}/copy.jpg {site.folder}/got"),
        *("exec -b all false", f"remove -b all {Path(MODEL).stem}"),
    )
    left.behave(output="garbage")
    right.behave(take_nothing=True)
    check(
        *(f"run {MODEL} belt.jpg --out run", "compare run run", f"eval {MODEL} data --out eval"),
        *("compare eval eval", f"push -b all {MODEL} --name detector --verify belt.jpg"),
    )


def test_a_playbook_fits(site, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    site.add(BOARDS[0], None)
    Path("play.yml").write_text(PLAYBOOK)
    outcome = site.deploy("play", "play.yml")
    assert (outcome.code, "while" in outcome.out) == (1, True)
    assert_fits(outcome.out + outcome.err, 80)


@pytest.mark.parametrize(
    ("behaviour", "fix"),
    [({"segfault": "invoke"}, "deploy bisect -b a"), ({"take_nothing": True}, "why it refused")],
)
def test_one_fault_is_one_message_whose_fix_survives_quiet(site, behaviour, fix):
    site.add("a", threads=1).behave(**behaviour)
    said = site.deploy("verify", belt.MODEL, belt.PHOTO, "-q").err
    assert (re.findall(r"^\w+", said, re.MULTILINE), fix in said) == (["error"], True)


def test_a_log_gets_a_quick_stage_never_and_a_slow_one_once(capsys):
    with progress.progress() as listen:
        for stage in ("timing cpu", "compiling with vela", "timing cpu", "compiling with vela"):
            listen(Event("stage", "a", stage))
    assert capsys.readouterr().err == "a: compiling with vela\n"


def test_a_log_gets_any_stage_that_lasts(monkeypatch):
    lines, written = [], threading.Event()
    monkeypatch.setattr(progress, "_LONG_S", 0)
    monkeypatch.setattr("sys.stderr.write", lambda line: (lines.append(line), written.set()))
    with progress.progress() as listen:
        listen(Event("stage", "a", "timing vx"))
        assert written.wait(60)
    assert lines == ["a: timing vx\n"]


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("net/conv/Relu6;net/conv/BatchNorm;net/conv/Conv2D", "net/conv/Relu6"),
        ("network/network/block_12/conv/Relu6", ".../conv/Relu6"),
        ("one_long_word_is_never_cut", "one_long_word_is_never_cut"),
    ],
)
def test_a_tensors_name_is_shortened_between_its_parts(name, short):
    assert short_tensor(name, 20) == short
