"""Ctrl-C, SIGTERM and SIGHUP all end a command the same way, and a lost terminal does not spoil that."""

from __future__ import annotations

import io
import os
import signal
import sys
import time
from typing import Any

_NUMBERS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
# Signals often come in pairs: a closing terminal and its shell each send one, and so does `timeout`.
_GRACE_S = 5.0


def interrupt_on_signals() -> None:
    """Have each signal raise KeyboardInterrupt, unless it is ignored, as under `nohup`."""
    for number in _NUMBERS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)


def let_finish() -> None:
    """Ignore the signals for a few seconds, while the results are written. After that they kill."""
    deadline = time.monotonic() + _GRACE_S

    def kill_if_late(number: int, frame: object) -> None:
        if time.monotonic() > deadline:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    for number in _NUMBERS:
        if signal.getsignal(number) is _interrupt:
            signal.signal(number, kill_if_late)


def outlive_terminal() -> None:
    """Drop what can no longer be shown. A failure to write results to a file or a pipe stays an error."""
    for name in ("stdout", "stderr") if os.name == "posix" else ():
        stream = getattr(sys, name)
        if name == "stderr" or stream.isatty():
            buffer = io.BufferedWriter(_LossyFile(os.dup(stream.fileno()), "w"))
            setattr(sys, name, io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True))


def _interrupt(number: int, frame: object) -> None:
    let_finish()
    raise KeyboardInterrupt


class _LossyFile(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)
