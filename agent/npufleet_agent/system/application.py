"""The user's application, which a rollout stops for a while."""

from __future__ import annotations

import time

from npufleet_agent.calls import call
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.system import shell


@call
def stop(
    session: Session, stop: list[str] | None, start: list[str] | None, timeout_s: float
) -> Message | None:
    """Stop the application, and arrange for `start` to run however the session ends, even by a lost link."""
    # If the link were lost during this block, the deferred start could run before the stop.
    with session.uninterrupted():
        if start:
            session.defer("application", lambda: _start_at_the_end(session, start, timeout_s))
        if not stop:
            return None
        command = shell.Command(session, stop)
    with command:
        return command.finish(timeout_s)


@call
def start(session: Session, start: list[str], timeout_s: float) -> Message:
    # If the link were lost during this block, the application would be started twice.
    with session.uninterrupted():
        command = shell.Command(session, start, outlives_link=True)
        session.defer("application", lambda: _await(command, timeout_s))
    with command:
        completed = command.finish(timeout_s)
    session.defer("application", lambda: None)
    return completed


def _start_at_the_end(session: Session, start: list[str], timeout_s: float) -> None:
    """Start it apart from the session's current command, which the main thread may be about to kill."""
    with shell.Command(session, start, outlives_link=True) as command:
        command.finish(timeout_s)


def _await(command: shell.Command, timeout_s: float) -> None:
    """Wait for the command without reading its output, which the main thread is doing."""
    deadline = time.monotonic() + timeout_s
    while command.process.returncode is None and time.monotonic() < deadline:
        time.sleep(0.05)
