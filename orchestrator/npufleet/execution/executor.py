"""The one way in which the command line, playbooks and Fleet run an operation."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from npufleet.board.target import Target, same_board_warnings
from npufleet.errors import LinkLostError, as_deploy_error
from npufleet.events import Event
from npufleet.execution.connections import Connections
from npufleet.inventory import Board, Inventory
from npufleet.operations.base import Operation
from npufleet.operations.parsers import PathLike
from npufleet.results.document import Run
from npufleet.results.recorder import Recorder
from npufleet.results.records import Result, failure
from npufleet_agent.telemetry import turn_off_telemetry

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
    # Every run's document gets these.
    tags: Mapping[str, str] = field(default_factory=dict)

    def execute(self, operation: Operation[R], out: PathLike | None = None) -> Run[R]:
        """Run it on every board. UsageError means that no board was touched; Ctrl-C raises Interrupted."""
        operation.listener = self.connections.listener
        turn_off_telemetry()
        operation.prepare()
        boards = operation.select(self.inventory, self.boards)
        on_host = operation.on_host(boards, self.connections.dialer)
        logins = (self.connections.login(board, self.become) for board in boards if on_host is None)
        targets = list(map(self.connections.target, logins))
        for target in targets:
            operation.check_settings(target.settings)
        recorder = operation.begin(targets, out)
        recorder.tag(self.tags)
        recorder.hide(self.connections.secrets)
        with self.interruptible(recorder, targets):
            if on_host is not None:
                for result in on_host:
                    recorder.add(result)
                return recorder.finish()
            self._run_batches(operation, targets, recorder)
            recorder.findings += same_board_warnings(targets)
            if not self.connections.keep_open:
                self.connections.close()
            return operation.finish(recorder)

    @contextlib.contextmanager
    def interruptible(self, recorder: Recorder[R], targets: Sequence[Target] = ()) -> Iterator[None]:
        """Turn Ctrl-C into Interrupted, with what the boards have published. No work outlives the block."""
        for target in targets:
            target.partial = None
        try:
            yield
        except KeyboardInterrupt:
            # First, or the cut links would show as unreachable boards.
            recorder.close()
            published = [(target, target.partial) for target in targets]
            self.connections.abort()
            results = (_partial_result(target, partial) for target, partial in published if partial)
            # A step borrowed from another command, as a rollout's `verify`, publishes that one's type.
            raise recorder.interrupt([each for each in results if isinstance(each, recorder.kind)]) from None
        except BaseException as fault:
            # Such as the SystemExit of a program's own signal handler.
            if not isinstance(fault, Exception):
                recorder.close()
                self.connections.abort()
            raise

    def _run_batches(self, operation: Operation[R], targets: Sequence[Target], recorder: Recorder[R]) -> None:
        forks = min(self.throttle or self.connections.forks, self.connections.forks)
        with contextlib.closing(operation.batches(targets)) as batches:
            for batch in batches:
                width = operation.width(forks, len(batch))
                self.connections.workers.for_each(
                    batch, lambda target: self._visit(operation, target, recorder), width
                )

    def _visit(self, operation: Operation[R], target: Target, recorder: Recorder[R]) -> None:
        statuses = []

        def record(result: R) -> None:
            target.partial = None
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
        self.connections.tell(Event("done", target.name, worst))
        if not self.connections.keep_open:
            target.agent.close()


def _partial_result(target: Target, partial: Callable[[], Result]) -> Result | None:
    # A fault in one board's half-made result must not cost the whole document.
    with contextlib.suppress(Exception):
        return replace(partial(), simulated=target.simulated)
    return None
