"""What a child process printed, and the name of the signal that ended it."""

from __future__ import annotations

import signal

_LOG_END_BYTES = 128 << 10


class Log:
    """The start and the end of what a process prints. A flood costs the middle."""

    def __init__(self, end_bytes: int = _LOG_END_BYTES) -> None:
        self._end_bytes = end_bytes
        self._data = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._data += data
        extra = len(self._data) - 2 * self._end_bytes
        if extra > 0:
            del self._data[self._end_bytes : self._end_bytes + extra]
            self._dropped += extra

    def take(self) -> str:
        """The text added since the last take."""
        if self._dropped:
            self._data[self._end_bytes : self._end_bytes] = b"\n[%d bytes left out]\n" % self._dropped
        text = self._data.decode(errors="replace")
        self._data, self._dropped = bytearray(), 0
        return text


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
