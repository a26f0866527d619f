"""What every fleet operation stands on: the boards, their connections, and the fan-out."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from npufleet.board.agent import LINK_TIMEOUT_S, Agent
from npufleet.board.target import Target
from npufleet.errors import DeployError, LinkLostError, UsageError
from npufleet.events import Event, Listener
from npufleet.fleet.pool import for_each
from npufleet.inference.request import PathLike, check_positive
from npufleet.inventory import Board, Inventory, Settings
from npufleet.platforms.catalogue import find_soc
from npufleet.platforms.plan import check_backend_name
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.recorder import Recorder
from npufleet.results.records import Result, failure
from npufleet.transport import Dialer

if TYPE_CHECKING:
    from typing_extensions import Self

Item = TypeVar("Item")
R = TypeVar("R", bound=Result)
Work = Callable[[Target], R | Iterable[R]]


class FleetCore:
    def __init__(
        self,
        inventory: Inventory | PathLike | None = None,
        boards: str | Sequence[str] = "all",
        *,
        become: bool = False,
        password: str | None = None,
        become_password: str | None = None,
        forks: int = 32,
        on_event: Listener | None = None,
        ask: Callable[[str], str] | None = None,
    ) -> None:
        """`boards` holds Ansible patterns. `forks` bounds the boards worked on at once.

        `on_event` hears of progress, from many threads. `ask` answers an inventory's prompts. Inside a
        `with` block connections stay open between operations; outside, each closes its own.
        """
        check_positive("forks", forks)
        if not isinstance(inventory, Inventory):
            inventory = Inventory.load() if inventory is None else Inventory.load(os.fspath(inventory))
        self.inventory = inventory
        self._boards = inventory.select(*([boards] if isinstance(boards, str) else boards))
        self._become = become
        self._password = password
        self._become_password = become_password
        self._forks = forks
        self._listener: Listener = on_event or (lambda event: None)
        self._ask = ask
        self._dialer = self._new_dialer()
        self._targets: dict[tuple[str, bool, str | None], Target] = {}
        self._keep_open = False

    def __enter__(self) -> Self:
        self._keep_open = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._keep_open = False
        self.close()

    def close(self) -> None:
        """Close every connection. The fleet can still be used."""
        agents = [target.agent for target in self._targets.values() if target.agent.open]
        for_each(agents, Agent.close, self._forks)
        self._dialer.close()

    def _new_dialer(self) -> Dialer:
        return Dialer(lambda text: self._listener(Event("warning", None, text)))

    def _settings(self, board: Board) -> Settings:
        """A board's settings, checked, with the fleet's own options applied."""
        settings = board.settings(self._ask, self._password, self._become_password)
        try:
            if settings.soc:
                find_soc(settings.soc)
            if settings.backend:
                check_backend_name(settings.backend)
        except UsageError as fault:
            raise UsageError(f"{board.name}: in the inventory, {fault.message}", fault.hint) from None
        self._dialer.check(settings.endpoint)
        return replace(settings, become=settings.become or self._become)

    def _target(self, board: Board, settings: Settings | None = None) -> Target:
        """The board's one Target, not yet connected. Work as another user gets an agent of its own."""
        settings = settings or self._settings(board)
        key = (board.name, settings.become, settings.become_user)
        if key not in self._targets:
            self._targets[key] = Target(
                board, Agent(self._dialer, settings, _link_timeout_s()), self._listener
            )
        return self._targets[key]

    def _begin(
        self,
        command: str,
        kind: type[R],
        out: PathLike | None,
        *,
        keeps_files: bool = False,
        options: dict[str, Any] | None = None,
        findings: Sequence[Finding] = (),
    ) -> tuple[Recorder[R], list[Target]]:
        """Check every board's settings, and only then claim the run's folder."""
        targets = [self._target(board) for board in self._boards]
        folder = RunFolder.create(out, command) if out or keeps_files else None
        return Recorder(
            command, kind, [target.name for target in targets], folder, options, findings
        ), targets

    def _fan_out(
        self, recorder: Recorder[R], targets: Sequence[Target], work: Work[R], width: int | None = None
    ) -> None:
        """Connect to each board and record what `work` returns or yields. Ctrl-C raises Interrupted."""
        self._each(recorder, targets, lambda target: self._visit(recorder, target, work), width)

    def _each(
        self,
        recorder: Recorder[R],
        items: Sequence[Item],
        work: Callable[[Item], object],
        width: int | None = None,
    ) -> None:
        try:
            for_each(items, work, width or self._forks)
        except KeyboardInterrupt:
            # Recorded first, or the cut links would show as unreachable boards.
            interrupted = recorder.interrupt()
            self._dialer.abort()
            self._targets, self._dialer = {}, self._new_dialer()
            raise interrupted from None
        if not self._keep_open:
            self.close()

    def _simply(self, command: str, kind: type[R], out: PathLike | None, work: Work[R]) -> Run[R]:
        recorder, targets = self._begin(command, kind, out)
        self._fan_out(recorder, targets, work)
        return recorder.finish()

    def _visit(self, recorder: Recorder[R], target: Target, work: Work[R], connect: bool = True) -> None:
        statuses = []

        def record(result: R) -> None:
            recorder.add(replace(result, simulated=target.simulated))
            statuses.append(result.status)

        try:
            if connect:
                target.connect()
            try:
                outcome = work(target)
                for result in [outcome] if isinstance(outcome, Result) else outcome:
                    record(result)
            except LinkLostError as loss:
                raise target.agent.explain_loss(loss) from None
        except Exception as fault:
            record(recorder.kind(board=target.name, **failure(as_deploy_error(fault))))
        self._listener(Event("done", target.name, next((it for it in statuses if it != "ok"), "ok")))
        if not self._keep_open:
            target.agent.close()


def as_deploy_error(fault: Exception) -> DeployError:
    """Even a fault of our own must not cost the other boards their results."""
    if isinstance(fault, DeployError):
        return fault
    place = traceback.extract_tb(fault.__traceback__)[-1]
    where = f"{os.path.basename(place.filename)}:{place.lineno}"
    return DeployError(
        f"deploy met {type(fault).__name__} at {where}: {fault}", "Please report this as a bug."
    )


def _link_timeout_s() -> float:
    text = os.environ.get("DEPLOY_LINK_TIMEOUT")
    try:
        seconds = float(text) if text else LINK_TIMEOUT_S
    except ValueError:
        raise UsageError(f"DEPLOY_LINK_TIMEOUT is '{text}'", "It is a number of seconds.") from None
    check_positive("DEPLOY_LINK_TIMEOUT", seconds)
    return seconds
