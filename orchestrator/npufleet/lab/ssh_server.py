"""An SSH server on loopback that needs no root and no system package. The lab's boards stand behind it."""

from __future__ import annotations

import contextlib
import logging
import os
import secrets
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import paramiko
from paramiko.common import (
    AUTH_FAILED,
    AUTH_SUCCESSFUL,
    MSG_CHANNEL_REQUEST,
    OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED,
    OPEN_SUCCEEDED,
)

HOST = "127.0.0.1"

_CHUNK = 64 * 1024
_GRACE_S = 0.5
_MARK = "NPUFLEET_SERVER"
_LINK_ERRORS = (OSError, EOFError, paramiko.SSHException)


def create_key(path: Path) -> str:
    """Write a new private key that only its owner can read. Returns its authorized_keys line."""
    key = paramiko.ECDSAKey.generate()
    path.unlink(missing_ok=True)
    key.write_private_key_file(str(path))
    return _public_line(key)


def _public_line(key: paramiko.PKey) -> str:
    return f"{key.get_name()} {key.get_base64()}"


def _in_background(target: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, name="loopback-ssh", daemon=True)
    thread.start()
    return thread


class LoopbackServer:
    """Runs the exec requests of whoever holds one key, through /bin/sh, as the current user.

    It listens from the moment it is made. Commands start in `home`, with `env` and HOME as their
    whole environment. As under sshd, a disconnect closes their pipes and does not signal them.
    """

    def __init__(self, authorized_key: str, home: Path, env: Mapping[str, str]) -> None:
        self._authorized = " ".join(authorized_key.split()[:2])
        self._host_key = paramiko.ECDSAKey.generate()
        self._shell = _Shell(home, env)
        self._connections: list[_Connection] = []
        self._closed = False
        self._listener = socket.create_server((HOST, 0), backlog=128)
        self.port: int = self._listener.getsockname()[1]
        self._acceptor = _in_background(self._accept)

    @property
    def known_hosts_line(self) -> str:
        return f"[{HOST}]:{self.port} {_public_line(self._host_key)}"

    def disconnect(self) -> None:
        """Cut every open connection, and go on listening."""
        for connection in self._connections:
            connection.cut()

    def close(self) -> None:
        """Stop listening, cut every connection and end every process that a command started."""
        if self._closed:
            return
        self._closed = True
        # Closing a socket does not wake a thread that waits in accept(); a connection does.
        with contextlib.suppress(OSError):
            socket.create_connection((HOST, self.port), timeout=1).close()
        self._acceptor.join(2)
        self._listener.close()
        self.disconnect()
        self._shell.close()

    def __enter__(self) -> LoopbackServer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _accept(self) -> None:
        while not self._closed:
            try:
                link, _ = self._listener.accept()
            except OSError:
                time.sleep(0.05)
                continue
            if self._closed:
                link.close()
                return
            connection = _Connection(link, self._authorized, self._shell)
            self._connections = [*(c for c in self._connections if not c.ended), connection]
            _in_background(connection.serve, self._host_key)


class _Connection(paramiko.ServerInterface):
    """One client. Whatever is not allowed here (passwords, terminals, SFTP, forwarding) is refused."""

    def __init__(self, link: socket.socket, authorized: str, shell: _Shell) -> None:
        self.ended = False
        self._link = link
        self._authorized = authorized
        self._shell = shell
        self._requested: dict[int, bytes] = {}

    def serve(self, host_key: paramiko.PKey) -> None:
        with self._link, contextlib.suppress(*_LINK_ERRORS):
            self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._transport() as transport:
                transport.add_server_key(host_key)
                transport.start_server(server=self)
                # paramiko closes a channel to which nobody holds a reference.
                channels: list[paramiko.Channel] = []
                while transport.is_active():
                    if channel := transport.accept(1):
                        channels = [*(c for c in channels if not c.closed), channel]
        self.ended = True

    def cut(self) -> None:
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)

    def _transport(self) -> paramiko.Transport:
        transport = paramiko.Transport(self._link)
        # A client that hangs up is logged as an error, which Python would print on stderr.
        log = logging.getLogger(__name__)
        if not log.handlers:
            log.addHandler(logging.NullHandler())
        transport.set_log_channel(log.name)
        # paramiko deadlocks if a channel closes during a re-key that it began.
        transport.packetizer.REKEY_BYTES = transport.packetizer.REKEY_PACKETS = 2**62
        # paramiko answers an exec request only after check_channel_exec_request returns. A quick
        # command started there can close its channel first, which clients take for a refusal.
        private: Any = transport
        handlers = private._channel_handler_table

        def answer_then_start(channel: paramiko.Channel, message: paramiko.Message) -> None:
            handlers[MSG_CHANNEL_REQUEST](channel, message)
            if (command := self._requested.pop(channel.get_id(), None)) is not None:
                _in_background(self._shell.run, command, channel)

        private._channel_handler_table = {**handlers, MSG_CHANNEL_REQUEST: answer_then_start}
        return transport

    def get_allowed_auths(self, username: str) -> str:
        return "publickey"

    def check_auth_publickey(self, username: str, key: paramiko.PKey) -> int:
        return AUTH_SUCCESSFUL if _public_line(key) == self._authorized else AUTH_FAILED

    def check_channel_request(self, kind: str, chanid: int) -> int:
        return OPEN_SUCCEEDED if kind == "session" else OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED

    def check_channel_exec_request(self, channel: paramiko.Channel, command: bytes) -> bool:
        self._requested[channel.get_id()] = command
        return True


class _Shell:
    """Starts commands, joins their pipes to channels, and ends what is left of them."""

    def __init__(self, home: Path, env: Mapping[str, str]) -> None:
        self._home = home
        self._env = {**env, "HOME": str(home), _MARK: secrets.token_hex(16)}
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._closed = False

    def run(self, command: bytes, channel: paramiko.Channel) -> None:
        with contextlib.suppress(*_LINK_ERRORS), channel:
            try:
                process = self._start(command)
            except (OSError, ValueError) as error:
                channel.sendall_stderr(f"cannot start /bin/sh: {error}\n".encode())
                channel.send_exit_status(127)
                return
            _in_background(_feed, channel, process.stdin)
            drains = [
                _in_background(_drain, process.stdout, channel.sendall),
                _in_background(_drain, process.stderr, channel.sendall_stderr),
            ]
            status = process.wait()
            # A background child may hold the pipes open. As under sshd, the status does not wait for it.
            for drain in drains:
                drain.join(0.1)
            with contextlib.suppress(*_LINK_ERRORS):
                channel.send_exit_status(status if status >= 0 else 128 - status)
            for drain in drains:
                drain.join()
            with self._lock:
                self._running.discard(process)

    def _start(self, command: bytes) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise OSError("the server is closing")
            process = subprocess.Popen(
                [b"/bin/sh", b"-c", command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                cwd=self._home,
                env=self._env,
                start_new_session=True,
            )
            self._running.add(process)
            return process

    def close(self) -> None:
        with self._lock:
            self._closed = True
        # Commands have just seen the end of their input; let them tidy up.
        deadline = time.monotonic() + _GRACE_S
        while self._running and time.monotonic() < deadline:
            time.sleep(0.01)
        with self._lock:
            running = list(self._running)
        for process in running:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        deadline = time.monotonic() + 4 * _GRACE_S
        while (detached := _descendants(self._env[_MARK])) and time.monotonic() < deadline:
            for pid in detached:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)


def _descendants(mark: str) -> list[int]:
    """The processes that inherited one server's mark, however they detached. Only Linux tells."""

    def started(process: Path) -> int:
        return int((process / "stat").read_bytes().rpartition(b")")[2].split()[19])

    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            younger = started(process) >= started(Path("/proc/self"))
            if younger and f"{_MARK}={mark}".encode() in (process / "environ").read_bytes():
                found.append(int(process.name))
    return found


def _feed(channel: paramiko.Channel, pipe: IO[bytes]) -> None:
    with contextlib.suppress(*_LINK_ERRORS):
        with pipe, contextlib.suppress(BrokenPipeError):
            while data := channel.recv(_CHUNK):
                while data:
                    data = data[pipe.write(data) :]
        # Input that the command did not want must not leave the client waiting for window space.
        while channel.recv(_CHUNK):
            pass


def _drain(pipe: IO[bytes], send: Callable[[bytes], None]) -> None:
    with pipe, contextlib.suppress(*_LINK_ERRORS):
        while data := pipe.read(_CHUNK):
            send(data)
