"""A fleet as a playbook uses it: the boards change from step to step, and their connections stay."""

from __future__ import annotations

import contextlib
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from npufleet.board.target import Target
from npufleet.fleet.fleet import Fleet
from npufleet.fleet.pool import for_each
from npufleet.inventory import Board, Settings
from npufleet.operations.releases.rollout import Push
from npufleet.results.document import Run
from npufleet.results.releases import PushResult

Item = TypeVar("Item")


@dataclass(frozen=True)
class Login:
    """A board, as one user."""

    board: Board
    settings: Settings


class _Checked(BaseException):
    """An operation has accepted its arguments, and would now turn to the boards."""


class _Rehearsal(Fleet):
    def _begin(self, *arguments: Any, **options: Any) -> NoReturn:
        raise _Checked

    def _each(self, *arguments: Any, **options: Any) -> NoReturn:
        raise _Checked


class Crew:
    """A context manager. `become` is the fleet's own option, which here is only the default of a task's."""

    def __init__(self, fleet: Fleet) -> None:
        self.inventory = fleet.inventory
        self.become = fleet._become
        self._fleet = _view(Fleet, fleet, _become=False, _targets={}, _dialer=fleet._new_dialer())
        self._turns: dict[str, threading.RLock] = {}

    def __enter__(self) -> Crew:
        self._fleet.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._fleet.__exit__(*exception)

    def login(self, board: Board) -> Login:
        """Check a board's settings. Touches no board."""
        return Login(board, self._fleet._settings(board))

    @contextlib.contextmanager
    def reach(self, login: Login, connect: bool = True) -> Iterator[Target]:
        """Have a board to oneself. Many may delegate their work to the same one."""
        with self._turns.setdefault(login.board.name, threading.RLock()):
            target = self._target(login)
            if connect:
                target.connect()
            yield target

    @contextlib.contextmanager
    def redialing(self, target: Target, connect_timeout_s: float | None) -> Iterator[None]:
        """Close the board's other connections, and give this one's next dials their own timeout."""
        self.hang_up(target.name, but=target)
        usual = target.agent.settings
        endpoint = replace(
            usual.endpoint, connect_timeout_s=connect_timeout_s or usual.endpoint.connect_timeout_s
        )
        target.agent.settings = replace(usual, endpoint=endpoint)
        try:
            yield
        finally:
            target.agent.settings = usual

    def hang_up(self, name: str, but: Target | None = None) -> None:
        """Close a board's connections, as every user. The next step connects afresh."""
        with self._turns.setdefault(name, threading.RLock()):
            for target in list(self._fleet._targets.values()):
                if target.name == name and target is not but:
                    target.agent.close()

    def each(self, items: Sequence[Item], work: Callable[[Item], None], width: int | None = None) -> None:
        """Work on many at once."""
        for_each(items, work, min(width or self._fleet._forks, self._fleet._forks))

    def abort(self) -> None:
        """After Ctrl-C: cut every link, so that the agents kill what they run."""
        self._fleet._dialer.abort()
        self._fleet._targets = {}

    def among(self, logins: Sequence[Login], width: int | None = None) -> Fleet:
        """A Fleet of just these boards, on the same connections."""
        for login in logins:
            self._target(login)
        forks = min(width or self._fleet._forks, self._fleet._forks)
        return _view(Fleet, self._fleet, _boards=[login.board for login in logins], _forks=forks)

    @staticmethod
    def roll_out(fleet: Fleet, pushes: Mapping[str, Push], check: bool, out: Path | None) -> Run[PushResult]:
        """One rollout, in which each board of a fleet from `among` has arguments of its own."""
        return fleet._roll_out(pushes, check, out)

    def rehearse(self, login: Login, operation: Callable[[Fleet, Path], object]) -> None:
        """Have an operation check its arguments and files, and stop before it touches anything."""
        with tempfile.TemporaryDirectory() as out, contextlib.suppress(_Checked):
            operation(_view(_Rehearsal, self._fleet, _boards=[login.board], _targets={}), Path(out))

    def _target(self, login: Login) -> Target:
        target = self._fleet._target(login.board, login.settings)
        if target.settings != login.settings:
            # A later play logs in differently.
            target.agent.close()
            del self._fleet._targets[login.board.name, login.settings.become, login.settings.become_user]
            target = self._fleet._target(login.board, login.settings)
        return target


def _view(kind: type[Fleet], fleet: Fleet, **changes: Any) -> Fleet:
    view = object.__new__(kind)
    vars(view).update(vars(fleet), **changes)
    return view
