"""The one way in which the command line, playbooks and Fleet run an operation."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from npufleet.board.target import Target, same_board_warnings
from npufleet.errors import LinkLostError, as_deploy_error
from npufleet.events import Event
from npufleet.execution.connections import Connections
from npufleet.execution.pool import for_each
from npufleet.inventory import Board, Inventory
from npufleet.operations.base import Operation
from npufleet.operations.parsers import PathLike
from npufleet.results.document import Interrupted, Run
from npufleet.results.recorder import Recorder
from npufleet.results.records import Result, failure

R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Executor:
    """Runs operations on some boards of an inventory. With no boards, it runs those that need none."""

    inventory: Inventory | None = None
    boards: Sequence[Board] = ()
    connections: Connections = field(default_factory=Connections)
    become: bool = False
    # A tighter bound on the boards at work than that of the connections.
    throttle: int | None = None

    def execute(self, operation: Operation[R], out: PathLike | None = None) -> Run[R]:
        """Run it on every board. UsageError means that no board was touched; Ctrl-C raises Interrupted."""
        operation.listener = self.connections.listener
        operation.prepare()
        boards = operation.select(self.inventory, self.boards)
        results = operation.on_host(boards, self.connections.dialer)
        if results is not None:
            recorder = operation.begin([], out)
            return recorder.finish(results=list(results))
        targets = [self.connections.target(self.connections.login(board, self.become)) for board in boards]
        for target in targets:
            operation.check_settings(target.settings)
        recorder = operation.begin(targets, out)
        recorder.hide(self.connections.secrets)
        try:
            self._run_batches(operation, targets, recorder)
        except KeyboardInterrupt:
            raise self.interrupt(recorder) from None
        recorder.findings += same_board_warnings(targets)
        if not self.connections.keep_open:
            self.connections.close()
        return operation.finish(recorder)

    def interrupt(self, recorder: Recorder[R]) -> Interrupted:
        """End a run after Ctrl-C. It is recorded first, or the cut links would show as unreachable boards."""
        interrupted = recorder.interrupt()
        self.connections.abort()
        return interrupted

    def _run_batches(self, operation: Operation[R], targets: Sequence[Target], recorder: Recorder[R]) -> None:
        forks = min(self.throttle or self.connections.forks, self.connections.forks)
        with contextlib.closing(operation.batches(targets)) as batches:
            for batch in batches:
                width = operation.width(forks, len(batch))
                for_each(batch, lambda target: self._visit(operation, target, recorder), width)

    def _visit(self, operation: Operation[R], target: Target, recorder: Recorder[R]) -> None:
        statuses = []

        def record(result: R) -> None:
            recorder.add(replace(result, simulated=target.simulated))
            statuses.append(result.status)

        try:
            operation.connect(target)
            try:
                outcome = operation.on_board(target, recorder.folder)
                for result in [outcome] if isinstance(outcome, Result) else outcome:
                    record(result)
            except LinkLostError as loss:
                raise target.agent.explain_loss(loss) from None
        except Exception as fault:
            record(operation.result_type(board=target.name, **failure(as_deploy_error(fault))))
        worst = next((status for status in statuses if status != "ok"), "ok")
        self.connections.listener(Event("done", target.name, worst))
        if not self.connections.keep_open:
            target.agent.close()
