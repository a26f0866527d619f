"""Where each release came from. `origins/NAME.json` maps a release to what the host said of its push.

It lies outside the release, whose identity is its manifest's hash, and older agents never open it.
"""

from __future__ import annotations

import contextlib
import json

from npufleet_agent.calls import call
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.store import disk
from npufleet_agent.store.history import current_release, read_history

FORMAT = 1


def read(session: Session, name: str) -> dict[str, Message]:
    try:
        with open(session.path("origins", name + ".json"), encoding="utf-8") as file:
            return {release: dict(origin) for release, origin in json.load(file)["releases"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def record(session: Session, name: str, release: str, origin: Message) -> None:
    """Needs the lock. The origins of releases that the history has dropped go."""
    history = read_history(session, name)
    listed = history["line"] + history["aside"]
    kept = {other: told for other, told in read(session, name).items() if other in listed}
    text = json.dumps({"format": FORMAT, "releases": {**kept, release: origin}})
    disk.write_atomically(session.path("origins", name + ".json"), text)


def record_switch(session: Session, name: str, release: str, origin: Message | None) -> None:
    """The switch has happened, so a full disk must not make it look as if it had failed."""
    if origin:
        with contextlib.suppress(OSError):
            record(session, name, release, origin)


@call
def annotate(session: Session, name: str, note: str) -> None:
    """Replace the note of the current release, and keep the rest of its origin."""
    with disk.locked(session):
        release = current_release(session, name)
        if release:
            record(session, name, release, {**read(session, name).get(release, {}), "note": note})
