"""Files and folders to one board. Only what differs is sent, and each file appears whole."""

from __future__ import annotations

import contextlib
import hashlib
import os
import posixpath
import secrets
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from npufleet.board.agent import Agent, checked
from npufleet.board.target import Target
from npufleet.board.transfer import LocalFile, Range, missing_ranges, range_chunks
from npufleet.errors import BoardError, FileError, LinkLostError
from npufleet.operations.system.files import Attributes, Call, Entry, list_path, pipelined
from npufleet.results.control import MovedFile, TransferResult
from npufleet_agent.protocol import CHUNK_BYTES

_ENTRIES_A_CALL = 2000
# A smaller file is sent again sooner than it is resumed.
_RESUMED_BYTES = 2 << 20
_RECONNECTIONS = 3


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
class Source:
    """What to copy. `name` is a single file's, and None for a folder, whose first entry is the folder.

    Each file's bytes come from a Path here, from memory, or from a `str` path on the board itself.
    """

    name: str | None
    entries: dict[Entry, Path | bytes | str]
    # The folder's own name, unless only its contents are wanted.
    under: str = ""


@dataclass(frozen=True)
class _Verdict:
    path: str
    needed: bool
    changed: bool


@dataclass(frozen=True)
class _Resumed:
    part: str
    arrived: list[str]


def local_source(given: str | os.PathLike[str]) -> Source:
    """Hash a file or a folder, following links. With a final slash, a folder stands for its contents."""
    text = os.fspath(given)
    top = Path(os.path.expanduser(text))
    if not text:
        raise FileError('""', "the source is empty", "Name a file or a folder.")
    entries: dict[Entry, Path | bytes | str] = dict(_walk(top, "", ()))
    if not top.is_dir():
        return Source(top.name, entries)
    contents_only = os.path.basename(text) in ("", ".", "..")
    return Source(None, entries, "" if contents_only else top.name)


def text_source(name: str, data: bytes, mode: int = 0o644) -> Source:
    return Source(name, {Entry("", hashlib.sha256(data).hexdigest(), len(data), mode): data})


def board_source(target: Target, path: str) -> Source:
    listing = list_path(target, path, variables=True)
    if listing.left_out:
        raise BoardError(f"{listing.left_out[0]} is not a regular file", "Copy this folder with `cp -a`.")
    entries: dict[Entry, Path | bytes | str] = {entry: listing.place(entry) for entry in listing.entries}
    name = posixpath.basename(listing.root)
    if listing.entries[0].sha256:
        return Source(name, entries)
    return Source(None, entries, "" if path.endswith("/") else name)


def copy(target: Target, source: Source, dest: str, rules: CopyRules, check: bool) -> TransferResult:
    target.report("comparing")
    entries = list(source.entries)
    verdicts: list[_Verdict] = []
    for start in range(0, len(entries), _ENTRIES_A_CALL):
        placed = [
            asdict(replace(entry, path=posixpath.join(source.under, entry.path).rstrip("/")))
            for entry in entries[start : start + _ENTRIES_A_CALL]
        ]
        reply = target.agent.call(
            "files.compare", dest=dest, name=source.name, entries=placed, rules=asdict(rules), check=check
        )
        verdicts += checked(list[_Verdict], reply)
    if len(verdicts) != len(entries):
        raise BoardError("the agent's reply makes no sense: files are missing from it", "Repeat the command.")
    pairs = list(zip(entries, verdicts, strict=True))
    needed = [(it.path, entry, source.entries[entry]) for entry, it in pairs if it.needed]
    backups = {} if check else _send(target, needed, rules)
    files = tuple(
        MovedFile(
            path=it.path,
            sha256=entry.sha256,
            size_bytes=entry.size,
            changed=it.changed,
            backup=backups.get(it.path),
        )
        for entry, it in pairs
        if entry.sha256
    )
    return TransferResult(
        board=target.name,
        changed=any(it.changed for it in verdicts),
        path=verdicts[0].path,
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

    def on_sent(count: int) -> None:
        nonlocal done
        done += count
        target.report("copying", min(done, total), total)

    def streamed(files: Sequence[tuple[str, Entry, Path | bytes | str]]) -> Iterator[Call]:
        for path, entry, origin in files:
            names = {"path": path, "token": secrets.token_hex(8)}
            yield "files.begin", b"", {**names, "source": origin if isinstance(origin, str) else None}
            if not isinstance(origin, str):
                yield from _writes(origin, [(0, entry.size)], names, on_sent)
            yield "files.commit", b"", {**names, "entry": asdict(entry), "rules": asdict(rules)}

    plain = []
    for path, entry, origin in needed:
        if isinstance(origin, Path) and (entry.size >= _RESUMED_BYTES or _is_striped(agent, entry.size)):
            names = {"path": path, "token": _send_large(agent, origin, entry, path, on_sent)}
            backup = agent.call("files.commit", **names, entry=asdict(entry), rules=asdict(rules))
            backups[path] = checked(str, backup) if backup else None
        else:
            plain.append((path, entry, origin))
    for (name, _, arguments), reply in pipelined(agent, streamed(plain)):
        if name == "files.commit" and reply.value:
            backups[arguments["path"]] = checked(str, reply.value)
    return backups


def _is_striped(agent: Agent, size: int) -> bool:
    # Stripes are written by the login's own shell, which may not see the agent's files.
    return not agent.settings.become and not agent.settings.launcher and agent.transport.stripes_for(size) > 1


def _send_large(agent: Agent, origin: Path, entry: Entry, path: str, on_sent: Callable[[int], None]) -> str:
    """Send what has not arrived yet, also across a cut link. Return the token under which it waits."""
    earlier, cuts = None, 0
    while True:
        names = {"path": path, "token": secrets.token_hex(8)}
        try:
            begun = checked(
                _Resumed, agent.call("files.resume", **names, entry=asdict(entry), earlier=earlier)
            )
            with _reading(origin):
                ranges = missing_ranges(LocalFile(origin, entry.sha256 or "", entry.size), begun.arrived)
            if _is_striped(agent, sum(length for _, length in ranges)):
                agent.transport.send_ranges(origin, begun.part, ranges, on_sent)
            else:
                for _ in pipelined(agent, _writes(origin, ranges, names, on_sent)):
                    pass
            return names["token"]
        except LinkLostError:
            earlier, cuts = names["token"], cuts + 1
            if cuts > _RECONNECTIONS:
                raise
            agent.connect()


def _writes(
    origin: Path | bytes, ranges: Sequence[Range], names: Mapping[str, str], on_sent: Callable[[int], None]
) -> Iterator[Call]:
    if isinstance(origin, bytes):
        for offset in range(0, len(origin), CHUNK_BYTES):
            yield "files.write", origin[offset : offset + CHUNK_BYTES], {**names, "offset": offset}
        return
    with _reading(origin):
        for offset, data in range_chunks(origin, ranges):
            yield "files.write", data, {**names, "offset": offset}
            on_sent(len(data))


@contextlib.contextmanager
def _reading(origin: Path) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        raise BoardError(f"{origin} could not be read on this computer: {fault.strerror}") from None
