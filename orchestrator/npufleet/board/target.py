"""One board, as an operation sees it."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Literal

from npufleet.board.agent import Agent, checked
from npufleet.board.identity import serial_mismatch
from npufleet.board.transfer import LocalFile, upload
from npufleet.events import Event, Listener
from npufleet.inventory import Board
from npufleet.platforms.identity import Probed, identify, questions
from npufleet.results.boards import Facts
from npufleet.results.findings import Finding
from npufleet.results.records import Result


class Target:
    """A board with its agent, its facts and its progress reports. One thread uses it at a time."""

    def __init__(
        self, board: Board, agent: Agent, listener: Listener, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self.board = board
        self.name = board.name
        self.agent = agent
        self.settings = agent.settings
        self.simulated: bool | None = None
        # Equal for two names that reach one board. None until it is reached, or if it cannot be told.
        self.identity: Hashable = None
        # Waits, as `time.sleep` does, but not beyond an interruption.
        self.sleep = sleep
        self.partial: Callable[[], Result] | None = None
        # Which of many alike steps the work is at. Each report starts with it.
        self.step: str | None = None
        # What all uploads to its store have taken so far.
        self.sent_bytes = 0
        self._listener = listener
        self._facts: Facts | None = None

    def connect(self, spare_worker: bool = False) -> None:
        """Does nothing while the connection lives."""
        if not self.agent.connected:
            self.report("connecting")
            self._facts = self.identity = None
            self.agent.connect(spare_worker)
            hello = self.agent.hello
            self.simulated = hello.simulated
            # Clones share all that is in their image, but no boot id. Containers share that, but no root.
            self.identity = hello.boot_id and (hello.boot_id, hello.root, hello.serials, hello.macs)
            if mismatch := serial_mismatch(self.settings.serial, hello.serials):
                self.warn(f"{mismatch}; set deploy_serial to refuse such a board")

    def report(self, activity: str, completed: int | None = None, total: int | None = None) -> None:
        activity = f"{self.step}: {activity}" if self.step else activity
        self._listener(Event("stage", self.name, activity, completed, total))

    def warn(self, text: str) -> None:
        """Tell the user now what cannot wait for the result."""
        self._listener(Event("warning", self.name, text))

    def relay(self, stream: Literal["stdout", "stderr"], lines: str) -> None:
        """Pass on what a command has just printed."""
        self._listener(Event(stream, self.name, lines))

    def publish(self, partial: Callable[[], Result]) -> None:
        """Say how to build the result so far, should the run be interrupted before the board's next result.

        `partial` is called only then, from another thread, and must not use the board.
        """
        self.partial = partial

    def facts(self, fresh: bool = False) -> Facts:
        if self._facts is None or fresh:
            self.report("reading facts")
            asked_s = time.time()
            probed = checked(Probed, self.agent.call("facts.gather", **questions(self.settings)))
            self._facts = replace(
                identify(probed, self.settings),
                serial=next(iter(self.agent.hello.serials), None),
                macs=self.agent.hello.macs,
                python=self.agent.hello.python,
                deploy_dir=self.agent.hello.folder,
                clock_offset_s=round(probed.clock_s - asked_s, 1),
            )
        return self._facts

    def upload(self, files: Iterable[LocalFile]) -> None:
        """Put files in the board's store."""
        self.sent_bytes += upload(self.agent, files, lambda *progress: self.report("uploading", *progress))


def same_board_warnings(targets: Iterable[Target]) -> list[Finding]:
    """Warn of the names that have reached one and the same board."""
    names: dict[Hashable, dict[str, None]] = {}
    for target in targets:
        if target.identity:
            names.setdefault(target.identity, {})[target.name] = None
    hint = "If they should differ, an address is wrong. Pin each board's `serial` in the inventory."
    return [
        Finding("same-board", "warning", f"{' and '.join(group)} are one and the same board", hint)
        for group in names.values()
        if len(group) > 1
    ]
