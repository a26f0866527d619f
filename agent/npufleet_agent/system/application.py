"""The user's application, which a rollout stops for a while.

An agent can be killed, so what it owes is in the store: `stopped/NAME.due` is written before the stop,
becomes `NAME.tried` when the start command begins, and goes when that has succeeded. The host calls these
with the board's lock held, so a note that it finds is never a living agent's.
"""

from __future__ import annotations

import contextlib
import os
import time

from npufleet_agent.calls import call
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.store import disk
from npufleet_agent.system import facts, lock, shell

_KEY = "application"
# Holds a command back until its input is written, so that it cannot run before its pid is noted.
_ON_A_LINE = ("sh", "-c", 'read -r _ && exec "$@" </dev/null', "sh")


@call
def stop(
    session: Session, name: str, stop: list[str] | None, start: list[str] | None, timeout_s: float
) -> Message | None:
    """Stop the application, and arrange for `start` to run however the session ends, even by a lost link."""
    # If the link were lost during this block, the deferred start could run before the stop.
    with session.uninterrupted():
        if start:
            _write_note(session, name, 0)
            session.defer(_KEY, lambda: _start_at_the_end(session, name, start, timeout_s))
        if not stop:
            return None
        command = shell.Command(session, [*_ON_A_LINE, *stop], stdin=b"\n")
    with command:
        if start:
            with contextlib.suppress(OSError):
                _write_note(session, name, command.process.pid)
        return command.finish(timeout_s)


@call
def start(session: Session, name: str, start: list[str], timeout_s: float) -> Message:
    # If the link were lost during this block, the application would be started twice.
    with session.uninterrupted():
        command = _begin_start(session, name, start)
        session.defer(_KEY, lambda: _await(session, name, command, timeout_s))
    with command:
        completed = command.finish(timeout_s)
    # Settled now, so that a later stop's start is deferred after the lock, and runs before its release.
    with session.uninterrupted():
        session.settle(_KEY)
    return completed


@call
def owed(session: Session, name: str, timeout_s: float) -> str | None:
    """Say how far an earlier agent came with the start: `due`, `tried`, or None if nothing is owed.

    A stop command outlives an agent that is killed, so this first waits for that to end.
    """
    pid = _read_note(session, name, "due")
    if pid is None:
        return None if _read_note(session, name, "tried") is None else "tried"
    deadline = time.monotonic() + timeout_s
    while _is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    return "due"


@call
def left_stopped(session: Session) -> list[str]:
    """List the releases whose application a rollout stopped since the last boot, and did not start."""
    notes = [file.rpartition(".") for file in disk.listing(session.path("stopped")) if file[0] != "."]
    names = {name for name, _, state in notes if _read_note(session, name, state) is not None}
    # While the board is locked, the rollout may still be at work.
    return sorted(names) if names and lock.holder(session) is None else []


def _note_path(session: Session, name: str, state: str) -> str:
    return session.path("stopped", f"{name}.{state}")


def _write_note(session: Session, name: str, pid: int) -> None:
    """A note is a short symlink, which needs no block of the disk: an undo must work on a full one."""
    disk.point(_note_path(session, name, "due"), f"{facts.boot_id()} {pid}")


def _read_note(session: Session, name: str, state: str) -> int | None:
    """Give the stop command's pid, or 0. A note from before the last boot counts as none."""
    with contextlib.suppress(OSError, ValueError):
        boot_id, pid = os.readlink(_note_path(session, name, state)).split()
        return int(pid) if boot_id == str(facts.boot_id()) else None
    return None


def _is_running(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()[0] != b"Z"
    except (OSError, IndexError):
        return False


def _begin_start(session: Session, name: str, start: list[str]) -> shell.Command:
    with contextlib.suppress(OSError):
        os.replace(_note_path(session, name, "due"), _note_path(session, name, "tried"))
    return shell.Command(session, start, outlives_link=True)


def _start_at_the_end(session: Session, name: str, start: list[str], timeout_s: float) -> None:
    """Start it apart from the session's current command, which the main thread may be about to kill."""
    with _begin_start(session, name, start) as command:
        command.finish(timeout_s)
    _await(session, name, command, 0)


def _await(session: Session, name: str, command: shell.Command, timeout_s: float) -> None:
    """Wait for the start without reading its output, which another does, and drop the note on success."""
    deadline = time.monotonic() + timeout_s
    while command.process.returncode is None and time.monotonic() < deadline:
        time.sleep(0.05)
    if command.process.returncode == 0:
        with contextlib.suppress(OSError):
            os.unlink(_note_path(session, name, "tried"))
