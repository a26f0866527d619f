"""The click command of an operation, derived from the operation's own class."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import click

from npufleet.cli.invocation import Invocation, login_parameters
from npufleet.cli.options import output_options, parameters, take
from npufleet.errors import UsageError
from npufleet.operations.base import Operation
from npufleet.results.document import Run

Op = TypeVar("Op", bound=Operation[Any])


class OperationCommand(click.Command, Generic[Op]):
    """`show` prints a run's summary, and `details` what comes before it, unless -q is given.

    A command with ways of its own overrides one of its steps.
    """

    def __init__(
        self,
        operation: type[Op],
        show: Callable[[Run[Any]], None],
        details: Callable[[Run[Any]], None] | None = None,
        **settings: Any,
    ) -> None:
        params = [*parameters(operation), *login_parameters(), *output_options()]
        help = inspect.getdoc(operation)
        super().__init__(operation.command_name, settings, self._run, params, help)
        self.operation, self.show, self.details = operation, show, details

    def build(self, call: Invocation, values: dict[str, Any]) -> Op:
        return take(self.operation, values)

    def execute(self, call: Invocation, operation: Op) -> Run[Any]:
        return call.execute(operation)

    def present(self, call: Invocation, operation: Op, run: Run[Any]) -> None:
        call.present(run, self.show, self.details)

    def carry_out(self, call: Invocation, operation: Op) -> int:
        run = self.execute(call, operation)
        self.present(call, operation, run)
        return run.exit_code or 0

    def _run(self, **values: Any) -> int:
        call = Invocation.take(values)
        if self.operation.changes_boards and not call.login.boards:
            raise UsageError(f"`{self.name}` must be told which boards", "Add --board NAME, or --board all.")
        return self.carry_out(call, self.build(call, values))
