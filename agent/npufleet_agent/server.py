"""The agent's loop. Calls run on the main thread; other threads watch the link."""

from __future__ import annotations

import functools
import os
import queue
import signal
import sys
import threading
import time
import traceback
from typing import Callable

from npufleet_agent import protocol
from npufleet_agent.calls import answer, error_frame
from npufleet_agent.protocol import Frame, Message, ProtocolError
from npufleet_agent.session import Session

# Bounds the memory of an upload that arrives faster than the disk takes it.
_WAITING_FRAMES = 32


class _HostLink:
    """Private copies of descriptors 0 and 1, so that nothing a library prints can reach the host."""

    def __init__(self) -> None:
        # What the bootstrap read ahead lies in sys.stdin's buffer.
        self._early = sys.stdin.buffer.read1(1 << 20)  # type: ignore[union-attr]
        self._input = os.dup(0)
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._writing = threading.Lock()
        self.heard_at = time.monotonic()

    def read(self, limit: int) -> bytes:
        if self._early:
            data, self._early = self._early[:limit], self._early[limit:]
            return bytes(data)
        return self._read_from(self._input, limit)

    def read_frame(self) -> Frame:
        """The next frame, with its blob joined if that came in pieces over lanes."""
        message, blob = protocol.read_frame(self.read)
        pieces = [
            protocol.read_exactly(functools.partial(self._read_from, lane), size)
            for lane, size in message.get("pieces", ())
        ]
        return message, blob or b"".join(pieces)

    def _read_from(self, descriptor: int, limit: int) -> bytes:
        data = os.read(descriptor, limit)
        self.heard_at = time.monotonic()
        return data

    def send(self, message: Message, blob: bytes = b"") -> None:
        try:
            data = protocol.encode(message, blob)
        except ProtocolError as fault:
            data = protocol.encode(*error_frame(fault))
        with self._writing:
            self._output.write(data)
            self._output.flush()


def serve(folder: str, agent_path: str, login_home: str = "") -> None:
    session = Session(folder, agent_path)
    link = _HostLink()
    signal.alarm(0)
    requests: queue.Queue[Frame] = queue.Queue(_WAITING_FRAMES)

    def listen() -> None:
        while True:
            frame = link.read_frame()
            if "call" in frame[0]:
                requests.put(frame)

    def beat() -> None:
        while True:
            time.sleep(min(1.0, session.link_timeout_s / 5))
            link.send({"beat": True})

    def watch() -> None:
        # While the queue is full nothing is read, so the silence is ours.
        while time.monotonic() - link.heard_at < session.link_timeout_s:
            time.sleep(0.2)
            if requests.full():
                link.heard_at = time.monotonic()

    def work() -> None:
        while True:
            link.send(*answer(session, *requests.get()))

    def in_background(job: Callable[[], None]) -> None:
        threading.Thread(target=_then_end, args=(job, session), daemon=True).start()

    if login_home:
        from npufleet_agent.store.disk import hand_back

        session.defer("ownership", lambda: hand_back(session, login_home))
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: in_background(session.end))
    for job in (listen, beat, watch):
        in_background(job)
    _then_end(work, session)


def _then_end(job: Callable[[], None], session: Session) -> None:
    try:
        job()
    except (EOFError, OSError):
        pass
    except Exception:
        traceback.print_exc()
    finally:
        session.end()
