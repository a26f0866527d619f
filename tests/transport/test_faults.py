import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from npufleet.errors import LinkLostError, UnreachableError
from npufleet.transport import connector, ssh
from support import servers
from support.relay import Relay, RelayProcess


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def test_a_closed_port(sshd, dialer):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(UnreachableError, match="Connection refused"):
            dialer.dial(sshd.endpoint(port=bound.getsockname()[1]))


def test_an_unknown_name(sshd, dialer, monkeypatch):
    def fail(*args):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", fail)
    with pytest.raises(UnreachableError, match="cannot find the address of imx"):
        dialer.dial(sshd.endpoint(host="imx"))


def test_a_server_that_accepts_and_never_speaks(sshd, dialer):
    with RelayProcess(sshd.port) as relay:
        relay.never_speak()
        with pytest.raises(UnreachableError, match="sent no SSH greeting"):
            dialer.dial(sshd.endpoint(port=relay.port, connect_timeout_s=0.3))
        assert relay.connections == 1


def test_silence_during_the_login_is_not_a_refusal(sshd, dialer):
    with Relay(sshd.port) as relay:
        dialer.dial(sshd.endpoint(port=relay.port)).close()
        relay.go_silent(after_bytes=relay.bytes_up - 50)
        with pytest.raises(UnreachableError, match="stopped answering during the login") as error:
            dialer.dial(sshd.endpoint(port=relay.port, connect_timeout_s=1))
    assert type(error.value) is UnreachableError


def test_a_dropped_handshake_is_retried_but_not_for_ever(dialer, home_on, monkeypatch):
    with servers.dropbear() as server, Relay(server.port) as relay:
        relay.never_speak()
        with ThreadPoolExecutor() as pool:
            asking = pool.submit(home_on, server.endpoint(port=relay.port))
            assert eventually(lambda: relay.connections)
            relay.never_speak(False)
            relay.cut()
            assert asking.result() == str(server.home)
        relay.reset_counts()
        server.stop()
        monkeypatch.setattr(connector, "_RETRY_PAUSES_S", (0, 0))
        with pytest.raises(UnreachableError, match="without an SSH greeting"):
            dialer.dial(server.endpoint(port=relay.port))
        assert relay.connections == 3


def test_abort_frees_dials_that_are_under_way_or_queued(sshd, dialer):
    with Relay(sshd.port) as relay, ThreadPoolExecutor(6) as pool:
        relay.never_speak()
        dials = [
            pool.submit(dialer.dial, sshd.endpoint(port=relay.port, connect_timeout_s=60)) for _ in range(6)
        ]
        assert eventually(lambda: relay.connections == 4)
        dialer.abort()
        assert all("interrupted" in str(dial.exception(10)) for dial in dials)
        assert relay.connections == 4


def test_starting_a_command_on_a_silent_link(sshd, dialer, monkeypatch):
    monkeypatch.setattr(ssh, "STALL_S", 0.3)
    with Relay(sshd.port) as relay:
        transport = dialer.dial(sshd.endpoint(port=relay.port))
        relay.go_silent()
        with pytest.raises(LinkLostError, match="was silent"):
            transport.start("true")


def test_close_leaves_no_thread_or_descriptor(sshd, bear, dialer):
    threads, descriptors = set(threading.enumerate()), set(os.listdir("/dev/fd"))
    for endpoint in (
        sshd.endpoint(),
        sshd.endpoint(local=True),
        sshd.endpoint(ssh_args=("-J", f"{bear.user}@127.0.0.1:{bear.port}")),
        sshd.endpoint(ssh_args=("-o", "ProxyCommand=busybox nc %h %p")),
    ):
        dialer.dial(endpoint).start("cat")
    dialer.close()
    assert eventually(lambda: set(threading.enumerate()) <= threads)
    assert len(os.listdir("/dev/fd")) <= len(descriptors)
