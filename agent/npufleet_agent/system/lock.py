"""The measuring lock: one `flock` for the whole board, which the kernel frees when its agent goes."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import stat
import time

from npufleet_agent import sysroot
from npufleet_agent.calls import Failure, call
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session

# On many images only root may write to /run/lock, and every login must agree on one path.
PATH = "/tmp/npufleet-measuring.lock"
_KEY = "measuring lock"


@call
def acquire(session: Session, holder: str, wait_s: float) -> Message:
    """`state` is `taken`, `ours` (this agent had it already) or `busy`, which comes with the holder."""
    if session.is_deferred(_KEY):
        return {"state": "ours"}
    deadline = time.monotonic() + wait_s
    while True:
        descriptor = _open()
        if _try_lock(descriptor):
            break
        try:
            if time.monotonic() >= deadline:
                return {"state": "busy", **_holder(descriptor)}
        finally:
            os.close(descriptor)
        time.sleep(0.1)
    session.defer(_KEY, lambda: os.close(descriptor))
    # The note is a courtesy: the lock holds on a full disk, and on a file that we may only read.
    with contextlib.suppress(OSError):
        os.ftruncate(descriptor, 0)
        os.write(descriptor, json.dumps({"holder": holder, "since_s": time.monotonic()}).encode())
    return {"state": "taken"}


@call
def release(session: Session) -> None:
    session.settle(_KEY)


@call
def holder(session: Session) -> Message | None:
    """The `busy` answer if another agent holds the lock, else None. It neither waits nor fails."""
    if session.is_deferred(_KEY):
        return None
    with contextlib.suppress(Failure, OSError):
        descriptor = _open()
        try:
            # Shared, so that two who look at once do not see each other.
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return {"state": "busy", **_holder(descriptor)}
        finally:
            os.close(descriptor)
    return None


def _open() -> int:
    path = sysroot.real(PATH)
    flags = os.O_NOFOLLOW | os.O_NONBLOCK
    hint = f"Remove {PATH} on the board."
    try:
        # In a sticky folder the kernel may refuse O_CREAT on another user's file, even to root.
        with contextlib.suppress(FileExistsError):
            created = os.open(path, flags | os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
            os.fchmod(created, 0o666)
            return created
        try:
            descriptor = os.open(path, flags | os.O_RDWR)
        except OSError:
            descriptor = os.open(path, flags | os.O_RDONLY)
    except OSError as fault:
        if not os.path.lexists(path):
            if fault.errno == errno.EROFS:
                # No login can make the file, so all meet at its folder. An older deploy cannot measure here.
                return os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
            hint = "Check that the board has a /tmp with some room, to which every login can write."
        raise Failure(f"the measuring lock {PATH} cannot be opened: {fault.strerror}", hint) from None
    found = os.fstat(descriptor)
    if not stat.S_ISREG(found.st_mode) or found.st_nlink > 1:
        os.close(descriptor)
        raise Failure(f"the measuring lock {PATH} is not a plain file", hint)
    return descriptor


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _holder(descriptor: int) -> Message:
    try:
        note = json.loads(os.read(descriptor, 4096))
        return {"holder": str(note["holder"]), "held_s": max(0.0, time.monotonic() - note["since_s"])}
    except (OSError, ValueError, KeyError, TypeError):
        return {}
