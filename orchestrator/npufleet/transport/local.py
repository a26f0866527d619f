"""This machine as a board (`ansible_connection: local`)."""

from __future__ import annotations

import os
import select
import subprocess
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from npufleet.errors import LinkLostError, UnreachableError
from npufleet.transport.pool import Pool
from npufleet.transport.streams import Tail, UploadSource, unwritable

_POLL_MS = 50


class _Pipe:
    """One end of a pipe, which another thread may close while a call waits on it."""

    def __init__(self, file: IO[bytes] | None) -> None:
        assert file is not None
        self._file = file
        self._lock = threading.Lock()
        self._closing = False
        os.set_blocking(file.fileno(), False)

    def read(self, limit: int) -> bytes:
        with self._lock:
            return os.read(self._file.fileno(), min(limit, 1 << 20)) if self._ready(select.POLLIN) else b""

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        with self._lock:
            while rest:
                if not self._ready(select.POLLOUT):
                    raise BrokenPipeError
                rest = rest[os.write(self._file.fileno(), rest) :]

    def close(self) -> None:
        self._closing = True
        with self._lock:
            self._file.close()

    def _ready(self, event: int) -> bool:
        while not self._closing:
            poll = select.poll()
            poll.register(self._file, event)
            if poll.poll(_POLL_MS):
                return True
        return False


class LocalProcess:
    """A local command. As over SSH, closing it sends no signal: it sees its pipes close, and can tidy up."""

    def __init__(self, command: str) -> None:
        self._child = subprocess.Popen(
            ["/bin/sh", "-c", command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            cwd=Path.home() if Path.home().is_dir() else "/",
            start_new_session=True,
        )
        self._stdin = _Pipe(self._child.stdin)
        self._stdout = _Pipe(self._child.stdout)
        self._stderr = _Pipe(self._child.stderr)
        self._tail = Tail(self._stderr.read)
        self._output_ended = False
        self._settled = threading.Event()
        threading.Thread(target=self._reap, name="reaper", daemon=True).start()

    def write(self, data: bytes) -> None:
        try:
            self._stdin.write(data)
        except OSError:
            raise LinkLostError("the local command has ended") from None

    def read(self, limit: int) -> bytes:
        data = self._stdout.read(limit)
        self._output_ended = not data
        return data

    def close_input(self) -> None:
        self._stdin.close()

    def errors(self) -> str:
        return self._tail.text(ending=self._output_ended or self._settled.is_set())

    def wait(self, timeout_s: float) -> int | None:
        self._settled.wait(timeout_s)
        status = self._child.returncode
        return status if status is None or status >= 0 else 128 - status

    def close(self) -> None:
        for pipe in (self._stdin, self._stdout, self._stderr):
            pipe.close()
        self._settled.set()

    def _reap(self) -> None:
        self._child.wait()
        self._settled.set()


class LocalTransport:
    """Runs commands and writes files on this machine."""

    def __init__(self, pool: Pool) -> None:
        if os.name != "posix":
            raise UnreachableError(
                "a local connection needs Linux or macOS", "Use WSL, or reach a board over SSH."
            )
        self._pool = pool
        self._lock = threading.Lock()
        self._processes: list[LocalProcess] = []
        self._closed = False
        pool.add(self)

    def start(self, command: str) -> LocalProcess:
        with self._lock:
            self._check_open()
            try:
                process = LocalProcess(command)
            except OSError as error:
                raise UnreachableError(f"cannot start a local shell: {error.strerror}") from None
            self._processes.append(process)
        return process

    def start_all(self, commands: Sequence[str]) -> list[LocalProcess]:
        return [self.start(command) for command in commands]

    def lanes_for(self, size: int) -> int:
        return 1

    def stripes_for(self, size: int) -> int:
        return 1

    def send_ranges(
        self,
        source: Path,
        target: str,
        ranges: Sequence[tuple[int, int]],
        on_sent: Callable[[int], None],
        tag: str = "",
    ) -> None:
        try:
            descriptor = os.open(Path.home() / target, os.O_WRONLY | os.O_CREAT, 0o666)
            with open(descriptor, "wb") as output, UploadSource(source) as file:
                for offset, length in ranges:
                    output.seek(offset)
                    while left := offset + length - output.tell():
                        self._check_open()
                        on_sent(output.write(file.read(output.tell(), min(left, 1 << 20))))
        except OSError as error:
            raise unwritable(target, error.strerror) from None

    def abort(self) -> None:
        with self._lock:
            self._closed = True
        for process in self._processes:
            process.close()

    def close(self) -> None:
        self.abort()
        self._pool.discard(self)

    def _check_open(self) -> None:
        if self._closed:
            raise LinkLostError("the local connection was closed")
