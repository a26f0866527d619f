"""Files and folders from one board. The names that it reports never lead outside the chosen folder."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import posixpath
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from npufleet.board.agent import Call
from npufleet.board.target import Target
from npufleet.errors import BoardError, FileError
from npufleet.inventory import Board, Inventory
from npufleet.local_paths import replacing
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.options import argument
from npufleet.operations.system.files import Entry, Listing, list_path
from npufleet.results.control import MovedFile, TransferResult
from npufleet.results.findings import Finding
from npufleet.results.folder import Names, RunFolder, safe_name
from npufleet.text.words import short_list
from npufleet_agent.hashes import file_sha256
from npufleet_agent.protocol import BLOCK_BYTES


class Fetch(Operation[TransferResult]):
    """Copy the file or folder SRC from each board into DEST/BOARD/. Only what differs is fetched."""

    command_name, result_type = "fetch", TransferResult

    src = argument(parsers.filled_text)
    dest = argument(lambda value: parsers.filled_text(os.fspath(parsers.path(value))))

    def prepare(self) -> None:
        self._top = Path(self.dest).expanduser()
        if self._top.exists() and not self._top.is_dir():
            raise FileError(self._top, "is not a folder", "Name a folder: each board gets its own inside it.")

    def select(self, inventory: Inventory | None, boards: Sequence[Board]) -> Sequence[Board]:
        self._folders = board_folders(
            [board.name for board in (*(inventory.boards if inventory else ()), *boards)]
        )
        return boards

    def on_board(self, target: Target, folder: RunFolder | None) -> TransferResult:
        own, contents_only = self._top / self._folders[target.name], self.src.endswith("/")
        return fetch(
            target, self.src, lambda root: inside(own, "" if contents_only else posixpath.basename(root))
        )


def board_folders(boards: Sequence[str]) -> dict[str, str]:
    """Name a folder for each board. Given the whole inventory, it is the same whichever are chosen."""
    names = Names()
    return {board: names.claim(board) for board in dict.fromkeys(boards)}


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
    folders = [local for entry, local in places.items() if entry.sha256 is None and not local.is_dir()]
    needed = [entry for entry, local in places.items() if entry.sha256 and _digest(local) != entry.sha256]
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
        return file_sha256(path) if path.is_file() else None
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

    replies = target.agent.pipelined(itertools.chain.from_iterable(map(reads, places)))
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
    names = short_list(listing.left_out, 3)
    hint = "Devices, pipes, sockets, and links to folders or to nothing are not fetched."
    return (Finding("not-fetched", "warning", f"left out {names}", hint),)
