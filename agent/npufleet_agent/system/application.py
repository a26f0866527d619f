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
    """From here on `start` runs however the session ends, a lost link included."""
    # Or a link that is lost just now could have it stopped after that start.
    with session.before_the_end():
        if start:
            session.defer("application", lambda: _start_at_the_end(session, start, timeout_s))
        if not stop:
            return None
        command = shell.Command(session, stop)
    with command:
        return command.finish(timeout_s)


@call
def start(session: Session, start: list[str], timeout_s: float) -> Message:
    # Or a link that is lost just now would have the application started twice.
    with session.before_the_end():
        command = shell.Command(session, start, outlives_link=True)
        session.defer("application", lambda: _await(command, timeout_s))
    with command:
        completed = command.finish(timeout_s)
    session.defer("application", lambda: None)
    return completed


def _start_at_the_end(session: Session, start: list[str], timeout_s: float) -> None:
    """It must not be the session's command, which the main thread kills as it leaves the one before."""
    with shell.Command(session, start, outlives_link=True) as command:
        command.finish(timeout_s)


def _await(command: shell.Command, timeout_s: float) -> None:
    """The main thread is draining its output, and must be left to it."""
    deadline = time.monotonic() + timeout_s
    while command.process.returncode is None and time.monotonic() < deadline:
        time.sleep(0.05)
