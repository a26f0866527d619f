"""A cache for what every board's thread asks for at the same moment."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")


def once(build: Callable[[], Value]) -> Callable[[], Value]:
    """Like `functools.cache`, but other threads wait for the first, where they would all do the work."""
    cached, lock = functools.cache(build), threading.RLock()

    @functools.wraps(build)
    def shared() -> Value:
        with lock:
            return cached()

    return shared
