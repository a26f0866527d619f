"""Calls that put files into the store, and read them back.

Two hosts may upload one file at once: they write the same bytes to the same places.
"""

from __future__ import annotations

import contextlib
import os

from npufleet_agent.calls import OTHER_FOLDER, Failure, Reply, call
from npufleet_agent.hashes import block_hashes
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.store import collection, disk

# Room to leave for manifests, and for the rest of the system.
_SPARE_BYTES = 1 << 20


@call
def offer(session: Session, sizes: dict[str, int]) -> dict[str, list[str]]:
    """For each offered file that is absent or damaged, the block hashes of what has arrived of it."""
    disk.check_format(session.folder)
    session.in_use.close()
    with contextlib.suppress(OSError), disk.locked(session):
        collection.note_use(session, list(sizes))
        for digest in sizes:
            collection.hold(session, session.path("files", digest))
    lacking = [digest for digest in sizes if disk.digest_of(session.path("files", digest)) != digest]
    if not lacking:
        return {}
    parts = {digest: session.path("incoming", digest) for digest in lacking}
    with disk.locked(session):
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
    with disk.locked(session):
        if disk.digest_of(final) != digest:
            with open(part, "ab") as file:
                file.truncate(size)
            if disk.digest_of(part) != digest:
                os.unlink(part)
                raise Failure(
                    "the copy on the board does not match the file's hash",
                    "Did the file change while it was being sent? Repeat the command.",
                )
            disk.sync(part)
            disk.move_durably(part, final)
            # Not before: another host may still be opening the upload to write.
            os.chmod(final, 0o444)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(part)


@call
def discard(session: Session, digests: list[str]) -> None:
    """Remove files that will not be needed again, unless a release or another session holds them."""
    session.in_use.close()
    with disk.locked(session):
        collection.discard(session, digests)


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
    free = disk.free_bytes(folder)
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
