"""No command shows or stores a secret."""

import pytest

from npufleet import Fleet
from npufleet.results.secrets import MASK, Secrets
from support import belt, servers
from support.waiting import until

TOKEN = "open-sesame-7f3a"


def stored(site):
    return "".join(path.read_text(errors="replace") for path in site.folder.glob("run/**/*.*"))


@pytest.mark.parametrize(
    "words",
    [
        ["push", belt.MODEL, "--name", "m", "--rollout", "--health-timeout", "0.1s"],
        ["exec", "echo $API_TOKEN; echo $API_TOKEN >&2; false"],
        ["run", belt.MODEL, belt.PHOTO, "--backend", "npu"],
        ["verify", "--command", "echo $API_TOKEN; false"],
    ],
    ids=lambda words: words[0],
)
def test_a_secret_reaches_neither_the_terminal_nor_the_run_s_folder(site, monkeypatch, words):
    monkeypatch.setenv("FROM_OUTSIDE", TOKEN)
    board = site.add(
        "a",
        api_token="{{ lookup('env', 'FROM_OUTSIDE') }}",
        deploy_health="echo {{ api_token }}; false",
        deploy_env={"API_TOKEN": "{{ api_token }}"},
    )
    board.behave(log=[f"Failed to build model, {TOKEN}"], fail="create")
    outcome = site.deploy(words[0], "-b", "a", "--out", "run", *words[1:])
    assert outcome.code == 1
    assert MASK in stored(site)
    assert TOKEN not in outcome.out + outcome.err + stored(site)


def test_a_command_that_is_killed_half_way_has_stored_no_secret(site):
    with servers.dropbear(login="password") as server:
        site.add("a", server=server)
        site.add("slow", deploy_env={"WAIT": "60"})
        with site.spawn(
            "exec", "-b", "all", "--out", "run", f"echo {server.password}; sleep ${{WAIT:-0}}"
        ) as process:
            until(lambda: '"stdout"' in stored(site))
            process.kill()
    assert MASK in stored(site) and server.password not in stored(site)


def test_progress_hides_secrets_and_names_and_paths_stay_whole(site, monkeypatch):
    monkeypatch.setenv("CI_TOKEN", TOKEN)
    site.add("a", ansible_password="store", deploy_start="echo {{ lookup('env', 'CI_TOKEN') }}; false")
    site.hosts["a"]["serial"] = "store"
    site.save()
    events = []
    result = Fleet(on_event=events.append).push(belt.MODEL, name="m", rollout=True)["a"]
    assert result.error.message.endswith(f"status 1: {MASK}")
    assert result.path == f"{site.store('a')}/current/m/model.tflite"
    assert any(f"serial number {MASK}" in event.text for event in events)


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        ("x1" * 200, "failed: " + "x1" * 96, f"failed: {MASK}"),
        ("first-line-of-key\nsecond-line-of-key", "got second-line-of-key", f"got {MASK}"),
        ('q"uote', 'sent "q\\"uote"', f'sent "{MASK}"'),
        ("ok", "ok, a token", f"{MASK}, a token"),
        ("/home/someone/vault", "in /home/someone/models", "in /home/someone/models"),
    ],
)
def test_a_secret_is_hidden_however_it_is_cut_or_quoted(secret, text, shown):
    assert Secrets(secret).hide_text(text) == shown
