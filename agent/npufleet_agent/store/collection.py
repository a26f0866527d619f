"""Collecting old files. The board's clock may be years off, so age is a place in a list of uses."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import shutil
from typing import AbstractSet

from npufleet_agent.session import Session
from npufleet_agent.store import disk
from npufleet_agent.store.history import read_history

# Files that no release holds are kept up to this size, so that a repeated run sends nothing.
_LOOSE_BYTES = 512 << 20
_LOOSE_FILES = 500
_KEPT_UPLOADS = 64
_KEPT_AGENTS = 4
# deploy_dir may be a folder that has its owner's own `files` or `releases`.
_OWN_NAME = re.compile(r"[0-9a-f]{64}")


def note_use(session: Session, digests: list[str]) -> None:
    """Put these files, and this agent, first in the list of uses."""
    before = _uses(session)
    uses = list(dict.fromkeys([*digests, os.path.basename(session.agent_path), *before]))[: 2 * _LOOSE_FILES]
    if uses != before:
        # On a full disk the list must not stand in the way of the collection that makes room.
        with contextlib.suppress(OSError):
            disk.write_atomically(session.path("cache", "uses.json"), json.dumps(uses), durable=False)


def hold(session: Session, path: str) -> None:
    """Keep every agent from collecting this file until the session's next offer. Needs the lock."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        session.in_use.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)


def collect(session: Session, keep: AbstractSet[str] = frozenset(), room_bytes: int = 0) -> None:
    """Remove releases that no history lists, and the loose files used longest ago. Needs the lock."""
    held = _collect_releases(session) | keep
    rank = {name: place for place, name in enumerate(_uses(session))}

    def newest_first(folder: str, spared: AbstractSet[str]) -> list[str]:
        names = sorted(set(_own(session.path(folder))) - spared, key=lambda name: rank.get(name, len(rank)))
        return [session.path(folder, name) for name in names]

    loose: list[str] = []
    total = 0
    for path in newest_first("files", held):
        total += os.path.getsize(path)
        if total > _LOOSE_BYTES or len(loose) >= _LOOSE_FILES:
            _remove(path)
        else:
            loose.append(path)
    uploads = newest_first("incoming", keep)
    agents = {
        os.path.basename(os.path.realpath(path)) for path in (session.agent_path, session.path("agent.pyz"))
    }
    for path in uploads[_KEPT_UPLOADS:] + newest_first("agents", agents)[_KEPT_AGENTS:]:
        _remove(path)
    spare = uploads[:_KEPT_UPLOADS] + loose
    while spare and disk.free_bytes(session.folder) < room_bytes:
        _remove(spare.pop())
    _collect_caches(session)


def discard(session: Session, digests: list[str]) -> None:
    """Needs the lock."""
    for name in set(digests).intersection(_own(session.path("files"))) - _collect_releases(session):
        _remove(session.path("files", name))


def _own(folder: str) -> list[str]:
    return [name for name in disk.listing(folder) if _OWN_NAME.match(name)]


def _remove(path: str) -> None:
    """Unless a session holds it."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
    os.unlink(path)


def _collect_releases(session: Session) -> set[str]:
    """Return the hashes of the files that the remaining releases hold."""
    names = set(disk.listing(session.path("current")))
    names |= {name[: -len(".json")] for name in disk.listing(session.path("history"))}
    listed = {release for name in names for part in read_history(session, name).values() for release in part}
    held: set[str] = set()
    for release in _own(session.path("releases")):
        folder = session.path("releases", release)
        if release not in listed:
            shutil.rmtree(folder, ignore_errors=True)
            continue
        with contextlib.suppress(OSError, ValueError, KeyError), open(f"{folder}/manifest.json") as file:
            held.update(json.load(file)["files"].values())
    return held


def _collect_caches(session: Session) -> None:
    """A cache's name starts with the hash of its model or agent, and it goes when that does."""
    for cache, owners, suffix in (("graphs", "files", ""), ("bytecode", "agents", ".pyz")):
        for name in _own(session.path("cache", cache)):
            if not os.path.exists(session.path(owners, name[:64] + suffix)):
                shutil.rmtree(session.path("cache", cache, name), ignore_errors=True)


def _uses(session: Session) -> list[str]:
    try:
        with open(session.path("cache", "uses.json")) as file:
            return [str(name) for name in json.load(file)]
    except (OSError, ValueError, TypeError):
        return []
