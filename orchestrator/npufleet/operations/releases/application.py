"""The user's application during a rollout: its stop, its start and its health check."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from npufleet.board.agent import Hello, checked
from npufleet.board.command import Completed, as_argv, run_command
from npufleet.board.target import Target
from npufleet.errors import AgentError, BoardError, LinkLostError
from npufleet.results import codes
from npufleet.results.findings import Finding

HEALTH_TIMEOUT_S = 30.0
_HEALTH_PAUSE_S = 0.5

# This stands in the result for as long as the application is down, in case the rollout is cut short.
_UNCONFIRMED = Finding(
    codes.APPLICATION_STOPPED,
    "warning",
    "the application was stopped, and its start is not confirmed",
    "The agent starts it when its link ends. `deploy status` warns if it did not.",
)


@dataclass(frozen=True)
class Application:
    """Shell lines that stop the user's application, start it, and say whether it is well."""

    stop: str | None = None
    start: str | None = None
    health: str | None = None
    health_timeout_s: float = HEALTH_TIMEOUT_S


@dataclass(frozen=True)
class ApplicationControl:
    """Runs those lines on one board, whose lock the caller holds."""

    target: Target
    lines: Application
    release_name: str
    timeout_s: float
    # Takes the board's lock again, after a lost link.
    relock: Callable[[], None]
    # Hears that the application is or may be stopped, and None once it has been started.
    publish: Callable[[Finding | None], None]

    def was_left_stopped(self) -> bool:
        """Whether an earlier rollout still owes the application its start."""
        return bool(self.lines.start and self._owed())

    @contextlib.contextmanager
    def stopped(self, insist: bool) -> Iterator[Hello]:
        """Stop it for a block. On every outcome it is started again, or a finding says that it was not."""
        agent, stopped_on = self.target.agent, self.target.agent.hello
        stop, start = (as_argv(line) if line else None for line in (self.lines.stop, self.lines.start))
        begun = False
        try:
            if stop:
                self.target.report("stopping the application")
                self.publish(_UNCONFIRMED)
            stopped = agent.call(
                "application.stop", name=self.release_name, stop=stop, start=start, timeout_s=self.timeout_s
            )
            begun = True
            if stopped and insist:
                _require_success("stop", checked(Completed, stopped))
            yield stopped_on
        except Exception as fault:
            if isinstance(fault, AgentError) and fault.code == "storage" and not begun:
                # The agent could not write its note, so it stopped nothing.
                self.publish(None)
                raise
            cause = agent.explain_loss(fault) if isinstance(fault, LinkLostError) else fault
            with contextlib.suppress(BoardError):
                self._start(stopped_on)
            raise cause from None
        self._start(stopped_on)

    def check_health(self) -> None:
        """An application takes a while to come up, so its check is repeated until the deadline."""
        lines = self.lines
        if not lines.health:
            return
        self.target.report("checking the application")
        deadline = time.monotonic() + lines.health_timeout_s
        while True:
            completed = run_command(self.target, lines.health, lines.health_timeout_s)
            if completed.rc == 0 or time.monotonic() + _HEALTH_PAUSE_S > deadline:
                return _require_success("health", completed)
            self.target.sleep(_HEALTH_PAUSE_S)

    def _start(self, stopped_on: Hello) -> None:
        try:
            self._start_once(stopped_on)
        except LinkLostError as loss:
            cause = self.target.agent.explain_loss(loss)
            with contextlib.suppress(BoardError):
                self._start_once(stopped_on)
            raise cause from None

    def _start_once(self, stopped_on: Hello) -> None:
        agent = self.target.agent
        if not self.lines.start:
            return
        try:
            if self._start_is_due(stopped_on):
                self.target.report("starting the application")
                start = as_argv(self.lines.start)
                reply = agent.call(
                    "application.start", name=self.release_name, start=start, timeout_s=self.timeout_s
                )
                _require_success("start", checked(Completed, reply))
        except BoardError as fault:
            message = f"THE APPLICATION MAY BE STOPPED: {fault.message}"
            self.publish(Finding(codes.APPLICATION_STOPPED, "error", message, "Check it on the board."))
            raise
        self.publish(None)

    def _start_is_due(self, stopped_on: Hello) -> bool:
        """An agent that lost its link starts the application by itself. One that was killed does not."""
        agent = self.target.agent
        if agent.hello is stopped_on:
            return True
        # The earlier agent holds the lock until it has done all that it will do.
        self.relock()
        if agent.hello.boot_id != stopped_on.boot_id:
            return True
        owed = self._owed()
        if owed == "tried":
            raise BoardError("the start command failed, or its agent was killed while it ran")
        return owed == "due"

    def _owed(self) -> object:
        return self.target.agent.call("application.owed", name=self.release_name, timeout_s=self.timeout_s)


def left_stopped(target: Target) -> list[Finding]:
    """Warn of each application that a rollout stopped, and that no rollout has started since."""
    hint = "Repeat the rollout, which starts it, unless you have done that by other means."
    return [
        Finding(
            codes.APPLICATION_STOPPED, "warning", f"a rollout of '{name}' left its application stopped", hint
        )
        for name in checked(list[str], target.agent.call("application.left_stopped"))
    ]


def _require_success(which: str, completed: Completed) -> None:
    if reason := completed.failure_with_last_line(f"the {which} command"):
        returning = "It must return, as `systemctl start` does."
        raise BoardError(reason, returning if completed.timed_out else "Try it with `deploy exec`.")
