"""Ends the `dd` processes of a striped upload. On a stalled link, they would wait for input for hours."""

from __future__ import annotations

import contextlib
import glob
import os
import signal

from npufleet_agent.calls import call
from npufleet_agent.session import Session


@call
def expect(session: Session, tag: str) -> None:
    """When this session ends, kill the writers that the host starts with this random tag."""
    session.defer("writers", lambda: kill_writers(tag))


def kill_writers(tag: str) -> None:
    mark = f"NPUFLEET_WRITER={tag}".encode()
    # A writer starts as a shell with the mark in its script, and becomes a `dd` with it in its environment.
    for path in glob.glob("/proc/[0-9]*/cmdline") + glob.glob("/proc/[0-9]*/environ"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if os.fstat(file.fileno()).st_uid == os.geteuid() and mark in file.read():
                os.kill(int(path.split("/")[2]), signal.SIGKILL)
