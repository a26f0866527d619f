"""The user's own files, to and from the board.

A file arrives under a private name beside its place, and takes that place by one rename. It does not pass
through the store, which everyone may read and which may be on another disk. Only what has arrived of a
large file when the link is cut waits there, readable by its owner alone, until it is resumed or collected.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import time
from typing import Any

from npufleet_agent.calls import Failure, Reply, call
from npufleet_agent.hashes import block_hashes, stream_hash
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.store import disk
from npufleet_agent.system.paths import explained, make_folders, resolved, set_attributes, umask


@call
def compare(
    session: Session, dest: str, name: str | None, entries: list[Message], rules: Message, check: bool
) -> list[Message]:
    """Make the folders and mend the attributes; tell for each entry its path, and if its bytes are needed.

    `name` is that of a single file, which goes inside a `dest` that is a folder. A folder has no `sha256`.
    """
    root = resolved(dest, rules["variables"])
    if name is not None and (dest.endswith("/") or os.path.isdir(root)):
        if not name:
            raise Failure(f"{root} is a folder", "With `content`, dest must name a file.")
        root = os.path.join(root, name)
    folder_attributes = {**rules["attributes"], "mode": rules["folder_mode"]}
    parent = os.path.dirname(root)
    if name is None or dest.endswith("/") or rules["make_parents"]:
        with explained(parent):
            make_folders(parent, folder_attributes, check)
    elif not os.path.isdir(parent) and not check:
        raise Failure(
            f"the folder {parent} does not exist", "Make it first, or end dest with / to have it made."
        )
    verdicts = []
    for entry in entries:
        path = os.path.join(root, entry["path"]) if entry["path"] else root
        with explained(path):
            if entry["sha256"] is None:
                needed, changed = False, make_folders(path, folder_attributes, check)
            else:
                path = os.path.realpath(path) if rules["follow"] else path
                needed = _is_needed(path, entry, rules["force"])
                changed = needed or (
                    rules["force"] and set_attributes(path, _attributes(entry, rules), check)
                )
        verdicts.append({"path": path, "needed": needed, "changed": changed})
    return verdicts


@call
def begin(session: Session, path: str, token: str, source: str | None = None) -> str:
    """Create the file that `write` fills, or fill it from another on the board. Return its path."""
    import shutil

    part = _part(path, token)
    session.settle("part")
    with explained(path), open(os.open(part, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        session.defer("part", lambda: _discard(part))
        if source:
            with open(source, "rb") as original:
                shutil.copyfileobj(original, file)
    return part


@call
def resume(session: Session, path: str, token: str, entry: Message, earlier: str | None) -> Message:
    """Like `begin`, but go on from a cut copy, whose agent may still hold it under the `earlier` token."""
    parked = _parked(session, path, entry)
    session.settle("parking")
    part = begin(session, path, token)
    for left in [*([_part(path, earlier)] if earlier else []), parked]:
        with contextlib.suppress(OSError):
            status = os.lstat(left)
            if stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid():
                os.replace(left, part)
                break
    session.defer("parking", lambda: _park(part, parked, path, entry))
    with explained(path):
        return {"part": part, "arrived": block_hashes(part, entry["size"])}


@call
def write(session: Session, path: str, token: str, offset: int, blob: bytes = b"") -> None:
    try:
        with explained(path), open(os.open(_part(path, token), os.O_WRONLY | os.O_NOFOLLOW), "wb") as file:
            file.seek(offset)
            file.write(blob)
    except Failure:
        session.settle("part")
        raise


@call
def commit(session: Session, path: str, token: str, entry: Message, rules: Message) -> str | None:
    """Check what arrived and put it in place. Return the path of the backup, if one was made."""
    part = _part(path, token)
    try:
        with explained(path):
            if disk.digest_of(part) != entry["sha256"]:
                raise Failure(
                    f"{path}: what arrived does not match the file's hash",
                    "Did the file change while it was being sent? Repeat the command.",
                )
            disk.sync(part)
            _inherit(part, path, entry["mode"] if rules["like_source"] else 0o666)
            set_attributes(part, _attributes(entry, rules))
            if rules["validate"]:
                _validate(session, [word.replace("%s", part) for word in rules["validate"]])
            backup = _back_up(path) if rules["backup"] and os.path.isfile(path) else None
            disk.move_durably(part, path)
            _discard(_parked(session, path, entry))
            return backup
    finally:
        session.settle("part")


@call
def listing(session: Session, path: str, variables: bool) -> Message:
    """A file, or all that a folder holds, by paths relative to it. `left_out` names what is neither."""
    root = resolved(path, variables)
    entries: list[Message] = []
    left_out: list[str] = []

    def visit(relative: str) -> None:
        place = os.path.join(root, relative) if relative else root
        with explained(place):
            # A link to a folder may lead in a circle, or to the whole system.
            if os.path.isdir(place) and not (relative and os.path.islink(place)):
                entries.append({"path": relative, "sha256": None, "size": 0, "mode": 0o777})
                for name in sorted(os.listdir(place)):
                    visit(os.path.join(relative, name))
            elif os.path.isfile(place):
                entries.append({"path": relative, **_measured(place)})
            elif relative:
                left_out.append(place)
            else:
                raise Failure(f"{place} is not a regular file or a folder")

    with explained(root):
        try:
            os.stat(root)
        except (FileNotFoundError, NotADirectoryError):
            raise Failure(f"{root} does not exist on the board", code="missing") from None
    visit("")
    return {"root": root, "entries": entries, "left_out": left_out}


@call
def read(session: Session, path: str, offset: int, size: int) -> Reply:
    with explained(path), _opened(path) as file:
        if offset:
            file.seek(offset)
        return Reply(None, file.read(size) or b"")


def _opened(path: str) -> Any:
    # Some kernel files, such as /proc/kmsg, would wait for more for ever.
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")


def _measured(path: str) -> Message:
    """The size is that of what was hashed: a log may grow meanwhile, and files in /proc claim to be empty."""
    with _opened(path) as file:
        digest, size = stream_hash(file)
    return {"sha256": digest, "size": size, "mode": stat.S_IMODE(os.stat(path).st_mode)}


def _is_needed(path: str, entry: Message, force: bool) -> bool:
    if not os.path.exists(path):
        return True
    if not os.path.isfile(path):
        kind = "a folder" if os.path.isdir(path) else "not a regular file"
        raise Failure(f"{path} is {kind}, so no file can take its place", "Choose another destination.")
    return force and (
        os.path.islink(path)
        or os.path.getsize(path) != entry["size"]
        or disk.digest_of(path) != entry["sha256"]
    )


def _attributes(entry: Message, rules: Message) -> Message:
    wanted: Message = rules["attributes"]
    return {**wanted, "mode": f"{entry['mode']:04o}"} if wanted["mode"] == "preserve" else wanted


def _part(path: str, token: str) -> str:
    return os.path.join(os.path.dirname(path), f".{token}.part")


def _parked(session: Session, path: str, entry: Message) -> str:
    return session.path("incoming", hashlib.sha256(os.fsencode(path) + entry["sha256"].encode()).hexdigest())


def _park(part: str, parked: str, path: str, entry: Message) -> None:
    """Where the store is on another disk this fails, and the part is discarded."""
    with contextlib.suppress(OSError):
        os.chmod(part, 0o600)
        os.makedirs(os.path.dirname(parked), exist_ok=True)
        os.replace(part, parked)
        # An agent outlives a stalled link, so another may have finished the copy meanwhile.
        if os.path.getsize(path) == entry["size"] and disk.digest_of(path) == entry["sha256"]:
            os.unlink(parked)


def _discard(part: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(part)


def _inherit(part: str, path: str, new_mode: int) -> None:
    """A file that is replaced keeps its mode and, where this login may set it, its owner."""
    mode = new_mode & 0o777 & ~umask()
    # FAT, as on a boot partition, has neither owners nor modes.
    if os.path.exists(path):
        status = os.stat(path)
        mode = stat.S_IMODE(status.st_mode)
        with contextlib.suppress(PermissionError):
            os.chown(part, status.st_uid, status.st_gid)
    with contextlib.suppress(PermissionError):
        os.chmod(part, mode)


def _validate(session: Session, argv: list[str]) -> None:
    from npufleet_agent.system.shell import run

    ended = run(session, argv, 600)
    if ended["rc"] != 0:
        words = (ended["stderr"] or ended["stdout"]).strip()
        raise Failure(f"the new file failed validation with status {ended['rc']}: {words}".rstrip(": "))


def _back_up(path: str) -> str:
    import shutil

    backup = f"{path}.{os.urandom(2).hex()}.{time.strftime('%Y-%m-%d@%H:%M:%S')}~"
    _discard(backup)
    os.close(os.open(backup, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    shutil.copy2(path, backup)
    return backup
