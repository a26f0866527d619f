"""The child process on a board that holds a model, seen from the host."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from npufleet.board.agent import Agent, checked
from npufleet_agent.calls import CallName, Reply


class Worker:
    """Calls go through the agent, which kills the worker if one takes longer than `timeout_s`."""

    def __init__(self, agent: Agent, timeout_s: float) -> None:
        self._agent = agent
        self._timeout_s = timeout_s
        self._running = False
        # All that the runtime has printed, over every start.
        self.log = ""
        # Who else held the measuring lock at the start, or else at the stop. Asking costs no round trip.
        self.lock_holder: object = None

    def start(self, env: Mapping[str, str], first_call: CallName, blob: bytes = b"", /, **args: Any) -> Any:
        """Start a new process in place of any earlier one, and make its first call in the same round trip."""
        self.stop()
        self._running = True
        self._agent.send("lock.holder")
        self._agent.send("child.start", env=dict(env), timeout_s=self._timeout_s)
        self.send(first_call, blob, **args)
        self.lock_holder = self._agent.receive().value
        self._agent.receive()
        return self._agent.receive().value

    def ask(self, name: CallName, blob: bytes = b"", /, **args: Any) -> Reply:
        return self._agent.exchange("child.ask", blob, name=name, args=args, timeout_s=self._timeout_s)

    def send(self, name: CallName, blob: bytes = b"", /, **args: Any) -> None:
        """Like `ask`, without waiting: the agent's `receive` gives the reply."""
        self._agent.send("child.ask", blob, name=name, args=args, timeout_s=self._timeout_s)

    def printed(self) -> str:
        """Give what the runtime has printed since the last look."""
        text = checked(str, self._agent.call("child.printed"))
        self.log += text
        return text

    def stop(self) -> None:
        running, self._running = self._running, False
        if running and self._agent.connected:
            self._agent.discard_replies()
            self._agent.send("lock.holder")
            self._agent.send("child.stop")
            holder = self._agent.receive().value
            self.lock_holder = self.lock_holder or holder
            self.log += checked(str, self._agent.receive().value)
