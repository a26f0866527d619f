"""Files and folders to one board. Only what differs is sent, and each file appears whole."""

from __future__ import annotations

import hashlib
import os
import posixpath
import secrets
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from npufleet.board.agent import Agent, Call, checked
from npufleet.board.target import Target
from npufleet.board.transfer import (
    Delivery,
    LocalFile,
    Progress,
    deliver,
    is_striped,
    range_chunks,
    reading_here,
)
from npufleet.errors import BoardError, FileError
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.options import argument, option, switch
from npufleet.operations.system.files import Attributes, Entry, check_mode, list_path
from npufleet.results.control import MovedFile, TransferResult
from npufleet.results.folder import RunFolder
from npufleet_agent.protocol import CHUNK_BYTES

_ENTRIES_A_CALL = 2000
# A smaller file is sent again sooner than it is resumed.
_RESUMED_BYTES = 2 << 20


@dataclass(frozen=True, kw_only=True)
class CopyRules:
    # The mode may also be "preserve", for each source's own.
    attributes: Attributes = field(default_factory=Attributes)
    folder_mode: str | None = None
    # Replace a file that differs.
    force: bool = True
    backup: bool = False
    # Write through a symbolic link, rather than replace it.
    follow: bool = False
    # A program that must accept the new file, whose path stands for %s.
    validate: tuple[str, ...] = ()
    make_parents: bool = False
    # A new file starts from its source's mode, as with cp.
    like_source: bool = False
    # Expand $NAME in the destination.
    variables: bool = False


@dataclass(frozen=True)
class CopySource:
    """What to copy. `name` is a single file's, and None for a folder, whose first entry is the folder.

    Each file's bytes come from a Path here, from memory, or from a `str` path on the board itself.
    """

    name: str | None
    entries: dict[Entry, Path | bytes | str]
    # The folder's own name, unless only its contents are wanted.
    under: str = ""


@dataclass(frozen=True)
class _Compared:
    path: str
    needed: bool
    changed: bool


@dataclass(frozen=True)
class _Resumed:
    part: str
    arrived: list[str]


class Copy(Operation[TransferResult]):
    """Copy the file or folder SRC to DEST on each board. Only what differs is sent.

    A folder goes inside DEST; with a final slash, only its contents do. Quote a DEST that starts with ~.
    """

    command_name, result_type, changes_boards = "copy", TransferResult, True

    src = argument(parsers.path)
    dest = argument(parsers.filled_text)
    mode = option(
        lambda value: "preserve" if value == "preserve" else check_mode(str(value)),
        "The files' mode: 0755, u+x or preserve.",
        metavar="MODE",
    )
    check = switch("Show what would change, and change nothing.")

    def prepare(self) -> None:
        self._source = local_source(self.src)

    def on_board(self, target: Target, folder: RunFolder | None) -> TransferResult:
        rules = CopyRules(attributes=Attributes(self.mode), follow=True, make_parents=True, like_source=True)
        return copy(target, self._source, self.dest, rules, self.check)


def local_source(given: str | os.PathLike[str]) -> CopySource:
    """Hash a file or a folder, following links. With a final slash, a folder stands for its contents."""
    text = os.fspath(given)
    top = Path(os.path.expanduser(text))
    if not text:
        raise FileError('""', "the source is empty", "Name a file or a folder.")
    entries: dict[Entry, Path | bytes | str] = dict(_walk(top, "", ()))
    if not top.is_dir():
        return CopySource(top.name, entries)
    contents_only = os.path.basename(text) in ("", ".", "..")
    return CopySource(None, entries, "" if contents_only else top.name)


def text_source(name: str, data: bytes, mode: int = 0o644) -> CopySource:
    return CopySource(name, {Entry("", hashlib.sha256(data).hexdigest(), len(data), mode): data})


def board_source(target: Target, path: str) -> CopySource:
    listing = list_path(target, path, variables=True)
    if listing.left_out:
        raise BoardError(f"{listing.left_out[0]} is not a regular file", "Copy this folder with `cp -a`.")
    entries: dict[Entry, Path | bytes | str] = {entry: listing.place(entry) for entry in listing.entries}
    name = posixpath.basename(listing.root)
    if listing.entries[0].sha256:
        return CopySource(name, entries)
    return CopySource(None, entries, "" if path.endswith("/") else name)


def copy(target: Target, source: CopySource, dest: str, rules: CopyRules, check: bool) -> TransferResult:
    target.report("comparing")
    entries = list(source.entries)
    compared: list[_Compared] = []
    for start in range(0, len(entries), _ENTRIES_A_CALL):
        placed = [
            asdict(replace(entry, path=posixpath.join(source.under, entry.path).rstrip("/")))
            for entry in entries[start : start + _ENTRIES_A_CALL]
        ]
        reply = target.agent.call(
            "files.compare", dest=dest, name=source.name, entries=placed, rules=asdict(rules), check=check
        )
        compared += checked(list[_Compared], reply)
    if len(compared) != len(entries):
        raise BoardError("the agent's reply makes no sense: files are missing from it", "Repeat the command.")
    pairs = list(zip(entries, compared, strict=True))
    needed = [(found.path, entry, source.entries[entry]) for entry, found in pairs if found.needed]
    backups = {} if check else _send(target, needed, rules)
    files = tuple(
        MovedFile(
            path=found.path,
            sha256=entry.sha256,
            size_bytes=entry.size,
            changed=found.changed,
            backup=backups.get(found.path),
        )
        for entry, found in pairs
        if entry.sha256
    )
    return TransferResult(
        board=target.name,
        changed=any(found.changed for found in compared),
        path=compared[0].path,
        moved_bytes=sum(entry.size for _, entry, origin in needed if not isinstance(origin, str)),
        files=files,
    )


def _walk(path: Path, relative: str, above: tuple[Path, ...]) -> Iterator[tuple[Entry, Path]]:
    try:
        mode = path.stat().st_mode
        names = sorted(os.listdir(path)) if stat.S_ISDIR(mode) else None
        file = LocalFile.of(path) if stat.S_ISREG(mode) else None
    except (OSError, ValueError) as fault:
        cause = (
            "is a link to nothing" if os.path.islink(path) else getattr(fault, "strerror", None) or str(fault)
        )
        raise FileError(path, cause, "Check the path and its permissions.") from None
    if file:
        yield Entry(relative, file.sha256, file.size, stat.S_IMODE(mode)), path
    elif names is None:
        raise FileError(path, "is not a regular file or a folder", "Move it away, or copy less.")
    elif path.resolve() in above:
        raise FileError(path, "is a link to a folder that holds it", "Remove the link, or copy less.")
    else:
        yield Entry(relative, None, 0, stat.S_IMODE(mode)), path
        for name in names:
            yield from _walk(path / name, posixpath.join(relative, name), (*above, path.resolve()))


def _send(
    target: Target, needed: Sequence[tuple[str, Entry, Path | bytes | str]], rules: CopyRules
) -> dict[str, str | None]:
    """Return each path's backup."""
    agent, total, done = target.agent, sum(entry.size for _, entry, _ in needed), 0
    backups: dict[str, str | None] = {}

    def report(more: int) -> None:
        target.report("copying", min(done + more, total), total)

    def on_sent(count: int) -> None:
        nonlocal done
        report(count)
        done += count

    def streamed(files: Sequence[tuple[str, Entry, Path | bytes | str]]) -> Iterator[Call]:
        for path, entry, origin in files:
            names = {"path": path, "token": secrets.token_hex(8)}
            yield "files.begin", b"", {**names, "source": origin if isinstance(origin, str) else None}
            if not isinstance(origin, str):
                yield from _writes(origin, entry.size, names, on_sent)
            yield "files.commit", b"", {**names, "entry": asdict(entry), "rules": asdict(rules)}

    plain = []
    for path, entry, origin in needed:
        if isinstance(origin, Path) and (entry.size >= _RESUMED_BYTES or is_striped(agent, entry.size)):
            file = LocalFile(origin, entry.sha256 or "", entry.size)
            token = _send_large(agent, file, entry, path, lambda sent, _: report(sent))
            on_sent(entry.size)
            backup = agent.call(
                "files.commit", path=path, token=token, entry=asdict(entry), rules=asdict(rules)
            )
            backups[path] = checked(str, backup) if backup else None
        else:
            plain.append((path, entry, origin))
    for (name, _, arguments), reply in agent.pipelined(streamed(plain)):
        if name == "files.commit" and reply.value:
            backups[arguments["path"]] = checked(str, reply.value)
    return backups


def _send_large(agent: Agent, file: LocalFile, entry: Entry, path: str, progress: Progress) -> str:
    """Send what has not arrived yet, also across a cut link. Return the token under which it waits."""
    token = None

    def ask() -> list[Delivery]:
        nonlocal token
        earlier, token = token, secrets.token_hex(8)
        reply = agent.call("files.resume", path=path, token=token, entry=asdict(entry), earlier=earlier)
        begun = checked(_Resumed, reply)
        return [Delivery(file, begun.arrived, begun.part, "files.write", {"path": path, "token": token})]

    deliver(agent, ask, progress)
    assert token
    return token


def _writes(
    origin: Path | bytes, size: int, names: Mapping[str, str], on_sent: Callable[[int], None]
) -> Iterator[Call]:
    chunks = (
        range_chunks(origin, [(0, size)])
        if isinstance(origin, Path)
        else ((offset, origin[offset : offset + CHUNK_BYTES]) for offset in range(0, size, CHUNK_BYTES))
    )
    with reading_here():
        for offset, data in chunks:
            yield "files.write", data, {**names, "offset": offset}
            on_sent(len(data))
