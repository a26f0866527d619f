"""Which release of a name is current, and which came before it.

`current/NAME` alone says which release is live. `history/NAME.json` lists releases, oldest first:
`line` holds those that were made current, and a rollback only moves the link back along it;
`aside` holds staged releases, and those that were rolled back and then pushed over.
"""

from __future__ import annotations

import json
import os

from npufleet_agent.session import Session
from npufleet_agent.store import disk

FORMAT = 1
KEPT_IN_LINE = 6
KEPT_ASIDE = 3


def current_release(session: Session, name: str) -> str | None:
    try:
        return os.path.basename(os.readlink(session.path("current", name)))
    except OSError:
        return None


def read_history(session: Session, name: str) -> dict[str, list[str]]:
    try:
        with open(session.path("history", name + ".json"), encoding="utf-8") as file:
            stored = json.load(file)
        history = {"line": list(stored["line"]), "aside": list(stored["aside"])}
    except (OSError, ValueError, KeyError, TypeError):
        history = {"line": [], "aside": []}
    current = current_release(session, name)
    if current and current not in history["line"]:
        history["line"].append(current)
    return history


def write_history(session: Session, name: str, line: list[str], aside: list[str]) -> None:
    line = line[-KEPT_IN_LINE:]
    aside = [release for release in dict.fromkeys(aside) if release not in line][-KEPT_ASIDE:]
    text = json.dumps({"format": FORMAT, "line": line, "aside": aside})
    disk.write_atomically(session.path("history", name + ".json"), text)
