"""A deadline for calls that take no timeout of their own."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable


class Watchdog:
    """Within a `with` block, calls `on_silence` once `patience_s` pass without a `touch`."""

    def __init__(self, patience_s: float, on_silence: Callable[[], None]) -> None:
        self.fired = False
        self._patience_s = patience_s
        self._on_silence = on_silence
        self._done = threading.Event()
        self.touch()

    def touch(self) -> None:
        self._deadline = time.monotonic() + self._patience_s

    def __enter__(self) -> Watchdog:
        self.touch()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()

    def _watch(self) -> None:
        while not self._done.wait(min(self._deadline - time.monotonic(), 3600)):
            if time.monotonic() >= self._deadline:
                self.fired = True
                self._on_silence()
                return
