"""Sending one file over many channels, since a server's window limits each channel alone."""

from __future__ import annotations

import contextlib
import shlex
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import paramiko

from npufleet.transport.link import LINK_FAULTS
from npufleet.transport.streams import TAIL_BYTES, UploadSource, unwritable

BLOCK = 65536
_PACKET_BYTES = 32768 - 64

Range = tuple[int, int]


class ChannelLost(Exception):
    """A stripe ended without an exit status."""


def plan_stripes(ranges: Sequence[Range], width: int) -> list[Range]:
    """Cut ranges at block boundaries into about `width` even stripes, longest first."""
    ranges = [(offset, length) for offset, length in ranges if length]
    if any(offset % BLOCK for offset, _ in ranges):
        raise ValueError(f"offsets must be multiples of {BLOCK}")
    shares = [1] * len(ranges)
    for _ in range(width - len(ranges) if ranges else 0):
        shares[max(range(len(ranges)), key=lambda index: ranges[index][1] / shares[index])] += 1
    stripes = []
    for (offset, length), share in zip(ranges, shares, strict=True):
        blocks = -(-length // BLOCK)
        cuts = [min(length, blocks * part // share * BLOCK) for part in range(share + 1)]
        stripes += [(offset + start, end - start) for start, end in pairwise(cuts) if end > start]
    return sorted(stripes, key=lambda stripe: -stripe[1])


def _writer(target: str, offset: int, tag: str) -> str:
    # `read` holds the command back until all have started: an early exit would make Dropbear close
    # the others. `1<>` opens without truncating, so no dd option beyond BusyBox's is needed.
    script = f"read go && exec dd bs={BLOCK} seek={offset // BLOCK} 1<>{shlex.quote(target)}"
    script = f"export NPUFLEET_WRITER={shlex.quote(tag)}; {script}"
    return f"exec sh -c {shlex.quote(script)}"


class _SignallingCondition(threading.Condition):
    """Stands in for a channel's own condition, so that one thread can wait on many windows."""

    def __init__(self, lock: threading.Lock, woken: threading.Event) -> None:
        super().__init__(lock)
        self._woken = woken

    def notify_all(self) -> None:
        super().notify_all()
        self._woken.set()


@dataclass
class _Stripe:
    channel: paramiko.Channel
    position: int
    end: int
    errors: bytes = b""

    def drain(self) -> None:
        """Read both streams, since a login script may print on either."""
        with contextlib.suppress(*LINK_FAULTS):
            while self.channel.recv_ready():
                self.channel.recv(BLOCK)
            while self.channel.recv_stderr_ready():
                self.errors = (self.errors + self.channel.recv_stderr(BLOCK))[-TAIL_BYTES:]


class Upload:
    """One wave of stripes, fed by the calling thread: a thread for each would halve a fleet's speed."""

    def __init__(self, source: UploadSource, target: str, tag: str, on_progress: Callable[[], None]) -> None:
        self.stripes: list[_Stripe] = []
        self._source = source
        self._target = target
        self._tag = tag
        self._on_progress = on_progress
        self._changed = threading.Event()

    def start(self, ranges: list[Range], run: Callable[[str], paramiko.Channel | None]) -> list[Range]:
        """Start a writer for each range, all within two round trips. Returns those that were refused."""
        refused = []

        def start_one(offset: int, length: int) -> None:
            channel = run(_writer(self._target, offset, self._tag))
            if channel is None:
                refused.append((offset, length))
                return
            with channel.lock:
                channel.out_buffer_cv = _SignallingCondition(channel.lock, self._changed)
            self.stripes.append(_Stripe(channel, offset, offset + length))
            self._on_progress()

        threads = [threading.Thread(target=start_one, args=each, daemon=True) for each in ranges]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return refused

    def send(self, on_sent: Callable[[int], None]) -> None:
        """Send the data, and wait until every writer has exited. Raises ChannelLost or BoardError."""
        for stripe in self.stripes:
            self._put(stripe, b"\n")
        running = self.stripes
        while running:
            self._changed.clear()
            sent = sum(self._feed(stripe) for stripe in running)
            if sent:
                on_sent(sent)
            ended = [stripe for stripe in running if stripe.channel.closed]
            for stripe in ended:
                self._judge(stripe)
            running = [stripe for stripe in running if stripe not in ended]
            if sent or ended or self._changed.wait(0.1):
                self._on_progress()
            else:
                for stripe in running:
                    stripe.drain()

    def close(self) -> None:
        """After a failure, tell the other writers to end."""
        for stripe in self.stripes:
            with contextlib.suppress(*LINK_FAULTS):
                stripe.channel.shutdown_write()

    def _feed(self, stripe: _Stripe) -> int:
        """Send one packet, if the window has room."""
        channel = stripe.channel
        room = min(channel.out_window_size, stripe.end - stripe.position, _PACKET_BYTES)
        if not room or channel.closed:
            return 0
        sent = self._put(stripe, self._source.read(stripe.position, room))
        stripe.position += sent
        if stripe.position == stripe.end:
            with contextlib.suppress(*LINK_FAULTS):
                channel.shutdown_write()
        return sent

    def _put(self, stripe: _Stripe, data: bytes) -> int:
        try:
            return stripe.channel.send(data)
        except LINK_FAULTS:
            if stripe.channel.closed:
                return 0
            raise ChannelLost from None

    def _judge(self, stripe: _Stripe) -> None:
        status = stripe.channel.exit_status
        if status == 0 and stripe.position == stripe.end:
            return
        if status < 0:
            raise ChannelLost
        stripe.drain()
        lines = stripe.errors.decode(errors="replace").splitlines()
        complaints = [line for line in lines if line.startswith(("dd:", "sh:"))]
        raise unwritable(self._target, complaints[-1] if complaints else f"dd ended with status {status}")
