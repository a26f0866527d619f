"""`doctor`."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

from rich.text import Text

from npufleet.cli.display import display
from npufleet.cli.invocation import Invocation
from npufleet.cli.notes import without_address
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import (
    alike,
    board_list,
    show_line,
    show_prose,
    show_table,
    show_wrapped,
    status_cell,
)
from npufleet.cli.terminal import text
from npufleet.execution.executor import Executor
from npufleet.operations.doctor import Doctor
from npufleet.results import codes
from npufleet.results.diagnosis import Check, DoctorResult
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.text.fixes import fix_lines

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "error": "bold red"}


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
    """One board gets every row; several get those that need attention."""
    brief = display().quiet or (len(run.results) > 1 and not display().verbose)

    def shown(result: DoctorResult) -> list[Check]:
        return [check for check in result.checks if not brief or check.status != "ok"]

    def general(result: DoctorResult) -> list[Check]:
        return [replace(check, message=without_address(check.message)) for check in shown(result)]

    for group in alike(run.results, lambda one: (one.status, len(one.checks), general(one), _untested(one))):
        result = group[0]
        checks = shown(result) if len(group) == 1 else general(result)
        passed = f" ({len(result.checks) - len(checks)} checks passed)" if brief else ""
        untested = ", but the NPU was not tested" if result.status == "ok" and _untested(result) else ""
        boards = board_list(group, every=True)
        show_wrapped(Text.assemble(boards, ": ", status_cell(result), (untested, "yellow"), passed))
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
        show_prose(f"Did the NPU run it? {check.message[:1].upper()}{check.message[1:]}.")
        for line in fix_lines(check.hint or ""):
            show_prose(line, "cyan")


def _status(status: str) -> Text:
    return text(status, _STYLES.get(status, "dim"))


def _told(message: str, hint: str | None) -> Text:
    return text("\n").join([text(message), *(text(line, "cyan") for line in fix_lines(hint or ""))])


command = _DoctorCommand(Doctor, _show_boards)
