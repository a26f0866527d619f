"""Commands and files as tasks."""

import os
import stat

import pytest

from npufleet.board.link import Link
from support.recaps import counts, said
from support.relay import Relay
from support.servers import openssh

FILES = """
    - file: {path: "{{ work }}/etc/app", state: directory, mode: "0750"}
    - copy: src=tree dest={{ work }}/whole
    - copy: {src: tree/, dest: "{{ work }}/contents", mode: "u=rw,go="}
    - copy: {content: {a: 1}, dest: "{{ work }}/etc/app/a.json", mode: 0640}
    - template: src=app.j2 dest={{ work }}/etc/app/app.conf
    - file: {src: etc/app, dest: "{{ work }}/link", state: link}
    - file: {path: "{{ work }}/old", state: absent}
    - file: {path: "{{ work }}/flag", state: touch, modification_time: preserve, access_time: preserve}
    - command: touch made creates=made chdir={{ work }}
    - copy: {src: "{{ work }}/there", dest: "{{ work }}/twin", remote_src: true}
    - fetch: {src: "{{ work }}/there", dest: got}
    - fetch: {src: "{{ work }}/there", dest: flat/, flat: true}
    """


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_check_foretells_the_first_run_and_the_second_changes_nothing(play, boards, site):
    (work,) = boards("x")
    for folder in (site.folder / "files/tree/empty", site.folder / "templates", work / "old/inner"):
        folder.mkdir(parents=True)
    (site.folder / "files/tree/one").write_text("1")
    (site.folder / "templates/app.j2").write_text("{% for i in range(2) %}\nn={{ n + i }}\n{% endfor %}\n")
    (work / "there").write_text("there")
    before = sorted(work.rglob("*"))
    assert counts(play(FILES, "--check").only) == {"ok": 12, "changed": 12}
    assert sorted(work.rglob("*")) == before
    assert not (site.folder / "got").exists()

    assert counts(play(FILES).only) == {"ok": 12, "changed": 12}
    assert (work / "whole/tree/empty").is_dir()
    assert [mode_of(work / name) for name in ("etc", "contents/one", "link/a.json")] == [0o750, 0o600, 0o640]
    assert (work / "link/a.json").read_text() == '{"a": 1}'
    assert (work / "link/app.conf").read_text() == "n=1\nn=2\n"
    assert not (work / "old").exists()
    for copy in (work / "twin", site.folder / "flat/there", site.folder / f"got/x{work}/there"):
        assert copy.read_text() == "there"
    assert counts(play(FILES).only) == {"ok": 12}


def test_force_backup_and_validate(play, boards):
    (work,) = boards("x")
    (work / "conf").write_text("old")
    task = '- copy: {dest: "{{ work }}/conf", content: %s}'
    assert not play(task % "new, force: false").only["changed"]
    assert "validation" in play(task % "bad, validate: grep -q new %s", code=1).only["error"]["message"]
    assert [path.read_text() for path in work.iterdir()] == ["old"]
    result = play(task % "new, validate: grep -q new %s, backup: true").only["tasks"][0]["result"]
    assert ((work / "conf").read_text(), (work / result["backup_file"]).read_text()) == ("new", "old")


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ("copy: content=x dest={{ work }}/no/file", "does not exist"),
        ("copy: content=x dest={{ work }}", "is a folder"),
        ("copy: content=x dest={{ work }}/new owner=nobody-at-all", "no user 'nobody-at-all'"),
        ("file: path={{ work }}/file state=directory", "not a folder"),
        ("file: path={{ work }}/absent mode=0600", "does not exist"),
        ("file: path={{ work }}/file src=. state=link", "not such a link"),
        ("file: path=~/ state=absent", "never removed"),
        ("fetch: src={{ work }}/absent dest=got", "does not exist"),
        ("command: no-such-program", "No such file"),
        ("{command: sleep 30, timeout: 0.1}", "killed after 0.1 s"),
        ("assert: {that: [n == 1, n == 2]}", "n == 2"),
    ],
)
def test_a_task_that_fails_says_why_and_leaves_nothing(play, boards, task, cause):
    (work,) = boards("x")
    (work / "file").write_text("kept")
    assert cause in play(f"- {task}", code=1).only["error"]["message"]
    assert [(path.name, path.read_text()) for path in work.iterdir()] == [("file", "kept")]


def test_command_has_no_shell_and_shell_has(play, boards, home):
    (work,) = boards("x")
    outcome = play(
        """
        - {command: "echo $WORD ~ '>' | x", register: plain, environment: {WORD: "{{ n }}"}}
        - {shell: "cat | tr a b; pwd >&2", args: {stdin: aa, chdir: "{{ work }}"}, register: piped}
        - debug: {msg: ["{{ plain.stdout }}", "{{ piped.stdout_lines }}", "{{ piped.stderr }}"]}
        """
    )
    assert said(outcome.only) == [[f"1 {home} > | x", ["bb"], str(work)]]


def test_check_skips_commands_unless_they_opt_out(play, boards):
    (work,) = boards("x")
    outcome = play(
        """
        - {command: "touch {{ work }}/a", register: got}
        - {command: "touch {{ work }}/b", check_mode: false}
        - debug: {msg: "{{ [got.rc, got is skipped, ansible_check_mode] }}"}
        """,
        "--check",
    )
    assert (said(outcome.only), os.listdir(work)) == ([[0, True, True]], ["b"])


def test_become_starts_one_more_agent_under_sudo(play, boards, site):
    tools = site.folder / "tools"
    tools.mkdir()
    (tools / "sudo").write_text(
        '#!/bin/sh\nwhile [ "$1" != -- ]; do last=$1; shift; done; shift\nAS=$last exec "$@"\n'
    )
    (tools / "sudo").chmod(0o755)
    boards("x")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
        outcome = play(
            """
            - shell: echo $AS $PPID
            - {shell: echo $AS $PPID, become: true}
            - {block: [shell: echo $AS $PPID], become: true}
            - {shell: echo $AS $PPID, become: false}
            """,
            become_user="app",
        )
    plain, first, second, last = (task["result"]["stdout"].split() for task in outcome.only["tasks"])
    assert (plain, first) == (last, second)
    assert first[0] == "app"
    assert [first[1]] != plain


def test_a_command_is_one_call_to_the_agent(play, boards, monkeypatch):
    boards("x")
    calls, send = [], Link.send
    monkeypatch.setattr(
        Link, "send", lambda link, *frame: (calls.append(frame[0]["call"]), send(link, *frame))
    )
    play("- command: echo\n- shell: echo creates=absent chdir=/")
    assert calls == ["facts.hello", "admin.command", "admin.command"]


def test_all_plays_share_one_connection_and_one_agent(play, site):
    with openssh(login="password") as server, Relay(server.port) as relay:
        site.add("x", "imx8mm", server, ansible_port=relay.port, ansible_password="{{ given }}")
        one = "- hosts: x\n  gather_facts: no\n  tasks: [shell: echo $PPID, shell: echo $PPID]\n"
        outcome = play(one * 2, "-e", f"given={server.password}")
        assert relay.connections == 1
    assert len({task["result"]["stdout"] for task in outcome.only["tasks"]}) == 1


def test_a_folder_that_is_copied_on_the_board_keeps_its_programs_executable(play, boards):
    (work,) = boards("a")
    (work / "app").mkdir()
    (work / "app/run").touch(0o700)
    play("- copy: src={{ work }}/app/ dest={{ work }}/copy remote_src=yes")
    assert (work / "copy/run").stat().st_mode & 0o777 == 0o700


def test_an_omitted_remote_src_means_a_source_on_this_computer(site, play, boards):
    (work,) = boards("a")
    (site.folder / "files").mkdir()
    (site.folder / "files" / "note").write_text("from here")
    play('- copy: {src: note, dest: "{{ work }}/note", remote_src: "{{ omit }}"}')
    assert (work / "note").read_text() == "from here"
