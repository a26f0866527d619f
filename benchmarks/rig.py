"""Real SSH servers on loopback behind delaying relays, and a stopwatch for whole commands."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

PROJECT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(PROJECT / "tests"))

from support import belt, needs, servers  # noqa: E402
from support.relay import Relay  # noqa: E402

__all__ = ["DEPLOY", "PROJECT", "SSH_ARGS", "Rig", "belt", "medians", "needs", "report", "rig", "servers"]

DEPLOY = str(Path(sys.executable).with_name("deploy"))
ROUND_TRIP_MS = 20
# OpenSSH's own tools would otherwise read and write the real ~/.ssh.
SSH_ARGS = [
    *("-F", os.devnull, "-o", f"UserKnownHostsFile={os.devnull}", "-o", "StrictHostKeyChecking=no"),
    *("-o", "IdentityAgent=none", "-o", "IdentitiesOnly=yes", "-o", "LogLevel=ERROR"),
]

Command = Sequence[Any]


@dataclass(frozen=True)
class Board:
    name: str
    server: Any
    relay: Any

    @property
    def login(self) -> str:
        return f"{self.server.user}@127.0.0.1"

    @property
    def ssh_args(self) -> list[str]:
        return [*SSH_ARGS, "-i", str(self.server.key_file), "-o", f"Port={self.relay.port}"]


@dataclass
class Cost:
    seconds: float = 0
    host_mb: float = 0
    agent_mb: float = 0
    stdout: str = ""


class Rig:
    def __init__(self, folder: Path, stack: contextlib.ExitStack, round_trip_ms: float) -> None:
        self._round_trip_ms = round_trip_ms
        self.folder = folder
        self.boards: list[Board] = []
        self.hosts: dict[str, dict[str, Any]] = {}
        self._stack = stack
        # An installed deploy has its bytecode, so a checkout must be free to write its own.
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("XDG_", "SSH_", "DEPLOY_", "PYTHONDONTWRITEBYTECODE"))
        }
        self.env = {**kept, "HOME": str(folder)}

    def start(self, server: Any) -> Board:
        """Start a server behind its relay."""
        running = self._stack.enter_context(server)
        relay = self._stack.enter_context(Relay(running.port, self._round_trip_ms))
        return Board(f"board-{len(self.boards):03}", running, relay)

    def add(self, server: Any, **variables: Any) -> Board:
        board = self.start(server)
        self.boards.append(board)
        self.hosts[board.name] = {
            **board.server.inventory_vars(),
            "ansible_port": board.relay.port,
            **variables,
        }
        (self.folder / "inventory.yml").write_text(json.dumps({"all": {"hosts": self.hosts}}))
        return board

    def as_home(self) -> contextlib.AbstractContextManager[Any]:
        """For work in this process, which must not remember host keys in the real home."""
        return mock.patch.dict(os.environ, self.env, clear=True)

    def seconds(self, *commands: Command) -> float:
        """Run commands side by side; all must succeed."""
        started = time.perf_counter()
        for process in [self._spawn(command) for command in commands]:
            _finish(process)
        return time.perf_counter() - started

    def cost(self, command: Command, descriptors: int | None = None) -> Cost:
        """Also take the peak memory of the command and of any agent, which slows it a little."""
        cost, done = Cost(), threading.Event()
        started = time.perf_counter()
        process = self._spawn(command)
        if descriptors:
            resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (descriptors, descriptors))

        def watch() -> None:
            while not done.wait(0.05):
                cost.host_mb = max(cost.host_mb, _peak_mb(process.pid))
                if len(self.boards) == 1:
                    cost.agent_mb = max(cost.agent_mb, *map(_peak_mb, _agents()), 0)

        threading.Thread(target=watch, daemon=True).start()
        cost.stdout = _finish(process)
        cost.seconds = time.perf_counter() - started
        done.set()
        return cost

    def _spawn(self, command: Command) -> subprocess.Popen[str]:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(list(map(str, command)), cwd=self.folder, env=self.env, text=True, **pipes)


@contextlib.contextmanager
def rig(round_trip_ms: float = ROUND_TRIP_MS) -> Iterator[Rig]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16384), most))
    with tempfile.TemporaryDirectory(prefix="rig-") as folder, contextlib.ExitStack() as stack:
        yield Rig(Path(folder), stack, round_trip_ms)


def medians(contenders: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Take turns, so that a change in the machine's load falls on all alike."""
    taken = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(times[name] for times in taken) for name in contenders}


def report(work: str, figure: str, target: str, met: bool) -> None:
    print(f"{work}: {figure}. Target: {target}: {'met' if met else 'MISSED'}", flush=True)


def _finish(process: subprocess.Popen[str]) -> str:
    out, err = process.communicate()
    if process.returncode:
        sys.exit(f"{process.args} exited with {process.returncode}:\n{out[-2000:]}{err[-2000:]}")
    return out


def _peak_mb(pid: int) -> float:
    try:
        return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    except (OSError, IndexError):
        return 0


def _agents() -> Iterator[int]:
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if b"npufleet_agent" in path.read_bytes():
                yield int(path.parent.name)
