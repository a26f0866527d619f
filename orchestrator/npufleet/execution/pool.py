"""A bounded pool of daemon threads. The standard executor would hang at exit on a blocked worker."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def for_each(items: Sequence[Item], work: Callable[[Item], object], width: int) -> None:
    """Call `work` on every item. After Ctrl-C no further item starts; a worker's exception is raised last."""
    waiting = collections.deque(items)
    faults: list[Exception] = []

    def drain() -> None:
        while True:
            try:
                item = waiting.popleft()
            except IndexError:
                return
            try:
                work(item)
            except Exception as fault:
                faults.append(fault)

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
