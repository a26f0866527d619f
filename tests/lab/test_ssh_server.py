import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import paramiko
import pytest

from npufleet.lab.ssh_server import HOST, LoopbackServer, create_key
from support import needs


@pytest.fixture
def server(tmp_path):
    env = {"PATH": os.environ["PATH"], "GREETING": "it's $HOME"}
    with LoopbackServer(create_key(tmp_path / "key"), tmp_path, env) as server:
        yield server


@pytest.fixture
def link(server):
    with paramiko.Transport((HOST, server.port)) as link:
        link.start_client()
        link.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield link


@pytest.fixture
def start(link, tmp_path):
    link.auth_publickey("root", paramiko.ECDSAKey(filename=str(tmp_path / "key")))

    def start(command):
        channel = link.open_session()
        channel.settimeout(20)
        channel.exec_command(command)
        return channel

    return start


def outcome(channel):
    return channel.makefile().read(), channel.makefile_stderr().read(), channel.recv_exit_status()


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_a_command_gets_only_the_given_environment_and_home(start, tmp_path):
    channel = start('echo "$GREETING|$HOME|$(pwd)|$PYTEST_CURRENT_TEST"; echo oops >&2; exit 7')
    assert outcome(channel) == (f"it's $HOME|{tmp_path}|{tmp_path}|\n".encode(), b"oops\n", 7)


def test_a_signal_is_reported_as_a_shell_would(start):
    assert start("kill -9 $$").recv_exit_status() == 137


def test_a_command_that_cannot_start_says_why(start):
    _, errors, status = outcome(start("echo a\0b"))
    assert (errors, status) == (b"cannot start /bin/sh: embedded null byte\n", 127)


def test_no_other_credential_is_admitted(link):
    for attempt in (
        lambda: link.auth_none("root"),
        lambda: link.auth_password("root", ""),
        lambda: link.auth_publickey("root", paramiko.ECDSAKey.generate()),
    ):
        with pytest.raises(paramiko.AuthenticationException):
            attempt()
    assert not link.is_authenticated()


def test_the_key_is_private(tmp_path):
    create_key(tmp_path / "key")
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600


def test_data_streams_both_ways_beyond_the_window(start):
    channel, data = start("cat"), os.urandom(6_000_000)
    channel.sendall(b"early")
    assert channel.recv(5) == b"early"
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(outcome, channel)
        channel.sendall(data)
        channel.shutdown_write()
        assert reading.result() == (data, b"", 0)


def test_many_quick_commands_share_one_connection(start):
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda n: outcome(start(f"echo {n}; exit {n}")), range(100)))
    assert results == [(b"%d\n" % n, b"", n) for n in range(100)]


def test_the_status_does_not_wait_for_a_background_child(start):
    assert start("sleep 600 & exit 3").status_event.wait(20)


@pytest.mark.parametrize("who", ["client", "server"])
def test_a_disconnect_ends_the_input(who, server, link, start, tmp_path):
    channel = start("echo ready; cat; touch ended")
    channel.recv(6)
    link.close() if who == "client" else server.disconnect()
    deadline = time.monotonic() + 20
    while not (tmp_path / "ended").exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert (tmp_path / "ended").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can find a detached process")
def test_close_ends_its_own_processes_and_no_others(server, start):
    channels = [start("echo $$; exec sleep 600"), start("setsid sleep 600 >/dev/null 2>&1 & echo $!")]
    pids = [int(channel.recv(20)) for channel in channels]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        assert all(map(alive, pids))
        server.close()
        assert bystander.poll() is None
    deadline = time.monotonic() + 5
    while any(map(alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(map(alive, pids))


def test_openssh_accepts_the_host_key_and_the_login(server, tmp_path):
    (tmp_path / "known").write_text(server.known_hosts_line + "\n")
    options = ["BatchMode=yes", "StrictHostKeyChecking=yes", "IdentitiesOnly=yes", "UserKnownHostsFile=known"]
    command = [needs.program("ssh", "openssh-client"), "-F", os.devnull, "-i", "key", "-p", str(server.port)]
    command += [*(f"-o{option}" for option in options), f"root@{HOST}", "cat; exit 3"]
    done = subprocess.run(command, input=b"hello", capture_output=True, cwd=tmp_path, timeout=30)
    assert (done.stdout, done.stderr, done.returncode) == (b"hello", b"", 3)
