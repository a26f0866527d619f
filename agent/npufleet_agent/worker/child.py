"""Starts, calls and stops a worker process. Delegates print, hang and crash, so each model gets one."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
import time
from typing import Any

from npufleet_agent import protocol
from npufleet_agent.calls import CallName, Failure, Reply, call
from npufleet_agent.processes import Log, signal_name
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session

# numpy's BLAS threads spin after each use, and would take cores from the runtime that is being timed.
_WORKER_ENV = {"PYTHONUNBUFFERED": "1", "OPENBLAS_NUM_THREADS": "1"}
# Variables that the loader, Python and numpy have read before a spare worker could be given them.
_READ_AT_START = ("LD_", "GLIBC_", "MALLOC_", "PYTHON", "NPY_", "OPENBLAS_", "OMP_")


class Child:
    def __init__(self, agent_path: str, env: dict[str, str]) -> None:
        their_input, self._requests = os.pipe()
        self._replies, their_output = os.pipe()
        self._printed, their_log = os.pipe()
        self.log = Log()
        self.phase = "start-up"
        self._deadline = 0.0
        self._stopping = threading.Lock()
        # The worker dies with the thread that starts it, so this must run on the main thread.
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-Xutf8",
                agent_path,
                "worker",
                str(their_input),
                str(their_output),
                str(os.getpid()),
            ],
            stdin=subprocess.DEVNULL,
            stdout=their_log,
            stderr=their_log,
            env={**_WORKER_ENV, **os.environ, **env},
            pass_fds=(their_input, their_output),
            start_new_session=True,
        )
        for descriptor in (their_input, their_output, their_log):
            os.close(descriptor)
        os.set_blocking(self._requests, False)
        self._watched = [self._printed]

    def ask(self, name: CallName, args: Message, blob: bytes, timeout_s: float) -> Reply:
        """Make a call in the worker. The deadline starts anew with each phase that it announces."""
        return self._await_reply(protocol.encode({"call": name, "args": args}, blob), timeout_s)

    def _await_reply(self, request: bytes, timeout_s: float) -> Reply:
        if self.process.returncode is not None:
            raise Failure("the model's process has ended", code="crash")
        self._deadline = time.monotonic() + timeout_s
        try:
            self._write(request)
            reply, blob = protocol.read_frame(self._read)
            while "phase" in reply:
                self.phase = reply["phase"]
                self._deadline = time.monotonic() + timeout_s
                reply, blob = protocol.read_frame(self._read)
        except TimeoutError:
            self.kill()
            raise Failure(
                f"the runtime hung during {self.phase}, and was stopped after {timeout_s:g} s",
                "A first inference can take minutes while the NPU's driver compiles: raise --timeout.",
                "hang",
            ) from None
        except (EOFError, BrokenPipeError):
            raise self._death() from None
        if "error" in reply:
            raise Failure(**reply["error"])
        return Reply(reply["value"], blob)

    def printed(self) -> str:
        """What the worker has printed since the last look."""
        for _ in range(64):
            if not select.select(self._watched, [], [], 0)[0]:
                break
            self._drain()
        return self.log.take()

    def kill(self) -> None:
        with self._stopping:
            if self.process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.process.pid, signal.SIGKILL)
                # A process that is stuck inside a driver cannot be reaped.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(5)

    def close(self) -> None:
        self.kill()
        for descriptor in (self._requests, self._replies, self._printed):
            os.close(descriptor)

    def _death(self) -> Failure:
        # Its descriptors close a moment before its exit status is there to be read.
        for _ in range(100):
            if os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
                break
            time.sleep(0.01)
        self.kill()
        status = self.process.returncode
        hint = "Its last words are in the runtime's log. Try --backend cpu to tell the model from the driver."
        if status is None or status >= 0:
            printed = self.printed()
            self.log.add(printed.encode())
            missing = [line for line in printed.splitlines() if line.startswith("ModuleNotFoundError")]
            message = ": ".join(
                [f"the runtime exited with status {status} during {self.phase}", *missing[-1:]]
            )
            return Failure(message, hint, "crash")
        if -status == signal.SIGKILL:
            hint = "The kernel does that when memory runs out: see `dmesg`, and try a smaller model or input."
        return Failure(f"the runtime died with {signal_name(-status)} during {self.phase}", hint, "crash")

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            self._wait([], [self._requests])
            rest = rest[os.write(self._requests, rest) :]

    def _read(self, limit: int) -> bytes:
        self._wait([self._replies], [])
        return os.read(self._replies, limit)

    def _wait(self, readers: list[int], writers: list[int]) -> None:
        while True:
            left_s = self._deadline - time.monotonic()
            if left_s <= 0:
                raise TimeoutError
            readable, writable, _ = select.select(readers + self._watched, writers, [], min(left_s, 3600))
            if self._printed in readable:
                self._drain()
            if writable or self._replies in readable:
                return

    def _drain(self) -> None:
        data = os.read(self._printed, 1 << 16)
        self.log.add(data)
        if not data:
            self._watched = []


class Spare(Child):
    """A worker that does its imports while the host reads the facts and plans."""

    def __init__(self, agent_path: str) -> None:
        super().__init__(agent_path, {})
        with contextlib.suppress(BrokenPipeError):
            os.write(self._requests, protocol.encode({"call": "spare.import_ahead"}))

    def adopt(self, env: dict[str, str], timeout_s: float) -> bool:
        """Make it like a worker that started with `env`, or close it. A new one will show any fault again."""
        if not any(name.startswith(_READ_AT_START) for name in env):
            with contextlib.suppress(Failure):
                self._await_reply(b"", timeout_s)
                self.ask("spare.adopt", {"env": env}, b"", timeout_s)
                return True
        self.close()
        return False


@call
def start_spare(session: Session) -> None:
    """Start the process that the next `start` will take. Any fault is left for that call to meet."""
    with contextlib.suppress(OSError):
        spare = Spare(session.agent_path)
        session.hold(spare)
        session.defer("spare", spare.kill)


@call
def start(session: Session, env: dict[str, str], timeout_s: float) -> None:
    """Start a worker, in place of any earlier one."""
    stop(session)
    spare = session.drop(Spare)
    worker = spare if spare and spare.adopt(env, timeout_s) else Child(session.agent_path, env)
    session.hold(worker, Child)
    session.defer("worker", worker.kill)


@call
def ask(session: Session, name: CallName, args: Message, timeout_s: float, blob: bytes = b"") -> Any:
    worker = session.held(Child)
    if worker is None:
        raise Failure("no model is loaded")
    return worker.ask(name, args, blob, timeout_s)


@call
def printed(session: Session) -> str:
    worker = session.held(Child)
    return worker.printed() if worker else ""


@call
def stop(session: Session) -> str:
    """End the worker; return the rest of what it printed."""
    session.settle("worker")
    text = printed(session)
    worker = session.drop(Child)
    if worker:
        worker.close()
    return text
