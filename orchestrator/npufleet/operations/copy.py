"""Files and folders to one board. Only what differs is sent, and each file appears whole."""

from __future__ import annotations

import hashlib
import os
import posixpath
import secrets
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from npufleet.board.agent import checked
from npufleet.board.transfer import LocalFile
from npufleet.errors import BoardError, FileError
from npufleet.operations.files import Attributes, Call, Entry, list_path, pipelined
from npufleet.operations.target import Target
from npufleet.results.control import MovedFile, TransferResult
from npufleet_agent.protocol import CHUNK_BYTES

_ENTRIES_A_CALL = 2000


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
    # Stripes are written by the login's own shell, which may not see the agent's files.
    can_stripe = not agent.settings.become and not agent.settings.launcher
    backups: dict[str, str | None] = {}

    def on_sent(count: int) -> None:
        nonlocal done
        done += count
        target.report("copying", min(done, total), total)

    def streamed(files: Sequence[tuple[str, Entry, Path | bytes | str]]) -> Iterator[Call]:
        for path, entry, origin in files:
            names = {"path": path, "token": secrets.token_hex(8)}
            yield "files.begin", b"", {**names, "source": origin if isinstance(origin, str) else None}
            for offset, data in _chunks(origin, on_sent):
                yield "files.write", data, {**names, "offset": offset}
            yield "files.commit", b"", {**names, "entry": asdict(entry), "rules": asdict(rules)}

    plain = []
    for path, entry, origin in needed:
        if can_stripe and isinstance(origin, Path) and agent.transport.stripes_for(entry.size) > 1:
            names = {"path": path, "token": secrets.token_hex(8)}
            part = checked(str, agent.call("files.begin", **names))
            agent.transport.send_ranges(origin, part, [(0, entry.size)], on_sent)
            backup = agent.call("files.commit", **names, entry=asdict(entry), rules=asdict(rules))
            backups[path] = checked(str, backup) if backup else None
        else:
            plain.append((path, entry, origin))
    for (name, _, arguments), reply in pipelined(agent, streamed(plain)):
        if name == "files.commit" and reply.value:
            backups[arguments["path"]] = checked(str, reply.value)
    return backups


def _chunks(origin: Path | bytes | str, on_sent: Callable[[int], None]) -> Iterator[tuple[int, bytes]]:
    if isinstance(origin, bytes):
        yield from ((at, origin[at : at + CHUNK_BYTES]) for at in range(0, len(origin), CHUNK_BYTES))
    elif isinstance(origin, Path):
        try:
            with origin.open("rb") as file:
                while data := file.read(CHUNK_BYTES):
                    yield file.tell() - len(data), data
                    on_sent(len(data))
        except OSError as fault:
            raise BoardError(f"{origin} could not be read on this computer: {fault.strerror}") from None
