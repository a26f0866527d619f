"""The commands against real OpenSSH and Dropbear servers."""

import io
import json
import os
import shlex
import subprocess
import sys

import pytest
from PIL import Image

from support import belt, needs, references, servers
from support.relay import Relay


def test_the_main_job_on_the_kit(site):
    segmenter = needs.kit("models/yolo11n-seg_full_integer_quant.tflite")
    detector, photo = needs.kit("models/ssd_mobilenet_v1_standin.onnx"), needs.kit("images/000000000064.jpg")
    with servers.dropbear(login="none", sftp=False) as dropbear, servers.openssh() as openssh:
        site.add("imx8mp-01", "imx8mp", dropbear, groups=["imx"], threads=1)
        site.add("genio700-01", "genio700", openssh, groups=["genio"], threads=1)
        assert site.json("push", "--board", "imx8mp-01", segmenter).only["changed"]
        for pattern, model in (("imx:genio", segmenter), ("all", detector)):
            outcome = site.json("run", "--board", pattern, model, photo)
            assert len(outcome.results) == 2
            for result in outcome.results:
                references.assert_matches(model.name, result["inputs"])
                (entry,) = result["inputs"]
                assert {"clock", "car"} <= {found["label"] for found in entry["detections"]}
                assert ("mask" in entry["detections"][0]) == (model == segmenter)
                with Image.open(outcome.file(entry["picture"])) as picture:
                    assert picture.size == (480, 640)


@pytest.mark.parametrize("server", [servers.dropbear, servers.openssh])
def test_a_bare_chatty_board(site, server):
    with server(login="none", sftp=False, busybox=True, chatty=True, python=sys.executable) as running:
        site.add("a", server=running, python="auto", deploy_dir="~/.deploy")
        site.json("push", "-b", "a", belt.MODEL)
        assert (running.home / ".deploy/current/parts/model.tflite").read_bytes() == belt.MODEL.read_bytes()
        belt.assert_found_parts(site.json("run", "parts", belt.PHOTO).only["inputs"][0])


def test_an_unchanged_model_and_photo_are_not_sent_again(site):
    with servers.dropbear() as server, Relay(server.port) as relay:
        site.add("a", server=server, ansible_port=relay.port)
        for words in (["push", "-b", "a", belt.MODEL], ["run", belt.MODEL, belt.PHOTO]):
            site.json(*words)
            relay.reset_counts()
            site.json(*words)
            assert (relay.connections, relay.bytes_up < 20_000) == (1, True)


def test_each_failure_is_named_and_the_others_finish(site):
    with servers.dropbear(login="password") as server, servers.dropbear(busybox=True) as bare:
        site.add("good", server=server)
        site.add("wrong", server=server, ansible_password="not-the-password")
        site.add("off", server=server, ansible_port=servers.free_port())
        site.add("bare", server=bare, python="auto")
        outcome = site.json("run", belt.MODEL, belt.PHOTO, code=4)
    assert [result["status"] for result in outcome.results] == ["ok", "unreachable", "unreachable", "failed"]
    for board, cause in (("wrong", "password"), ("off", "refused"), ("bare", "no Python")):
        (line,) = [line for line in outcome.err.splitlines() if line.startswith(f"error: {board}: ")]
        assert cause in line
        assert outcome[board]["error"]["hint"]
    assert server.password not in outcome.out + outcome.err
    assert "not-the-password" not in outcome.out + outcome.err


def test_a_changed_host_key_is_refused_until_forgotten(site):
    with servers.dropbear() as server:
        site.add("a", server=server)
        site.json("ping")
        server.restart(new_host_key=True)
        assert "forget-key --board a" in site.json("ping", code=4).only["error"]["hint"]
        assert site.json("forget-key", "-b", "a").only["changed"] is True
        site.json("ping")


def test_an_address_needs_no_inventory_and_a_password_can_be_asked_for(site, monkeypatch):
    with servers.openssh(login="password", python=sys.executable) as server:
        monkeypatch.setattr(sys, "stdin", io.StringIO(server.password + "\n"))
        assert site.json("ping", "-k", "-b", f"{server.user}@127.0.0.1:{server.port}").only["status"] == "ok"


@pytest.mark.parametrize(
    "variables", [{"ansible_password": "{{ lookup('env', 'NOT_SET_ANYWHERE') }}"}, {"ask_password": True}]
)
def test_a_typed_password_serves_where_the_inventory_cannot_give_one(site, monkeypatch, variables):
    with servers.openssh(login="password") as server:
        site.add("a", None, server, **{"ansible_password": None, **variables})
        monkeypatch.setattr(sys, "stdin", io.StringIO(server.password + "\n"))
        assert site.json("ping", "-k").only["status"] == "ok"


@pytest.mark.parametrize(
    ("printed", "said"),
    [
        ("Unmatched '''.", "csh"),
        (
            "WARNING: Your password has expired.\nPassword change required but no TTY available.",
            "new password",
        ),
    ],
)
def test_a_login_that_cannot_start_the_agent(site, printed, said):
    with servers.dropbear() as server:
        (server.folder / "login").write_text(f"echo {shlex.quote(printed)} >&2; exit 1\n")
        site.add("a", None, server)
        assert said in site.json("ping", code=1).only["error"]["message"]


def test_a_jump_host(site):
    with servers.openssh() as jump, servers.dropbear() as server:
        server.authorize(jump.key_file)
        proxy = f"-o ProxyCommand='ssh -W %h:%p -i {jump.key_file} -p {jump.port} {jump.user}@127.0.0.1'"
        site.add("a", server=server, ansible_ssh_common_args=proxy)
        site.json("push", "-b", "a", belt.MODEL)
        assert "Accepted publickey" in jump.log.read_text()


def test_the_launcher_wraps_the_agent(site):
    launcher = site.folder / "container"
    launcher.write_text("""#!/bin/sh
[ "$1" = app ] || { echo "no such container: $1" >&2; exit 1; }
shift
INSIDE=1 exec "$@"
""")
    launcher.chmod(0o755)
    python = site.folder / "python"
    python.write_text(f'#!/bin/sh\n[ "$INSIDE" ] && exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    with servers.dropbear() as server:
        site.add("a", server=server, python=str(python), deploy_launcher=f"{launcher} app")
        site.add("b", server=server, deploy_launcher=f"{launcher} gone")
        outcome = site.json("run", belt.MODEL, belt.PHOTO, code=1)
    belt.assert_found_parts(outcome["a"]["inputs"][0])
    assert "no such container: gone" in outcome["b"]["error"]["message"]


class TestBecome:
    """The real sudo, with rules and an account that exist only in a private mount namespace."""

    SCRIPT = """
        mount -t tmpfs tmpfs /run
        for name in passwd shadow sudoers; do mount --bind "$0/$name" /etc/$name; done
        exec setpriv --reuid 4242 --regid 4242 --clear-groups "$@"
    """

    @pytest.fixture
    def server(self):
        needs.program("sudo", "sudo")
        if os.getuid() or subprocess.run(["unshare", "-m", "true"], check=False).returncode:
            pytest.skip("a private mount namespace needs root")
        hashed = subprocess.check_output(
            [needs.program("busybox", "busybox"), "mkpasswd", "-m", "sha512", "sesame"], text=True
        )
        with servers.openssh() as server:
            folder, home = server.folder, server.folder / "user"
            home.mkdir()
            os.chown(home, 4242, 4242)
            folder.chmod(0o755)
            (folder / "etc").mkdir()
            (folder / "etc/passwd").write_text(
                f"root:x:0:0::{server.home}:/bin/sh\nuser:x:4242:4242::{home}:/bin/sh\n"
            )
            (folder / "etc/shadow").write_text(
                f"root:*:19000:0:99999:7:::\nuser:{hashed.strip()}:19000:0:99999:7:::\n"
            )
            (folder / "etc/sudoers").write_text("Defaults !fqdn\nuser ALL=(ALL) ALL\n")
            (folder / "etc/sudoers").chmod(0o440)
            (folder / "enter").write_text(self.SCRIPT)
            (folder / "login").write_text(
                f"export HOME={home} PATH=/usr/bin:/bin; unset LD_PRELOAD; cd /\n"
                f'exec unshare -m sh -ec "$(cat {folder}/enter)" {folder}/etc sh -c "$SSH_ORIGINAL_COMMAND"\n'
            )
            yield server

    def test_the_agent_runs_as_root_and_the_store_stays_the_logins(self, site, server):
        site.add("a", None, server, python="auto", deploy_dir="~/.deploy", ansible_become_password="sesame")
        assert site.json("exec", "-b", "a", "--", "id", "-u").only["stdout"].strip() == "4242"
        assert site.json("exec", "-b", "a", "--become", "--", "id", "-u").only["stdout"].strip() == "0"
        site.json("push", "-b", "a", "--become", belt.MODEL)
        assert {path.lstat().st_uid for path in (server.folder / "user").rglob("*")} == {4242}
        assert site.json("push", "-b", "a", belt.MODEL).only["changed"] is False

    def test_a_playbook_becomes_root_task_by_task(self, site, server):
        site.add("a", None, server, python="auto", deploy_dir="~/.deploy", ansible_become_password="sesame")
        made = server.folder / "user/made"
        tasks = [
            {"command": "id -u", "become": True},
            {"command": "id -u"},
            {"copy": {"content": "x", "dest": str(made), "mode": "0600"}, "become": True},
            {"command": "id -u", "become": True, "become_user": "user"},
            {"shell": "echo ~; cat", "become": True},
        ]
        (site.folder / "site.yml").write_text(
            json.dumps([{"hosts": "a", "gather_facts": False, "tasks": tasks}])
        )
        said = [task["result"].get("stdout") for task in site.json("play", "site.yml").only["tasks"]]
        assert (said, made.stat().st_uid) == (["0", "4242", None, "4242", str(server.home)], 0)

    def test_a_wrong_or_missing_password(self, site, server):
        site.add("wrong", None, server, python="auto", ansible_become_password="open")
        site.add("none", None, server, python="auto")
        outcome = site.json("ping", "--become", code=1)
        assert outcome["wrong"]["error"]["message"] == "sudo refused the password"
        assert "-K" in outcome["none"]["error"]["hint"]
        assert "open" not in json.dumps(outcome.document)
