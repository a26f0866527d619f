"""The worker's main loop, which answers the agent's calls about one model."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import signal
import sys
from typing import Callable

from npufleet_agent import protocol
from npufleet_agent.calls import answer, error_frame
from npufleet_agent.protocol import Message, ProtocolError
from npufleet_agent.worker.runner import Runner

_PR_SET_PDEATHSIG = 1


def work(requests: int, replies: int, agent_pid: int) -> None:
    die_with(agent_pid)
    faulthandler.enable()
    # Importing numpy and a runtime makes many objects and no garbage.
    gc.set_threshold(100_000)
    for descriptor in (requests, replies):
        os.set_inheritable(descriptor, False)
    flush_native_output = _native_flush()
    output = os.fdopen(replies, "wb")

    def send(message: Message, blob: bytes = b"") -> None:
        flush_native_output()
        try:
            output.write(protocol.encode(message, blob))
        except ProtocolError as fault:
            output.write(protocol.encode(*error_frame(fault)))
        output.flush()

    runner = Runner(lambda phase: send({"phase": phase}))
    with contextlib.suppress(EOFError):
        while True:
            send(*answer(runner, *protocol.read_frame(lambda limit: os.read(requests, limit))))


def die_with(parent_pid: int) -> None:
    """Have the kernel kill this process when its parent goes, even inside a hung delegate."""
    with contextlib.suppress(ImportError, AttributeError, OSError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent_pid:
        sys.exit(1)


def _native_flush() -> Callable[[], object]:
    """A delegate's printf output would otherwise wait in a buffer until the worker is killed."""
    try:
        import ctypes

        flush = ctypes.CDLL(None).fflush
    except (ImportError, AttributeError, OSError):
        return lambda: None
    return lambda: flush(None)
