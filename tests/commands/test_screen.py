"""Help, messages on a narrow terminal, and what the demo tells a newcomer."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from npufleet.cli.terminal import wrapped
from npufleet.results.folder import RunFolder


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
