"""What the latest rollouts' switches of a name replaced, which their undos put back.

`undo/NAME.json` is the note of the last switch: its `token`, its `release`, and the `previous` release with
the history's `line` and `aside`. Its `earlier` lists the notes before it.
`unwell` marks a release that stayed current and failed a later health check. A plain push or a rollback
drops all the notes.
"""

from __future__ import annotations

import contextlib
import json
import os

from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.store import disk
from npufleet_agent.store.history import KEPT_IN_LINE

FORMAT = 1


def read(session: Session, name: str) -> list[Message]:
    """The notes, oldest first."""
    try:
        with open(session.path("undo", name + ".json"), encoding="utf-8") as file:
            last = json.load(file)
        return [note for note in [*last.pop("earlier", []), last] if note["token"]]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []


def write(session: Session, name: str, notes: list[Message]) -> None:
    path = session.path("undo", name + ".json")
    if notes:
        # Further back, the release that a note restores may have been collected.
        *earlier, last = notes[1 - KEPT_IN_LINE :]
        disk.write_atomically(path, json.dumps({**last, "format": FORMAT, "earlier": earlier}))
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
