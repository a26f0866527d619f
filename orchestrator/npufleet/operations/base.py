"""What every command that works on boards is: an object that the executor takes through its steps."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from npufleet.board.target import Target
from npufleet.commands import COMMANDS
from npufleet.events import Listener
from npufleet.inventory import Board, Inventory, Settings
from npufleet.operations.options import OptionSet
from npufleet.operations.parsers import PathLike
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.recorder import Recorder
from npufleet.results.records import Result
from npufleet.transport import Dialer

R = TypeVar("R", bound=Result)
Batches = Generator[Sequence[Target], None, None]


class Operation(OptionSet, Generic[R]):
    """One use of a command. A subclass's docstring is the command's help.

    Most subclasses declare options, and define `prepare` and `on_board`. The steps come in the order in
    which they stand here. Up to `begin` they change nothing and may raise UsageError, so a playbook can
    check a task by calling them.
    """

    command_name: ClassVar[str]
    result_type: type[R]
    # The command line must name its boards, since it changes them.
    changes_boards: ClassVar[bool] = False
    # It leaves pictures, logs or measurements, so it gets a run folder even without --out.
    measures: ClassVar[bool] = False
    # It loads a model first thing, so a worker is started along with the agent.
    loads_at_once: ClassVar[bool] = False
    # A board may have several results.
    has_cells: ClassVar[bool] = False

    # `prepare` may set these: the document's `options`, and its findings that concern no one board.
    asked: Mapping[str, Any] = {}
    findings: Sequence[Finding] = ()
    # The executor sets it, for the progress of work on this computer.
    listener: Listener

    @property
    def indivisible(self) -> bool:
        """Whether it must be one run for all boards, even where a playbook gives each its own options."""
        return False

    def check_alike(self, other: Any) -> None:
        """Raise UsageError if another board's operation of the same task cannot be merged with this one."""

    def merged(self, by_board: Mapping[str, Any]) -> Operation[R]:
        """Join the boards' operations into one. Only an indivisible one's may differ."""
        return self

    def prepare(self) -> None:
        """Check the options against each other, and read the files that they name."""

    def select(self, inventory: Inventory | None, boards: Sequence[Board]) -> Sequence[Board]:
        """Narrow the chosen boards to those that it works on."""
        return boards

    def on_host(self, boards: Sequence[Board], dialer: Dialer) -> Iterable[R] | None:
        """Give the results of work that logs in to no board, in place of `on_board`."""
        return None

    def check_settings(self, settings: Settings) -> None:
        """Check the options against one board's inventory variables."""

    def leaves_files(self, settings: Settings) -> bool:
        """Whether its work on this board needs a run folder."""
        return self.measures

    def begin(self, targets: Sequence[Target], out: PathLike | None) -> Recorder[R]:
        """Claim the run's folder, and start its document."""
        folder = self.claim_folder(targets, out)
        names = [target.name for target in targets]
        return Recorder(self.command_name, self.result_type, names, folder, dict(self.asked), self.findings)

    def claim_folder(self, targets: Sequence[Target], out: PathLike | None) -> RunFolder | None:
        wanted = out or any(self.leaves_files(target.settings) for target in targets)
        return RunFolder.create(out, self.command_name) if wanted else None

    def batches(self, targets: Sequence[Target]) -> Batches:
        """Yield the boards to work on at once. Each batch has ended before the next is asked for."""
        yield targets

    def width(self, forks: int, boards: int) -> int:
        """Say how many boards of a batch may be at work at one time."""
        return forks

    def connect(self, target: Target) -> None:
        """Start the board's agent. An operation that reports on that step itself overrides this."""
        target.connect(spare_worker=self.loads_at_once)

    def on_board(self, target: Target, folder: RunFolder | None) -> R | Iterable[R]:
        """Work on one board, in a thread of its own. An exception becomes that board's failure."""
        raise NotImplementedError

    def finish(self, recorder: Recorder[R]) -> Run[R]:
        """Add what only all the boards together can tell, and end the document."""
        return recorder.finish()


def find_operation(command: str) -> type[Operation[Any]]:
    """Import the operation of a command that has one."""
    classes = [
        value for value in vars(COMMANDS[command].load("operations")).values() if isinstance(value, type)
    ]
    return next(
        found
        for found in classes
        if issubclass(found, Operation) and vars(found).get("command_name") == command
    )
