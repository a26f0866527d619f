"""`exec`, `copy` and `fetch`."""

from __future__ import annotations

from typing import Any

from npufleet.cli.invocation import Invocation
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import board_cell, right, show_line, show_table, size, status_cell
from npufleet.cli.terminal import text
from npufleet.operations.system import Copy, Exec, Fetch
from npufleet.results.control import ExecResult, TransferResult
from npufleet.results.document import Run


def _show_exec(run: Run[ExecResult]) -> None:
    groups: dict[tuple[object, ...], list[ExecResult]] = {}
    for result in run.results:
        groups.setdefault((result.status, result.rc, result.stdout, result.stderr), []).append(result)
    for results in groups.values():
        first = results[0]
        heading = text(", ").join(map(board_cell, results)) + text(": ") + status_cell(first)
        show_line(heading + text(f" (status {first.rc})" if first.rc else ""))
        for output, style in ((first.stdout, ""), (first.stderr, "yellow")):
            if output:
                show_line(text(output.replace("\r\n", "\n").removesuffix("\n"), style))
        if len(groups) > 1:
            show_line("")


def _show_transfer(run: Run[TransferResult], when_changed: str = "changed") -> None:
    rows = [
        (
            board_cell(result),
            status_cell(result, when_changed if result.changed else "unchanged"),
            f"{sum(file.changed for file in result.files)} of {len(result.files)}" if result.path else None,
            size(result.moved_bytes),
            result.path,
        )
        for result in run.results
    ]
    show_table(["Board", "Status", *right("Files", "Moved"), "Path"], rows)


class _ExecCommand(OperationCommand[Exec]):
    def build(self, call: Invocation, values: dict[str, Any]) -> Exec:
        words = values["command"]
        return super().build(call, {**values, "command": words[0] if len(words) == 1 else words})


class _CopyCommand(OperationCommand[Copy]):
    def present(self, call: Invocation, operation: Copy, run: Run[TransferResult]) -> None:
        call.present(run, lambda run: _show_transfer(run, "would change" if operation.check else "changed"))


# As with ssh, what follows the program's name is the program's.
execute = _ExecCommand(Exec, _show_exec, allow_interspersed_args=False)
copy = _CopyCommand(Copy, _show_transfer)
fetch = OperationCommand(Fetch, _show_transfer)
