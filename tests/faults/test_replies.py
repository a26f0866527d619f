"""A board's replies are data. Here a real agent's replies are altered on their way out."""

import pytest

from support import belt

HOOK = """
import os, struct, sys

if sys.argv[0] == "-c":
    from npufleet_agent import server

    real = server.answer

    def answer(session, request, blob):
        reply, blob = real(session, request, blob)
        name = request["args"]["name"] if request["call"] == "child.ask" else request["call"]
        value = reply.get("value")
        if name == {name!r}:
            {change}
        return reply, blob

    server.answer = answer
"""


def alter(site, name, change):
    folder = site.folder / "hook"
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(HOOK.format(name=name, change=change))
    site.add("a", None, deploy_env={"PYTHONPATH": str(folder)})
    site.add("b", None)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("facts.hello", "reply['value'] = [1]"),
        ("facts.hello", "reply = {'error': 7}"),
        ("facts.gather", "value['paths'] = {'/dev/galcore': None}"),
        ("store.offer", "reply['value'] = 3"),
        ("runner.load", "value['placement'] = {'partitions': 'all'}"),
        ("runner.infer", "value['decoded']['detections'] = [{'box': 1}]"),
        ("runner.infer", "value['samples_ms'] = 'fast'"),
        ("runner.infer", "server.protocol.encode = lambda *_: struct.pack('>II', 2, 0xFFFFFFFF) + b'{}'"),
        ("runner.infer", "server.protocol.encode = lambda *_: struct.pack('>II', 10**5, 0) + b'[' * 10**5"),
    ],
)
def test_nonsense_fails_that_board_alone(site, name, change):
    alter(site, name, change)
    outcome = site.json("run", belt.MODEL, belt.PHOTO, code=1)
    assert "makes no sense" in outcome["a"]["error"]["message"]
    assert outcome["b"]["status"] == "ok"


def test_a_board_does_not_choose_where_files_go(site):
    alter(site, "runner.infer", "value['decoded'].update(picture='../../x', raw='/etc/passwd', input='../y')")
    (entry,) = site.json("run", belt.MODEL, belt.PHOTO, "--out", "out")["a"]["inputs"]
    assert (entry["input"], entry["picture"], entry.get("raw")) == (str(belt.PHOTO), "a/belt.jpg", None)


@pytest.mark.parametrize(
    "change", ["model='../../../x.tflite'", "files={'model.tflite': '../../../x'}", "files={}"]
)
def test_a_manifest_cannot_name_a_path_here(site, home, change):
    alter(site, "releases.describe", f"value['manifest'].update({change})")
    site.json("push", "-b", "a", belt.MODEL)
    assert site.json("run", "-b", "a", "parts", belt.PHOTO, code=1).only["status"] == "failed"
    assert list(home.rglob("*.tflite")) == []


@pytest.mark.parametrize(
    ("command", "name", "change"),
    [
        ("ping", "facts.hello", "value['python'] = ESCAPE"),
        ("facts", "facts.gather", "value['machine'] = value['packages']['numpy']['version'] = ESCAPE"),
        ("status", "releases.status", "reply = {'error': {'message': ESCAPE, 'hint': ESCAPE, 'code': ''}}"),
    ],
)
def test_an_escape_does_not_reach_the_terminal(site, command, name, change):
    alter(site, name, change.replace("ESCAPE", repr("\x1b]0;owned\x07\x9b2J\r")))
    outcome = site.deploy(command)
    shown = outcome.out + outcome.err
    assert "owned" in shown
    assert not set(shown) & set("\x1b\x07\x9b\r")
