"""Removing a name, with all its releases."""

from __future__ import annotations

import contextlib
import os

from npufleet_agent.calls import call
from npufleet_agent.session import Session
from npufleet_agent.store import collection, disk


@call
def remove(session: Session, name: str, check: bool) -> bool:
    """Say whether the board has anything of that name and, unless `check`, remove it."""
    disk.check_format(session.folder)
    # The link goes before the history, so that a power cut leaves no release without its files.
    paths = [session.path("undo", name + ".json"), session.path("current", name)]
    paths += [session.path(folder, name + ".json") for folder in ("history", "origins")]
    found = any(map(os.path.lexists, paths))
    if found and not check:
        with disk.locked(session):
            for path in paths:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
                    disk.sync(os.path.dirname(path))
            collection.collect(session)
    return found
