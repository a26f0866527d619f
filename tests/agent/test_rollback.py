"""A rollback that is only checked."""

import hashlib
import os

import pytest

from npufleet.platforms.plan import Plan
from npufleet.results.encoding import to_data
from npufleet_agent.calls import answer
from npufleet_agent.session import Session
from npufleet_agent.store import history, releases, uploads


def push(session, content):
    digest = hashlib.sha256(content).hexdigest()
    uploads.offer(session, {digest: len(content)})
    uploads.write(session, digest, 0, content)
    uploads.commit(session, digest, len(content))
    plan = to_data(Plan(backend="cpu", accelerator="cpu", engine="tflite", runtime=None, threads=1))
    manifest = {"sha256": digest, "model": "model.tflite", "files": {"model.tflite": digest}}
    staged = releases.stage(session, "belt", {**manifest, "plan": plan, "layout": {}}, "")
    releases.activate(session, "belt", staged["release"], token="rollout")


def contents(folder):
    return {
        path: os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


@pytest.mark.parametrize(
    ("pushed", "to", "outcome"),
    [
        ([], None, "error"),
        ([b"one"], None, "error"),
        ([b"one", b"two"], None, "value"),
        ([b"one", b"two", b"three"], hashlib.sha256(b"one").hexdigest()[:8], "value"),
        ([b"one", b"two"], "ffff", "error"),
    ],
)
def test_a_check_answers_as_the_rollback_does_and_changes_nothing(tmp_path, pushed, to, outcome):
    session = Session(str(tmp_path / "store"), __file__)

    def rollback(**more):
        return answer(
            session, {"call": "releases.rollback", "args": {"name": "belt", "to": to, **more}}, b""
        )[0]

    with session.in_use:
        for content in pushed:
            push(session, content)
    before = contents(tmp_path)
    checked = rollback(check=True)
    assert contents(tmp_path) == before
    assert list(checked) == [outcome]
    assert rollback() == checked
    if outcome == "value":
        assert history.current_release(session, "belt") == checked["value"]["release"]
