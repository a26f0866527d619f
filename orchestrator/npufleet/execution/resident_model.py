"""What `Fleet.load` gives: a model that stays loaded on some boards."""

from __future__ import annotations

import threading
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from npufleet.board.target import Target
from npufleet.errors import BoardError, LinkLostError, UnreachableError, UsageError, suggestion
from npufleet.events import Event
from npufleet.execution.executor import Executor
from npufleet.inference.result_builder import ResultBuilder
from npufleet.operations.parsers import PathLike
from npufleet.operations.run.resident import LoadModel, RunLoaded
from npufleet.results import codes
from npufleet.results.document import Run
from npufleet.results.records import ModelResult

if TYPE_CHECKING:
    from typing_extensions import Self

    from npufleet_agent.runtimes.base import Arrays


class ResidentModel:
    """A model that is loaded for the length of a `with` block. Calls from several threads take turns.

    It has connections of its own, so neither another model nor the fleet's other work can displace it.
    """

    def __init__(self, executor: Executor, load: LoadModel) -> None:
        self._executor, self._load = executor, load
        self._targets: dict[str, Target] = {}
        self._is_open = False
        self._turn = threading.RLock()

    def __enter__(self) -> Self:
        """Load it on every board. Raises BoardError if that works on none."""
        with self._turn:
            if self._is_open:
                raise UsageError("the model is loaded already", "Use one `with` block for each fleet.load().")
            self._renew_connections()
            try:
                self._tell_of(self._executor.execute(self._load))
            except BaseException:
                self._executor.connections.close()
                raise
            self._is_open = True
        return self

    def __exit__(self, *exception: object) -> None:
        with self._turn:
            self._is_open = False
            self._executor.connections.close()

    def run(
        self,
        inputs: Any = None,
        *,
        runs: int | None = None,
        raw: bool = False,
        every: int | None = None,
        frames: int | None = None,
        camera: str | None = None,
        out: PathLike | None = None,
    ) -> Run[ModelResult]:
        """As `Fleet.run`. An input may also be a PIL image or a uint8 RGB array. It saves only with `out`."""
        operation = RunLoaded(
            self._load, inputs, runs=runs, raw=raw, every=every, frames=frames, camera=camera
        )
        if raw and not out:
            raise UsageError("raw saves the tensors, but there is no folder", "Give out=, or use invoke().")
        with self._turn:
            self._check_open()
            return self._executor.execute(operation, out)

    def invoke(self, *tensors: Any, board: str | None = None) -> Arrays:
        """Run one array for each of the model's inputs, and return its dequantized outputs.

        Floats are quantized, and integers are taken as stored. A board's failure raises BoardError.
        """
        with self._turn:
            self._check_open()
            target = self._target(board)
            try:
                return self._invoke(target, tensors)
            except BoardError as fault:
                raise self._explained(target, fault) from None
            except KeyboardInterrupt:
                # The reply that is on its way would be taken for the next call's.
                self._executor.connections.abort()
                raise

    def _invoke(self, target: Target, tensors: tuple[Any, ...]) -> Arrays:
        from npufleet_agent.vision import InputError, Processor
        from npufleet_agent.vision.arrays import fit_arrays

        target.connect()
        with self._load.kept.use(ResultBuilder(target, self._load.request, None), read_log=False) as model:
            layout = model.candidate.model.layout
            try:
                fitted = list(
                    fit_arrays(tensors[0] if len(tensors) == 1 else tensors, "invoke", layout["inputs"])
                )
            except InputError as fault:
                misfit = UsageError(fault.message, fault.hint)
            else:
                outputs = Processor(layout, ()).dequantized(model.invoke(fitted)[0])
                return [array if array.flags.writeable else array.copy() for array in outputs.values()]
        # Raised outside the block, where it does not unload the model.
        raise misfit

    def _explained(self, target: Target, fault: BoardError) -> BoardError:
        if isinstance(fault, LinkLostError) and target.agent.open:
            fault = target.agent.explain_loss(fault)
        message = self._executor.connections.secrets.hide_text(fault.message)
        return _board_error(target.name, isinstance(fault, UnreachableError), message, fault.hint)

    def _target(self, name: str | None) -> Target:
        boards = {board.name: board for board in self._executor.boards}
        if name is None and len(boards) > 1:
            hint = f"Name one, as in board={next(iter(boards))!r}."
            raise UsageError(f"invoke works on one board, and the fleet has {len(boards)}", hint)
        name = next(iter(boards)) if name is None else name
        if name not in boards:
            hint = suggestion(str(name), boards) or f"Its boards are {', '.join(boards)}."
            raise UsageError(f"the fleet has no board {name!r}", hint)
        if name not in self._targets:
            connections = self._executor.connections
            self._targets[name] = connections.target(connections.login(boards[name], self._executor.become))
        return self._targets[name]

    def _check_open(self) -> None:
        if not self._is_open:
            raise UsageError("the model is not loaded", "Use it inside `with fleet.load(...) as model:`.")
        if self._executor.connections.aborted:
            self._renew_connections()

    def _renew_connections(self) -> None:
        connections = replace(self._executor.connections, keep_open=True)
        self._executor, self._targets = replace(self._executor, connections=connections), {}

    def _tell_of(self, loaded: Run[ModelResult]) -> None:
        """`invoke` gives no result, so a failure or a fall back to the CPU must be told now."""
        failures = [(result, result.error) for result in loaded.results if result.error]
        if failures and len(failures) == len(loaded.results):
            result, error = failures[0]
            raise _board_error(result.board, result.status == "unreachable", error.message, error.hint)
        for result in loaded.results:
            for finding in result.findings:
                if finding.severity != "info":
                    self._executor.connections.tell(Event("warning", result.board, finding.message))
                if finding.code == codes.NPU_NOT_USED:
                    warnings.warn(f"{result.board}: {finding.message}", RuntimeWarning, stacklevel=3)
        for result, error in failures:
            self._executor.connections.tell(Event("warning", result.board, error.message))


def _board_error(board: str | None, unreachable: bool, message: str, hint: str | None) -> BoardError:
    return (UnreachableError if unreachable else BoardError)(f"{board}: {message}", hint)
