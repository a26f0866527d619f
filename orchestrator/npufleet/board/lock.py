"""The measuring lock: two users never measure or roll out on one board at once."""

from __future__ import annotations

import contextlib
import functools
import getpass
import os
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from npufleet.board.agent import checked
from npufleet.board.target import Target
from npufleet.errors import BoardError
from npufleet.results import codes
from npufleet.results.findings import Finding

LOCK_TIMEOUT_S = 600.0
_POLL_S = 2.0
_ROLLOUT = "a rollout by "


class BoardBusyError(BoardError):
    """Someone else measured on the board for longer than we would wait."""


@dataclass(frozen=True)
class _LockReply:
    state: Literal["taken", "ours", "busy"]
    holder: str = "another process"
    held_s: float | None = None

    @property
    def who(self) -> str:
        rolling_out = self.holder.startswith(_ROLLOUT)
        doing = "has been working on this board" if rolling_out else "has been measuring on this board"
        if self.held_s is None:
            return f"{self.holder} {doing.replace('has been', 'is')}"
        span = f"{self.held_s:.0f} s" if self.held_s < 120 else f"{self.held_s / 60:.0f} min"
        return f"{self.holder} {doing} for {span}"


@contextlib.contextmanager
def measuring_lock(
    target: Target, timeout_s: float | None = None, for_rollout: bool = False
) -> Iterator[None]:
    """Hold the board's lock, after a wait of up to `timeout_s` (None: 10 minutes); else BoardBusyError.

    Blocks may nest. The lock goes with the agent, so after a lost link a new block must take it; only
    an upload that resumes takes it again by itself.
    """
    holder = (_ROLLOUT if for_rollout else "") + _this_user()
    acquire = functools.partial(_acquire, target, holder, LOCK_TIMEOUT_S if timeout_s is None else timeout_s)
    taken = acquire()
    try:
        with target.agent.renewing(acquire):
            yield
    finally:
        if taken and target.agent.connected:
            with contextlib.suppress(BoardError):
                target.agent.call("lock.release")


def busy_warning(reply: object) -> Finding | None:
    """Read the reply to `lock.holder`, for work that goes on without the lock."""
    if reply is None:
        return None
    message = f"{checked(_LockReply, reply).who}, so both its timings and this run's may be off"
    return Finding(codes.BOARD_BUSY, "warning", message, "`deploy bench` waits for its turn.")


def _acquire(target: Target, holder: str, timeout_s: float) -> bool:
    """Return whether it was taken now, and not by an outer block."""

    def attempt(wait_s: float) -> _LockReply:
        return checked(_LockReply, target.agent.call("lock.acquire", holder=holder, wait_s=wait_s))

    deadline = time.monotonic() + timeout_s
    answer = attempt(0)
    if answer.state == "busy" and timeout_s > 0:
        target.warn(f"{answer.who}; waiting up to {timeout_s:g} s")
    while answer.state == "busy":
        left_s = deadline - time.monotonic()
        if left_s <= 0:
            raise BoardBusyError(answer.who, "Try again later, or wait longer with --lock-timeout.")
        target.report(f"waiting for {answer.holder}")
        answer = attempt(min(left_s, _POLL_S))
    return answer.state == "taken"


def _this_user() -> str:
    try:
        user = getpass.getuser()
    except (ImportError, KeyError, OSError):
        user = "someone"
    return f"{user}@{socket.gethostname()} (pid {os.getpid()})"
