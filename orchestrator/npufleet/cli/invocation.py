"""One command's shared options, and its way from a Fleet to the screen."""

from __future__ import annotations

import functools
import getpass
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from npufleet.cli.progress import progress
from npufleet.cli.terminal import say, show_json, show_notes
from npufleet.errors import UsageError
from npufleet.events import Listener
from npufleet.results.document import Interrupted, Run
from npufleet.results.records import Result

if TYPE_CHECKING:
    from npufleet.fleet import Fleet

R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Invocation:
    as_json: bool = False
    out: str | None = None
    inventory: tuple[str, ...] = ()
    board: tuple[str, ...] = ()
    become: bool = False
    ask_pass: bool = False
    ask_become_pass: bool = False
    forks: int = 32

    def fleet(self, listener: Listener) -> Fleet:
        from npufleet.fleet import Fleet
        from npufleet.inventory import Inventory

        inventory = Inventory.load(*self.inventory)
        for warning in inventory.warnings:
            say("warning", warning)
        return Fleet(
            inventory,
            self.board or "all",
            become=self.become,
            password=ask_secret("SSH password") if self.ask_pass else None,
            become_password=ask_secret("sudo password") if self.ask_become_pass else None,
            forks=self.forks,
            on_event=listener,
            ask=functools.cache(ask_secret),
        )

    def perform(self, operation: Callable[[Fleet], Run[R]], show: Callable[[Run[R]], None]) -> int:
        """Run an operation on the chosen boards, show it, and return the exit code."""
        return self.present(self.outcome(operation), show)

    def outcome(self, operation: Callable[[Fleet], Run[R]]) -> Run[R]:
        with progress() as listener:
            try:
                return operation(self.fleet(listener))
            except Interrupted as interrupted:
                return interrupted.run  # type: ignore[return-value]

    def present(self, run: Run[R], show: Callable[[Run[R]], None]) -> int:
        if self.as_json:
            show_json(run)
        else:
            show(run)
        show_notes(run)
        if run.folder:
            say("info", f"results are in {run.folder}")
        return run.exit_code or 0


def ask_secret(question: str) -> str:
    prompt = question.rstrip(": ") + ": "
    try:
        if sys.stdin.isatty():
            return getpass.getpass(prompt, sys.stderr)
        sys.stderr.write(prompt + "\n")
        return input()
    except EOFError:
        raise UsageError(
            f"nobody answered the prompt '{prompt.strip()}'",
            "Without a terminal, use password: \"{{ lookup('env', 'NAME') }}\" in the inventory.",
        ) from None
