"""An application that uses the library, on a board that the release also pushes to."""

import json
import os

import pytest

from support import application, belt


@pytest.fixture
def released(site, released_env):
    # A local board inherits our environment, and its agent must not import the release from there.
    site.add("a", deploy_env={"PYTHONPATH": ""})

    def run(command, *words):
        return site.finish(site.spawn(command, "--json", *words, env={**os.environ, **released_env}))

    return run


def pushing(model):
    return "push", "-b", "a", model, "--name", "detector"


def test_the_release_breaks_no_application(site, released):
    store = site.store("a")
    site.json(*pushing(belt.MODEL))
    ours, our_agent = (store / "current/detector").resolve(), (store / "agent.pyz").resolve()
    assert released(*pushing(belt.MODEL)).only["changed"] is False
    with application.following(site) as ask:
        belt.assert_found_parts(ask(belt.PHOTO))
        # As after many more pushes and versions: our release and our agent are next to be collected.
        assert released(*pushing(belt.version(site.folder, 1))).code == 0
        (store / "history/detector.json").unlink()
        newer = [f"{number:064}.pyz" for number in range(4)]
        for name in newer:
            (store / "agents" / name).touch()
        (store / "cache/uses.json").write_text(json.dumps(newer))
        assert released(*pushing(belt.ONNX)).code == 0
        assert not ours.exists() and not our_agent.exists()
        belt.assert_found_parts(ask(belt.PHOTO))
    assert ask.log.count("a new release") == 1
    # The application gave that release its env.sh. The one before it has none.
    with application.following(site) as ask:
        belt.assert_found_parts(ask(belt.PHOTO))
    assert released("rollback", "-b", "a", "detector").code == 0
    with application.following(site, script="library.sh") as ask:
        belt.assert_found_parts(ask(belt.PHOTO))
    assert released("status").only["models"][0]["intact"]


@pytest.mark.slow
def test_the_release_s_releases_gain_an_env_sh_and_stay_the_same(site, released):
    second = belt.version(site.folder, 2)
    for model in (belt.MODEL, second):
        assert released(*pushing(model)).code == 0
    assert site.json(*pushing(second)).only["changed"] is False
    application.output(site, "sh", "-c", 'cmp "$NPUFLEET_MODEL" "$0"', second)
    site.json("rollback", "-b", "a", "detector")
    application.output(site, "sh", "-c", 'cmp "$NPUFLEET_MODEL" "$0"', belt.MODEL)


@pytest.mark.slow
def test_the_release_gives_no_answer_without_the_hooks(site, released):
    (site.folder / "mine.py").write_text("def prepare(image, context):\n    return image.rotate(180)\n")
    site.json(*pushing(belt.MODEL), "--hooks", "mine.py")
    assert released("status").only["models"][0]["intact"]
    for command, *words in (("run", belt.PHOTO), ("verify", belt.PHOTO), ("bench", "--backend", "cpu")):
        outcome = released(command, "detector", *words)
        assert (outcome.code, outcome.only["status"]) == (1, "failed")
        assert "this release has hooks, which need a newer deploy" in outcome.only["error"]["message"]
