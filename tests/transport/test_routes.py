"""SSH arguments and ssh_config. These hosts are resolved, never dialled."""

import shlex
import subprocess

import pytest

from npufleet.errors import UsageError
from npufleet.transport import Endpoint, ssh_config
from npufleet.transport.route import Router
from support import needs


def route(args="", host="board", **fields):
    return Router().route(Endpoint("b1", host, ssh_args=tuple(shlex.split(args)), **fields))


@pytest.fixture(params=["ssh", "no ssh"])
def either_reader(request, monkeypatch):
    if request.param == "ssh":
        needs.program("ssh", "openssh-client")
    else:
        monkeypatch.setenv("PATH", "")


@pytest.mark.parametrize(
    ("args", "place"),
    [
        ("-p 2200", "board:2200"),
        ("-oport=2200 -o Port=1", "board:2200"),
        ("-o 'HostName %h.lab' -C -o ControlMaster=auto", "board.lab:22"),
        ("-J me@a:2,[::1]:3", "board:22 via [::1]:3 via a:2"),
        ("-o ProxyJump=ssh://me@a:2", "board:22 via a:2"),
        ("-o ProxyJump=none", "board:22"),
        ("-o ProxyCommand='ssh -W %h:%p -q me@a -p 2'", "board:22 via a:2"),
        ("-o 'ProxyCommand=\"ssh a -J b -W [%h]:%p\"'", "board:22 via a:22 via b:22"),
    ],
)
def test_arguments(args, place):
    assert route(args).place == place


def test_the_inventory_beats_the_arguments():
    found = route("-l other -p 1", user="root", port=2)
    assert (found.user, found.port) == ("root", 2)


def test_an_ssh_command_that_we_cannot_imitate_is_run_as_it_is():
    found = route("-l me -o ProxyCommand='ssh -o Ciphers=x -W %h:%p %r@a'")
    assert (found.via, found.proxy_command) == (None, "ssh -o Ciphers=x -W board:22 me@a")


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("-o Ciphers=x -o BindAddress=y", "b1: unsupported SSH option: Ciphers, BindAddress"),
        ("-o ProxyJmp=a", "Did you mean 'ProxyJump'?"),
        ("-o StrictHostKeyChecking=maybe", "StrictHostKeyChecking=maybe"),
        ("-L 1:a:2", "-L is not supported"),
        ("-J", "-J needs a value"),
        ("-o User", "User needs a value"),
        ("-p 70000", "not an SSH port"),
        ("-J a:b", "not a jump host"),
        ("-F /nowhere/config", "does not exist"),
        ("-o ProxyCommand=ssh bastion", "unexpected word 'bastion'"),
    ],
)
def test_check_names_what_cannot_be_honoured(dialer, args, words):
    with pytest.raises(UsageError) as error:
        dialer.check(Endpoint("b1", "board", ssh_args=tuple(shlex.split(args))))
    assert words in f"{error.value.message} {error.value.hint}"


@pytest.mark.parametrize("fields", [{"host": "$(id)"}, {"host": "-v"}, {"host": "a b"}, {"user": "a;b"}])
def test_names_that_a_shell_would_act_on_are_refused(fields):
    with pytest.raises(UsageError, match="is not a"):
        route("-o ProxyCommand='echo %h %r'", **fields)


def test_the_config_under_home_is_read(either_reader, home, ssh_folder):
    (ssh_folder / "lab.conf").write_text(
        'Host board* !board9\n  HostName=%h.lab\n  Port 2200 # the usual\n  IdentityFile "~/my key"\n'
    )
    (ssh_folder / "config").write_text(
        "Include *.conf\nHost gate\n  ProxyJump none\n  User me\nHost *\n  User root\n  ProxyJump gate\n"
    )
    found = route()
    assert (found.user, found.place, found.via.user) == ("root", "board.lab:2200 via gate:22", "me")
    assert found.credentials.other_keys == (home / "my key",)
    assert found.trust.known_hosts[0] == ssh_folder / "known_hosts"
    assert route(host="board9").place == "board9:22 via gate:22"
    assert route("-o ProxyJump=none -p 5").place == "board.lab:5"
    assert route("-F none").place == "board:22"
    assert route(f"-F {ssh_folder}/lab.conf").place == "board.lab:2200"


def test_match_is_left_to_ssh(ssh_folder):
    needs.program("ssh", "openssh-client")
    (ssh_folder / "config").write_text("Match user root host board\n  Port 2200\n")
    assert (route(user="root").port, route(user="me").port) == (2200, 22)


def test_no_process_is_started_when_nothing_applies(ssh_folder, monkeypatch):
    (ssh_folder / "config").write_text("Host forge\n  User git\nHost *\n  ServerAliveInterval 30\n")
    monkeypatch.setattr(subprocess, "run", lambda *args, **_: pytest.fail(f"ran {args}"))
    assert route().place == "board:22"


def test_a_config_that_ssh_rejects_is_quoted(ssh_folder):
    needs.program("ssh", "openssh-client")
    (ssh_folder / "config").write_text("Host board\n  Port 2200\n  Usr root\n")
    with pytest.raises(UsageError, match="line 3: Bad configuration option: usr"):
        route()


def test_a_jump_host_behind_itself(either_reader, ssh_folder):
    (ssh_folder / "config").write_text("Host *\n  ProxyCommand ssh -W %h:%p gate\n")
    with pytest.raises(UsageError, match="reached through itself"):
        route()


def test_the_system_config_counts_in_the_accounts_own_home(home, tmp_path, monkeypatch):
    (tmp_path / "ssh_config").write_text("Host board\n  Port 2200\n")
    monkeypatch.setattr(ssh_config, "_SYSTEM_CONFIG", tmp_path / "ssh_config")
    monkeypatch.setattr(ssh_config, "account_home", lambda: home)
    monkeypatch.setenv("PATH", "")
    assert route().port == 2200


def test_a_jump_host_is_never_given_the_boards_password():
    assert route("-J a", password="secret").via.credentials.password is None
