"""Changes to the board for one measurement: the governor, and the cores. Each is undone on any exit."""

from __future__ import annotations

import os
import subprocess

from npufleet_agent import sysroot
from npufleet_agent.calls import Failure, call
from npufleet_agent.session import Session
from npufleet_agent.system.conditions import POLICIES

# Waits for the end of its input, which comes even if the agent is killed, then writes each value to its file.
_RESTORER = 'trap "" HUP INT TERM; read -r _; while [ $# -gt 0 ]; do echo "$1" > "$2"; shift 2; done'


@call
def set_governor(session: Session, name: str) -> int:
    """Give every CPU policy this governor. Return how many policies there are."""
    restore_governor(session)
    paths = sysroot.matches(POLICIES + "/scaling_governor")
    before = {path: (sysroot.read(path) or "").strip() for path in paths}
    changes = {path: old for path, old in before.items() if old and old != name}
    if changes:
        words = [word for path, old in changes.items() for word in (old, sysroot.real(path))]
        restorer = subprocess.Popen(
            ["sh", "-c", _RESTORER, "restore-governor", *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        session.defer("governor", lambda: _release(restorer))
    try:
        for path in changes:
            _write_governor(path, name)
    except Failure:
        restore_governor(session)
        raise
    return len(paths)


@call
def restore_governor(session: Session) -> None:
    session.settle("governor")


@call
def pin(session: Session, cores: list[int]) -> None:
    """Keep this thread, and so every process that it starts from now on, on these cores."""
    if not hasattr(os, "sched_setaffinity"):
        raise Failure("this system cannot pin a process to cores", "Leave out --cores.")
    unpin(session)
    allowed = os.sched_getaffinity(0)
    lacking = sorted(set(cores) - allowed)
    if lacking:
        raise Failure(
            f"core {lacking[0]} is not available on this board",
            f"For --cores it has: {','.join(map(str, sorted(allowed)))}.",
        )
    os.sched_setaffinity(0, cores)
    session.defer("cores", lambda: os.sched_setaffinity(0, allowed))


@call
def unpin(session: Session) -> None:
    session.settle("cores")


def _release(restorer: subprocess.Popen[bytes]) -> None:
    restorer.communicate(timeout=10)


def _write_governor(path: str, name: str) -> None:
    offered = (sysroot.read(os.path.dirname(path) + "/scaling_available_governors") or name).split()
    if name not in offered:
        raise Failure(f"this board has no governor '{name}'", f"It has: {', '.join(offered)}.")
    try:
        with open(sysroot.real(path), "w") as file:
            file.write(name + "\n")
    except OSError as fault:
        hint = "That takes root: add --become." if isinstance(fault, PermissionError) else None
        raise Failure(f"the governor could not be set to '{name}': {fault.strerror}", hint) from None
