"""`doctor`."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

from rich.text import Text

from npufleet.cli.invocation import Invocation
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import board_cell, show_line, show_table, status_cell
from npufleet.cli.terminal import text
from npufleet.execution.executor import Executor
from npufleet.operations.doctor import Doctor
from npufleet.results import codes
from npufleet.results.diagnosis import DoctorResult
from npufleet.results.document import Run
from npufleet.results.findings import Finding

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "error": "bold red"}
_IN_FULL = 3


class _DoctorCommand(OperationCommand[Doctor]):
    def build(self, call: Invocation, values: dict[str, Any]) -> Doctor:
        return super().build(call, {**values, "log": sys.stdin.buffer} if values["log"] == "-" else values)

    def execute(self, call: Invocation, operation: Doctor) -> Run[DoctorResult]:
        if operation.log is not None and not call.login.boards:
            return Executor(tags=call.tags).execute(operation, call.out)
        return call.execute(operation)

    def present(self, call: Invocation, operation: Doctor, run: Run[DoctorResult]) -> None:
        # The tables say what the notes would repeat, but an untested NPU is too easily missed in them.
        rest = tuple(
            replace(result, error=None, findings=_untested(result)) if result.checks else result
            for result in run.results
        )
        show = _show_boards if operation.log is None else _show_log
        call.present(run if call.as_json else replace(run, results=rest), lambda _: show(run))


def _untested(result: DoctorResult) -> tuple[Finding, ...]:
    return tuple(
        finding for finding in result.findings if finding.code == codes.NPU_UNTESTED and result.status == "ok"
    )


def _show_boards(run: Run[DoctorResult]) -> None:
    """A few boards get every row; a fleet gets those that need attention."""
    brief = len(run.results) > _IN_FULL
    for result in run.results:
        checks = [check for check in result.checks if not brief or check.status != "ok"]
        passed = f" ({len(result.checks) - len(checks)} checks passed)" if brief else ""
        untested = ", but the NPU was not tested" if result.status == "ok" and _untested(result) else ""
        show_line(Text.assemble(board_cell(result), ": ", status_cell(result), (untested, "yellow"), passed))
        if checks:
            show_table(
                ["Check", "Status", "Found"],
                [(check.name, _status(check.status), _told(check.message, check.hint)) for check in checks],
            )


def _show_log(run: Run[DoctorResult]) -> None:
    (result,) = run.results
    if result.findings:
        show_table(
            ["Kind", "Line, and what it means"],
            [
                (_status(finding.severity), _told(finding.message, finding.hint))
                for finding in result.findings
            ],
        )
    else:
        show_line("No line of this log is a known one, and none looks like an error.")
    for check in result.checks:
        show_line(_told(f"Did the NPU run it? {check.message[:1].upper()}{check.message[1:]}.", check.hint))


def _status(status: str) -> Text:
    return text(status, _STYLES.get(status, "dim"))


def _told(message: str, hint: str | None) -> Text:
    return text(message) + text(f"\n{hint}", "cyan") if hint else text(message)


command = _DoctorCommand(Doctor, _show_boards)
