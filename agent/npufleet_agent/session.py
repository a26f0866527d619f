"""The state of one connection from a host, and the clean-up that runs when it ends."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import Any, Callable, TypeVar

Held = TypeVar("Held")


class Session:
    def __init__(self, folder: str, agent_path: str) -> None:
        self.folder = folder
        self.agent_path = agent_path
        self.link_timeout_s = 30.0
        # Locks on the files that the host last offered, which keep them from being collected.
        self.in_use = contextlib.ExitStack()
        self._held: dict[type, Any] = {}
        self._undo: dict[str, Callable[[], object]] = {}
        self._ending = threading.Lock()

    def path(self, *parts: str) -> str:
        """A path in the store."""
        return os.path.join(self.folder, *parts)

    def hold(self, value: object, kind: type | None = None) -> None:
        """Keep an object, such as the worker, from one call to the next. There is one of each class."""
        self._held[kind or type(value)] = value

    def held(self, kind: type[Held]) -> Held | None:
        return self._held.get(kind)

    def drop(self, kind: type[Held]) -> Held | None:
        """Stop holding the object of that class, and return it."""
        value: Held | None = self._held.pop(kind, None)
        return value

    def defer(self, key: str, undo: Callable[[], object]) -> None:
        """Have `undo` run however the session ends, unless `settle` runs it first."""
        self._undo[key] = undo

    def is_deferred(self, key: str) -> bool:
        return key in self._undo

    def settle(self, key: str) -> None:
        """Run now what was deferred under this key, if anything."""
        undo = self._undo.pop(key, None)
        if undo:
            undo()

    def uninterrupted(self) -> threading.Lock:
        """A lock that keeps the session from ending while a block runs."""
        return self._ending

    def end(self) -> None:
        """Undo everything, last first, and exit. Any thread may call this."""
        with self._ending:
            for key in reversed(list(self._undo)):
                with contextlib.suppress(Exception):
                    self.settle(key)
            os._exit(0)
