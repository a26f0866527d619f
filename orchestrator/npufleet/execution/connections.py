"""The open connections of one Fleet or one command: one for each board and user."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from npufleet.board.agent import LINK_TIMEOUT_S, Agent
from npufleet.board.target import Target, same_board_warnings
from npufleet.errors import UsageError
from npufleet.events import Event, Listener
from npufleet.execution.login_options import FORKS
from npufleet.execution.pool import Workers
from npufleet.inventory import Board, Settings
from npufleet.operations import parsers
from npufleet.platforms.catalogue import find_soc
from npufleet.platforms.plan import check_backend_name
from npufleet.results.findings import Finding
from npufleet.results.secrets import Secrets
from npufleet.transport import Dialer

Item = TypeVar("Item")

# A thread whose link is cut ends at once, unless it is busy on this computer, as with a compiler.
_ENDING_S = 2.0


@dataclass(frozen=True)
class BoardLogin:
    """A board, with the checked settings by which one user reaches it."""

    board: Board
    settings: Settings


@dataclass(kw_only=True)
class Connections:
    """Hands out each board's Target. `forks` bounds the boards at work, and `ask` answers prompts."""

    listener: Listener = field(default=lambda event: None)
    password: str | None = field(default=None, repr=False)
    become_password: str | None = field(default=None, repr=False)
    ask: Callable[[str], str] | None = None
    forks: int = FORKS
    # Otherwise a board's connection is closed as soon as an operation has done with it.
    keep_open: bool = False

    def __post_init__(self) -> None:
        self.secrets = Secrets()
        self.dialer = Dialer(lambda text: self.tell(Event("warning", None, text)))
        self.workers = Workers()
        self._targets: dict[tuple[str, bool, str | None], Target] = {}
        self._locks: dict[str, threading.RLock] = {}

    @property
    def aborted(self) -> bool:
        return self.workers.stopped

    def login(self, board: Board, become: bool = False) -> BoardLogin:
        """Read and check a board's settings, without touching it. Raises UsageError."""
        settings = board.settings(self.ask, self.password, self.become_password)
        secrets = (*board.secrets(), settings.endpoint.password, settings.become_password)
        # Hiding the user 'root' because the password is 'root' too would give the password away.
        self.secrets.add(*(secret for secret in secrets if secret != settings.endpoint.user))
        try:
            if settings.soc:
                find_soc(settings.soc)
            if settings.backend:
                check_backend_name(settings.backend)
        except UsageError as fault:
            raise UsageError(f"{board.name}: in the inventory, {fault.message}", fault.hint) from None
        self.dialer.check(settings.endpoint)
        return BoardLogin(board, replace(settings, become=settings.become or become))

    def target(self, login: BoardLogin) -> Target:
        """Give the login's Target, which may not be connected. Each user gets an agent of their own."""
        key = (login.board.name, login.settings.become, login.settings.become_user)
        known = self._targets.get(key)
        if known is None or known.settings != login.settings:
            # A later play may log in differently.
            if known:
                known.agent.close()
            agent = Agent(self.dialer, login.settings, _link_timeout_s())
            self._targets[key] = Target(login.board, agent, self.tell, self.workers.sleep)
        return self._targets[key]

    def identity_warnings(self) -> list[Finding]:
        """Warn of the names, among all that were used, that have reached one and the same board."""
        return same_board_warnings(list(self._targets.values()))

    @contextlib.contextmanager
    def reach(self, login: BoardLogin, connect: bool = True) -> Iterator[Target]:
        """Lock the board for this thread, and connect to it. Many boards may delegate a task to one."""
        with self._lock(login.board.name):
            target = self.target(login)
            if connect:
                target.connect()
            yield target

    @contextlib.contextmanager
    def reconnecting(self, target: Target, connect_timeout_s: float | None) -> Iterator[None]:
        """Close the board's other connections, and give this one's next attempts their own timeout."""
        self.disconnect(target.name, but=target)
        usual = target.agent.settings
        timeout_s = connect_timeout_s or usual.endpoint.connect_timeout_s
        target.agent.settings = replace(usual, endpoint=replace(usual.endpoint, connect_timeout_s=timeout_s))
        try:
            yield
        finally:
            target.agent.settings = usual

    @contextlib.contextmanager
    def kept_open(self) -> Iterator[None]:
        """Keep connections open between the operations of a block."""
        before, self.keep_open = self.keep_open, True
        try:
            yield
        finally:
            self.keep_open = before
            if not before:
                self.close()

    def each(self, items: Sequence[Item], work: Callable[[Item], object], width: int | None = None) -> None:
        """Work on many items at once, and on no more than `forks`."""
        self.workers.for_each(items, work, min(width or self.forks, self.forks))

    def disconnect(self, name: str, but: Target | None = None) -> None:
        """Close a board's connections, of every user. The next use connects afresh."""
        with self._lock(name):
            for target in list(self._targets.values()):
                if target.name == name and target is not but:
                    target.agent.close()

    def abort(self) -> None:
        """Cut every link for good, so that the agents kill what they run, and let the threads end."""
        self.workers.stop()
        self.dialer.abort()
        # A second Ctrl-C only ends the wait.
        with contextlib.suppress(KeyboardInterrupt):
            self.workers.wait(_ENDING_S)
            self.close()
        self._targets = {}

    def close(self) -> None:
        """Close every connection. New ones can still be made."""
        self.each([target.agent for target in list(self._targets.values()) if target.agent.open], Agent.close)
        self.dialer.close()

    def tell(self, event: Event) -> None:
        """Pass an event on, with secrets hidden, unless it only follows from the links being cut."""
        if not self.aborted:
            self.listener(replace(event, text=self.secrets.hide_text(event.text)))

    def _lock(self, name: str) -> threading.RLock:
        return self._locks.setdefault(name, threading.RLock())


def _link_timeout_s() -> float:
    text = os.environ.get("DEPLOY_LINK_TIMEOUT")
    try:
        return parsers.positive(text) if text else LINK_TIMEOUT_S
    except ValueError:
        raise UsageError(f"DEPLOY_LINK_TIMEOUT is '{text}'", "It is a number of seconds, above 0.") from None
