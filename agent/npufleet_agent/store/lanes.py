"""Pipes beside the agent's input, which carry large blobs where one SSH channel's window is too small.

The host fills each from a channel of its own. A frame then lists `pieces`, as (pipe, size), and has no blob.
"""

from __future__ import annotations

import os

from npufleet_agent.calls import call
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.store.writers import kill_writers


@call
def create(session: Session, count: int, tag: str) -> list[Message]:
    """Make pipes that a shell can open through /proc. Their writers carry `tag`, and end with the session."""
    session.defer("lanes", lambda: kill_writers(tag))
    pipes = []
    for _ in range(count):
        ours, theirs = os.pipe()
        # With no other writer, the pipe ends when its channel does.
        os.close(theirs)
        pipes.append({"pid": os.getpid(), "descriptor": ours, "inode": os.fstat(ours).st_ino})
    return pipes
