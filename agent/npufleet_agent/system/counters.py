"""Hardware counters, read around bursts of work and the pauses between them.

A counter is a name in /proc/interrupts, or the path of a file that holds a number. The agent only
reads; the host judges.
"""

from __future__ import annotations

import os
import re
import signal
import time

from npufleet_agent import sysroot
from npufleet_agent.calls import call
from npufleet_agent.protocol import Message
from npufleet_agent.runtimes.base import Arrays
from npufleet_agent.session import Session
from npufleet_agent.system import interrupts
from npufleet_agent.system.interrupts import interrupt_count
from npufleet_agent.system.shell import Command
from npufleet_agent.worker.runner import Runner

# An interrupt may follow the end of the job that caused it.
_SETTLE_S = 0.05
_SHORTEST_PAUSE_S = 0.2
_LONGEST_PAUSE_S = 3.0
# Around a program: the time left to a job that the NPU already has, and the pauses, which grow.
_DRAIN_S = 0.4
_FIRST_STOP_S = 0.3
_LONGEST_STOP_S = 7.0
_GROWTH = 1.5


class CounterWindows:
    """How far each counter rose in each window of time. The windows leave no gap, so no count is lost."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._last = self._read()
        self._since = time.monotonic()
        self.windows: list[Message] = []

    def risen(self, names: list[str]) -> list[str]:
        counts = self._read()
        return [name for name in names if counts[name] != self._last[name]]

    def moved_while_idle(self, name: str) -> bool:
        return any(window["rises"][name] for window in self.windows if window["invokes"] == 0)

    def close_window(self, invokes: int | None) -> None:
        """`invokes` is 0 for a pause, and None for work that we did not count."""
        now, counts = time.monotonic(), self._read()
        rises = {name: _rise(self._last[name], count) for name, count in counts.items()}
        self.windows.append({"invokes": invokes, "seconds": now - self._since, "rises": rises})
        self._since, self._last = now, counts

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)
        self.close_window(0)

    def report(self) -> Message:
        unreadable = [name for name, count in self._last.items() if count is None and _is_withheld(name)]
        return {"windows": self.windows, "unreadable": unreadable}

    def _read(self) -> dict[str, int | None]:
        table = sysroot.read(interrupts.PATH) or ""
        return {
            name: _file_count(name) if name.startswith("/") else interrupt_count(table, name)
            for name in self._names
        }


def _rise(before: int | None, after: int | None) -> int | None:
    return None if before is None or after is None else after - before


def _file_count(path: str) -> int | None:
    found = re.search(r"\d+", sysroot.read(path, 4096) or "")
    return int(found[0]) if found else None


def _is_withheld(name: str) -> bool:
    """Whether the counter may exist, and only could not be read."""
    if not name.startswith("/"):
        # Docker and Podman mask the table with an empty file.
        return not (sysroot.read(interrupts.PATH) or "").strip() and os.path.exists(
            sysroot.real(interrupts.PATH)
        )
    try:
        os.stat(sysroot.real(name))
    except OSError as fault:
        return isinstance(fault, PermissionError)
    return True


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _cpu_seconds() -> float:
    return time.process_time() + _children_seconds()


@call
def around_invokes(runner: Runner, names: list[str]) -> Message:
    """Pause, a short burst, pause, a longer burst, pause. With no names, only the CPU's load is taken."""
    runner.enter("the reading of the hardware signal")
    tensors = runner.first_inputs
    started = time.monotonic()
    _burst(runner, tensors, 1)
    invoke_s = time.monotonic() - started
    bursts = (1, 3) if invoke_s > 0.1 else (3, 8)
    # A pause as long as a burst catches another process that uses the NPU only now and then.
    pause_s = min(max(bursts[-1] * invoke_s + _SETTLE_S, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S) if names else 0
    settle_s = _SETTLE_S if names else 0
    time.sleep(settle_s)
    counters = CounterWindows(names)
    counters.pause(pause_s)
    cpu_s = wall_s = 0.0
    for count in bursts:
        runner.enter("the reading of the hardware signal")
        cpu_s, wall_s = cpu_s - _cpu_seconds(), wall_s - time.monotonic()
        _burst(runner, tensors, count)
        cpu_s, wall_s = cpu_s + _cpu_seconds(), wall_s + time.monotonic()
        time.sleep(settle_s)
        counters.close_window(count)
        counters.pause(pause_s)
    return {**counters.report(), "cpu_cores": cpu_s / wall_s}


def _burst(runner: Runner, tensors: Arrays, count: int) -> None:
    if not runner.runtime.mean_only:
        runner.invoke(tensors, count)
        return
    # To time a quick model such a runtime repeats it further, which would make both bursts equally long.
    runner.runtime.set_inputs(tensors)
    for _ in range(count):
        runner.guarded(runner.runtime.invoke)


@call
def around_command(
    session: Session,
    names: list[str],
    argv: list[str],
    timeout_s: float,
    env: dict[str, str],
    prompt_share: float,
    restarts: int,
) -> Message:
    """Make bursts of one run of a program, by pausing it whenever it has moved a counter.

    A counter *restarts* when it moves again within `prompt_share` of the pause's length. The pauses end
    once the first name has done so `restarts` times.
    """
    counters = CounterWindows(names)
    idle_s = _SHORTEST_PAUSE_S if names else 0
    counters.pause(idle_s)
    cpu_s = _children_seconds()
    seen = dict.fromkeys(names, 0)
    stop_s = paused_s = 0.0
    with Command(session, argv, env) as command:
        deadline = time.monotonic() + timeout_s
        while open_names := [
            name for name in names if seen[name] < restarts and not counters.moved_while_idle(name)
        ]:
            risen, waited_s = _await_rise(command, counters, open_names, deadline + paused_s)
            for name in risen:
                seen[name] += waited_s <= prompt_share * stop_s
            # Each pause outlasts the one before, so that no steady beat can fall just after two of them.
            patience_s = min(_GROWTH * waited_s / prompt_share, _LONGEST_PAUSE_S)
            stop_s = max(_GROWTH * stop_s, patience_s) if stop_s else _FIRST_STOP_S
            if not risen or seen[names[0]] >= restarts or stop_s > _LONGEST_STOP_S:
                break
            paused_s += _pause_program(session, command, counters, stop_s)
        completed = command.finish(timeout_s + paused_s, grace_s=2)
    time.sleep(_SETTLE_S)
    counters.close_window(None)
    cpu_cores = (_children_seconds() - cpu_s) / max(completed["elapsed_s"] - paused_s, 1e-3)
    counters.pause(idle_s)
    return {
        "completed": completed,
        "reading": {**counters.report(), "cpu_cores": cpu_cores, "restarts": seen},
    }


def _await_rise(
    command: Command, counters: CounterWindows, names: list[str], deadline: float
) -> tuple[list[str], float]:
    """The counters that moved first, and after how long. None has, if the program or its time ended."""
    started = time.monotonic()
    risen: list[str] = []
    while not risen and time.monotonic() < deadline and not command.wait(0.002):
        risen = counters.risen(names)
    return risen, time.monotonic() - started


def _pause_program(session: Session, command: Command, counters: CounterWindows, seconds: float) -> float:
    """End a burst by pausing the program. It goes on whatever happens, a lost link too."""
    started = time.monotonic()
    session.defer("pause", lambda: command.signal(signal.SIGCONT))
    try:
        command.signal(signal.SIGSTOP)
        time.sleep(_DRAIN_S)
        counters.close_window(None)
        counters.pause(seconds)
    finally:
        session.settle("pause")
    return time.monotonic() - started


@call
def invoke_once(runner: Runner) -> None:
    """For a count that the delegate prints."""
    runner.enter("the reading of the hardware signal")
    runner.invoke(runner.first_inputs)
