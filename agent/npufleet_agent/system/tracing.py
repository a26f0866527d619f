"""A GStreamer pipeline, run for a bounded time with its tracers writing to a file. The host reads them."""

from __future__ import annotations

import os
import re
import tempfile
import time
import zlib
from typing import BinaryIO

from npufleet_agent import sysroot
from npufleet_agent.calls import Reply, call
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.system.shell import Command

_POLL_S = 0.1
_GRACE_S = 2.0


@call
def trace(
    session: Session,
    argv: list[str],
    env: dict[str, str],
    first_record: str,
    timeout_s: float,
    duration_s: float,
    limit_bytes: int,
) -> Reply:
    """The window opens at `first_record`, a pattern, since a driver may first compile for minutes.

    `timeout_s` bounds the wait and the window together. The reply's bytes are the trace, deflated.
    """
    descriptor, path = tempfile.mkstemp(prefix="npufleet-trace-")
    session.defer("trace", lambda: os.unlink(path))
    try:
        with open(descriptor, "rb") as file:
            with Command(session, argv, {**env, "GST_DEBUG_FILE": path}) as command:
                flowing = _await(command, file, first_record, timeout_s - duration_s, limit_bytes)
                window = _window(command, file, duration_s, limit_bytes) if flowing else {}
                completed = command.finish(0, _GRACE_S)
            file.seek(0)
            text = file.read(limit_bytes)
    finally:
        session.settle("trace")
    return Reply({"completed": completed, "full": len(text) == limit_bytes, **window}, zlib.compress(text, 1))


def _await(command: Command, file: BinaryIO, record: str, timeout_s: float, limit_bytes: int) -> bool:
    deadline = time.monotonic() + timeout_s
    text = b""
    while time.monotonic() < deadline and file.tell() < limit_bytes and not command.wait(_POLL_S / 2):
        text = text[-1024:] + file.read(limit_bytes)
        if re.search(record.encode(), text):
            return True
    return False


def _window(command: Command, file: BinaryIO, duration_s: float, limit_bytes: int) -> Message:
    """The CPU is sampled throughout, as a pipeline may end by itself."""
    started = time.monotonic()
    first = last = _cpu_ticks()
    while os.fstat(file.fileno()).st_size < limit_bytes:
        left_s = started + duration_s - time.monotonic()
        if left_s <= 0 or command.wait(min(left_s, _POLL_S)):
            break
        last = _cpu_ticks()
    busy, total = last[0] - first[0], last[1] - first[1]
    return {"window_s": time.monotonic() - started, "cpu_percent": 100 * busy / total if total > 0 else None}


def _cpu_ticks() -> tuple[int, int]:
    """The whole board's busy ticks, and all of them. Both are 0 where there is no /proc/stat."""
    words = (sysroot.read("/proc/stat", 256) or "").split()[1:9]
    ticks = [int(word) for word in words if word.isdigit()]
    return sum(ticks) - sum(ticks[3:5]), sum(ticks)
