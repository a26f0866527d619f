"""Frames to and from one agent, with heartbeats both ways and a watchdog."""

from __future__ import annotations

import collections
import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from npufleet.errors import BoardError, DeployError, LinkLostError
from npufleet.platforms.stdlib import stdlib_hint
from npufleet.transport import Process, Transport
from npufleet_agent import protocol
from npufleet_agent.protocol import Frame, Message, ProtocolError

_CHECK_LINK = "Check the board's power and network, then repeat the command."
_NOISE_LIMIT_BYTES = 1 << 20
# No further reply is read while this much waits, which bounds what a board can make us hold.
_WAITING_BYTES = 4 << 20
# Half of Dropbear's window, so that a lane has room for one piece while another is on its way.
_PIECE_BYTES = 12 << 10


@dataclass(frozen=True)
class Lane:
    """A command on the board that copies its input into the agent's pipe `descriptor`."""

    descriptor: int
    writer: Process


class Link:
    """Used by one thread at a time. Calls may be sent ahead; replies come in their order."""

    def __init__(self, transport: Transport, process: Process, timeout_s: float) -> None:
        self._transport = transport
        self._process = process
        self._timeout_s = timeout_s
        self._early = b""
        self._heard_at = time.monotonic()
        self._replies: queue.Queue[tuple[Frame, int] | None] = queue.Queue()
        self._unanswered: collections.deque[None] = collections.deque()
        self._read_bytes = self._queued_bytes = self._taken_bytes = 0
        self._writing = threading.Lock()
        self._closed = threading.Event()
        self._turns = itertools.count()
        self.fault: DeployError | None = None
        self._in_background(self._watch)

    def skip_to(self, markers: tuple[bytes, ...]) -> bytes | None:
        """Pass over what a login script prints. Return the marker found; None if the command ended."""
        seen = b""
        while len(seen) < _NOISE_LIMIT_BYTES:
            data = self._read(1 << 16)
            if not data:
                return None
            seen += data
            for marker in markers:
                if marker in seen:
                    self._early = seen.partition(marker)[2]
                    return marker
        raise BoardError(
            "the login prints without end", "Keep the login's scripts quiet when not interactive."
        )

    def open(self, opening: bytes) -> None:
        """Send the bytes that come before the first frame, and begin to speak in frames."""
        self._write(opening)
        self._heard_at = time.monotonic()
        self._in_background(self._listen)
        self._in_background(self._beat)

    def send(self, message: Message, blob: bytes = b"", lanes: Sequence[Lane] = ()) -> None:
        """Send a call. A large blob is dealt out among `lanes`, in the order in which the agent reads."""
        pieces = []
        if lanes and _PIECE_BYTES < len(blob) <= protocol.MAX_BLOB_BYTES:
            pieces, blob = list(self._deal(blob, lanes)), b""
            message = {**message, "pieces": [(lane.descriptor, len(piece)) for lane, piece in pieces]}
        try:
            data = protocol.encode(message, blob)
        except ProtocolError as fault:
            raise BoardError(f"this is too large to send at once: {fault}") from None
        self._unanswered.append(None)
        self._write(data)
        try:
            for lane, piece in pieces:
                lane.writer.write(piece)
        except LinkLostError:
            raise self.loss() from None

    def receive(self, timeout_s: float) -> Frame:
        try:
            reply = self._replies.get(timeout=min(timeout_s, threading.TIMEOUT_MAX))
        except queue.Empty:
            self._fail(
                BoardError(f"the agent gave no answer in {timeout_s:g} s", "Is the board's disk stuck?")
            )
            reply = None
        if reply is None:
            self._replies.put(None)
            raise self.loss()
        self._taken_bytes += reply[1]
        return reply[0]

    def loss(self) -> DeployError:
        """Why the agent is gone. An exit status means that the link outlived it."""
        if self.fault is None:
            status = self._process.wait(2)
            words = self._process.errors().strip().rpartition("\n")[2]
            if self.fault is None and status and words:
                self.fault = BoardError(
                    f"the agent ended with status {status}: {words}",
                    stdlib_hint(words) or "Repeat the command.",
                )
        self.fault = self.fault or LinkLostError("the connection was lost", _CHECK_LINK)
        return self.fault

    def close(self) -> None:
        """The agent takes the end of its input as the order to clean up and exit."""
        if self.fault is None:
            self._timeout_s = min(self._timeout_s, 5)
            self._heard_at = time.monotonic()
            with contextlib.suppress(DeployError), self._writing:
                self._process.close_input()
                self._process.wait(self._timeout_s)
        self._closed.set()
        self._process.close()

    def _deal(self, blob: bytes, lanes: Sequence[Lane]) -> Iterator[tuple[Lane, bytes]]:
        for start in range(0, len(blob), _PIECE_BYTES):
            yield lanes[next(self._turns) % len(lanes)], blob[start : start + _PIECE_BYTES]

    def _write(self, data: bytes) -> None:
        if self.fault:
            raise self.fault
        try:
            with self._writing:
                self._process.write(data)
        except LinkLostError:
            raise self.loss() from None

    def _read(self, limit: int) -> bytes:
        if self._early:
            data, self._early = self._early[:limit], self._early[limit:]
        else:
            data = self._process.read(limit)
        self._read_bytes += len(data)
        self._heard_at = time.monotonic()
        return data

    def _fail(self, fault: DeployError) -> None:
        self.fault = self.fault or fault
        self._replies.put(None)
        self._transport.abort()

    def _listen(self) -> None:
        try:
            while True:
                while self._queued_bytes - self._taken_bytes > _WAITING_BYTES and not self._closed.wait(
                    0.005
                ):
                    self._heard_at = time.monotonic()
                self._read_bytes = 0
                frame = protocol.read_frame(self._read)
                if "beat" in frame[0]:
                    continue
                if not self._unanswered:
                    raise ProtocolError("a reply answers no call")
                self._unanswered.pop()
                self._queued_bytes += self._read_bytes
                self._replies.put((frame, self._read_bytes))
        except ProtocolError as fault:
            self._fail(BoardError(f"the agent's reply makes no sense: {fault}", "Repeat the command."))
        except (EOFError, DeployError):
            self._replies.put(None)

    def _beat(self) -> None:
        beat = protocol.encode({"beat": True})
        with contextlib.suppress(DeployError):
            while not self._closed.wait(min(1.0, self._timeout_s / 5)):
                with self._writing:
                    self._process.write(beat)

    def _watch(self) -> None:
        while not self._closed.wait(min(1.0, self._timeout_s / 5)):
            if time.monotonic() - self._heard_at > self._timeout_s:
                self._fail(LinkLostError(f"the board fell silent for {self._timeout_s:g} s", _CHECK_LINK))
                return

    @staticmethod
    def _in_background(job: Callable[[], None]) -> None:
        threading.Thread(target=job, daemon=True).start()
