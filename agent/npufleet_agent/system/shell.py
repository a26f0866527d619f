"""Commands on the board, each in its own process group and with a deadline."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import time
from typing import Any

from npufleet_agent import sysroot
from npufleet_agent.calls import Failure, call
from npufleet_agent.processes import Log
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session

_OUTPUT_END_BYTES = 512 << 10
_FOLLOW_S = 0.1
_WESTON_SOCKET = "/run/wayland-0"


def _display() -> dict[str, str]:
    """Name Weston's socket, as Yocto's /etc/profile.d does for a login shell."""
    return {"WAYLAND_DISPLAY": _WESTON_SOCKET} if os.path.exists(sysroot.real(_WESTON_SOCKET)) else {}


class Command:
    """A context manager. Leaving it kills a command that still runs; what one detached lives on."""

    def __init__(
        self,
        session: Session,
        argv: list[str],
        env: dict[str, str] | None = None,
        cwd: str | None = None,
        stdin: bytes = b"",
        outlives_link: bool = False,
    ) -> None:
        self._session = session
        self._input = memoryview(stdin)
        self._started = time.monotonic()
        try:
            self.process = subprocess.Popen(
                [sysroot.located(argv[0]), *argv[1:]],
                stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**_display(), **os.environ, **(env or {})},
                cwd=cwd and os.path.expanduser(cwd),
                start_new_session=True,
                bufsize=0,
            )
        except OSError as fault:
            raise Failure(f"{fault.filename or argv[0]}: {fault.strerror}", code="not-started") from None
        if not outlives_link:
            session.defer("command", self._kill)
        self._logs: dict[Any, Log] = {
            pipe: Log(_OUTPUT_END_BYTES) for pipe in (self.process.stdout, self.process.stderr)
        }
        self._open = list(self._logs)
        if self.process.stdin:
            os.set_blocking(self.process.stdin.fileno(), False)

    def __enter__(self) -> Command:
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.settle("command")
        for pipe in self._open:
            # Something detached still holds this pipe, and would die of SIGPIPE if nobody read it.
            with contextlib.suppress(OSError):
                null = subprocess.DEVNULL
                subprocess.Popen(
                    ["cat"], stdin=pipe, stdout=null, stderr=null, cwd="/", start_new_session=True
                )
        for pipe in filter(None, [self.process.stdin, *self._logs]):
            pipe.close()

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)

    def wait(self, seconds: float) -> bool:
        """Feed and drain it for up to that long. Return whether it has ended."""
        deadline = time.monotonic() + seconds
        while self.process.poll() is None:
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                return False
            self._move(min(left_s, 0.05 if self._open else 0.001))
        return True

    def finish(self, timeout_s: float | None, grace_s: float = 0) -> Message:
        """Wait until `timeout_s` after its start. Then it gets SIGINT, and after `grace_s` SIGKILL."""
        left_s = float("inf") if timeout_s is None else self._started + timeout_s - time.monotonic()
        timed_out = not self.wait(left_s)
        if timed_out:
            self.signal(signal.SIGINT if grace_s else signal.SIGKILL)
            self.wait(grace_s)
            self.signal(signal.SIGKILL)
            self.wait(5)
        for _ in range(64):
            if not self._move(0):
                break
        stdout, stderr = (log.take() for log in self._logs.values())
        return {
            "rc": self.process.returncode,
            "stdout": stdout,
            "stderr": stderr,
            "timed_out": timed_out,
            "elapsed_s": time.monotonic() - self._started,
        }

    def _kill(self) -> None:
        if self.process.poll() is None:
            self.signal(signal.SIGKILL)

    def _keep(self, pipe: Any, data: bytes) -> None:
        self._logs[pipe].add(data)

    def _move(self, timeout_s: float) -> bool:
        feeding = [self.process.stdin] if self.process.stdin and not self.process.stdin.closed else []
        readable, writable, _ = select.select(self._open, feeding, [], timeout_s)
        for pipe in readable:
            data = pipe.read(1 << 16)
            self._keep(pipe, data)
            if not data:
                self._open.remove(pipe)
        for pipe in writable:
            try:
                self._input = self._input[pipe.write(self._input) or 0 :]
            except BrokenPipeError:
                self._input = memoryview(b"")
            if not self._input:
                pipe.close()
        return bool(readable)


class FollowedCommand(Command):
    """A command whose output is also handed over line by line while it runs."""

    def __init__(self, session: Session, argv: list[str]) -> None:
        super().__init__(session, argv)
        self._unsent = {pipe: bytearray() for pipe in self._logs}

    def news(self, timeout_s: float | None) -> Message:
        ended = self.wait(_FOLLOW_S)
        is_late = timeout_s is not None and time.monotonic() >= self._started + timeout_s
        completed = self.finish(timeout_s) if ended or is_late else None
        stdout, stderr = (_take_lines(data, bool(completed)) for data in self._unsent.values())
        return {"stdout": stdout, "stderr": stderr, "completed": completed}

    def _keep(self, pipe: Any, data: bytes) -> None:
        super()._keep(pipe, data)
        self._unsent[pipe] += data

    def _move(self, timeout_s: float) -> bool:
        # A flood waits in its pipe until the host has taken what is here.
        if timeout_s and any(len(data) > _OUTPUT_END_BYTES for data in self._unsent.values()):
            time.sleep(timeout_s)
            return False
        return super()._move(timeout_s)


def _take_lines(data: bytearray, is_last: bool) -> str:
    """Remove the whole lines. A progress bar's carriage return ends one, and so does a great length."""
    end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
    if is_last or len(data) - end > _OUTPUT_END_BYTES:
        end = len(data)
    lines = data[:end].decode(errors="replace")
    del data[:end]
    return lines


@call
def start(session: Session, argv: list[str]) -> None:
    """Start a program, for `follow`."""
    session.hold(FollowedCommand(session, argv))


@call
def follow(session: Session, timeout_s: float | None) -> Message:
    """Give the lines that the started program has printed since, and its result once it has ended."""
    command = session.held(FollowedCommand)
    if command is None:
        raise Failure("no command was started")
    news = command.news(timeout_s)
    if news["completed"]:
        with command:
            session.drop(FollowedCommand)
    return news


@call
def run(
    session: Session,
    argv: list[str],
    timeout_s: float | None,
    env: dict[str, str] | None = None,
    cwd: str | None = None,
    grace_s: float = 0,
    blob: bytes = b"",
) -> Message:
    """Run a program to its end. `blob` is its input. A negative `rc` is the signal that ended it."""
    with Command(session, argv, env, cwd, blob) as command:
        return command.finish(timeout_s, grace_s)
