"""The store's format and lock, and writes that survive a power cut."""

from __future__ import annotations

import contextlib
import fcntl
import os
from typing import Iterator

from npufleet_agent.calls import Failure
from npufleet_agent.hashes import file_sha256
from npufleet_agent.session import Session

FORMAT = 1


def check_format(folder: str) -> None:
    try:
        with open(os.path.join(folder, "format")) as file:
            found = file.read().strip()
    except FileNotFoundError:
        return
    except NotADirectoryError:
        raise Failure(f"{folder} is not a folder", "Set deploy_dir in the inventory to a folder.") from None
    if found.isdigit() and int(found) > FORMAT:
        raise Failure(
            f"the store in {folder} has format {found}, and this deploy knows only {FORMAT}",
            "Upgrade npufleet on this computer.",
        )


@contextlib.contextmanager
def locked(session: Session) -> Iterator[None]:
    """Hold the store against other agents. The kernel frees the lock if this one dies."""
    check_format(session.folder)
    os.makedirs(session.folder, exist_ok=True)
    descriptor = os.open(session.folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        if not os.path.exists(session.path("format")):
            write_atomically(session.path("format"), f"{FORMAT}\n")
        yield
    finally:
        os.close(descriptor)


def digest_of(path: str) -> str | None:
    """A file's hash, or None if it cannot be read."""
    try:
        return file_sha256(path)
    except OSError:
        return None


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move_durably(source: str, target: str) -> None:
    os.replace(source, target)
    sync(os.path.dirname(target))


def scratch_name(path: str) -> str:
    """A name beside `path` to build it under."""
    folder, name = os.path.split(path)
    os.makedirs(folder, exist_ok=True)
    return os.path.join(folder, f".{name[:100]}.{os.urandom(4).hex()}.part")


def write_atomically(path: str, text: str, durable: bool = True) -> None:
    part = scratch_name(path)
    try:
        with open(part, "w", encoding="utf-8") as file:
            file.write(text)
        if durable:
            sync(part)
        (move_durably if durable else os.replace)(part, path)
    except OSError as fault:
        with contextlib.suppress(OSError):
            os.unlink(part)
        fault.filename = path
        raise


def link_or_copy(source: str, target: str) -> None:
    part = scratch_name(target)
    try:
        os.link(source, part)
    except OSError:
        import shutil

        shutil.copyfile(source, part)
        sync(part)
    move_durably(part, target)


def point(link: str, target: str) -> None:
    """Make or switch a symlink by one rename."""
    part = scratch_name(link)
    os.symlink(target, part)
    move_durably(part, link)


def free_bytes(folder: str) -> int:
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    status = os.statvfs(folder)
    return (status.f_bfree if os.geteuid() == 0 else status.f_bavail) * status.f_frsize


def hand_back(session: Session, login_home: str) -> None:
    """After work under sudo, give the store in a login's home back to that login."""
    owner = os.stat(login_home)
    home = os.path.realpath(login_home)
    if os.geteuid() or not owner.st_uid or not os.path.realpath(session.folder).startswith(home + "/"):
        return
    for folder, folders, files in os.walk(session.folder):
        for path in [folder, *(os.path.join(folder, name) for name in folders + files)]:
            if os.lstat(path).st_uid == 0:
                os.lchown(path, owner.st_uid, owner.st_gid)


def listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
