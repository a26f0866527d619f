"""A bounded pool of daemon threads. The standard executor would hang at exit on a blocked worker."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


class _Stopped(BaseException):
    """Ends a worker's thread. It is no Exception, so that nothing records it as a board's failure."""


class Workers:
    """The threads that work on boards, which can be stopped for good."""

    def __init__(self) -> None:
        self._stop = threading.Event()
        self._busy = 0
        self._changed = threading.Condition()

    @property
    def stopped(self) -> bool:
        return self._stop.is_set()

    def for_each(self, items: Sequence[Item], work: Callable[[Item], object], width: int) -> None:
        """Call `work` on every item. After Ctrl-C no further one starts; an exception is raised last."""
        waiting = collections.deque(items)
        faults: list[Exception] = []

        def drain() -> None:
            while True:
                with self._changed:
                    try:
                        item = waiting.popleft()
                    except IndexError:
                        return
                    self._busy += 1
                try:
                    work(item)
                except _Stopped:
                    return
                except Exception as fault:
                    faults.append(fault)
                finally:
                    with self._changed:
                        self._busy -= 1
                        self._changed.notify_all()

        threads = [threading.Thread(target=drain, daemon=True) for _ in range(min(width, len(items)))]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                # Windows delivers Ctrl-C only between waits.
                while thread.is_alive():
                    thread.join(0.2)
        finally:
            waiting.clear()
        if faults:
            raise faults[0]

    def sleep(self, seconds: float) -> None:
        """Wait, in a worker's thread. That thread ends here if the workers are stopped."""
        if self._stop.wait(min(seconds, threading.TIMEOUT_MAX)):
            raise _Stopped

    def stop(self) -> None:
        self._stop.set()

    def wait(self, timeout_s: float) -> None:
        """Wait until no thread is at work."""
        with self._changed:
            self._changed.wait_for(lambda: not self._busy, timeout_s)
