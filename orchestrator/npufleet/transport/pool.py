"""The connections that one dialer has open."""

from __future__ import annotations

import threading
from typing import Protocol

from npufleet.errors import UnreachableError


class Member(Protocol):
    def abort(self) -> None: ...

    def close(self) -> None: ...


def interrupted() -> UnreachableError:
    return UnreachableError("interrupted while connecting")


class Pool:
    """Tracks open connections, so that any thread can abort or close them all."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._members: list[Member] = []
        self._aborted = False

    def __len__(self) -> int:
        return len(self._members)

    def check(self) -> None:
        if self._aborted:
            raise interrupted()

    def add(self, member: Member) -> None:
        """Track a connection. After `abort`, close it and raise."""
        with self._lock:
            if not self._aborted:
                self._members.append(member)
                return
        member.close()
        raise interrupted()

    def discard(self, member: Member) -> None:
        with self._lock:
            if member in self._members:
                self._members.remove(member)

    def abort(self) -> None:
        with self._lock:
            self._aborted = True
            members = self._members[:]
        for member in members:
            member.abort()

    def close(self) -> None:
        with self._lock:
            members = self._members[:]
        # Newest first, so that a jump host outlives the boards behind it.
        for member in reversed(members):
            member.close()
