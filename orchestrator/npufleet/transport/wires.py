"""The byte streams that SSH runs over: a socket, a ProxyCommand, or a jump host's channel."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from npufleet.errors import UnreachableError
from npufleet.transport.route import Route
from npufleet.transport.streams import Tail
from npufleet.transport.watchdog import Watchdog

if TYPE_CHECKING:
    import paramiko

CHECK_BOARD = "Check that it is powered and on the network, and that its address and port are right."
_JUMP_HOST_PATIENCE_S = 5


class Wire:
    """A byte stream for one SSH connection, which another thread can cut."""

    def __init__(self, stream: socket.socket | paramiko.Channel) -> None:
        self.stream = stream

    def cut(self) -> None:
        """Free every call that is blocked on the stream, without blocking."""
        with contextlib.suppress(OSError):
            self.stream.shutdown(socket.SHUT_RDWR)

    def release(self) -> None:
        self.stream.close()

    def last_errors(self) -> str:
        return ""


def connect_socket(route: Route) -> Wire:
    try:
        stream = socket.create_connection((route.host, route.port), route.timeout_s)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except (socket.gaierror, UnicodeError):
        raise UnreachableError(
            f"cannot find the address of {route.host}",
            "Check the name, or set ansible_host to an IP address.",
        ) from None
    except TimeoutError:
        raise UnreachableError(
            f"no answer from {route.address} in {route.timeout_s:g} s", CHECK_BOARD
        ) from None
    except OSError as error:
        hints = {
            errno.ECONNREFUSED: "Check the port, and that the board has booted and runs an SSH server.",
            errno.EMFILE: "Raise this machine's limit on open files (ulimit -n).",
        }
        raise UnreachableError(
            f"cannot connect to {route.address}: {error.strerror or error}",
            hints.get(error.errno or 0, CHECK_BOARD),
        ) from None
    return Wire(stream)


class Tunnel(Wire):
    """A channel of a jump host's connection."""

    def __init__(self, channel: paramiko.Channel, cut_jump_host: Callable[[], None]) -> None:
        super().__init__(channel)
        self._cut_jump_host = cut_jump_host
        # paramiko's thread closes its stream as it ends, and would print any error as a traceback.
        self._close_channel = channel.close
        channel.close = self._close  # type: ignore[method-assign]

    def cut(self) -> None:
        threading.Thread(target=self._close, name="tunnel close", daemon=True).start()

    def release(self) -> None:
        """Cutting has closed the channel."""

    def _close(self) -> None:
        if cast("paramiko.Channel", self.stream).closed:
            return
        # Closing sends a message, which blocks for ever once a silent jump host's socket is full.
        with Watchdog(_JUMP_HOST_PATIENCE_S, self._cut_jump_host), contextlib.suppress(Exception):
            self._close_channel()


class Proxy(Wire):
    """A ProxyCommand, behind a socket pair: paramiko's own class spins when the command dies."""

    def __init__(self, command: str) -> None:
        try:
            near, far = socket.socketpair()
            self._child = subprocess.Popen(
                command,
                shell=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise UnreachableError(f"cannot start the ProxyCommand: {error.strerror}") from None
        super().__init__(near)
        self._far = far
        self._tail = Tail(self._read_errors)
        for pump in (self._feed, self._collect):
            threading.Thread(target=pump, name="proxy", daemon=True).start()

    def cut(self) -> None:
        super().cut()
        if self._child.poll() is None:
            with contextlib.suppress(OSError):
                if sys.platform == "win32":
                    self._child.kill()
                else:
                    os.killpg(self._child.pid, signal.SIGKILL)

    def release(self) -> None:
        super().release()
        self._far.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(1)

    def last_errors(self) -> str:
        return " ".join(self._tail.text(ending=True).split())[-300:]

    def _read_errors(self, limit: int) -> bytes:
        assert self._child.stderr
        if not (data := self._child.stderr.read(limit)):
            self._child.stderr.close()
        return data

    def _feed(self) -> None:
        assert self._child.stdin
        with contextlib.suppress(OSError), self._child.stdin as pipe:
            while data := self._far.recv(65536):
                while data:
                    data = data[pipe.write(data) :]

    def _collect(self) -> None:
        assert self._child.stdout
        with contextlib.suppress(OSError), self._child.stdout as pipe:
            while data := pipe.read(65536):
                self._far.sendall(data)
            self._far.shutdown(socket.SHUT_WR)
