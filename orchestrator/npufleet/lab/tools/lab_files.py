"""The files under /lab of the simulated board that these tools were copied to."""

from __future__ import annotations

import fcntl
import json
import os
import re
import signal
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1]


class RefusalError(Exception):
    """Its text is printed, and the step fails."""


def setting(name: str) -> str:
    """The content of /lab/NAME, which a fixture or a test writes."""
    path = FOLDER / name
    return path.read_text().strip() if path.exists() else ""


def record(program: str, arguments: list[str]) -> None:
    with open(FOLDER / "calls", "a") as file:
        file.write(json.dumps([program, *arguments]) + "\n")


def raise_interrupt(name: str, count: int) -> None:
    """Raise a line of /proc/interrupts, if the board has it, under the lock that delegate.c takes."""
    table, draft = FOLDER.parent / "proc/interrupts", FOLDER / "interrupts.new"
    with open(FOLDER / "interrupts.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        text = table.read_text() if table.exists() else ""
        if line := re.search(rf"(?m)^ *\d+: ( *\d+) .* {name}$", text):
            draft.write_text(f"{text[: line.start(1)]}{int(line[1]) + count:10}{text[line.end(1) :]}")
            draft.replace(table)


class ProgramBehaviour:
    """What `SimulatedBoard.behave` said, for a program. See delegate.py."""

    def __init__(self, program: str) -> None:
        self._values = dict(line.partition("=")[::2] for line in setting(f"{program}.settings").splitlines())

    def __getitem__(self, key: str) -> str:
        return self._values.get(key, "")

    def faulty(self, phase: str) -> bool:
        if self["segfault"] == phase:
            os.kill(os.getpid(), signal.SIGSEGV)
        while self["hang"] == phase:
            signal.pause()
        return self["fail"] == phase
