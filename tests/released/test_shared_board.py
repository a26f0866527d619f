"""The release and today's code take turns on one board."""

import os

from support import belt, servers
from support.waiting import until


def test_each_works_on_what_the_other_left(site, released_env):
    # A local board inherits our environment, and its agent must not import the release from there.
    site.add("a", deploy_env={"PYTHONPATH": ""})
    current = site.store("a") / "current/detector/model.tflite"
    first, second, third = (belt.version(site.folder, number) for number in (1, 2, 3))

    def released(command, *words):
        outcome = site.finish(site.spawn(command, "--json", *words, env={**os.environ, **released_env}))
        assert outcome.code == 0, outcome.err
        return outcome.only

    def today(*words):
        return site.json(*words).only

    today("push", "-b", "a", first, "--name", "detector")
    for writer, reader in ((today, released), (released, today)):
        pushed = writer("push", "-b", "a", second, "--name", "detector")
        writer("run", "detector", belt.PHOTO)

        (release,) = reader("status")["models"]
        assert (release["sha256"], release["intact"]) == (pushed["model"]["sha256"], True)
        result = reader("run", "detector", belt.PHOTO)
        assert result["npu"]["verdict"] == "delegated"
        belt.assert_found_parts(result["inputs"][0])
        reader("push", "-b", "a", third, "--name", "detector")
        assert current.read_bytes() == third.read_bytes()
        for expected in (second, first):
            reader("rollback", "-b", "a", "detector")
            assert current.read_bytes() == expected.read_bytes()


def test_the_release_reads_today_s_host_keys_and_waits_for_today_s_rollout(site, released_env):
    def push(number, *more, **options):
        words = ["-b", "all", belt.version(site.folder, number), "--name", "detector", *more]
        return site.spawn("push", "--json", *words, **options)

    released = {"env": {**os.environ, **released_env}}
    with servers.dropbear() as server:
        site.add("a", server=server)
        waits = f"cd {site.folder}; touch here; until [ -e go ]; do sleep 0.05; done"
        with push(1, "--stop", "true", "--start", "true", "--health", waits) as today:
            until((site.folder / "here").exists)
            refused = site.finish(push(2, "--serial", "1", "--lock-timeout", "0s", **released))
            (site.folder / "go").touch()
            assert site.finish(today).code == 0
        assert "a rollout by" in refused.only["error"]["message"]
        undone = site.finish(push(2, "--health", "false", "--health-timeout", "0.1s", **released))
        assert undone.only["rollout"] == "undone"
        assert (site.store("a") / "current/detector/model.tflite").read_bytes().endswith(b"1")
        server.restart(new_host_key=True)
        assert "changed" in site.finish(site.spawn("ping", "--json", **released)).only["error"]["message"]
