"""One use of a command: its shared options, and its way from an operation to the screen."""

from __future__ import annotations

import functools
import getpass
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import click

from npufleet.cli.display import display
from npufleet.cli.notes import show_notes
from npufleet.cli.options import parameters, take
from npufleet.cli.own_report import point_to_results
from npufleet.cli.progress import progress
from npufleet.cli.terminal import say, show_json
from npufleet.errors import UsageError
from npufleet.events import Listener
from npufleet.execution.connections import Connections
from npufleet.execution.executor import Executor
from npufleet.execution.login_options import LoginOptions
from npufleet.inventory import Inventory
from npufleet.operations.base import Operation
from npufleet.results.document import INTERRUPTED, Interrupted, Run
from npufleet.results.records import Result

R = TypeVar("R", bound=Result)

_LOGIN = "login_"


def login_parameters() -> list[click.Parameter]:
    return parameters(LoginOptions, _LOGIN)


@dataclass(frozen=True)
class Invocation:
    as_json: bool = False
    out: str | None = None
    login: LoginOptions = field(default_factory=LoginOptions)
    tags: dict[str, str] = field(default_factory=dict)

    @classmethod
    def take(cls, values: dict[str, Any]) -> Invocation:
        """Build it from the values of the shared parameters, which are removed from `values`."""
        login = take(LoginOptions, values, _LOGIN)
        return cls(values.pop("as_json"), values.pop("out", None), login, values.pop("run_tags", {}))

    def executor(self, listener: Listener, boards: Sequence[str] | None = None) -> Executor:
        """Read the inventory, and choose `boards` or else those of --board."""
        login = self.login
        inventory = Inventory.load(*login.inventory)
        for warning in inventory.warnings:
            say("warning", warning)
        connections = Connections(
            listener=listener,
            password=ask_secret("SSH password") if login.ask_pass else None,
            become_password=ask_secret("sudo password") if login.ask_become_pass else None,
            ask=functools.cache(ask_secret),
            forks=login.forks,
        )
        chosen = inventory.select(*(boards or login.boards or ["all"]))
        return Executor(inventory, chosen, connections, login.become, tags=self.tags)

    def execute(self, operation: Operation[R], boards: Sequence[str] | None = None) -> Run[R]:
        """Run an operation with a display of its progress. After Ctrl-C, give the results so far."""
        return self._with_progress(operation, lambda listener: self.executor(listener, boards))

    def execute_here(self, operation: Operation[R]) -> Run[R]:
        """Like `execute`, for an operation that needs no board and no inventory."""
        return self._with_progress(
            operation, lambda listener: Executor(connections=Connections(listener=listener), tags=self.tags)
        )

    def _with_progress(self, operation: Operation[R], executor: Callable[[Listener], Executor]) -> Run[R]:
        with progress() as listener:
            try:
                return executor(listener).execute(operation, self.out)
            except Interrupted as interrupted:
                return cast(Run[R], interrupted.run)

    def present(
        self, run: Run[R], show: Callable[[Run[R]], None], details: Callable[[Run[R]], None] | None = None
    ) -> int:
        """Show the details, then the errors and warnings, and last the summary, which stays in sight."""
        if details and not self.as_json and not display().quiet:
            details(run)
        show_notes(run)
        (show_json if self.as_json else show)(run)
        point_to_results(run.folder, interrupted=run.exit_code == INTERRUPTED, run=run)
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
