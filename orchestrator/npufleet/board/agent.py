"""One connection to one board, and the agent at its far end."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from npufleet.board.bundle import zipapp
from npufleet.board.identity import check_serial
from npufleet.board.launch import SUDO_PROMPT, agent_command, start_failure
from npufleet.board.link import Lane, Link
from npufleet.errors import AgentError, BoardError, DeployError, LinkLostError
from npufleet.inventory import Settings
from npufleet.platforms.stdlib import stdlib_hint
from npufleet.results.encoding import from_data
from npufleet.transport import Dialer, Process, Transport
from npufleet_agent import bootstrap
from npufleet_agent.calls import CallName, Reply

Record = TypeVar("Record")
Item = TypeVar("Item")
Call = tuple[CallName, bytes, dict[str, Any]]

LINK_TIMEOUT_S = 30.0
# The agent enforces the deadlines of slow work itself; this is for an agent that is stuck.
_CALL_TIMEOUT_S = 900.0
# With more calls unanswered, heartbeats would not get through.
_WINDOW = 16


class _ExplainedError(LinkLostError):
    """A lost link whose cause `explain_loss` has looked into already."""


class RebootedError(_ExplainedError):
    """The link was lost, and the board came back with a new boot id."""


@dataclass(frozen=True)
class Hello:
    folder: str
    simulated: bool
    python: str
    boot_id: str | None
    serials: tuple[str, ...] = ()
    macs: tuple[str, ...] = ()
    # The device and inode of `/`.
    root: str | None = None


def checked(kind: type[Record], data: Any) -> Record:
    """Check a board's reply, which may be anything, against a record's types."""
    try:
        return from_data(kind, data)
    except ValueError as fault:
        raise BoardError(f"the agent's reply makes no sense: {fault}", "Repeat the command.") from None


def sent_ahead(sending: Iterable[Item], window: int = _WINDOW) -> Iterator[Item]:
    """Draw items, each of which sends a call, and yield the oldest whenever `window` await their replies."""
    unanswered: collections.deque[Item] = collections.deque()
    for item in sending:
        unanswered.append(item)
        if len(unanswered) == window:
            yield unanswered.popleft()
    yield from unanswered


class Agent:
    """Calls are named "module.function", after the functions marked `@call` in `npufleet_agent`."""

    transport: Transport
    hello: Hello
    _link: Link

    def __init__(self, dialer: Dialer, settings: Settings, link_timeout_s: float = LINK_TIMEOUT_S) -> None:
        self.settings = settings
        self._dialer = dialer
        self._link_timeout_s = link_timeout_s
        self._timeouts: collections.deque[float] = collections.deque()
        self._open: contextlib.ExitStack | None = None
        self._renewals: list[Callable[[], object]] = []
        # None until `open_lanes` has tried, on this connection.
        self.lanes: list[Lane] | None = None

    @property
    def open(self) -> bool:
        """Whether there is anything to close, even a link that has failed."""
        return self._open is not None

    @property
    def connected(self) -> bool:
        return self._open is not None and self._link.fault is None

    def dial(self) -> Transport:
        """Open a bare connection, with no agent at its far end."""
        return self._dialer.dial(self.settings.endpoint, meanwhile=zipapp)

    def connect(self, spare_worker: bool = False) -> None:
        """Connect, in place of any earlier connection, and start the agent.

        With `spare_worker`, the process that will hold a model begins its imports at once.
        """
        self.close()
        with contextlib.ExitStack() as stack:
            self.transport = self.dial()
            stack.callback(self.transport.close)
            process = self.transport.start(agent_command(self.settings))
            self._link = Link(self.transport, process, self._link_timeout_s)
            stack.callback(self._link.close)
            self._handshake(process)
            if spare_worker:
                self.send("child.start_spare")
            self.send("facts.hello", link_timeout_s=self._link_timeout_s)
            if spare_worker:
                with contextlib.suppress(AgentError):
                    self.receive()
            hello = checked(Hello, self.receive().value)
            check_serial(self.settings.serial, hello.serials)
            self.hello = hello
            self._open = stack.pop_all()

    def resume(self) -> None:
        """Reconnect in the middle of the work. The new agent is given what the lost one held."""
        self.connect()
        for renew in self._renewals:
            renew()

    @contextlib.contextmanager
    def renewing(self, renew: Callable[[], object]) -> Iterator[None]:
        """Within the block, `resume` calls `renew`."""
        self._renewals.append(renew)
        try:
            yield
        finally:
            self._renewals.pop()

    def close(self) -> None:
        opened, self._open = self._open, None
        self._timeouts.clear()
        self.lanes = None
        if opened:
            opened.close()

    def call(self, name: CallName, blob: bytes = b"", /, **args: Any) -> Any:
        return self.exchange(name, blob, **args).value

    def exchange(self, name: CallName, blob: bytes = b"", /, **args: Any) -> Reply:
        """Like `call`, with the bytes of the reply. Replies still owed to `send` are dropped first."""
        self.discard_replies()
        self.send(name, blob, **args)
        return self.receive()

    def discard_replies(self) -> None:
        """Wait for the replies that are still owed to `send`, and drop them."""
        while self._timeouts:
            with contextlib.suppress(AgentError):
                self.receive()

    def send(self, name: CallName, blob: bytes = b"", /, **args: Any) -> None:
        """Send a call without waiting. `sent_ahead` bounds how many are unanswered."""
        self._link.send({"call": name, "args": args}, blob, self.lanes or ())
        timeout_s = args.get("timeout_s", 0)
        self._timeouts.append(float("inf") if timeout_s is None else _CALL_TIMEOUT_S + 4 * timeout_s)

    def receive(self) -> Reply:
        """The reply to the oldest unanswered call."""
        message, blob = self._link.receive(self._timeouts.popleft())
        if "error" in message:
            error = checked(_ErrorReply, message["error"])
            raise AgentError(error.message, stdlib_hint(error.message) or error.hint, error.code)
        return Reply(message.get("value"), blob)

    def pipelined(self, calls: Iterable[Call]) -> Iterator[tuple[Call, Reply]]:
        """Send calls ahead of their replies, so that many cost few round trips."""

        def send(call: Call) -> Call:
            self.send(call[0], call[1], **call[2])
            return call

        for call in sent_ahead(map(send, calls)):
            yield call, self.receive()

    def _handshake(self, process: Process) -> None:
        with self._answering_sudo(process):
            marker = self._link.skip_to((bootstrap.HAVE, bootstrap.NEED))
        if marker is None:
            if self._link.fault or process.wait(5) is None:
                raise self._link.loss()
            raise start_failure(self.settings, process.errors())
        self._link.open(zipapp() if marker == bootstrap.NEED else b"")

    @contextlib.contextmanager
    def _answering_sudo(self, process: Process) -> Iterator[None]:
        """Give sudo its password when it asks. A second prompt means that it was wrong."""
        started = threading.Event()

        def answer(password: str) -> None:
            replies: list[Callable[[], None]] = [
                lambda: process.write(password.encode() + b"\n"),
                process.close_input,
            ]
            with contextlib.suppress(DeployError):
                for earlier, reply in enumerate(replies):
                    while process.errors().count(SUDO_PROMPT) <= earlier:
                        if started.wait(0.01):
                            return
                    reply()

        if self.settings.become and self.settings.become_password is not None:
            threading.Thread(target=answer, args=(self.settings.become_password,), daemon=True).start()
        try:
            yield
        finally:
            started.set()

    def explain_loss(self, loss: LinkLostError) -> LinkLostError:
        """Reconnect once, to tell a reboot from a lost link by the boot id."""
        if isinstance(loss, _ExplainedError):
            return loss
        before = self.hello.boot_id
        try:
            self.connect()
        except DeployError:
            return _ExplainedError(f"{loss.message}, and the board does not answer now", loss.hint)
        if before and self.hello.boot_id != before:
            return RebootedError(
                "the board rebooted during the work",
                "A driver fault, a watchdog or a weak power supply can do that: read the serial console.",
            )
        return _ExplainedError(loss.message + ("; the board did not reboot" if before else ""), loss.hint)


@dataclass(frozen=True)
class _ErrorReply:
    message: str
    hint: str | None
    code: str
