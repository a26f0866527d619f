"""The collection npufleet.deploy, under the real ansible-playbook."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from npufleet.commands import COMMANDS
from support import belt, needs
from support.ansible import ansible
from support.servers import OpenSSH

WRITER = runpy.run_path(str(needs.PROJECT / "tools" / "write_collection.py"))
MODULES = [name for name in WRITER["EXAMPLES"] if name in COMMANDS]


def play(site, text, *words, code=0, **env):
    """Run tasks on the site's boards, and return Ansible's output."""
    hosts = {name: {"ansible_python_interpreter": sys.executable, **own} for name, own in site.hosts.items()}
    Path("hosts.yml").write_text(yaml.safe_dump({"all": {"hosts": hosts}}, sort_keys=False))
    Path("site.yml").write_text(
        text if "hosts:" in text else f"- hosts: all\n  gather_facts: false\n  tasks:\n{text}"
    )
    return ansible(site, "ansible-playbook", "-i", "hosts.yml", "site.yml", *words, code=code, **env)


def changes(output):
    return {name: int(count) for name, count in re.findall(r"^(\w+) +: ok=\d+ +changed=(\d+)", output, re.M)}


def current(site, board, name="detector"):
    path = site.store(board) / "current" / name / "model.tflite"
    return path.read_bytes() if path.exists() else None


def test_the_derived_files_are_up_to_date():
    """If not, run tools/write_collection.py."""
    for path, text in WRITER["derived_files"]().items():
        assert (WRITER["FOLDER"] / path).read_text(encoding="utf-8") == text, path


@pytest.mark.slow
def test_every_module_has_a_page(site):
    pages = json.loads(
        ansible(
            site,
            "ansible-doc",
            "--json",
            *(f"npufleet.deploy.{name}" for name in MODULES),
            PYTHONWARNINGS="ignore",
        )
    )
    assert sorted(pages) == sorted(f"npufleet.deploy.{name}" for name in MODULES)
    assert pages["npufleet.deploy.verify"]["doc"]["options"]["require"]["choices"] == ["delegated", "proven"]


@pytest.mark.slow
def test_a_role_pushes_and_verifies_between_ansibles_own_modules(site):
    site.add("a")
    files = Path("roles/model/files")
    files.mkdir(parents=True)
    shutil.copy(belt.MODEL, files / "net.tflite")
    shutil.copy(belt.PHOTO, files / "{{ odd }}.jpg")
    Path("roles/model/tasks").mkdir()
    Path("roles/model/tasks/main.yml").write_text("""
- npufleet.deploy.push: model=net.tflite name=detector
  register: pushed
- ansible.builtin.stat: {path: "{{ pushed.path }}", follow: true}
  register: file
- npufleet.deploy.verify: {model: detector, inputs: !unsafe "{{ odd }}.jpg", threads: "{{ omit }}"}
  register: verified
- ansible.builtin.assert:
    that: [file.stat.exists, verified.agreement.verdict == 'match', verified.simulated, not verified.changed]
  when: not ansible_check_mode
""")
    text = "- {hosts: all, gather_facts: false, roles: [model]}"
    assert changes(play(site, text, "--check")) == {"a": 1}
    assert current(site, "a") is None
    assert changes(play(site, text)) == {"a": 1}
    assert current(site, "a") == belt.MODEL.read_bytes()
    assert changes(play(site, text, "--check")) == {"a": 0}


@pytest.mark.slow
def test_a_rollout_is_one_call_for_the_hosts_that_come_to_it(site):
    for name in "abcd":
        site.add(name, "imx8mm", well="false" if name == "c" else "true")
    old, new = belt.version(site.folder, 1), belt.version(site.folder, 2)
    site.json("push", "-b", "all", old, "--name", "detector")
    task = f"""
  - npufleet.deploy.push:
      model: {new}
      name: detector
      serial: 1
      start: "echo {{{{ inventory_hostname }}}} >> {site.folder}/started"
      health: "{{{{ well }}}}"
      health_timeout: 0.1
    when: inventory_hostname not in spared
"""
    output = play(site, task, "--forks", "2", "-e", '{"spared": ["b"]}', code=2)
    assert "the health command exited with status 1" in output
    assert [current(site, name) for name in "abcd"] == [old.read_bytes()] * 4
    assert sorted(Path("started").read_text().split()) == ["a", "a", "c", "c"]
    output = play(site, task, "--forks", "2", "-e", '{"spared": ["c"]}')
    assert changes(output) == {"a": 1, "b": 1, "c": 0, "d": 1}
    assert [current(site, name) == new.read_bytes() for name in "abcd"] == [True, True, False, True]
    output = play(site, task + "    run_once: true\n", "-e", '{"spared": []}', code=2)
    assert "c: the health command exited" in output


@pytest.mark.slow
def test_a_rollout_never_guesses_its_boards(site):
    site.add("a", "imx8mm")
    site.add("b", "imx8mm")
    text = f"""
- hosts: all
  gather_facts: false
  tasks:
  - {{debug: , changed_when: inventory_hostname == 'a', notify: roll}}
  handlers:
  - name: roll
    npufleet.deploy.push:
      {{model: {belt.MODEL}, name: detector, serial: 1, boards: "{{{{ named | default(omit) }}}}"}}
"""
    assert "only on the hosts that notified it" in play(site, text, code=2)
    play(site, text, "-e", "named=a")
    assert [current(site, name) is None for name in "ab"] == [False, True]


@pytest.mark.slow
def test_it_logs_in_with_a_vaulted_password_that_no_command_line_holds(site):
    Path("vault-key").write_text("open sesame\n")
    spy = site.folder / "spy"
    spy.write_text(f'#!/bin/sh\necho "$@" > words; env > variables; exec {sys.executable} -m npufleet "$@"\n')
    spy.chmod(0o755)
    with OpenSSH(login="password") as server:
        site.add("a", "imx8mm", server, deploy_executable=str(spy))
        site.hosts["a"].pop("ansible_password")
        Path("host_vars").mkdir()
        Path("host_vars/a.yml").write_text(f"ansible_ssh_pass: '{server.password}'\n")
        ansible(site, "ansible-vault", "encrypt", "--vault-password-file", "vault-key", "host_vars/a.yml")
        task = f"  - npufleet.deploy.push: model={belt.MODEL} name=detector\n"
        output = play(site, task, "--vault-password-file", "vault-key", "-vvv")
        assert current(site, "a") == belt.MODEL.read_bytes()
        assert "play --json" in Path("words").read_text()
        assert server.password not in output + Path("words").read_text() + Path("variables").read_text()
        Path("host_vars/a.yml").unlink()
        assert "UNREACHABLE" in play(site, task, code=4)


@pytest.mark.slow
def test_a_wrong_argument_gets_deploys_own_message(site):
    site.add("a", "imx8mm")
    output = play(
        site, f"  - npufleet.deploy.run: model={belt.MODEL} inputs={belt.PHOTO} bakend=cpu\n", code=2
    )
    assert "run has no argument 'bakend'. Did you mean 'backend'?" in output
