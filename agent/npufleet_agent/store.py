"""Files on the board, by SHA-256.

    format               the store's version
    files/SHA            checked, read-only files
    incoming/SHA         uploads on their way
    releases/, current/, history/, undo/    see releases.py
    agents/SHA.pyz       agent.pyz links to the one that last installed a release
    cache/               what can be made again

Two hosts may upload one file at once: they write the same bytes to the same places.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
from typing import Iterator

from npufleet_agent.calls import OTHER_FOLDER, Failure, Reply, call
from npufleet_agent.hashes import block_hashes, file_sha256
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session

FORMAT = 1
# Room to leave for manifests, and for the rest of the system.
_SPARE_BYTES = 1 << 20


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


@call
def offer(session: Session, sizes: dict[str, int]) -> dict[str, list[str]]:
    """For each offered file that is absent or damaged, the block hashes of what has arrived of it."""
    from npufleet_agent import collection

    check_format(session.folder)
    session.in_use.close()
    with contextlib.suppress(OSError), locked(session):
        collection.note_use(session, list(sizes))
        for digest in sizes:
            collection.hold(session, session.path("files", digest))
    lacking = [digest for digest in sizes if digest_of(session.path("files", digest)) != digest]
    if not lacking:
        return {}
    parts = {digest: session.path("incoming", digest) for digest in lacking}
    with locked(session):
        needed = sum(sizes[digest] - _allocated(parts[digest]) for digest in lacking) + _SPARE_BYTES
        collection.collect(session, keep=set(sizes), room_bytes=needed)
        _require_room(session.folder, needed)
        for name in ("incoming", "files"):
            os.makedirs(session.path(name), exist_ok=True)
        for part in parts.values():
            open(part, "ab").close()
            # The lock follows the file through its rename.
            collection.hold(session, part)
    return {digest: _arrived(parts[digest], sizes[digest]) for digest in lacking}


@call
def write(session: Session, digest: str, offset: int, blob: bytes = b"") -> None:
    path = session.path("incoming", digest)
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
            file.seek(offset)
            file.write(blob)
    except OSError as fault:
        fault.filename = session.folder
        raise


@call
def commit(session: Session, digest: str, size: int) -> None:
    """Check an upload, and give it its name."""
    part, final = session.path("incoming", digest), session.path("files", digest)
    with locked(session):
        if digest_of(final) != digest:
            with open(part, "ab") as file:
                file.truncate(size)
            if digest_of(part) != digest:
                os.unlink(part)
                raise Failure(
                    "the copy on the board does not match the file's hash",
                    "Did the file change while it was being sent? Repeat the command.",
                )
            sync(part)
            move_durably(part, final)
            # Not before: another host may still be opening the upload to write.
            os.chmod(final, 0o444)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(part)


@call
def read(session: Session, path: str, offset: int, size: int) -> Reply:
    """Part of a file, by its path in the store."""
    with open(session.path(path), "rb") as file:
        file.seek(offset)
        return Reply(None, file.read(size))


@call
def cache_folder(session: Session, key: str, discard: bool = False) -> Message:
    """A folder for a driver's compiled graphs, and whether anything is in it."""
    import shutil

    path = session.path("cache", "graphs", key)
    if discard:
        shutil.rmtree(path, ignore_errors=True)
    os.makedirs(path, exist_ok=True)
    return {"path": path, "warm": bool(os.listdir(path))}


def _require_room(folder: str, needed: int) -> None:
    free = free_bytes(folder)
    if free < needed:
        raise Failure(
            f"the disk of {folder} is too full: "
            f"{needed / 1e6:.1f} MB are needed and {free / 1e6:.1f} MB are free",
            OTHER_FOLDER,
            "storage",
        )


def _arrived(path: str, size: int) -> list[str]:
    """Stripes leave holes, so the size of a partial file says nothing."""
    try:
        return block_hashes(path, size)
    except FileNotFoundError:
        # Another host has just finished it.
        return []


def _allocated(path: str) -> int:
    return os.stat(path).st_blocks * 512 if os.path.exists(path) else 0
