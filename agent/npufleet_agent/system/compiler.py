"""Runs a vendor's compiler on the board. The host says which, and with what flags."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile

from npufleet_agent import sysroot
from npufleet_agent.calls import call
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.store import collection, disk
from npufleet_agent.system import shell


@call
def identify(session: Session, program: str, timeout_s: float) -> Message:
    """What `--version` prints, and the program's hash. vela takes seconds to start, so this is kept."""
    path = sysroot.located(program)
    status = os.stat(path)
    stamp = [path, status.st_ino, status.st_size, status.st_mtime_ns]
    kept = session.path("cache", os.path.basename(program) + ".json")
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError), open(kept) as file:
        known: Message = json.load(file)
        if known["stamp"] == stamp:
            return known
    done = shell.run(session, [program, "--version"], timeout_s)
    found = {"stamp": stamp, "printed": "", "sha256": disk.digest_of(path) or ""}
    if done["rc"] == 0:
        found["printed"] = (done["stdout"] + done["stderr"])[:4096]
        with contextlib.suppress(OSError):
            disk.write_atomically(kept, json.dumps(found), durable=False)
    return found


@call
def run(session: Session, argv: list[str], source: str, output: str, timeout_s: float) -> Message:
    """Compile the stored file `source`, seen as model.tflite, and store the file `output` under its hash."""
    # In the store and not in /tmp, which is memory on most boards.
    os.makedirs(session.path("cache"), exist_ok=True)
    folder = tempfile.mkdtemp(prefix="compiling-", dir=session.path("cache"))
    session.defer("compiler", lambda: shutil.rmtree(folder, ignore_errors=True))
    try:
        os.symlink(session.path("files", source), os.path.join(folder, "model.tflite"))
        done = shell.run(session, argv, timeout_s, cwd=folder)
        made = os.path.join(folder, output)
        digest = disk.digest_of(made) if done["rc"] == 0 else None
        if digest:
            disk.sync(made)
            os.chmod(made, 0o444)
            with disk.locked(session):
                collection.note_use(session, [digest])
                disk.move_durably(made, session.path("files", digest))
        return {**done, "sha256": digest}
    finally:
        session.settle("compiler")
