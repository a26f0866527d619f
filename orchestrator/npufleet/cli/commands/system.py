"""`exec`, `copy` and `fetch`."""

from __future__ import annotations

import re
import threading
from dataclasses import replace
from typing import Any, cast

from npufleet.cli.invocation import Invocation
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import (
    board_cell,
    board_list,
    right,
    show_line,
    show_table,
    show_wrapped,
    size,
    status_cell,
)
from npufleet.cli.terminal import console, inert, say, text
from npufleet.events import Event
from npufleet.grouping import grouped
from npufleet.operations.system import Copy, Exec, Fetch
from npufleet.results.control import ExecResult, TransferResult
from npufleet.results.document import Interrupted, Run


def _show_exec(run: Run[ExecResult], was_followed: bool = False) -> None:
    unshown = (replace(one, stdout=None, stderr=None) if was_followed else one for one in run.results)
    groups = grouped(unshown, lambda result: (result.status, result.rc, result.stdout, result.stderr))
    for results in groups:
        first = results[0]
        heading = board_list(results, every=True) + text(": ") + status_cell(first)
        show_wrapped(heading + text(f" (status {first.rc})" if first.rc else ""))
        for output, style in ((first.stdout, ""), (first.stderr, "yellow")):
            if output:
                show_line(text(output.replace("\r\n", "\n").removesuffix("\n"), style))
        if len(groups) > 1 and not was_followed:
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


class _Follower:
    """Shows each line of a command as it arrives. With --json, stdout is kept for the document."""

    def __init__(self, as_json: bool) -> None:
        self._streams = {"stdout": console(stderr=as_json).file, "stderr": console(stderr=True).file}
        self._lock = threading.Lock()

    def __call__(self, event: Event) -> None:
        with self._lock:
            if event.kind == "warning":
                say("warning", f"{event.board}: {event.text}")
            elif stream := self._streams.get(event.kind):
                lines = re.split(r"\r\n|\r|\n", event.text.removesuffix("\n").removesuffix("\r"))
                stream.write("".join(inert(f"{event.board} | {line}\n") for line in lines))
                stream.flush()


class _ExecCommand(OperationCommand[Exec]):
    def build(self, call: Invocation, values: dict[str, Any]) -> Exec:
        words = values["command"]
        return super().build(call, {**values, "command": words[0] if len(words) == 1 else words})

    def execute(self, call: Invocation, operation: Exec) -> Run[ExecResult]:
        if not operation.follow:
            return call.execute(operation)
        try:
            return call.executor(_Follower(call.as_json)).execute(operation, call.out)
        except Interrupted as interrupted:
            return cast(Run[ExecResult], interrupted.run)

    def present(self, call: Invocation, operation: Exec, run: Run[ExecResult]) -> None:
        call.present(run, lambda run: _show_exec(run, operation.follow))


class _CopyCommand(OperationCommand[Copy]):
    def present(self, call: Invocation, operation: Copy, run: Run[TransferResult]) -> None:
        call.present(run, lambda run: _show_transfer(run, "would change" if operation.check else "changed"))


# As with ssh, what follows the program's name is the program's.
execute = _ExecCommand(Exec, _show_exec, allow_interspersed_args=False)
copy = _CopyCommand(Copy, _show_transfer)
fetch = OperationCommand(Fetch, _show_transfer)
