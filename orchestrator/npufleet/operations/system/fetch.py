"""Files and folders from one board. The names that it reports never lead outside the chosen folder."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from npufleet.board.target import Target
from npufleet.board.transfer import LocalFile
from npufleet.errors import BoardError
from npufleet.local_paths import replacing
from npufleet.operations.system.files import Call, Entry, Listing, list_path, pipelined
from npufleet.results.control import MovedFile, TransferResult
from npufleet.results.findings import Finding
from npufleet.results.folder import safe_name
from npufleet_agent.protocol import BLOCK_BYTES


def inside(folder: Path, relative: str) -> Path:
    """Where a path from a board goes under `folder`."""
    parts = relative.split("/") if relative else []
    if any(part in ("", ".", "..") or "\0" in part for part in parts):
        raise BoardError(f"the board named a file {relative!r}, which would leave {folder}")
    # On Windows a backslash or a drive's colon would make a path of a name.
    return folder.joinpath(*(map(_windows_name, parts) if sys.platform == "win32" else parts))


def fetch(
    target: Target, path: str, place: Callable[[str], Path], *, variables: bool = False, check: bool = False
) -> TransferResult:
    """`place` gets the absolute path on the board, and says where that file or folder goes here."""
    target.report("comparing")
    listing = list_path(target, path, variables)
    top = place(listing.root)
    places = {entry: inside(top, entry.path) for entry in listing.entries}
    folders = [places[it] for it in places if it.sha256 is None and not places[it].is_dir()]
    needed = [it for it in places if it.sha256 and _digest(places[it]) != it.sha256]
    arrived: dict[Entry, tuple[str, int]] = {}
    if not check:
        _make(folders)
        arrived = _receive(target, listing, {entry: places[entry] for entry in needed})
        _check_distinct(places)
    changed = set(needed)
    files = []
    for entry, local in places.items():
        if entry.sha256:
            sha256, size = arrived.get(entry, (entry.sha256, entry.size))
            files.append(MovedFile(path=str(local), sha256=sha256, size_bytes=size, changed=entry in changed))
    return TransferResult(
        board=target.name,
        changed=bool(needed or folders),
        path=str(top),
        moved_bytes=sum(file.size_bytes for file in files if file.changed),
        files=tuple(files),
        findings=_left_out(listing),
    )


def _windows_name(name: str) -> str:
    return "." + safe_name(name[1:]) if name.startswith(".") else safe_name(name)


def _digest(path: Path) -> str | None:
    try:
        return LocalFile.of(path).sha256 if path.is_file() else None
    except OSError:
        return None


def _make(folders: list[Path]) -> None:
    for folder in folders:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as fault:
            raise BoardError(f"{folder} could not be made on this computer: {fault.strerror}") from None


def _receive(target: Target, listing: Listing, places: dict[Entry, Path]) -> dict[Entry, tuple[str, int]]:
    """Return the hash and size of what arrived. A small file is read in one go, so it may be newer."""

    def reads(entry: Entry) -> Iterator[Call]:
        for offset in range(0, max(entry.size, 1), BLOCK_BYTES):
            size = BLOCK_BYTES if entry.size <= BLOCK_BYTES else min(BLOCK_BYTES, entry.size - offset)
            yield "files.read", b"", {"path": listing.place(entry), "offset": offset, "size": size}

    replies = pipelined(target.agent, itertools.chain.from_iterable(map(reads, places)))
    arrived, done, total = {}, 0, sum(entry.size for entry in places)
    for entry, local in places.items():
        digest, size = hashlib.sha256(), 0
        private = os.name == "posix" and not entry.mode & 0o044
        with replacing(local) as part:
            part.touch(0o600 if private else 0o666)
            with part.open("wb") as file:
                for _ in reads(entry):
                    data = next(replies)[1].blob
                    digest.update(data)
                    size += file.write(data)
                    target.report("fetching", min(done + size, total), total)
                    if not data:
                        break
            if entry.size > BLOCK_BYTES and digest.hexdigest() != entry.sha256:
                raise BoardError(f"{listing.place(entry)} changed while it was read", "Repeat the command.")
        arrived[entry], done = (digest.hexdigest(), size), done + size
    return arrived


def _check_distinct(places: dict[Entry, Path]) -> None:
    """Where the file system ignores case, two of a board's files can come to one."""
    seen: dict[str, tuple[Entry, Path]] = {}
    for entry, local in places.items():
        first, twin = seen.setdefault(str(local).casefold(), (entry, local))
        with contextlib.suppress(OSError):
            if first.sha256 != entry.sha256 and twin.samefile(local):
                cause = (
                    f"'{first.path}' and '{entry.path}' are one name on this computer, so only one arrived"
                )
                raise BoardError(cause, "Fetch them into different folders.")


def _left_out(listing: Listing) -> tuple[Finding, ...]:
    if not listing.left_out:
        return ()
    more = len(listing.left_out) - 3
    names = ", ".join(listing.left_out[:3]) + (f" and {more} more" if more > 0 else "")
    hint = "Devices, pipes, sockets, and links to folders or to nothing are not fetched."
    return (Finding("not-fetched", "warning", f"left out {names}", hint),)
